"""Train Atari agents from language hints and other weak supervision."""
