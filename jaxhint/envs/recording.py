"""From a written sequence of actions to a saved start."""

import re
from collections.abc import Sequence

from jaxhint.envs.ale import ACTION_NAMES, NOOP, Console, Recording
from jaxhint.envs.starts import MAX_FRAMES, Start
from jaxhint.errors import InputError, unknown
from jaxhint.places import located

MAX_ACTIONS = 100_000


def parse_actions(text: str) -> list[int]:
    """Names or numbers between spaces or commas, with optional repeats: `DOWN*12, 3 fire`."""
    items = re.sub(r" ?\* ?", "*", " ".join(text.split())).replace(",", " ").split()
    actions: list[int] = []
    for position, item in enumerate(items, start=1):
        with located(f"item {position} of the actions"):
            name, star, count = item.partition("*")
            repeats = _parse_repeats(count) if star else 1
            if len(actions) + repeats > MAX_ACTIONS:
                raise InputError(f"goes over the limit of {MAX_ACTIONS:,} actions")
            actions += [_parse_action(name)] * repeats
    if not actions:
        raise InputError("no actions given")
    return actions


def _parse_action(name: str) -> int:
    if re.fullmatch(r"-?[0-9]{1,18}", name):
        if not 0 <= int(name) < len(ACTION_NAMES):
            raise InputError(f"{name} is not an action from 0 to {len(ACTION_NAMES) - 1}")
        return int(name)
    if name.upper() not in ACTION_NAMES:
        raise unknown("action", name[:80], ACTION_NAMES)
    return ACTION_NAMES.index(name.upper())


def _parse_repeats(count: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", count) or int(count) == 0:
        raise InputError(f"a repeat is a whole number from 1, as in LEFT*12, not {count!r:.80}")
    return int(count)


def record_start(
    game: str, actions: Sequence[int], frame_skip: int = 4, start: Start | None = None
) -> Start:
    """Where holding each action for `frame_skip` frames leads, from `start` or power-on."""
    if frame_skip < 1:
        raise InputError(f"the frame skip should be at least 1, not {frame_skip}")
    origin, earlier = (start.recording or Recording(start.ram, b"")) if start else (None, b"")
    if len(earlier) + 1 + len(actions) * frame_skip > MAX_FRAMES:
        raise InputError(f"the start would be over the limit of {MAX_FRAMES:,} frames")
    for number, action in enumerate(actions, start=1):
        if action not in range(len(ACTION_NAMES)):
            raise InputError(f"action {number} is {action!r}, not one of 0 to 17")
    console = Console(game)
    console.prepare(None, Recording(origin, earlier))
    console.act(NOOP)
    for number, action in enumerate(actions, start=1):
        console.act(int(action), frame_skip)
        if console.game_over():
            raise InputError(f"the game ends at action {number} of {len(actions)}")
    frames = bytes([NOOP, *(int(action) for action in actions for _ in range(frame_skip))])
    return Start(console.ram().tobytes(), Recording(origin, earlier + frames), game)
