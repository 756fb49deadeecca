"""Everything that starts at power-on. The only module that imports EnvPool."""

import functools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxhint.envs.ale import FIRE, check_game, traits
from jaxhint.envs.base import Step
from jaxhint.envs.names import unknown_game
from jaxhint.envs.tasks import Task
from jaxhint.machine import cores
from jaxhint.settings import Atari

CLASSIC_CONTROL = ("Acrobot-v1", "CartPole-v0", "CartPole-v1", "MountainCar-v0")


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
    return envpool


@functools.cache
def atari_games() -> dict[str, str]:
    """The ALE game behind each of EnvPool's Atari ids."""
    games = _envpool().atari.registration.atari_game_list
    return {"".join(map(str.capitalize, game.split("_"))) + "-v5": game for game in games}


def check_env(env: str) -> None:
    if env in atari_games():
        check_game(atari_games()[env])
    elif env not in CLASSIC_CONTROL:
        raise unknown_game("env", env, (*atari_games(), *CLASSIC_CONTROL))


class _Pool:
    """One environment for each seed. EnvPool never restarts one by itself: `_restart` does."""

    def __init__(self, env: str, seeds: Sequence[int], threads: int, **options: Any) -> None:
        warnings.filterwarnings("ignore", ".*precision lowered by casting")  # EnvPool's own spaces
        self._pool = _envpool().make_gymnasium(
            env,
            num_envs=len(seeds),
            # With `seed`, environment i would get seed + i, and neighbouring seeds share streams.
            env_seed=list(seeds),
            num_threads=min(threads, len(seeds)),
            render_mode="rgb_array",
            **options,
        )
        self._no_starts = np.zeros(len(seeds), np.int32)

    @property
    def num_actions(self) -> int:
        return int(self._pool.spec.action_array_spec["action"].maximum) + 1

    def reset(self) -> np.ndarray:
        return self._restart(self._pool.all_env_ids)

    def step(self, actions: np.ndarray) -> Step:
        step = self._play(actions)
        ended = np.flatnonzero(step.game_over).astype(np.int32)
        if not ended.size:
            return step
        # Left alone, EnvPool would spend the next step on the reset, and ignore its action.
        observation = step.observation.copy()
        observation[ended] = self._restart(ended)
        return step._replace(observation=observation)

    def _restart(self, ids: np.ndarray) -> np.ndarray:
        return self._pool.reset(ids)[0]

    def _play(self, actions: np.ndarray) -> Step:
        raise NotImplementedError

    def _outcome(
        self,
        observation: np.ndarray,
        reward: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        ram: np.ndarray,
    ) -> Step:
        return Step(
            observation=observation,
            final_observation=observation,
            reward=reward,
            score=reward,
            terminated=terminated,
            truncated=truncated & ~terminated,
            game_over=terminated | truncated,
            start=self._no_starts,
            ram=ram,
        )

    def screens(self) -> np.ndarray:
        return np.asarray(self._pool.render(self._pool.all_env_ids))

    def snapshot(self) -> np.ndarray:
        return np.zeros(0, np.uint8)

    def restore(self, snapshot: np.ndarray) -> np.ndarray:
        raise ValueError("EnvPool cannot load a state")

    def close(self) -> None:
        self._pool.close()


class ClassicControl(_Pool):
    def __init__(self, env: str, seeds: Sequence[int]) -> None:
        super().__init__(env, seeds, threads=1)  # a step is quicker than waking a second thread
        self._no_ram = np.zeros((len(seeds), 0), np.uint8)

    def _play(self, actions: np.ndarray) -> Step:
        observation, reward, terminated, truncated, _ = self._pool.step(actions)
        return self._outcome(observation, reward, terminated, truncated, self._no_ram)


def _atari_options(atari: Atari) -> dict[str, Any]:
    return {
        "stack_num": atari.frame_stack,
        "frame_skip": atari.frame_skip,
        "repeat_action_probability": atari.sticky_actions,
        "noop_max": max(atari.noop_max, 1),  # the frame that draws the screen
        # EnvPool's own plays on unseen after a lost life, and so drops points and merges games.
        "episodic_life": False,
    }


class AtariGames(_Pool):
    """Whole games, with the usual preprocessing."""

    def __init__(self, env: str, seeds: Sequence[int], atari: Atari) -> None:
        super().__init__(
            env,
            seeds,
            cores(),
            **_atari_options(atari),
            use_fire_reset=atari.fire_reset,
            full_action_space=atari.full_action_space,
            max_episode_steps=math.ceil(atari.max_frames / atari.frame_skip),
        )
        self._game, self._atari = atari_games()[env], atari
        self._lives = np.zeros(len(seeds), np.int32)
        self._unreported = np.zeros(len(seeds), np.float32)

    def _restart(self, ids: np.ndarray) -> np.ndarray:
        observation, info = self._pool.reset(ids)
        self._lives[ids] = info["lives"]
        if points := _OPENING_POINTS.get(self._game):
            self._unreported[ids] = points(info["ram"].astype(int))
        return observation

    def _play(self, actions: np.ndarray) -> Step:
        observation, points, _, truncated, info = self._pool.step(actions)
        ended, lives = info["terminated"] > 0, info["lives"].copy()
        # Some games play on for a moment with no lives, until the game's own end.
        lost = (lives < self._lives) & (lives > 0) & self._atari.episodic_life
        next_observation = observation
        serving = np.flatnonzero(lost & ~ended & ~truncated).astype(np.int32)
        if serving.size and self._atari.fire_reset and self._has_fire():
            # A step like any other, whose points count and in which the game may end.
            served, more, _, cut, after = self._pool.step(np.full_like(serving, FIRE), serving)
            next_observation, points, truncated = map(np.copy, (observation, points, truncated))
            next_observation[serving], truncated[serving] = served, cut
            ended[serving], lives[serving] = after["terminated"] > 0, after["lives"]
            points[serving] += more
        score, self._lives = points + self._unreported, lives
        self._unreported[:] = 0
        reward = np.sign(points) if self._atari.clip_rewards else points
        step = self._outcome(observation, reward, ended | lost, truncated, info["ram"])
        return step._replace(observation=next_observation, score=score, game_over=ended | truncated)

    def _has_fire(self) -> bool:
        """An action set is in ALE's order, so FIRE has its own number in any that holds it."""
        return self._atari.full_action_space or traits(self._game).has_fire


class PowerOnTasks(_Pool):
    """One task for each seed, all in the same game and with all 18 actions."""

    def __init__(self, tasks: Sequence[Task], seeds: Sequence[int], atari: Atari) -> None:
        ids = {game: env for env, game in atari_games().items()}
        if tasks[0].game not in ids:
            raise unknown_game("EnvPool game", tasks[0].game, ids)
        super().__init__(
            ids[tasks[0].game],
            seeds,
            cores(),
            **_atari_options(atari),
            full_action_space=True,
            use_fire_reset=False,
            max_episode_steps=max(task.max_steps for task in tasks) + 1,
        )
        goals = {task.goal for task in tasks if task.goal}
        self._goals = {goal: np.array([task.goal == goal for task in tasks]) for goal in goals}
        self._max_steps = np.array([task.max_steps for task in tasks])
        self._lives = np.zeros(len(tasks), np.int32)

    def _restart(self, ids: np.ndarray) -> np.ndarray:
        observation, info = self._pool.reset(ids)
        self._lives[ids] = info["lives"]
        return observation

    def _play(self, actions: np.ndarray) -> Step:
        observation, _, terminated, _, info = self._pool.step(actions)
        reached = np.zeros(len(actions), bool)
        for goal, pursued in self._goals.items():
            reached |= pursued & goal.holds(info["ram"])
        died = info["lives"] < self._lives
        self._lives = info["lives"].copy()
        return self._outcome(
            observation,
            reward=(reached & ~died).astype(np.float32),
            terminated=terminated | reached | died,
            truncated=info["elapsed_step"] >= self._max_steps,
            ram=info["ram"],
        )
