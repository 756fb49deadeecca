"""Methods as data: a learner, its reward stages, and what must be trained first."""
