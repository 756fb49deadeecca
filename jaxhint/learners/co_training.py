"""Peer co-training: two PPO agents with different views of a game imitate each other."""

from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxhint.core.job import Tree
from jaxhint.core.learner import Learner, Update
from jaxhint.core.member import Member
from jaxhint.core.optimizer import Scalars, Weights
from jaxhint.core.trajectory import Decision, TimeStep, Trajectory
from jaxhint.envs.base import Observation, Spec, is_image
from jaxhint.errors import InputError
from jaxhint.learners.cloning import Batch, imitation_loss
from jaxhint.learners.ppo import PPO, PPOConfig, Prepared
from jaxhint.losses import xi_schedule
from jaxhint.networks.policy import Policy
from jaxhint.schema import Fraction, Record, Traced

Schedule = Literal["constant", "rising", "falling", "rising-falling"]
Pair = list[Weights]


class CoTrainingConfig(Record):
    schedule: Traced[Schedule] = "constant"
    """The shape of ξ within its window."""
    window: Traced[tuple[Fraction, Fraction]] = (0.0, 1.0)
    """The part of training in which ξ applies, as shares of `steps`."""


class PartialView(Policy):
    """Sees only the even or the odd pixel columns; of a vector, all but coordinate 0 or 1."""

    view: int = 0

    def __call__(self, carry: Array, observations: Observation, *rest: Any) -> Any:  # type: ignore[override]
        return super().__call__(carry, jax.tree.map(self._masked, observations), *rest)

    def _masked(self, batch: Array) -> Array:
        if not is_image(batch.shape[1:]):
            return jnp.where(np.arange(batch.shape[-1]) != self.view, batch, 0).astype(batch.dtype)
        columns = 2 if batch.shape[3] < batch.shape[1] else 3
        kept = np.arange(batch.shape[columns]) % 2 == self.view
        return batch * kept.reshape(-1, *[1] * (3 - columns)).astype(batch.dtype)


class _Rollouts(NamedTuple):
    prepared: list[Prepared]
    xi: Array
    key: Array


class SingleView(Learner):
    """A member is a pair of agents, which take its environments in turn. `steps` is each one's."""

    Config = PPOConfig
    table = "ppo"
    agents = 2
    imitates: ClassVar[bool] = False

    schedule: Any = 0  # its place in `Schedule`
    window: Any = (0.0, 1.0)

    @classmethod
    def create(cls, member: Member, spec: Spec, xi: float = 0.0) -> Self:
        config = member.settings.co_training
        if config.window[0] >= config.window[1]:
            raise InputError(
                f"co_training.window: should start before it ends, not {list(config.window)}"
            )
        PPO.create(member, spec)
        learner = super().create(member, spec, xi)
        return learner.replace(
            schedule=get_args(Schedule).index(config.schedule), window=config.window
        )

    @property
    def _pair(self) -> list[PPO]:
        views = (PartialView(self.policy.network, self.policy.num_actions, view) for view in (0, 1))
        return [PPO(self.setup._replace(policy=view), self.coefficients, self.xi) for view in views]

    def init(self, key: Array, step: TimeStep) -> Pair:
        return [ppo.init(jax.random.fold_in(key, i), step) for i, ppo in enumerate(self._pair)]

    def params(self, state: Pair) -> Tree:
        return state[0].params

    def with_params(self, state: Pair, params: Tree) -> Pair:
        return [weights._replace(params=params) for weights in state]

    def policies(self, state: Pair) -> list[tuple[Policy, Tree]]:
        return [
            (ppo.policy, weights.params) for ppo, weights in zip(self._pair, state, strict=True)
        ]

    def act(self, state: Pair, carry: Array, step: TimeStep, keys: Array) -> Decision:
        decisions = []
        for i, ppo in enumerate(self._pair):
            seen = TimeStep(*_share(step[:3], i), step.progress)  # type: ignore[call-arg]
            decisions.append(ppo.act(state[i], carry[i::2], seen, keys[i::2]))
        return jax.tree.map(
            lambda a, b: jnp.stack([a, b], 1).reshape(2 * len(a), *a.shape[1:]), *decisions
        )

    def prepare(self, state: Pair, trajectory: Trajectory, key: Array) -> _Rollouts:
        by_env = {"carry": trajectory.carry, "latest": trajectory.latest}
        by_step = trajectory.replace(carry=None, latest=None, progress=None)
        prepared = []
        for i, ppo in enumerate(self._pair):
            share = _share(by_step, i, axis=1).replace(
                **_share(by_env, i), progress=trajectory.progress
            )
            prepared.append(ppo.prepare(state[i], share, jax.random.fold_in(key, i)))
        shapes = [
            xi_schedule(name, self.xi, trajectory.progress, *self.window)
            for name in get_args(Schedule)
        ]
        return _Rollouts(prepared, jnp.stack(shapes)[self.schedule], jax.random.fold_in(key, 2))

    def parts(self) -> list[tuple[Update, int]]:
        ((_, calls),) = self._pair[0].parts()
        parts: list[tuple[Update, int]] = [(self._reinforce, calls), (self._imitate, 1)]
        return parts if self.imitates else parts[:1]

    def _reinforce(self, state: Pair, rollouts: _Rollouts, number: Array) -> tuple[Pair, Scalars]:
        steps = [
            ppo.descend(state[i], rollouts.prepared[i], number) for i, ppo in enumerate(self._pair)
        ]
        weights, metrics = zip(*steps, strict=True)
        return list(weights), jax.tree.map(lambda a, b: (a + b) / 2, *metrics)

    def _imitate(self, state: Pair, rollouts: _Rollouts, _: Array) -> tuple[Pair, Scalars]:
        """A cloning step on the other's rollout. As released, it shares PPO's optimiser."""

        def step(i: int, policy: Policy) -> Weights:
            samples, _, rate = rollouts.prepared[1 - i]
            first, key = (
                samples.first.reshape(self.rollout, -1),
                jax.random.fold_in(rollouts.key, i),
            )
            batch = Batch(samples.observations, first, samples.actions, key)
            return self.optimizer.step(
                lambda params: imitation_loss(policy, params, batch, rollouts.xi),
                state[i],
                rate,
                self.config.max_gradient_norm,
            )[0]

        return [step(i, ppo.policy) for i, ppo in enumerate(self._pair)], {}

    def memory(self, batch: int | None = None) -> int:
        return super().memory(self.config.envs * self.rollout)  # imitation takes a whole rollout


class CoTraining(SingleView):
    imitates = True


def _share(tree: Tree, agent: int, axis: int = 0) -> Tree:
    return jax.tree.map(lambda x: jax.lax.slice_in_dim(x, agent, None, 2, axis), tree)
