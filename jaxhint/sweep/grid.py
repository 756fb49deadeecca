"""From a study to its members."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxhint.data.suites import load_tasks
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError, unknown
from jaxhint.experiments.registry import RECIPES, method_of
from jaxhint.settings import Settings, as_flat, nest, within
from jaxhint.sweep.config import Study, check_size
from jaxhint.training.member import Member

_COMMON = ("experiment", "env", "data", "steps", "eval_episodes", "atari", "saved_start")


def read_by(method: str, settings: Settings) -> Mapping[str, Any]:
    """The settings that make a difference to a method, by dotted name."""
    names = (*_COMMON, *RECIPES[settings.experiment][method].reads)
    return {key: value for key, value in as_flat(settings).items() if within(key, names)}


def expand(study: Study) -> list[Member]:
    """Every distinct member, checked. A method is not repeated over settings that it ignores."""
    axes, recipe = study.axes, RECIPES[study.variants[0].experiment]
    for method in axes.methods:
        if method not in recipe:
            raise unknown(f"{study.variants[0].experiment} method", method, recipe)
    problems = _problems(study)
    arms = dict.fromkeys(
        (method, Settings.parse(nest(read_by(method, settings))))
        for settings, method in itertools.product(study.variants, axes.methods)
    )
    seeds = dict.fromkeys(axes.seeds)
    check_size(len(seeds) * len(problems) * len(arms))
    # Seeds outermost: a study that is stopped early then has whole comparisons.
    members = [
        Member(method, seed, settings, task, hint)
        for seed, (task, hint), (method, settings) in itertools.product(seeds, problems, arms)
    ]
    for member in members[: len(problems) * len(arms)]:
        method_of(member).check(member)
    return members


def ignored(study: Study, members: Sequence[Member]) -> list[str]:
    """The keys that the user set, but that make no difference to any member."""
    used = {"hints"} if study.axes.tasks else set()
    for member in {(m.method, m.settings.env, m.task): m for m in members}.values():
        saved, frames = bool(member.task and member.task.start), member.sees_frames
        applies = {
            "atari": frames and not saved,
            "atari.frame_stack": frames,
            "saved_start": saved,
            "network.channels": frames,
            "network.dense": frames,
            "network.mlp": not frames,
        }
        for key in read_by(member.method, member.settings):
            if applies.get(key, applies.get(key.partition(".")[0], True)):
                used.add(key)
    return [key for key in ("hints", *as_flat(Settings())) if key in study.given - used]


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
