"""A policy that decides, every few steps, whether to leave them to the follower."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxhint.core.job import Tree
from jaxhint.networks.foreground import ForegroundQ
from jaxhint.networks.policy import Policy


class GuidedQ(Policy):
    """Its Q-network has one more action than the game: to follow, as an option of `repeat` steps.

    `network` holds both shapes: the follower's convolutions, dense layer and GRU, and the
    Q-network's `torso` and `mlp`. The parameters are those of `follower`, `chooser` and `repeat`.
    """

    @property
    def follower(self) -> Policy:
        network = self.network.model_copy(update={"torso": "auto"})
        return Policy(network, self.num_actions, parent=None)

    @property
    def chooser(self) -> ForegroundQ:
        return ForegroundQ(self.network, self.num_actions + 1, parent=None)

    def initial_carry(self, count: int) -> Array:
        """The follower's memory, the choice in force, and the steps of the episode so far."""
        return jnp.zeros((count, self.network.gru + 2))

    def advise(
        self, follower: Tree, memory: Array, observations: Array, first: Array
    ) -> tuple[Array, Array, Array]:
        """The follower's next memory and logits, and both as features for the Q-network. Its memory
        knows what two frames cannot show, such as how long ago a gate opened."""
        memory, (logits,), _ = self.follower.unroll(follower, memory, observations[:, -1:], first)
        return memory, logits, jnp.hstack([memory, jax.nn.softmax(logits)])

    def unroll(  # type: ignore[override]
        self, params: Tree, carry: Array, observations: Array, first: Array, hints: None = None
    ) -> tuple[Array, Array, Array]:
        """One step at a time: `first` is [1, E]."""
        params, carry = params["params"], jnp.where(first.T, 0, carry)
        held, steps = carry[:, -2:].astype(int).T
        memory, followed, advice = self.advise(
            params["follower"], carry[:, :-2], observations, first
        )
        _, (logits,), values = self.chooser.unroll(
            params["chooser"], None, observations, first, advice
        )
        # Near ties must be broken by chance, or it could stand still for ever.
        drawn = jax.vmap(jax.random.categorical)(jax.vmap(jax.random.key)(steps), logits)
        choice = jnp.where(steps % params["repeat"] == 0, drawn, held)[:, None]
        own = jnp.where(choice == jnp.arange(self.num_actions), 0, -1e3)
        logits = jnp.where(choice == self.num_actions, followed, own)
        return jnp.column_stack([memory, choice, steps + 1]), logits[None], values
