"""Environment ids as people spell them."""

import re
from collections.abc import Iterable

from jaxhint.errors import InputError, unknown

# What Gym, Gymnasium and EnvPool put around a game's name to choose a protocol.
_PROTOCOL = re.compile(r"^(ale_py:)?(ale/)?|(-ram)?(noframeskip|deterministic)?([-_ ]v[0-9]+)?$")


def bare_name(name: str) -> str:
    """`ALE/MsPacman-v5`, `MsPacmanNoFrameskip-v4` and `ms_pacman` are all `mspacman`."""
    return re.sub(r"[\W_]", "", _PROTOCOL.sub("", name.strip().lower()))


def unknown_game(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error that points to the same game. Another id may mean another protocol."""
    by_bare_name = {bare_name(choice): choice for choice in choices}
    return unknown(kind, name, by_bare_name.values(), bare_name)


def sets_missions(env: str | None) -> bool:
    """Whether it gives each episode a sentence, and pays only when that is carried out."""
    return (env or "").startswith(("BabyAI-", "MiniGrid-"))
