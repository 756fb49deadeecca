"""The reward stage that adds λ times the hint reward."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jaxhint.core.job import Tree
from jaxhint.core.optimizer import Scalars
from jaxhint.core.trajectory import Trajectory
from jaxhint.data import tallies
from jaxhint.losses.shaping import hint_reward, released_potential
from jaxhint.networks.classifier import Relevance


class HintShaping(struct.PyTreeNode):
    """r + λ·(γ·Φₜ − Φₜ₋₁), with Φₜ = R(l, a₁..ₜ) − ξ·R(l′, a₁..ₜ).

    l′ is a mismatched hint, drawn for each episode. The peer term is charged to the episode that
    it scores, which is the only way that it can steer the policy.

    If a lost life `forfeits`, Φ is 0 before an episode and after any end that is not rewarded, so
    such an episode's discounted hint rewards sum to 0. The released code keeps the last Φ, which
    pays for dying while Φ is high, and its first step pays nothing.
    """

    relevance: Tree  # R's parameters after the LSTM
    peers: Array  # [P, D] encoded sentences from which l′ is drawn
    weight: ArrayLike  # [] λ
    gamma: ArrayLike  # []
    xi: ArrayLike  # []
    released: ArrayLike  # [] whether R is the released code's ratio, or the probability
    hints: Array  # [E, 2, D] the encoded l and l′ of the episodes under way
    counts: Array  # [E, parts · 18] the tally of their actions so far
    potential: Array  # [E] their last Φ
    forfeits: bool = struct.field(pytree_node=False)
    ale_actions: tuple[int, ...] = struct.field(pytree_node=False)  # for each of the game's own

    @classmethod
    def create(cls, hint: np.ndarray, envs: int, parts: int, **fixed: Any) -> Self:
        """Before any episode. `hint` is encoded."""
        start: dict[str, Any] = {
            "counts": np.zeros((envs, parts * tallies.ACTIONS)),
            "potential": np.zeros(envs),
        }
        start["hints"] = np.tile(hint, (envs, 2, 1))
        return cls(**start, **fixed)

    def __call__(
        self, key: Array, rewards: Array, experience: Trajectory
    ) -> tuple[Self, Array, Scalars]:
        first = experience.first
        drawn = self.peers[jax.random.randint(key, first.shape, 0, len(self.peers))]
        given = self.hints[:, 0] if experience.hints is None else experience.hints
        opening = jnp.stack(jnp.broadcast_arrays(given, drawn), axis=2)

        def follow(episode: tuple[Array, Array], step: tuple[Array, ...]) -> tuple[Any, Any]:
            (hints, counts), (first, opening, action) = episode, step
            hints = jnp.where(first[:, None, None], opening, hints)
            counts = tallies.extended(jnp.where(first[:, None], 0, counts), action)
            return ((hints, counts),) * 2

        steps = first, opening, jnp.array(self.ale_actions)[experience.actions]
        hints, counts = jax.lax.scan(follow, (self.hints, self.counts), steps)[1]
        frequencies = tallies.frequencies(counts)[:, :, None]
        logits: Any = Relevance().apply({"params": self.relevance}, hints, frequencies)
        scores = jax.nn.sigmoid(logits)
        scores = jnp.where(self.released, released_potential(scores), scores)
        potentials = scores[..., 0] - self.xi * scores[..., 1]
        previous = jnp.concatenate([self.potential[None], potentials[:-1]])
        if self.forfeits:
            lost = experience.terminated & ~experience.truncated & (experience.true_rewards <= 0)
            shaping = hint_reward(~first * previous, ~lost * potentials, self.gamma)
        else:
            shaping = jnp.where(first, 0, hint_reward(previous, potentials, self.gamma))
        advanced = self.replace(hints=hints[-1], counts=counts[-1], potential=potentials[-1])
        logged = {
            "hint_reward": shaping * self.weight,
            "potential": potentials * jnp.greater(self.weight, 0),
        }
        return advanced, rewards + logged["hint_reward"], logged
