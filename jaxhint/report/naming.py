"""Arms as users pick them out, rename them and order them."""

import dataclasses
from collections.abc import Mapping, Sequence

from jaxhint.errors import InputError, unknown
from jaxhint.report.arms import Arm, group_by, spelt


def select(arms: Sequence[Arm], text: str, purpose: str) -> list[Arm]:
    """By a whole label, a method, a setting with its value, a value, or part of one label."""
    for matches in (
        lambda arm: text == arm.label,
        lambda arm: text in (arm.method, arm.title, *spelt(arm.settings)),
        lambda arm: text in map(str, arm.settings.values()),
    ):
        if found := list(filter(matches, arms)):
            return found
    found = [arm for arm in arms if text.strip() and text in arm.label]
    if len(labels := group_by(found, lambda arm: arm.label)) > 1:
        raise InputError(f"{purpose} {text!r} is part of several arms: {', '.join(labels):.300}")
    if not found:
        raise unknown(purpose, text, dict.fromkeys(n for a in arms for n in (a.method, a.label)))
    return found


def arranged(arms: Sequence[Arm], rename: Mapping[str, str], order: Sequence[str]) -> list[Arm]:
    """`order` takes old names or new ones. Arms that it leaves out come last."""
    renamed = {arm: arm for arm in arms}
    for old, new in rename.items():
        chosen = select(arms, old, "arm to rename")
        alone = len({arm.label for arm in chosen}) == 1
        for arm in chosen:
            if not alone and old not in (arm.method, arm.title):
                raise InputError(f"arm to rename {old!r} names several, and is not their method")
            changes = {"name": new} if alone else {"title": new}
            renamed[arm] = dataclasses.replace(renamed[arm], **changes)  # type: ignore[arg-type]
    for (_, label), alike in group_by(renamed.values(), lambda a: (a.game, a.label)).items():
        if len(alike) > 1 or not label.strip():
            raise InputError(f"each arm needs a name of its own, and {label!r} is not one")
    first = [arm for text in order for arm in select(arms, original(text, rename), "arm to order")]
    return [renamed[arm] for arm in dict.fromkeys([*first, *arms])]


def original(text: str, rename: Mapping[str, str]) -> str:
    return next((old for old, new in rename.items() if new == text), text)
