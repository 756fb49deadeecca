"""DAgger: the follower plays from a sentence, and the teacher says what it should have done."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from jaxhint import runtime
from jaxhint.core.models import Agent
from jaxhint.data.clips import write_clips
from jaxhint.data.generate.walks import is_ordinary
from jaxhint.follower.model import Follower
from jaxhint.follower.montezuma.archive import Archive
from jaxhint.follower.montezuma.routes import Route, described_route
from jaxhint.follower.montezuma.teacher import Teacher

_TRIES = 4  # at a route; it stops at the first success, so hard routes give the most clips
_TEMPERATURE = 1.0  # above that of play, so that rare mistakes show


def _pupil(agent: Agent, rng: np.random.Generator) -> Callable[[np.ndarray], int]:
    carry = None

    def act(frame: np.ndarray) -> int:
        nonlocal carry
        action, carry = agent.act(frame[None], carry, rng)
        return action

    return act


def record_corrections(
    follower: Follower,
    teacher: Teacher,
    states: np.ndarray,
    steps: int,
    seed: list[int],
    path: Path,
) -> int:
    """As `record_routes`, with the follower's tries at each route beside the teacher's own."""
    runtime.prepare()
    rng, archive = np.random.default_rng(seed), Archive(states)
    clips, kept, played = [], 0, 0
    while kept < steps:
        shown, sentences = described_route(teacher, archive, rng)
        played += shown.steps_played
        routes = [shown] if sentences else []
        for sentence in sentences[:_TRIES] if None not in shown.goals else ():
            pupil = _pupil(follower.given(sentence, _TEMPERATURE), rng)
            route = Route(teacher, shown.start, rng, pupil=pupil)
            arrived = all(map(route.go_to, shown.goals)) and route.finish(shown.goals[-1])
            played += route.steps_played
            routes += [route] * all(map(is_ordinary, route.rams[:-1]))
            if arrived:
                break
        clips += [(route.clip(), sentences) for route in routes]
        kept += sum(len(route.rams) for route in routes)
    write_clips(path, clips)
    return played
