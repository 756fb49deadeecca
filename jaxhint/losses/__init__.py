"""Pure functions of arrays, for any training loop. All work under `jit`, `vmap` and `grad`."""

from jaxhint.losses.agreement import (
    correlated_agreement,
    draw_peers,
    exact_correlated_agreement,
    exact_peer_term,
    peer_term,
)
from jaxhint.losses.noise import corrupt, corrupt_rewards, surrogate_reward, symmetric_confusion
from jaxhint.losses.peer import (
    exact_peer_bc_loss,
    exact_peer_reward,
    exact_peer_td_loss,
    peer_bc_loss,
    peer_reward,
    peer_td_loss,
)
from jaxhint.losses.ppo import gae, ppo_loss
from jaxhint.losses.schedules import xi_schedule
from jaxhint.losses.shaping import hint_reward, released_potential

__all__ = [
    "correlated_agreement",
    "corrupt",
    "corrupt_rewards",
    "draw_peers",
    "exact_correlated_agreement",
    "exact_peer_bc_loss",
    "exact_peer_reward",
    "exact_peer_td_loss",
    "exact_peer_term",
    "gae",
    "hint_reward",
    "peer_bc_loss",
    "peer_reward",
    "peer_td_loss",
    "peer_term",
    "ppo_loss",
    "released_potential",
    "surrogate_reward",
    "symmetric_confusion",
    "xi_schedule",
]
