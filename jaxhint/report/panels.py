"""Dealing arms into panels that hold few enough lines to read."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from jaxhint.report.arms import Arm, Value, group_by, spelt
from jaxhint.report.curves import logged

_READABLE = 10  # lines in a panel, one for each colour
_DIAGNOSED = 4
_MOST = 30  # with dashes too, where no setting can split them


@dataclass(frozen=True)
class Panel:
    name: str  # of the game or task
    shared: Mapping[str, Value]  # settings that the title gives, and labels leave out
    arms: Sequence[Arm]
    metric: str | None = None  # one that they log, in place of their score

    def label(self, arm: Arm) -> str:
        own = {key: value for key, value in arm.settings.items() if key not in self.shared}
        return arm.name or " ".join([arm.title, *spelt(own)])


def by_game(arms: Sequence[Arm]) -> list[Panel]:
    """Panels for each game, and for all the tasks together."""
    panels: list[Panel] = []
    for (game, _), alike in group_by(arms, lambda arm: (arm.game, arm.plays)).items():
        tasks = {member.task for arm in alike for member in arm.members}
        name = game or (f"{len(tasks)} tasks" if len(tasks) > 1 else f"Task {tasks.pop()}")
        panels += _split(Panel(name, {}, alike))
    return panels


def by_task(arms: Sequence[Arm]) -> list[Panel]:
    parts = [part for arm in arms for part in arm.by_task.values()]
    tasks = group_by(parts, lambda arm: arm.members[0].task)
    return [panel for alike in tasks.values() for panel in by_game(alike)]


def by_metric(arms: Sequence[Arm]) -> list[Panel]:
    """A panel for each thing that is logged, for each of the first few panels of games."""
    return [
        dataclasses.replace(panel, metric=metric)
        for panel in by_game(arms)[:_DIAGNOSED]
        for metric in sorted({k for arm in panel.arms for m in arm.members for k in logged(m)})
    ]


def _split(panel: Panel) -> Iterator[Panel]:
    """Split by the setting that most methods read. An arm that ignores it goes in every part."""
    items = dict.fromkeys(item for arm in panel.arms for item in arm.settings.items())
    values = {k: v for k, v in group_by(items, lambda item: item[0]).items() if len(v) > 1}
    one_line_each = len(values) == 1 and len({a.method for a in panel.arms if a.settings}) == 1
    if len(panel.arms) <= _READABLE or not values or one_line_each:
        for start in range(0, len(panel.arms), _MOST):
            yield Panel(panel.name, panel.shared, panel.arms[start : start + _MOST])
        return

    def fitness(key: str) -> tuple[int, int]:
        return len({arm.method for arm in panel.arms if key in arm.settings}), -len(values[key])

    for key, value in values[max(values, key=fitness)]:
        arms = [arm for arm in panel.arms if arm.settings.get(key, value) == value]
        yield from _split(Panel(panel.name, {**panel.shared, key: value}, arms))
