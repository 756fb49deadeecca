"""One recipe for each kind of study."""
