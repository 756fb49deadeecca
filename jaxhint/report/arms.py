"""Which members may be pooled, and their scores together."""

import dataclasses
import functools
import json
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from jaxhint.envs.names import sets_missions
from jaxhint.errors import unknown
from jaxhint.report import curves, statistics
from jaxhint.report.curves import Curve
from jaxhint.report.statistics import Design, Estimate
from jaxhint.sweep.relevance import Played, effective
from jaxhint.sweep.results import Result, RunResults

Value = str | float


def group_by[T, Key: Hashable](items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups: dict[Key, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def pair(member: Result) -> tuple[str | None, str | None]:
    """A member's stratum."""
    return member.task, member.hint if member.depends_on_hint else None


def spelt(settings: Mapping[str, Value]) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items()]


@dataclass(frozen=True, eq=False)
class Arm:
    """The members of one method and one choice of settings, on one game or on the tasks."""

    game: str | None  # None for tasks
    method: str
    settings: Mapping[str, Value]  # only those that differ between members
    members: Sequence[Result]
    title: str  # the method, as it is shown
    pooled: tuple[str, ...] = ()  # settings in which its members differ
    name: str | None = None  # the user's own for it

    @property
    def label(self) -> str:
        return self.name or " ".join([self.title, *spelt(self.settings)])

    @property
    def on_tasks(self) -> bool:
        return self.game is None

    @property
    def has_goal(self) -> bool:
        return self.on_tasks or sets_missions(self.game)

    @property
    def plays(self) -> bool:
        """Cloning plays no episodes as it trains."""
        return "cloning.batch" not in self.members[0].settings or any(
            "episodes" in m.curve for m in self.members
        )

    @property
    def scored_by(self) -> str:
        return "success rate" if self.has_goal else "return"

    @property
    def metric(self) -> str:
        """What its learning curve shows."""
        return self.scored_by if self.plays else "loss"

    def only(self, members: Sequence[Result]) -> Self:
        return dataclasses.replace(self, members=members)

    def split[Key: Hashable](self, key: Callable[[Result], Key]) -> dict[Key, Self]:
        return {name: self.only(part) for name, part in group_by(self.members, key).items()}

    @functools.cached_property
    def by_task(self) -> dict[str | None, Self]:
        return self.split(lambda member: member.task) if self.on_tasks else {}

    @functools.cached_property
    def by_status(self) -> dict[str, list[Result]]:
        none: dict[str, list[Result]] = {"finished": [], "failed": [], "unfinished": []}
        return none | group_by(self.members, lambda member: member.status)

    @property
    def finished(self) -> list[Result]:
        return self.by_status["finished"]

    @functools.cached_property
    def mean(self) -> Estimate | None:
        return self._estimate(statistics.mean, lambda member: member.score)

    @functools.cached_property
    def iqm(self) -> Estimate | None:
        return self._estimate(statistics.iqm, lambda member: member.score)

    @functools.cached_property
    def training(self) -> float | None:
        """Successes in a run's training, or on a game the mean return of its episodes."""

        def total(member: Result) -> float | None:
            if self.has_goal:
                return member.total("successes")
            episodes = member.total("episodes")
            return member.curve["return_sum"].sum() / episodes if episodes else None

        found = self._estimate(statistics.mean, total)
        return found.value if found and np.isfinite(found.value) else None

    @functools.cached_property
    def learning(self) -> Curve | None:
        return self._curve(curves.learning)

    @functools.cached_property
    def accumulated(self) -> Curve | None:
        return self._curve(curves.accumulated) if self.has_goal and self.plays else None

    def _estimate(
        self, statistic: statistics.Statistic, value: Callable[[Result], float | None]
    ) -> Estimate | None:
        members, design = self._stratified(self.finished)
        return statistics.estimate(statistic, np.array(list(map(value, members)), float), design)

    def _curve(self, measure: curves.Measure) -> Curve | None:
        started = self.finished + [m for m in self.by_status["unfinished"] if m.steps]
        return curves.average(measure, *self._stratified(started)) if started else None

    def curve_of(self, metric: str) -> Curve | None:
        """The mean of something that its members log."""
        logging = self.only([m for m in self.members if metric in curves.logged(m)])
        return logging._curve(functools.partial(curves.diagnostic, metric))

    def _stratified(self, members: Iterable[Result]) -> tuple[list[Result], Design]:
        strata = group_by(members, pair)
        ordered = [member for stratum in strata.values() for member in stratum]
        seeds = tuple(m.seed for m in ordered if m.pretrained_by_seed or self.pooled)
        return ordered, Design(tuple(map(len, strata.values())), tuple(t for t, _ in strata), seeds)


def gather(runs: Sequence[RunResults], by: str | None = None) -> list[Arm]:
    """Every arm, by game and then method. Members are pooled only if all their settings agree.

    With `by`, a setting or "hint", each method has one arm for each of its values.
    """
    arms, everyone = list[Arm](), _distinct_members(runs)
    if by not in (None, "hint", "method", *(swept := _varying(table for table, _ in everyone))):
        raise unknown("swept setting", str(by), ["hint", "method", *swept])
    for game, members in group_by(everyone, lambda m: m[0]["env"]).items():
        varying = _varying(table for table, _ in members)

        def identity(entry: tuple[dict[str, Value], Result], keys: list[str] = varying) -> Any:
            table, member = entry
            own = {key: table[key] for key in keys if key in table and by in (None, key)}
            if by == "hint" and (hint := pair(member)[1]):
                own["hint"] = hint
            return member.method, tuple(own.items())

        noisy = any("noise" in table for table, _ in members)
        found = [
            Arm(
                None if game == plain(None) else str(game),
                method,
                dict(settings),
                [member for _, member in group],
                title=_learner(group[0][1]) if method == "true" and not noisy else method,
                pooled=tuple(_varying(table for table, _ in group)),
            )
            for (method, settings), group in group_by(members, identity).items()
        ]
        arms += [arm for same in group_by(found, lambda arm: arm.method).values() for arm in same]
    return arms


def _varying(tables: Iterable[Mapping[str, Value]]) -> list[str]:
    distinct = {id(table): table for table in tables}.values()
    items = group_by(dict.fromkeys(i for table in distinct for i in table.items()), lambda i: i[0])
    return [key for key, values in items.items() if len(values) > 1]


def _learner(member: Result) -> str:
    """What `true` is, where no arm's reward is anything else."""
    module, _, own = member.settings["experiment"].partition(":")
    return own or module.upper()


def _distinct_members(runs: Sequence[RunResults]) -> list[tuple[dict[str, Value], Result]]:
    """Each member with its settings. Of copies in several folders, the furthest is kept."""
    kept: dict[Hashable, tuple[dict[str, Value], Result]] = {}
    envs = {env: kind for run in runs for env, kind in run.manifest["envs"].items()}
    played = Played.of((task for run in runs for task in run.manifest["tasks"]), envs)
    for run, contents in zip(runs, _contents(runs), strict=True):
        for same in group_by(run.members, lambda member: id(member.settings)).values():
            used = effective(same[0].method, same[0].settings, played)
            table = {k: contents.get(k, _with_code(v, run)) for k, v in used.items()}
            table["tasks"], table["env"] = contents["tasks"], plain(used["env"])
            if code := run.manifest["code"].get(used["env"]):
                table["env code"] = _digest(code)
            settings = frozenset(table.items())
            for member in same:
                key = settings, member.method, member.task, member.hint, member.seed
                if key not in kept or _progress(member) > _progress(kept[key][1]):
                    kept[key] = table, member
    return list(kept.values())


def _with_code(value: Any, run: RunResults) -> Value:
    """A plugin counts by its code."""

    def named(item: Any) -> Any:
        code = run.manifest["code"].get(item) if isinstance(item, str) else None
        return f"{item}@{_digest(code)}" if code else item

    return plain(list(map(named, value)) if isinstance(value, list) else named(value))


def _progress(member: Result) -> tuple[bool, int]:
    return member.returns is not None, member.steps


def _contents(runs: Sequence[RunResults]) -> list[dict[str, Value]]:
    """Values for the settings that name files, by content: files move, and names get reused."""

    def name(task: Mapping[str, Any]) -> tuple[str, bool]:
        return task["name"], task["source"] == "published"  # `data` tells those apart already

    def tasks_of(run: RunResults) -> list[dict[str, Any]]:
        # Each member holds its own hint, so a task that has gained one is the same task.
        return [{"recording": None, **task, "hints": None} for task in run.manifest["tasks"]]

    versions = group_by((task for run in runs for task in tasks_of(run)), name)
    reused = {key for key, tasks in versions.items() if len(set(map(_digest, tasks))) > 1}
    labels: dict[str, str] = {}
    contents = []
    for run in runs:
        own = sorted((task for task in tasks_of(run) if name(task) in reused), key=name)
        values: dict[str, Value] = {"tasks": _digest(own) if own else plain(None)}
        tables, checksums = run.manifest["settings"], run.manifest["checksums"]
        paths = {key: table[key] for table in tables for key in checksums if table.get(key)}
        for key, path in paths.items():
            digest = _digest(checksums[key])
            values[key] = labels.setdefault(digest, f"{Path(path).name}@{digest}")
        contents.append(values)
    return contents


def _digest(content: Any) -> str:
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def plain(value: Any) -> Value:
    """A setting as a number or as text."""
    if value is None:
        return "unset"
    return value if type(value) in (str, int, float) else json.dumps(value, separators=(",", ":"))
