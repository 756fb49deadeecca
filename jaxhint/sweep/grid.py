"""From a study to its members."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jaxhint.core.environments import spec_of
from jaxhint.core.member import Member
from jaxhint.data.suites import SUITES, load_tasks
from jaxhint.envs.ale import ACTION_NAMES, traits
from jaxhint.envs.pool import atari_games
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError, unknown
from jaxhint.methods.checks import check
from jaxhint.methods.registry import read_by, settings_for
from jaxhint.settings import Settings, as_flat
from jaxhint.sweep.config import Study, check_size
from jaxhint.sweep.relevance import Played, depends_on_hint, effective

_BY_GAME = {"atari.episodic_life", "atari.fire_reset", "atari.full_action_space"}


def played_by(members: Iterable[Member]) -> Played:
    kinds = {(member.task, member.settings.env): member for member in members}
    envs = {env: spec_of(member).kind for (_, env), member in kinds.items() if env}
    return Played.of((vars(task) for task, _ in kinds if task), envs)


def expand(study: Study) -> list[Member]:
    """Every distinct member, checked. None is repeated over what makes no difference to it."""
    axes, problems = study.axes, _problems(study)
    games = {settings.env: settings for settings in study.variants}.values()
    played = played_by(Member("", 0, settings, task) for settings in games for task, _ in problems)
    arms: dict[str, tuple[str, Settings]] = {}
    for settings, method in itertools.product(study.variants, axes.methods):
        key = repr((method, _used(study, method, settings, played)))
        if key not in arms:
            arms[key] = method, settings_for(method, settings)
    declared = {f"options.{name}" for _, settings in arms.values() for name, _ in settings.options}
    for key in sorted(study.given - declared):
        if key.startswith("options."):
            raise unknown("option of this study's plugins", key, declared)
    seeds = dict.fromkeys(axes.seeds)
    first_hints = set(dict(reversed(problems)).items())
    by_hint = {arm: depends_on_hint(arm[0], read_by(*arm)) for arm in arms.values()}
    cells = [
        (problem, arm)
        for problem, arm in itertools.product(problems, arms.values())
        if by_hint[arm] or problem in first_hints
    ]
    check_size(len(seeds) * len(cells))
    # Seeds outermost: a study that is stopped early then has whole comparisons.
    members = [
        _with_other_hint(Member(method, seed, settings, *problem), problems)
        for seed, (problem, (method, settings)) in itertools.product(seeds, cells)
    ]
    for member in members[: len(cells)]:
        check(member)
    return members


def _with_other_hint(member: Member, problems: Sequence[tuple[Task | None, str | None]]) -> Member:
    """A random one of the other tasks' hints. A lone task borrows from the bundled suites."""
    if member.settings.hint_from != "other" or member.hint is None:
        return member
    own = {hint for task, hint in problems if task == member.task}
    own |= set(member.task.hints if member.task else ())
    if not (hints := [hint for _, hint in problems if hint not in own]):
        name = member.task.name.removesuffix("-take") if member.task else None
        others = (task for task in load_tasks(SUITES, None) if task.name != name)
        hints = [hint for task in others for hint in task.hints if hint not in own]
    return dataclasses.replace(
        member, other_hint=hints[member.rng("other hint").integers(len(hints))]
    )


def ignored(study: Study, members: Sequence[Member]) -> list[str]:
    """The keys that the user set, but that make no difference to any member."""
    used, played = (
        {"hints"} if any(member.hint for member in members) else set(),
        played_by(members),
    )
    for method, settings in {(member.method, member.settings) for member in members}:
        used |= _used(study, method, settings, played).keys()
        used |= {"cloning.lossy_frames"} if settings.cloning.demonstrations else set()
    return [key for key in ("hints", *as_flat(study.variants[0])) if key in study.given - used]


def idle_sweeps(study: Study, members: Sequence[Member]) -> list[str]:
    """The keys that the user swept, and that a method reads, but here to no effect."""
    read = {key for method in study.axes.methods for key in read_by(method, study.variants[0])}
    return [key for key in ignored(study, members) if key in read and key in study.swept]


def _used(study: Study, method: str, settings: Settings, played: Played) -> dict[str, Any]:
    table = effective(method, read_by(method, settings), played)
    # Loading a game takes a moment, so it is asked only about what the user has set.
    if study.given & _BY_GAME & table.keys() and (game := atari_games().get(settings.env or "")):
        lives, fire, actions = traits(game)
        idle = {
            "atari.episodic_life": not lives,
            "atari.fire_reset": not (fire or settings.atari.full_action_space),
            "atari.full_action_space": len(actions) == len(ACTION_NAMES),
        }
        return {key: value for key, value in table.items() if not idle.get(key)}
    return table


def _problems(study: Study) -> list[tuple[Task | None, str | None]]:
    axes, settings = study.axes, study.variants[0]
    if (axes.tasks is None) == (settings.env is None):
        raise InputError("give either `tasks` or `env`")
    sentences = [hint for hint in axes.hints if isinstance(hint, str) and axes.hints != "rotate"]
    if axes.tasks is None:
        return [(None, hint) for hint in dict.fromkeys(sentences)] or [(None, None)]
    problems: list[tuple[Task | None, str | None]] = []
    data = Path(settings.data) if settings.data else None
    for position, task in enumerate(load_tasks(axes.tasks, data)):
        turn = int(task.name) - 1 if task.name.isdecimal() else position
        for number in [turn % len(task.hints) + 1] if axes.hints == "rotate" else axes.hints:
            if isinstance(number, str):
                problems.append((task, number))
                continue
            if number > len(task.hints):
                raise InputError(f"hints: task {task.name!r} has {len(task.hints)}, not {number}")
            problems.append((task, task.hints[number - 1]))
    return list(dict.fromkeys(problems))
