"""Making the follower's clips for Montezuma's Revenge.

A teacher that reads RAM learns to reach every landmark of every room, under the protocol's noise.
It then plays routes between landmarks, which are described in hindsight.
"""
