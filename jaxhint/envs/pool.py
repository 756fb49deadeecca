"""Everything that starts at power-on. The only module that imports EnvPool."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import envpool
import numpy as np

from jaxhint.envs.base import Step
from jaxhint.envs.tasks import Task
from jaxhint.errors import unknown
from jaxhint.runtime import cores
from jaxhint.settings import Atari

CLASSIC_CONTROL = ("Acrobot-v1", "CartPole-v0", "CartPole-v1", "MountainCar-v0")


@functools.cache
def atari_ids() -> dict[str, str]:
    """EnvPool's id for each ALE game name."""
    from envpool.atari.registration import atari_game_list

    return {game: "".join(map(str.capitalize, game.split("_"))) + "-v5" for game in atari_game_list}


def check_env(env: str) -> None:
    known = (*atari_ids().values(), *CLASSIC_CONTROL)
    if env not in known:
        raise unknown("env", env, known)


class Games:
    """Whole games, one for each seed, with the usual Atari preprocessing."""

    def __init__(self, env: str, seeds: Sequence[int], atari: Atari, **options: Any) -> None:
        check_env(env)
        self._is_atari = env not in CLASSIC_CONTROL
        if self._is_atari:
            options = {
                "stack_num": atari.frame_stack,
                "frame_skip": atari.frame_skip,
                "repeat_action_probability": atari.sticky_actions,
                "noop_max": atari.noop_max,
                "episodic_life": atari.episodic_life,
            } | options
        warnings.filterwarnings("ignore", ".*precision lowered by casting")  # EnvPool's own spaces
        self._pool = envpool.make_gymnasium(
            env,
            num_envs=len(seeds),
            # With `seed`, environment i would get seed + i, and neighbouring seeds share streams.
            env_seed=list(seeds),
            # A classic-control step is quicker than waking a second thread.
            num_threads=min(cores(), len(seeds)) if self._is_atari else 1,
            render_mode="rgb_array",
            **options,
        )
        self._no_starts = np.zeros(len(seeds), np.int32)
        self._no_ram = np.zeros((len(seeds), 0), np.uint8)

    @property
    def num_actions(self) -> int:
        return int(self._pool.spec.action_array_spec["action"].maximum) + 1

    def reset(self) -> np.ndarray:
        return self._pool.reset()[0]

    def step(self, actions: np.ndarray) -> Step:
        step = self._judge(*self._pool.step(actions))
        ended = np.flatnonzero(step.terminated | step.truncated).astype(np.int32)
        if not ended.size:
            return step
        # Left alone, EnvPool would spend the next step on the reset, and ignore its action.
        observation = step.observation.copy()
        observation[ended] = self._restart(ended)
        return step._replace(observation=observation)

    def _restart(self, ids: np.ndarray) -> np.ndarray:
        # `reset` would begin a new game even after a mere lost life.
        return self._pool.step(np.zeros_like(ids), ids)[0]

    def _judge(
        self,
        observation: np.ndarray,
        score: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        info: dict[str, np.ndarray],
    ) -> Step:
        reward, game_over, ram = score, terminated | truncated, self._no_ram
        if self._is_atari:
            reward, ram = np.sign(score), info["ram"]
            game_over = (info["terminated"] > 0) | truncated
            terminated = terminated | (info["terminated"] > 0)
        return Step(
            observation=observation,
            final_observation=observation,
            reward=reward,
            score=score,
            terminated=terminated,
            truncated=truncated & ~terminated,
            game_over=game_over,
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


class PowerOnTasks(Games):
    """One task for each seed, all in the same game and with all 18 actions."""

    def __init__(self, tasks: Sequence[Task], seeds: Sequence[int], atari: Atari) -> None:
        if tasks[0].game not in atari_ids():
            raise unknown("EnvPool game", tasks[0].game, atari_ids())
        super().__init__(
            atari_ids()[tasks[0].game],
            seeds,
            atari,
            full_action_space=True,
            use_fire_reset=False,
            episodic_life=False,
            max_episode_steps=max(task.max_steps for task in tasks) + 1,
        )
        goals = {task.goal for task in tasks if task.goal}
        self._goals = {goal: np.array([task.goal == goal for task in tasks]) for goal in goals}
        self._max_steps = np.array([task.max_steps for task in tasks])
        self._lives = np.zeros(len(tasks), np.int32)

    def reset(self) -> np.ndarray:
        return self._restart(self._pool.all_env_ids)

    def _restart(self, ids: np.ndarray) -> np.ndarray:
        observation, info = self._pool.reset(ids)
        self._lives[ids] = info["lives"]
        return observation

    def _judge(
        self,
        observation: np.ndarray,
        score: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        info: dict[str, np.ndarray],
    ) -> Step:
        reached = np.zeros(len(score), bool)
        for goal, pursued in self._goals.items():
            reached |= pursued & goal.holds(info["ram"])
        died = info["lives"] < self._lives
        terminated = terminated | reached | died
        truncated = (info["elapsed_step"] >= self._max_steps) & ~terminated
        self._lives = info["lives"].copy()
        reward = (reached & ~died).astype(np.float32)
        return (
            super()
            ._judge(observation, reward, terminated, truncated, info)
            ._replace(game_over=terminated | truncated)
        )
