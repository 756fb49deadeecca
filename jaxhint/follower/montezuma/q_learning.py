"""Training the teacher: Q-learning for all landmarks at once, from every move ever played."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxhint.core.job import Metrics, Tree
from jaxhint.core.optimizer import Scalars, Weights
from jaxhint.data import bundled
from jaxhint.follower.montezuma import landmarks
from jaxhint.follower.montezuma.archive import Archive
from jaxhint.follower.montezuma.distances import Distances
from jaxhint.follower.montezuma.game import FEATURES, MOVES, is_dangerous
from jaxhint.follower.montezuma.teacher import (
    DEPTH,
    INPUTS,
    WIDTH,
    Params,
    Teacher,
    Transitions,
    action_values,
    explore,
)
from jaxhint.follower.muon import MUON
from jaxhint.workers import WorkerPool

_GAMMA, _TARGET_RATE, _LEARNING_RATE = 0.96, 0.12, 3.5e-3
_DEATH = -0.5  # beside 1, for gaining a step on a landmark at every step, and 0 for standing still
# Advantage learning (Bellemare et al., 2016): errors would swamp the cost of a wasted step.
_GAP_WIDENING, _TEMPERATURE = 0.4, 0.02
# In steps, for each of `MOVES`. Like a person, the teacher should wait still, and seldom jump.
_EFFORT = np.float32([0, 4, 0.4, 0.4, 0.4, 0.4, 4, 4])
_SHARDS, _MOVES_PER_SHARD = 16, 3072  # of a round, however many cores play them
_BATCH, _USES = 1024, 18  # a round's updates draw this many times as many moves as it played


def _initial_params(rng: np.random.Generator) -> Params:
    sizes = INPUTS, *[WIDTH] * DEPTH, (landmarks.COUNT + 1) * (len(MOVES) + 1)
    params: Params = {}
    for layer, shape in enumerate(itertools.pairwise(sizes)):
        last = layer == DEPTH
        params[f"kernel_{layer}"] = np.float32(rng.normal(0, 0.003 if last else 0.08, shape))
        params[f"bias_{layer}"] = np.zeros(shape[1], np.float32)
    return params


class _Batch(NamedTuple):
    features: Array
    next_features: Array
    moves: Array
    rewards: Array  # [B, landmarks], NaN for those that no way is known to
    discounts: Array  # [B, landmarks]


def _distances(replay: Transitions) -> Distances:
    costs = replay.steps + _EFFORT[replay.moves]
    return Distances.along(*replay[:2], costs, replay.reached, replay.ended)


def _rewarded(played: Transitions, distances: Distances) -> _Batch:
    """Each move pays the steps that it gained on a landmark. So far ones are as easy to learn as
    near ones, and what is left for the network is the timing."""
    before, after = map(distances.at, played[:2])
    reached = played.reached[..., None] >> np.arange(landmarks.COUNT) & 1 > 0
    lost = ~reached & (played.ended[..., None] | np.isinf(after))
    with np.errstate(invalid="ignore"):
        gained = before - np.where(reached, 0, after) - _EFFORT[played.moves, None]
    discounts = np.float32(_GAMMA) ** played.steps[..., None]
    rewards = np.where(lost, _DEATH, (1 - _GAMMA) * gained + reached * discounts).clip(_DEATH, 1)
    rewards[np.isinf(before)] = np.nan
    return _Batch(*played[:3], rewards, discounts * ~(reached | lost))  # type: ignore[arg-type]


def _loss(params: Params, target: Params, batch: _Batch) -> tuple[Array, Scalars, None]:
    values, later = (
        action_values(params, batch.features),
        action_values(target, batch.next_features),
    )
    taken = (values * jax.nn.one_hot(batch.moves, len(MOVES))[:, None]).sum(-1)
    # The maximum of several equally good moves would gain by their errors.
    later = (jax.nn.softmax(later / _TEMPERATURE) * later).sum(-1)
    gaps = jax.lax.stop_gradient(jnp.minimum(values.max(-1) - taken, 0.3))
    returns, known = batch.rewards + batch.discounts * later, ~jnp.isnan(batch.rewards)
    errors = jnp.where(known, taken - (returns - _GAP_WIDENING * gaps), 0)
    return jnp.mean(errors**2), {}, None


@jax.jit
def _learn(
    state: tuple[Weights, Params], batches: _Batch, rate: Array
) -> tuple[tuple[Weights, Params], Scalars]:
    def update(state: tuple[Weights, Params], batch: _Batch) -> tuple[Tree, Scalars]:
        weights, target = state
        weights, metrics = MUON.step(lambda params: _loss(params, target, batch), weights, rate)
        return (weights, optax.incremental_update(weights.params, target, _TARGET_RATE)), metrics

    return jax.lax.scan(update, state, batches)


class TeacherJob:
    """Rounds of play on every core, and of learning. `steps` counts moves."""

    def __init__(self, moves: int, seed: int, pool: WorkerPool) -> None:
        self.steps, self._seed, self._pool = 0, seed, pool
        self._per_shard = min(_MOVES_PER_SHARD, -(-moves // _SHARDS))
        self._moves, params = moves, _initial_params(np.random.default_rng(seed))
        self._learner = MUON.init(params), params
        starts = *bundled.load_clips().start_ram, *bundled.ssi_starts()
        self.archive = Archive(starts).states()
        features, none = np.zeros((0, len(FEATURES)), "u1"), np.zeros(0, "u1")
        self._replay = Transitions(features, features, none, none, np.int32(none), none > 0)
        self._distances = Distances.unknown()

    @property
    def finished(self) -> bool:
        return self.steps >= self._moves

    @property
    def devices(self) -> list[str]:
        return []

    @property
    def teacher(self) -> Teacher:
        return Teacher(jax.device_get(self._learner[1]), self._distances)

    @property
    def emulator_steps(self) -> int:
        return int(self._replay.steps.sum())

    def advance(self) -> Metrics:
        shared = self.teacher, self.archive, self._per_shard
        shards = [(*shared, [self._seed, self.steps, shard]) for shard in range(_SHARDS)]
        played, archives = zip(*self._pool.starmap(explore, shards), strict=True)
        # A shard returns what it was given too, which must not replace what another has found.
        old = set(map(bytes, self.archive))
        found = [ram for ram in np.concatenate(archives) if bytes(ram) not in old]
        self.archive = Archive([*self.archive, *found]).states()
        self._replay = jax.tree.map(lambda *parts: np.concatenate(parts), self._replay, *played)
        rate = np.float32(_LEARNING_RATE * (1 - self.steps / self._moves))
        self.steps = len(self._replay.moves)
        updates = -(-_USES * _SHARDS * self._per_shard // _BATCH)
        # Moves are drawn more often if they are recent, and if timing matters.
        odds = np.linspace(0.5, 1, self.steps) * (1 + 3 * is_dangerous(self._replay.features))
        rng = np.random.default_rng([self._seed, self.steps])
        rows = rng.choice(self.steps, (updates, _BATCH), p=odds / odds.sum())
        self._distances = _distances(self._replay)
        batches = _rewarded(Transitions(*(field[rows] for field in self._replay)), self._distances)
        self._learner, metrics = _learn(self._learner, batches, rate)
        return {name: np.mean(x)[None] for name, x in jax.device_get(metrics).items()}

    def state(self) -> Tree:
        learner = jax.device_get(self._learner)
        return {"learner": learner, "replay": self._replay, "archive": self.archive}

    def restore(self, state: Tree) -> None:
        self._learner, self._replay = state["learner"], state["replay"]
        self.archive, self.steps = state["archive"], len(self._replay.moves)
        self._distances = _distances(self._replay)

    def export(self) -> list:
        return []

    def close(self) -> None:
        """The pool is the caller's."""
