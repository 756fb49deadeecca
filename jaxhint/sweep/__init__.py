"""From a config to members, waves, checkpoints and run folders."""
