"""The error that blames the input, not the program."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The command line prints the message on one line and exits with status 2."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, which offers the nearest valid one."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower()[:200], by_lower_case, n=1, cutoff=0)
    advice = f"; did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}{advice}")
