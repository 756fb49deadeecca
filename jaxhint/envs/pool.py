"""Everything that starts at power-on. The only module that imports EnvPool."""

import functools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from jaxhint.envs import missions
from jaxhint.envs.ale import ACTION_NAMES, FIRE, traits
from jaxhint.envs.base import Environments, NoPictures, Observation, Spec, Step, atari_spec, each
from jaxhint.envs.names import bare_name, sets_missions, unknown_game
from jaxhint.envs.settings import Atari
from jaxhint.envs.spaces import Spaces
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.machine import cores
from jaxhint.places import located

_REWARD_LEVELS = {"acrobot": (-1.0, 0.0), "cartpole": (-1.0, 1.0), "mountaincar": (-1.0, 0.0)}
_TINY = 6  # numbers in an observation: such a step is quicker than waking a second thread


def _decimal(byte: np.ndarray) -> np.ndarray:
    return 10 * (byte >> 4) + (byte & 15)


# EnvPool drops the points of a game's opening frames. These games pay some, and show them in RAM.
_OPENING_POINTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "entombed": lambda ram: ram[:, 99],
    "haunted_house": lambda ram: -_decimal(ram[:, 2]),
    "skiing": lambda ram: -100 * _decimal(ram[:, 105]) - _decimal(ram[:, 106]),
}


@functools.cache
def _envpool() -> Any:
    """EnvPool 1.2 chooses matplotlib's back end and folder as it loads; the user's must stay."""
    import matplotlib  # noqa: F401, it reads its variables once, here

    unset = {"MPLBACKEND", "MPLCONFIGDIR"} - os.environ.keys()
    import envpool

    for name in unset:
        os.environ.pop(name, None)
    warnings.filterwarnings("ignore", ".*precision lowered by casting")  # EnvPool's own spaces
    return envpool


@functools.cache
def atari_games() -> dict[str, str]:
    """The ALE game behind each of EnvPool's Atari ids."""
    games = _envpool().atari.registration.atari_game_list
    return {"".join(map(str.capitalize, game.split("_"))) + "-v5": game for game in games}


def envpool_spec(env: str, atari: Atari) -> Spec:
    if game := atari_games().get(env):
        levels = (-1.0, 0.0, 1.0) * atari.clip_rewards
        return atari_spec(len(actions_of(game, atari)), atari.frame_stack, levels)
    return _spaces(env).spec


def actions_of(game: str, atari: Atari) -> tuple[int, ...]:
    """ALE's number for each action of a whole game."""
    return tuple(range(len(ACTION_NAMES))) if atari.full_action_space else traits(game).actions


@functools.cache
def _spaces(env: str) -> Spaces:
    if env not in (known := _envpool().list_all_envs()):
        raise unknown_game("env", env, sorted(known))
    with located(env):
        spec = _envpool().make_spec(env)
        if spec.config.max_num_players > 1:
            raise InputError(f"has {spec.config.max_num_players} players, and jaxhint trains one")
        levels = _REWARD_LEVELS.get(bare_name(env), ())
        seen = spec.gymnasium_observation_space
        if sets_missions(env):
            seen = Dict({**seen, "mission": Box(0, 255, missions.SHAPE, np.uint8)})
        return Spaces(seen, spec.gymnasium_action_space, levels)


class _Pool(Environments):
    """One environment for each seed. EnvPool never restarts one by itself: `_restart` does."""

    def __init__(self, env: str, seeds: Sequence[int], threads: int, **options: Any) -> None:
        self._pool = _envpool().make_gymnasium(
            env,
            num_envs=len(seeds),
            # With `seed`, environment i would get seed + i, and neighbouring seeds share streams.
            env_seed=list(seeds),
            num_threads=min(threads, len(seeds)),
            render_mode="rgb_array",
            **options,
        )

    def reset(self) -> Observation:
        return self._restart(self._pool.all_env_ids)

    def send(self, actions: np.ndarray) -> None:
        self._pool.send(actions)

    def receive(self) -> Step:
        step = self._judge(*self._pool.recv())
        # Left alone, EnvPool would spend the next step on the reset, and ignore its action.
        if (over := step.game_over.nonzero()[0].astype(np.int32)).size:
            each(
                lambda rows, new: rows.__setitem__(over, new), step.observation, self._restart(over)
            )
        return step

    def _restart(self, ids: np.ndarray) -> Observation:
        raise NotImplementedError

    def _judge(self, seen: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Step:
        raise NotImplementedError

    def screens(self) -> np.ndarray:
        try:
            return np.asarray(self._pool.render(self._pool.all_env_ids))
        except RuntimeError as error:
            raise NoPictures(f"EnvPool cannot draw this environment: {error}") from None

    def close(self) -> None:
        self._pool.close()


def _step(seen: Observation, reward: Any, terminated: Any, truncated: Any, ram: Any = None) -> Step:
    over = terminated | truncated
    final = each(lambda rows: rows[over], seen)
    return Step(seen, final, reward, reward, terminated, over & ~terminated, over, ram=ram)


class OtherGames(_Pool):
    """Any of EnvPool's environments outside Atari."""

    def __init__(self, env: str, seeds: Sequence[int]) -> None:
        self._spaces, self._sets_missions = _spaces(env), sets_missions(env)
        super().__init__(env, seeds, 1 if self._spaces.spec.size <= _TINY else cores())

    def _restart(self, ids: np.ndarray) -> Observation:
        return self._converted(self._pool.reset(ids)[0])

    def _converted(self, seen: Any) -> Observation:
        if self._sets_missions:
            seen = seen | {"mission": missions.read_missions(seen["mission"])}
        return self._spaces.convert(seen)

    def _judge(self, seen: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Step:
        return _step(self._converted(seen), reward, terminated, truncated)


class _Atari(_Pool):
    def __init__(self, env: str, seeds: Sequence[int], atari: Atari, **options: Any) -> None:
        super().__init__(
            env,
            seeds,
            cores(),
            stack_num=1,  # frames are stacked on the device
            frame_skip=atari.frame_skip,
            repeat_action_probability=atari.sticky_actions,
            noop_max=max(atari.noop_max, 1),  # the frame that draws the screen
            # EnvPool's own plays on unseen after a lost life, and so drops points and merges games.
            episodic_life=False,
            **options,
        )
        self._lives, self._unreported = np.zeros(len(seeds), int), np.zeros(len(seeds), np.float32)
        self._game = atari_games()[env]

    def _restart(self, ids: np.ndarray) -> np.ndarray:
        frames, info = self._pool.reset(ids)
        self._lives[ids] = info["lives"]
        if points := _OPENING_POINTS.get(self._game):
            self._unreported[ids] = points(info["ram"].astype(int))
        return frames[:, 0]


class AtariGames(_Atari):
    """Whole games, with the usual preprocessing."""

    def __init__(self, env: str, seeds: Sequence[int], atari: Atari) -> None:
        super().__init__(
            env,
            seeds,
            atari,
            use_fire_reset=atari.fire_reset,
            full_action_space=atari.full_action_space,
            max_episode_steps=math.ceil(atari.max_frames / atari.frame_skip),
        )
        self._atari = atari
        # An action set is in ALE's order, so FIRE has its own number in any that holds it.
        self._serves = atari.fire_reset and (atari.full_action_space or traits(self._game).has_fire)

    def _judge(self, seen: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Step:
        frames, ended, lives = seen[:, 0], info["terminated"] > 0, info["lives"]
        # Some games play on for a moment with no lives, until the game's own end.
        lost = (lives < self._lives) & (lives > 0) & self._atari.episodic_life
        final = frames[lost | ended | truncated]
        if self._serves and (ids := (lost & ~ended & ~truncated).nonzero()[0].astype("i4")).size:
            # A step like any other, whose points count and in which the game may end.
            served, points, _, truncated[ids], after = self._pool.step(np.full_like(ids, FIRE), ids)
            frames[ids], ended[ids], lives[ids] = served[:, 0], after["terminated"], after["lives"]
            reward[ids] += points
        score, self._lives = reward + self._unreported, lives
        self._unreported[:] = 0
        return Step(
            observation=frames,
            final_observation=final,
            reward=np.sign(reward) if self._atari.clip_rewards else reward,
            score=score,
            terminated=(terminated := ended | lost),
            truncated=truncated & ~terminated,
            game_over=ended | truncated,
            ram=info["ram"],
        )


class PowerOnTasks(_Atari):
    """One task for each seed, all in the same game and with all 18 actions."""

    def __init__(self, tasks: Sequence[Task], seeds: Sequence[int], atari: Atari) -> None:
        ids = {game: env for env, game in atari_games().items()}
        if tasks[0].game not in ids:
            raise unknown_game("EnvPool game", tasks[0].game, ids)
        super().__init__(
            ids[tasks[0].game],
            seeds,
            atari,
            full_action_space=True,
            use_fire_reset=False,
            max_episode_steps=max(task.max_steps for task in tasks) + 1,
        )
        goals = {task.goal for task in tasks if task.goal}
        self._goals = {goal: np.array([task.goal == goal for task in tasks]) for goal in goals}
        self._max_steps = np.array([task.max_steps for task in tasks])

    def _judge(self, seen: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Step:
        reached = np.zeros(len(seen), bool)
        for goal, pursued in self._goals.items():
            reached |= pursued & goal.holds(info["ram"])
        died, self._lives = info["lives"] < self._lives, info["lives"]
        paid, out_of_time = np.float32(reached & ~died), info["elapsed_step"] >= self._max_steps
        return _step(seen[:, 0], paid, terminated | reached | died, out_of_time, info["ram"])
