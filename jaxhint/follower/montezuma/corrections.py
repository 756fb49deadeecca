"""DAgger: the follower plays from a sentence, and the teacher says what it should have done."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from jaxhint import runtime
from jaxhint.core.models import Agent
from jaxhint.follower.model import Follower
from jaxhint.follower.montezuma.routes import Route, record_routes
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
    """`record_routes`, with the follower's tries at each route beside the teacher's own."""

    def tries(shown: Route, sentences: list[str], rng: np.random.Generator) -> list[Route]:
        routes = []
        for sentence in sentences[:_TRIES] if None not in shown.goals else ():
            pupil = _pupil(follower.given(sentence, _TEMPERATURE), rng)
            routes.append(route := Route(teacher, shown.start, rng, pupil=pupil))
            if all(map(route.go_to, shown.goals)) and route.finish(shown.goals[-1]):
                break
        return routes

    runtime.prepare()
    return record_routes(teacher, states, steps, seed, path, tries)
