"""A rule-based check that a hint names only things that are in the room."""

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.text import words

_NOUNS = {
    "bridge": "bridge",
    "conveyor": "conveyor belt treadmill",
    "door": "door",
    "gate": "gate laser beam ray line barrier",
    "hammer": "hammer mallet amulet",
    "jewel": "jewel gem coin diamond",
    "key": "key",
    "ladder": "ladder stair",
    "pit": "pit lava",
    "platform": "platform ledge",
    "pole": "pole",
    "rope": "rope string",
    "skull": "skull",
    "snake": "snake",
    "spider": "spider bug",
    "sword": "sword knife",
    "torch": "torch",
}
# Each noun, and the things that it may mean.
_MEANINGS = {noun: {name} for name, nouns in _NOUNS.items() for noun in nouns.split()} | {
    "enemy": set(rooms.ENEMIES),
    "enemies": set(rooms.ENEMIES),
    "monster": set(rooms.ENEMIES),
    "item": set(rooms.ITEMS),
}


def is_grounded(sentence: str, ram: np.ndarray) -> bool:
    """Whether every thing that `sentence` names is in the room that Montezuma's `ram` describes.

    An item that has been taken, or a door that has been opened, is no longer there. A sentence
    that names nothing is grounded.
    """
    present = rooms.names_in(ram)
    meanings = (
        _MEANINGS.get(word) or _MEANINGS.get(word.removesuffix("s")) for word in words(sentence)
    )
    return all(names & present for names in meanings if names)
