"""The policy, the hint decoder H and the reward classifier R."""
