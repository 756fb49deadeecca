"""Names and numbers as they are shown."""

import itertools
from collections.abc import Sequence

from jaxhint.report.statistics import Estimate

ABSENT = "-"


def printable(text: str) -> str:
    """Control characters as their escapes, so that a name cannot steer what displays it."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.1f}"


def score(estimate: Estimate | None, rate: bool, signed: bool = False, digits: int = 1) -> str:
    """As in `26.9% [24.1, 29.8]`. A star marks an interval for which tasks were resampled."""
    if estimate is None:
        return ABSENT
    scale, unit, form = (
        100 if rate else 1,
        "%" * (rate and not signed),
        f"{'+' * signed}z.{digits}f",
    )
    text = f"{scale * estimate.value:{form}}{unit}"
    if estimate.interval:
        low, high = (scale * end for end in estimate.interval)
        text += f" [{low:{form}}, {high:{form}}]" + "*" * estimate.across_tasks
    return text


def clipped(text: str, characters: int) -> str:
    text = printable(text)
    return text if len(text) <= characters else text[: characters - 1] + "…"


def distinct(labels: Sequence[str], characters: int) -> list[str]:
    """Clipped, but so that labels that differ still do: they keep the place where they part."""
    short = [clipped(label, characters) for label in labels]
    for i, label in enumerate(labels):
        rivals = [other for other in labels if clipped(other, characters) == short[i]]
        if parting := max((_shared(label, other) for other in rivals if other != label), default=0):
            # The words just before the parting get the room that its end does not need.
            head = characters // 3
            start = min(parting - 8, len(label) - (characters - head - 1))
            rest = label[min(label.find(" ", start) + 1 or start, parting) :]
            short[i] = clipped(f"{label[:head]}…{rest}", characters)
    return [
        f"{text} ({i + 1})" if short.count(text) > labels.count(label) else text
        for i, (text, label) in enumerate(zip(short, labels, strict=True))
    ]


def _shared(a: str, b: str) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, a, b)))
