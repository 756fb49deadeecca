"""Each learner is one module: its settings, and pure `init`, `act` and `update`."""
