"""Names and numbers as they are shown."""

from jaxhint.report.statistics import Estimate

ABSENT = "-"


def printable(text: str) -> str:
    """Control characters as their escapes, so that a name cannot steer what displays it."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.1f}"


def score(estimate: Estimate | None, rate: bool) -> str:
    """As in `26.9% [24.1, 29.8]`. A star marks an interval for which tasks were resampled."""
    if estimate is None:
        return ABSENT
    scale, unit = (100, "%") if rate else (1, "")
    text = f"{scale * estimate.value:.1f}{unit}"
    if estimate.interval:
        low, high = (scale * end for end in estimate.interval)
        text += f" [{low:.1f}, {high:.1f}]" + "*" * estimate.across_tasks
    return text


def clipped(text: str, characters: int) -> str:
    text = printable(text)
    return text if len(text) <= characters else text[: characters - 1] + "…"
