"""Reading from a clip's actions and RAM what the player did, and what it was near."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.generate.moves import DOWN, FIRE, JUMP, LEFT, RIGHT, UP, Play
from jaxhint.data.rooms import Thing
from jaxhint.envs.ale import NOOP

_DIRECTIONS = {NOOP: "", FIRE: "", UP: "up", DOWN: "down", LEFT: "left", RIGHT: "right"}
_DIRECTIONS |= {JUMP[LEFT]: "left", JUMP[RIGHT]: "right"}
_SHORTEST_WAIT = 30  # frames; nobody would mention less
_SHORTEST_MOVE = 4
_REACH = 6  # pixels
_SURFACES = ("bridge", "conveyor", "platform")


class Detail(NamedTuple):
    """Such as ("over", "skull"). `thing` is empty for "next_room"."""

    relation: str
    thing: str = ""


class Event(NamedTuple):
    kind: str  # wait, hop (straight up), jump, walk (perhaps with jumps), ladder or rope
    direction: str
    frames: int
    jumps: int
    deeds: list[Detail]  # what anyone watching would mention
    setting: list[Detail]  # what else is true
    rise: int = 0  # pixels, within the scene, from the first foothold to the last


def find_events(clip: Play, in_scene: np.ndarray) -> list[Event]:
    """The clip's events in order. Their details come only from the frames marked `in_scene`."""
    return [_describe(clip, frames, in_scene) for frames in _stretches(clip)]


def _stretches(clip: Play) -> list[np.ndarray]:
    """The frame numbers of each stretch of one activity, looking past brief interruptions."""
    activities: list[str] = []
    for action, ram in zip(clip.actions.tolist(), clip.ram, strict=True):
        landing = action == NOOP and rooms.is_airborne(ram) and activities[-1:] == ["hop"]
        activities.append("hop" if action == FIRE or landing else _DIRECTIONS[action])
    runs = [
        (activity, frames)
        for activity, group in itertools.groupby(range(len(activities)), activities.__getitem__)
        if len(frames := list(group)) >= (_SHORTEST_MOVE if activity else _SHORTEST_WAIT)
    ]
    return [
        np.concatenate([frames for _, frames in group])
        for _, group in itertools.groupby(runs, lambda run: run[0])
    ]


def _describe(clip: Play, frames: np.ndarray, in_scene: np.ndarray) -> Event:
    actions, rams = clip.actions[frames], clip.ram[frames]
    direction = _DIRECTIONS[int(actions[0])]
    pressing = np.isin(actions, list(JUMP.values()))
    jumps = int(np.count_nonzero(np.diff(pressing.astype(int), prepend=0) > 0))
    # The frame before shows where the player set out from.
    span = np.arange(max(frames[0] - 1, 0), frames[-1] + 1)
    seen = clip.ram[span[in_scene[span]]]
    deeds = list(_taken(seen))
    setting = []
    if clip.ram[span[0], rooms.ROOM] != rams[-1, rooms.ROOM]:
        setting.append(Detail("next_room"))
    if direction in ("up", "down"):
        kind = "rope" if any(map(rooms.is_on_rope, rams)) else "ladder"
        setting += _ahead_of_climb(seen, direction)
    elif direction:
        on_foot = sum(not rooms.is_airborne(ram) for ram in rams)
        kind = "jump" if jumps and on_foot < 10 else "walk"
        deeds += _passed(seen, jumps)
        setting += _along_walk(seen, direction)
    else:
        kind = "hop" if jumps else "wait"
        setting += _around(seen, waiting=not jumps)
    heights = [int(ram[rooms.Y]) for ram in seen if not rooms.is_airborne(ram)] or [0]
    return Event(kind, direction, len(frames), jumps, deeds, setting, heights[-1] - heights[0])


def _taken(seen: np.ndarray) -> Iterator[Detail]:
    if len(seen):
        before, after = ([thing.name for thing in rooms.things_in(ram)] for ram in seen[[0, -1]])
        for name in (*rooms.ITEMS, "door"):
            if after.count(name) < before.count(name):
                yield Detail("open" if name == "door" else "take", name)


def _passed(seen: np.ndarray, jumps: int) -> Iterator[Detail]:
    """Enemies that the player got past, and ropes that it jumped to or from."""
    for ram in seen:
        for thing in rooms.things_in(ram):
            right, up = thing.offset(ram)
            if thing.name in rooms.ENEMIES and abs(right) <= 1 and -20 <= up <= 0:
                # Only the skulls that bounce can be passed on foot.
                bounces = thing.name == "skull" and not rooms.is_airborne(ram)
                yield Detail("under" if bounces else "over", thing.name)
                return
    on_rope = [rooms.is_on_rope(ram) for ram in seen]
    if jumps and any(on_rope):
        yield Detail("off" if on_rope[0] else "onto" if on_rope[-1] else "via", "rope")


def _along_walk(seen: np.ndarray, direction: str) -> Iterator[Detail]:
    if not len(seen):
        return
    sign = 1 if direction == "right" else -1
    end = seen[-1]
    for thing in rooms.things_in(end):
        right, up = thing.offset(end)
        touching = sum(thing.offset(ram) == (0, 0) for ram in seen)
        if thing.name in ("gate", "bridge", "conveyor") and touching >= 10:
            yield Detail("through" if thing.name == "gate" else "across", thing.name)
        elif abs(up) > 20 or sign * thing.offset(seen[0])[0] <= 0:
            continue
        elif sign * right > _REACH:
            yield Detail("toward", thing.name)
        elif abs(right) <= _REACH:
            yield Detail("toward" if thing.name in (*rooms.ENEMIES, "pit") else "to", thing.name)
        elif thing.name == "ladder":
            yield Detail("past", thing.name)


def _ahead_of_climb(seen: np.ndarray, direction: str) -> Iterator[Detail]:
    if not len(seen):
        return
    sign = 1 if direction == "up" else -1
    for thing in rooms.things_in(seen[0]):
        right, up = thing.offset(seen[0])
        if thing.name in ("ladder", "rope", "pole", "pit") or not up:
            continue
        if thing.name in _SURFACES and thing.distance(seen[-1]) <= 2:
            yield Detail("to", thing.name)
        elif thing.name != "platform" and abs(right) <= 70:
            yield Detail("toward" if sign * up > 0 else "away", thing.name)


def _around(seen: np.ndarray, waiting: bool) -> Iterator[Detail]:
    if not len(seen):
        return
    ram = seen[len(seen) // 2]
    holding = "rope" if rooms.is_on_rope(ram) else "ladder" if rooms.is_on_ladder(ram) else ""
    if holding:
        yield Detail("on", holding)
    for thing in rooms.things_in(ram):
        if thing.name in _SURFACES and thing.distance(ram) == 0:
            yield Detail("on", thing.name)
        elif waiting and _is_worth_waiting_for(thing, ram):
            yield Detail("for", thing.name)
        elif thing.name not in ("platform", holding) and 0 < thing.distance(ram) <= 25:
            yield Detail("near", thing.name)


def _is_worth_waiting_for(thing: Thing, ram: np.ndarray) -> bool:
    return thing.name in ("gate", "bridge", "skull", "spider") and thing.distance(ram) <= 60
