"""Where a study's tasks and models came from."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxhint.sweep.relevance import Played
from jaxhint.sweep.results import RunResults, model_notes

_SOURCES = {
    "published": "published (LEARN's, with hints written by people)",
    "bundled": "bundled (the hints are model-labelled)",
    "user": "the user's own",
}
_SCORES = {
    "accuracy": "accuracy {:.1%}",
    "ranking": "a clip's own sentence wins {:.1%}",
    "grounded": "{:.1%} of hints name only what is in the room",
}


def provenance(runs: Sequence[RunResults]) -> list[str]:
    """A sentence for each source of tasks, and for each H, R and expert."""
    sources = {member.source for run in runs for member in run.members}
    lines = [f"Starts and hints: {text}." for key, text in _SOURCES.items() if key in sources]
    if any(_counts_room_changes(run) for run in runs):
        lines.append("Goals count on the frame of a room change (goal_on_room_change=true).")
    lines += [_describe(note) for run in runs for note in model_notes(run.folder)]
    return list(dict.fromkeys(lines))


def _counts_room_changes(run: RunResults) -> bool:
    counted = all(table["goal_on_room_change"] for table in run.manifest["settings"])
    return counted and Played.of(run.manifest["tasks"], {}).montezuma


def versions(runs: Sequence[RunResults]) -> list[str]:
    """A sentence for each set of packages that the members were trained with."""
    used = (packages.items() for run in runs for packages in run.manifest["versions"])
    return list(dict.fromkeys(f"Trained with {', '.join(map(' '.join, one))}." for one in used))


def _describe(note: Mapping[str, Any]) -> str:
    if note["kind"] == "policy":
        return "Expert on {played}: return {mean_return:.1f} after {steps:,} steps.".format(**note)
    name = "H was trained on the frames of" if note["kind"] == "decoder" else "R was trained on"
    scores = ", ".join(text.format(note[key]) for key, text in _SCORES.items() if key in note)
    return f"{name} the {note['source']}." + (f" Held out: {scores}." if scores else "")
