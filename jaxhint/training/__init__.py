"""Learners: rollout, PPO, DQN, supervised fitting and evaluation."""
