"""What every learner runs on: populations, the collector, evaluation and the optimiser."""
