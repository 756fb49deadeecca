"""`jaxhint play`: watching the follower."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from jaxhint import runtime
from jaxhint.data.suites import load_start
from jaxhint.data.task_files import clean_hint
from jaxhint.envs.saved_starts import SavedStarts, Slot
from jaxhint.envs.settings import SavedStart
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.files import user_path
from jaxhint.follower.model import SHIPPED, Follower
from jaxhint.networks.walkthrough import PATIENCE, SURE
from jaxhint.report.video import MAX_FRAMES, Film
from jaxhint.schema import Natural, Record


class Attempt(NamedTuple):
    hint: str
    outcome: str  # "done", as the follower judges it; "lost a life"; or "out of time"
    steps: int
    unknown_words: list[str]
    ram: np.ndarray  # [128] at its end


class _Options(Record):
    hints: Annotated[tuple[str, ...], Field(min_length=1)]
    seed: Natural


def load_follower(model: str | Path | None = None) -> Follower:
    """From a file, or a folder of `jaxhint follower`. Without `model`, the one that ships."""
    path = user_path(model or SHIPPED)
    return Follower.load(path / SHIPPED.name if path.is_dir() else path)


def play(
    hints: str | Sequence[str],
    out: str | Path | None = None,
    start: str | Path | None = None,
    model: str | Path | None = None,
    seed: int = 0,
) -> list[Attempt]:
    """Follow each hint in turn, from power-on, a task's start or a saved one. `out` is a GIF.

    It moves on when it judges a hint done, and stops at a lost life.
    """
    options = _Options.parse({"hints": [hints] if isinstance(hints, str) else hints, "seed": seed})
    if out and Path(out).suffix.lower() != ".gif":
        raise InputError(f"{out}: the film is saved as a .gif file")
    runtime.prepare()
    follower, sentences = load_follower(model), list(map(clean_hint, options.hints))
    for sentence in sentences:
        follower.check_readable(sentence)
    game, ram, recording = (
        load_start(start, None, follower.game) if start else (follower.game, None, None)
    )
    if game != follower.game:
        raise InputError(f"{start}: is in {game}, and the follower knows {follower.game}")
    task = Task(str(start or "power-on"), game, (), None, ram, 2**30, recording=recording)
    rng, attempts, film = np.random.default_rng(options.seed), list[Attempt](), Film()
    with closing(SavedStarts([Slot((task,), options.seed)], SavedStart(idle_steps=(1, 1)))) as envs:
        frames = envs.reset()
        for number, hint in enumerate(sentences, start=1):
            policy, carry, outcome, steps = follower.given(hint), None, "", 0
            film.caption(hint, f"hint {number} of {len(sentences)}")
            while not outcome:
                if out and len(film) < MAX_FRAMES:
                    film.add(envs.screens()[0])
                action, carry = policy.act(frames[:, None].copy(), carry, rng)
                step = envs.step(np.array([action]))
                frames, steps = step.observation, steps + 1
                if step.game_over[0]:
                    outcome = "lost a life"
                elif follower.chance_done(carry)[0] > SURE or steps == PATIENCE:
                    outcome = "done" if steps < PATIENCE else "out of time"
            assert step.ram is not None
            attempts.append(
                Attempt(hint, outcome, steps, follower.unknown_words(hint), step.ram[0].copy())
            )
            if step.game_over[0]:
                break
    if out:
        film.save(user_path(out))
    return attempts
