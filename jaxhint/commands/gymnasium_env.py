"""A saved policy's own environment, as a Gymnasium one."""

from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces

from jaxhint.core.environments import open_environments, spec_of
from jaxhint.core.member import Member
from jaxhint.envs.base import Environments, Observation
from jaxhint.errors import InputError
from jaxhint.files import user_path
from jaxhint.methods.registry import method_of
from jaxhint.sweep.manifest import members_of
from jaxhint.sweep.results import MANIFEST, read_manifest


def make_env(policy: str | Path, render_mode: str | None = None) -> gymnasium.Env:
    """The environment in which the policy in this file of a run folder was evaluated."""
    path = user_path(policy).absolute()
    if (path.parent.parent / MANIFEST).is_file():
        manifest = read_manifest(path.parent.parent)
        for entry, member in zip(manifest["members"], members_of(manifest), strict=True):
            if entry["id"] == path.stem:
                return MemberEnv(member, render_mode)
    raise InputError(f"{policy}: not in a run folder's policies/, so its settings are unknown")


class MemberEnv(gymnasium.Env):
    """An episode is a whole game, and rewards are not clipped.

    `info["first"]` says that the learner's episode opens here, as it may after a lost life.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, member: Member, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode: should be 'rgb_array' or None, not {render_mode!r}")
        self._member, self._form, self.render_mode = member, spec_of(member), render_mode
        self._envs: Environments | None = None
        self._next: Observation = None  # the opening of the episode after the one that ended
        self._stack = self._form.example()
        boxes = jax.tree.map(_box, self._stack)
        self.observation_space = spaces.Dict(boxes) if isinstance(boxes, dict) else boxes
        self.action_space = spaces.Discrete(self._form.num_actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        if seed is not None or self._next is None:
            self.close()
            seeds = self.np_random.integers(2**31, size=(1, 1))
            repeat = method_of(self._member).learner.repeat(self._member)
            self._envs = open_environments([self._member], seeds, repeat=repeat)
            self._next = self._envs.reset()
        opening, self._next = self._next, None
        return self._observed(opening, opens=True), {"first": True}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict]:
        if self._envs is None or self._next is not None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not self.action_space.contains(action):
            raise InputError(f"action: should be one of 0 to {self._form.num_actions - 1}")
        step = self._envs.step(np.array([action], np.int32))
        over, first = bool(step.game_over[0]), bool(step.terminated[0] | step.truncated[0])
        self._next = step.observation if over else None
        seen = self._observed(step.final_observation if over else step.observation)
        ended = over and bool(step.terminated[0])
        return seen, float(step.score[0]), ended, over and not ended, {"first": first}

    def _observed(self, batch: Observation, opens: bool = False) -> Observation:
        if not (depth := self._form.frame_stack):
            return jax.tree.map(lambda rows: rows[0].copy(), batch)
        earlier = np.repeat(batch, depth, 0) if opens else self._stack
        self._stack = np.concatenate([earlier[1:], batch])
        return self._stack.copy()

    def render(self) -> np.ndarray | None:
        return self._envs.screens()[0].copy() if self._envs and self.render_mode else None

    def close(self) -> None:
        if self._envs:
            self._envs.close()
        self._envs = self._next = None


def _box(example: np.ndarray) -> spaces.Box:
    limits = np.finfo(example.dtype) if example.dtype.kind == "f" else np.iinfo(example.dtype)
    return spaces.Box(limits.min, limits.max, example.shape, example.dtype)
