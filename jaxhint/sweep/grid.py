"""From a study to its members."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxhint.data.suites import load_tasks
from jaxhint.envs.ale import ACTION_NAMES, traits
from jaxhint.envs.pool import atari_games
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError, unknown
from jaxhint.experiments.registry import RECIPES, method_of
from jaxhint.settings import Settings, as_flat, nest, within
from jaxhint.sweep.config import Study, check_size
from jaxhint.sweep.relevance import Played, effective
from jaxhint.training.member import Member

_COMMON = (
    *("experiment", "env", "data", "steps", "eval_episodes"),
    *("goal_on_room_change", "atari", "saved_start"),
)
_BY_GAME = {"atari.episodic_life", "atari.fire_reset", "atari.full_action_space"}


def read_by(method: str, settings: Settings) -> Mapping[str, Any]:
    """The settings that a method can depend on, by dotted name."""
    names = (*_COMMON, *RECIPES[settings.experiment][method].reads)
    return {key: value for key, value in as_flat(settings).items() if within(key, names)}


def played_by(members: Iterable[Member]) -> Played:
    return Played.of(map(vars, {member.task for member in members if member.task}))


def expand(study: Study) -> list[Member]:
    """Every distinct member, checked. None is repeated over settings that make no difference."""
    axes, recipe = study.axes, RECIPES[study.variants[0].experiment]
    for method in axes.methods:
        if method not in recipe:
            raise unknown(f"{study.variants[0].experiment} method", method, recipe)
    problems = _problems(study)
    played = Played.of(vars(task) for task, _ in problems if task)
    arms: dict[str, tuple[str, Settings]] = {}
    for settings, method in itertools.product(study.variants, axes.methods):
        key = repr((method, _used(study, method, settings, played)))
        if key not in arms:
            arms[key] = method, Settings.parse(nest(read_by(method, settings)))
    seeds = dict.fromkeys(axes.seeds)
    check_size(len(seeds) * len(problems) * len(arms))
    # Seeds outermost: a study that is stopped early then has whole comparisons.
    members = [
        Member(method, seed, settings, task, hint)
        for seed, (task, hint), (method, settings) in itertools.product(
            seeds, problems, arms.values()
        )
    ]
    for member in members[: len(problems) * len(arms)]:
        method_of(member).check(member)
    return members


def ignored(study: Study, members: Sequence[Member]) -> list[str]:
    """The keys that the user set, but that make no difference to any member."""
    used, played = {"hints"} if study.axes.tasks else set(), played_by(members)
    for method, settings in {(member.method, member.settings) for member in members}:
        used |= _used(study, method, settings, played).keys()
        used |= {"cloning.lossy_frames"} if settings.cloning.demonstrations else set()
    return [key for key in ("hints", *as_flat(Settings())) if key in study.given - used]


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
            "atari.full_action_space": actions == len(ACTION_NAMES),
        }
        return {key: value for key, value in table.items() if not idle.get(key)}
    return table


def _problems(study: Study) -> list[tuple[Task | None, str | None]]:
    axes, settings = study.axes, study.variants[0]
    if (axes.tasks is None) == (settings.env is None):
        raise InputError("give either `tasks` or `env`")
    if axes.tasks is None:
        return [(None, None)]
    problems: list[tuple[Task | None, str | None]] = []
    data = Path(settings.data) if settings.data else None
    for position, task in enumerate(load_tasks(axes.tasks, data)):
        turn = int(task.name) - 1 if task.name.isdecimal() else position
        for number in [turn % len(task.hints) + 1] if axes.hints == "rotate" else axes.hints:
            if number > len(task.hints):
                raise InputError(f"hints: task {task.name!r} has {len(task.hints)}, not {number}")
            problems.append((task, task.hints[number - 1]))
    return list(dict.fromkeys(problems))
