"""`jaxhint eval`, and saved policies."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from jaxhint import runtime
from jaxhint.core import evaluation
from jaxhint.core.groups import EnvironmentGroup
from jaxhint.core.job import Evaluation
from jaxhint.core.member import Member
from jaxhint.core.models import Agent
from jaxhint.errors import InputError, unknown
from jaxhint.files import user_path
from jaxhint.methods.registry import method_of
from jaxhint.report.video import Film
from jaxhint.schema import Count, Record
from jaxhint.sweep.manifest import members_of
from jaxhint.sweep.relevance import uses_hint
from jaxhint.sweep.results import Result, read_run


class _Options(Record):
    episodes: Annotated[Count, Field(le=100_000)] | None


class _Enough(Exception):
    """Enough of an episode has been seen."""


def load_policy(path: str | Path) -> Agent:
    """A file from a run folder's `policies/` or `models/`."""
    return Agent.load(user_path(path))


def evaluate(
    run: str | Path, member: str = "", episodes: int | None = None, video: bool = False
) -> list[dict[str, Any]]:
    """Play fresh episodes with the policy of each finished member whose id starts with `member`.

    With `video`, each also gets a GIF in the run's `videos/`.
    """
    episodes = _Options.parse({"episodes": episodes}).episodes
    runtime.prepare()
    folder = user_path(run)
    results = read_run(folder)
    # A failed member's policy is NaN.
    saved = {
        result.id: (result, one)
        for result, one in zip(results.members, members_of(dict(results.manifest)), strict=True)
        if result.status == "finished" and _policy_path(folder, result.id).is_file()
    }
    if not saved:
        raise InputError(f"{folder}: no member has finished and saved a policy")
    chosen = {name: pair for name, pair in saved.items() if name.startswith(member)}
    if not chosen:
        raise unknown("member", member, saved)
    rows = []
    for name, (result, one) in chosen.items():
        agent = Agent.load(_policy_path(folder, name))
        played = _play(agent, one, episodes, "eval command")
        mean = float(played.returns.mean())
        rows.append(
            {
                "id": name,
                "episodes": played.returns.size,
                "success_rate": float(np.mean(played.returns > 0)) if result.has_goal else None,
                "mean_return": mean,
                "mean_length": float(played.lengths.mean()),
            }
        )
        if video:
            film(folder, result, one, folder / "videos" / f"{name}.gif")
    return rows


def film(folder: Path, result: Result, member: Member, path: Path) -> None:
    """One fresh episode of a member's saved policy, with its hint if it used one."""
    hint = member.given_hint if uses_hint(result.method, result.settings) else None
    played = member.task.name if member.task else member.settings.env
    reel = Film(hint or "", f"{member.method}, {played}, seed {member.seed}")

    def watch(group: EnvironmentGroup) -> bool:
        # After the last step the screen already shows the next episode.
        return bool(group.step.game_over[0] and len(reel)) or reel.add(group.envs.screens()[0])

    watch_episode(folder, result, member, watch)
    reel.save(path)


def watch_episode(
    folder: Path, result: Result, member: Member, watch: Callable[[EnvironmentGroup], bool]
) -> None:
    """`watch` is called after each step, and says whether to go on."""

    def step(group: EnvironmentGroup, _: np.ndarray) -> None:
        if not watch(group):
            raise _Enough

    with contextlib.suppress(_Enough):
        _play(Agent.load(_policy_path(folder, result.id)), member, 1, "film", step)


def _play(
    agent: Agent,
    member: Member,
    episodes: int | None,
    purpose: str,
    watch: evaluation.Watch | None = None,
) -> Evaluation:
    repeat = method_of(member).learner.repeat(member)
    return evaluation.evaluate([member], [agent.repeated(1)], episodes, purpose, watch, repeat)


def _policy_path(folder: Path, name: str) -> Path:
    return folder / "policies" / f"{name}.npz"
