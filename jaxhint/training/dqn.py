"""Double DQN with a plain or dueling head, Boltzmann exploration, and an update at every step."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxhint.envs.base import Step
from jaxhint.networks.q_network import GreedyQ, QNetwork
from jaxhint.settings import Network
from jaxhint.training.episodes import Tally, evaluate, open_environments
from jaxhint.training.job import Evaluation, Metrics, Tree
from jaxhint.training.member import Member, keys, stack
from jaxhint.training.models import Agent
from jaxhint.training.noisy_rewards import noise_stages, peer_weight, reward_levels
from jaxhint.training.population import over_members, to_devices
from jaxhint.training.rewards import Experience, RewardStage, apply_stages

BLOCK = 200  # steps in a call to `advance`

_ADAM = optax.scale_by_adam()


class Coefficients(NamedTuple):
    """The settings that may differ between the members of a population."""

    dueling: Any
    learning_rate: Any
    gamma: Any
    warmup: Any
    target_rate: Any
    temperature: Any
    reward_xi: Any  # ξ in the peer reward
    second_step_xi: Any  # ξ in the second gradient step

    @classmethod
    def of(cls, member: Member) -> "Coefficients":
        dqn, xi = member.settings.dqn, peer_weight(member)
        return cls(
            dueling=dqn.dueling,
            learning_rate=dqn.learning_rate,
            gamma=dqn.gamma,
            warmup=dqn.warmup,
            target_rate=dqn.target_rate,
            temperature=dqn.temperature,
            reward_xi=xi if dqn.peer == "reward" else 0.0,
            second_step_xi=xi if dqn.peer == "second-step" else 0.0,
        )


class Transition(NamedTuple):
    """One step, or a batch of them along the last axis."""

    observation: Any  # [D, ...]
    next_observation: Any  # [D, ...] from before any restart
    action: Any  # [...]
    reward: Any  # [...]
    terminated: Any  # [...] a step that is only truncated still bootstraps

    @classmethod
    def unpack(cls, packed: Array) -> "Transition":
        """From [2·D + 3, ...]. Replay keeps a step in one row, so sampling is a single gather."""
        observation, next_observation = jnp.split(packed[:-3], 2)
        return cls(observation, next_observation, packed[-3].astype(int), packed[-2], packed[-1])


class Weights(NamedTuple):
    online: Tree
    target: Tree
    moments: optax.OptState


class State(NamedTuple):
    weights: Weights
    stages: tuple[RewardStage, ...]
    replay: Any  # [capacity, 2·D + 3], filled in a ring
    steps: Any  # []
    loss_sum: Any  # [] over this call to `advance`


class Draws(NamedTuple):
    """A block's random numbers. Drawn step by step, they would slow a CPU by a third."""

    rows: Array  # [BLOCK, batch] of the replay
    gumbel: Array  # [BLOCK, A] for exploration
    stage_keys: Array  # [BLOCK, 4]


def learn(
    network: QNetwork, second_step: bool, weights: Weights, batch: Transition, own: Coefficients
) -> tuple[Weights, Array]:
    """One member's update, and its TD loss. `second_step` says if any member takes one."""
    values = functools.partial(_values, network, own)
    best = values(weights.online, batch.next_observation).argmax(0)
    next_values = _of_actions(values(weights.target, batch.next_observation), best)
    bootstraps = jnp.where(batch.terminated, 0, own.gamma * next_values)
    # The batch is in random order, so each sample's neighbour is a random peer.
    peer_rewards = jnp.roll(batch.reward, 1)

    def descend(weights: Weights, rewards: Array, scale: Any) -> tuple[Weights, Array]:
        def td_loss(params: Tree) -> Array:
            taken = _of_actions(values(params, batch.observation), batch.action)
            return scale * optax.l2_loss(taken, rewards + bootstraps).mean()

        loss, gradient = jax.value_and_grad(td_loss)(weights.online)
        direction, moments = _ADAM.update(gradient, weights.moments)
        online = optax.tree.add_scale(weights.online, -own.learning_rate, direction)
        target = optax.incremental_update(online, weights.target, own.target_rate)
        return Weights(online, target, moments), loss

    weights, loss = descend(weights, batch.reward - own.reward_xi * peer_rewards, 1)
    if second_step:
        # As in the released code, it shares Adam's moments and moves the target network again.
        stepped, _ = descend(weights, peer_rewards, -own.second_step_xi)
        weights = optax.tree.where(own.second_step_xi > 0, stepped, weights)
    return weights, loss


def _values(network: QNetwork, own: Coefficients, params: Tree, observations: Array) -> Array:
    return cast(Array, network.apply(params, observations, own.dueling))


def _of_actions(values: Array, actions: Array) -> Array:
    """[A, B] and [B] to [B]. Indexing would put a slow scatter in the gradient."""
    return jax.lax.select_n(actions, *values)


def _initial_weights(network: QNetwork, key: Array, observation: Array) -> Weights:
    params = network.init(key, observation[:, None], False)
    return Weights(params, params, _ADAM.init(params))


def _draw(network: QNetwork, batch: int, capacity: int, key: Array, steps: Array) -> Draws:
    row_key, gumbel_key, stage_key = jax.random.split(jax.random.fold_in(key, steps // BLOCK), 3)
    stored = jnp.minimum(steps - steps % BLOCK + 1 + jnp.arange(BLOCK), capacity)
    return Draws(
        rows=jax.random.bits(row_key, (BLOCK, batch)) % stored[:, None].astype(jnp.uint32),
        gumbel=jax.random.gumbel(gumbel_key, (BLOCK, network.num_actions)),
        stage_keys=jax.random.bits(stage_key, (BLOCK, 4)),
    )


def _step(
    network: QNetwork, second_step: bool, state: State, own: Coefficients, draws: Draws, news: Array
) -> tuple[State, Array]:
    """Store a transition, update, and choose the next action.

    `news` joins the transition, its `first` flag and the next observation, for a single transfer.
    """
    width = state.replay.shape[1]
    step, first, observation = Transition.unpack(news[:width]), news[width], news[width + 1 :]
    rows, gumbel, key = (drawn[state.steps % BLOCK] for drawn in draws)

    # On a CPU the default generator is a loop of dozens of kernels; this one is unrolled.
    key = jax.random.wrap_key_data(key, impl="threefry4x32")
    seen = Experience(step.observation[None, None], step.action[None, None], first[None, None] > 0)
    stages, reward = apply_stages(state.stages, key, step.reward[None, None], seen)
    row = jnp.hstack(step._replace(reward=reward[0]))
    replay = state.replay.at[state.steps % len(state.replay)].set(row)

    learned = learn(network, second_step, state.weights, Transition.unpack(replay[rows].T), own)
    weights, loss = optax.tree.where(state.steps >= own.warmup, learned, (state.weights, 0.0))

    values = _values(network, own, weights.online, observation[:, None])[:, 0]
    action = (values / own.temperature + gumbel).argmax()
    return State(weights, stages, replay, state.steps + 1, state.loss_sum + loss), action


def _greedy(network: QNetwork, params: Tree, own: Coefficients, observations: Array) -> Array:
    return _values(network, own, params, observations.T).argmax(0)


class DQNJob:
    """A population on one classic-control game, with one environment a member.

    Members share `env`, `steps`, `eval_episodes` and `dqn.{hidden, batch, replay}`. If one takes
    the second step, all pay for it. Reward stages see each step as it is played, with `own_stages`
    last; peers come later, from the batch.
    """

    def __init__(
        self,
        members: Sequence[Member],
        own_stages: Callable[[Member], Sequence[RewardStage]] = lambda member: (),
    ) -> None:
        self._members, count, settings = members, len(members), members[0].settings
        stages = stack(members, lambda m: (*noise_stages(m, reward_levels(m)), *own_stages(m)))
        own = stack(members, Coefficients.of)
        self.steps, self._last_step, self._warmup = 0, settings.steps, own.warmup

        self._envs, self._tally = open_environments(members, 1, "training"), Tally(count, 1)
        self._observation, self._first = self._envs.reset(), np.ones(count, bool)
        features, num_actions = self._observation.shape[1], self._envs.num_actions
        # EnvPool cannot load a state, so a restored job gets there by playing these again.
        self._actions = np.zeros((settings.steps + 1, count), np.uint8)
        self._actions[0] = [member.rng("first action").integers(num_actions) for member in members]

        self._network = network = QNetwork(settings.dqn.hidden, num_actions)
        capacity = min(settings.dqn.replay, settings.steps)
        second_step = bool(own.second_step_xi.any())
        self._draw = over_members(count, _draw, network, settings.dqn.batch, capacity)
        self._step = over_members(count, _step, network, second_step, donate=True)
        self._own, self._keys = to_devices((own, keys(members, "training")))
        weights = over_members(count, _initial_weights, network)(
            keys(members, "weights"), self._observation
        )
        replay = np.zeros((count, capacity, 2 * features + 3), np.float32)
        self._state = to_devices(
            State(weights, stages, replay, np.zeros(count, np.int32), np.zeros(count, np.float32))
        )

    @property
    def finished(self) -> bool:
        return self.steps >= self._last_step

    def advance(self) -> Metrics:
        start, stop = self.steps, min((self.steps // BLOCK + 1) * BLOCK, self._last_step)
        draws = self._draw(self._keys, self._state.steps)
        self._state = self._state._replace(loss_sum=jnp.zeros_like(self._state.loss_sum))
        while self.steps < stop:
            observation, first, actions = self._observation, self._first, self._actions[self.steps]
            step = self._play(actions)
            played = Transition(
                observation, step.final_observation, actions, step.reward, step.terminated
            )
            news = np.column_stack([*played, first, step.observation])
            self._state, chosen = self._step(self._state, self._own, draws, news)
            self._actions[self.steps] = chosen
        updates = np.maximum(stop - np.maximum(start, self._warmup), 1)
        return self._tally.flush() | {"loss": np.asarray(self._state.loss_sum) / updates}

    def _play(self, actions: np.ndarray) -> Step:
        step = self._envs.step(actions.astype(np.int32))
        self._tally.add(step)
        self._observation, self._first = step.observation, step.terminated | step.truncated
        self.steps += 1
        return step

    def evaluate(self) -> Evaluation:
        count = len(self._members)
        greedy = over_members(count, _greedy, self._network)

        def act(observations: np.ndarray, first: np.ndarray) -> np.ndarray:
            each = observations.reshape(count, -1, observations.shape[1])
            return np.asarray(greedy(self._state.weights.online, self._own, each)).ravel()

        return evaluate(self._members, lambda envs_per_member: act)

    def export(self) -> list[Agent]:
        policy = GreedyQ(Network(mlp=self._network.hidden, gru=0), self._network.num_actions)
        params = {"params": {"q": self._state.weights.online["params"]}}
        return Agent.split(policy, params, self._members[0], self._observation[0])

    def state(self) -> Tree:
        # Copies, since the next step overwrites the originals.
        return jax.tree.map(np.array, (self._state, self._actions))

    def restore(self, state: Tree) -> None:
        saved, actions = state
        # A run that was saved with fewer `steps` has a shorter replay, which has not yet wrapped.
        replay = np.zeros(self._state.replay.shape, np.float32)
        replay[:, : saved.replay.shape[1]] = saved.replay[:, : replay.shape[1]]
        self._state = to_devices(jax.tree.map(np.array, saved._replace(replay=replay)))
        self._actions[: len(actions)] = actions[: len(self._actions)]
        for taken in actions[: saved.steps[0]]:
            self._play(taken)
        self._tally.flush()

    def close(self) -> None:
        self._envs.close()
