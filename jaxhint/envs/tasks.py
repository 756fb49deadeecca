"""A task: a start in an Atari game, a goal, and hints."""

import dataclasses
from typing import Literal

from jaxhint.envs.ale import Recording
from jaxhint.envs.goals import Goal


@dataclasses.dataclass(frozen=True)
class Task:
    """An episode runs from `start` to the goal, a lost life or `max_steps`."""

    name: str
    game: str  # an ALE ROM id
    hints: tuple[str, ...]
    goal: Goal | None
    start: bytes | None = dataclasses.field(repr=False)  # 128 RAM bytes, or None for power-on
    max_steps: int = 1000
    source: Literal["published", "bundled", "user"] = "user"
    recording: Recording | None = dataclasses.field(default=None, repr=False)  # the way to `start`
