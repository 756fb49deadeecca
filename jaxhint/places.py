"""Saying where in the input an error lies."""

from collections.abc import Iterator
from contextlib import contextmanager

from jaxhint.errors import InputError


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
