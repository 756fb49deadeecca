"""The follower: a policy that reads a hint, cloned from described clips."""
