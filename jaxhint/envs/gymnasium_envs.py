"""A user's Gymnasium environment, from a function that makes one. Copies step in turn."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from jaxhint.envs.base import Environments, NoPictures, Observation, Spec, Step, each
from jaxhint.envs.spaces import Spaces
from jaxhint.errors import InputError
from jaxhint.plugins import call_plugin


def _make(function: str) -> tuple[Any, Spaces]:
    env = call_plugin(function)
    if not all(hasattr(env, name) for name in ("observation_space", "action_space", "step")):
        raise InputError(f"should return a Gymnasium environment, not {env!r:.60}")
    return env, Spaces(env.observation_space, env.action_space)


def gymnasium_spec(function: str) -> Spec:
    env, spaces = _make(function)
    with closing(env):
        return spaces.spec


class GymnasiumEnvs(Environments):
    def __init__(self, function: str, seeds: Sequence[int]) -> None:
        self._envs, (self._spaces, *_) = zip(*(_make(function) for _ in seeds), strict=True)
        self._seeds = seeds

    def _stack(self, observations: Sequence[Any]) -> Observation:
        return each(lambda *rows: np.stack(rows), *map(self._spaces.convert, observations))

    def reset(self) -> Observation:
        pairs = zip(self._envs, self._seeds, strict=True)
        return self._stack([env.reset(seed=seed)[0] for env, seed in pairs])

    def send(self, actions: np.ndarray) -> None:
        self._actions = (actions + self._spaces.first_action).tolist()

    def receive(self) -> Step:
        steps = [env.step(a)[:4] for env, a in zip(self._envs, self._actions, strict=True)]
        seen, *columns = zip(*steps, strict=True)
        observation = self._stack(seen)  # a copy, before a reset can overwrite anything
        reward, terminated, truncated = map(np.array, columns, (np.float32, bool, bool))
        ended = np.flatnonzero(over := terminated | truncated)
        final = each(lambda rows: rows[ended], observation)
        if ended.size:
            opening = self._stack([self._envs[i].reset()[0] for i in ended])
            each(lambda rows, new: rows.__setitem__(ended, new), observation, opening)
        return Step(observation, final, reward, reward, terminated, truncated & ~terminated, over)

    def screens(self) -> np.ndarray:
        if getattr(self._envs[0], "render_mode", None) != "rgb_array":
            raise NoPictures('the environment draws no pictures; give it render_mode="rgb_array"')
        return np.stack([env.render() for env in self._envs])

    def close(self) -> None:
        for env in self._envs:
            env.close()
