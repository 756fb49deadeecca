"""The error that blames the input, not the program."""

import difflib
from collections.abc import Callable, Iterable


class InputError(ValueError):
    """Bad input. The command line prints the message on one line and exits with status 2."""


def unknown(
    kind: str, name: str, choices: Iterable[str], simplify: Callable[[str], str] = str.lower
) -> InputError:
    """The error for a misspelt name, which offers the nearest valid one."""
    simplified = {simplify(choice): choice for choice in choices}
    nearest = difflib.get_close_matches(simplify(name[:200]), simplified, n=1, cutoff=0)
    advice = f"; did you mean {simplified[nearest[0]]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}{advice}")
