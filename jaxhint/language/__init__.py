"""The hint decoder H, the reward classifier R, and the hints that they make."""
