"""Cutting walks into captioned clips."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.generate.captions import caption
from jaxhint.data.generate.events import Event, find_events
from jaxhint.data.generate.moves import Play
from jaxhint.data.grounding import is_grounded
from jaxhint.envs.ale import NOOP

CLIP_FRAMES = 150
CAPTIONS = 4
MOMENTS = 3
_SPACING = 50  # frames between starts, at least; so clips overlap, as the human ones do
_MOST_EVENTS = 4


class Clip(NamedTuple):
    start_ram: np.ndarray  # [128] uint8
    actions: np.ndarray  # [CLIP_FRAMES] uint8
    moment_ram: np.ndarray  # [MOMENTS, 128] uint8: states that show all that the captions name
    sentences: np.ndarray  # [CAPTIONS] ASCII bytes


def cut_clips(walk: Play, rng: np.random.Generator) -> Iterator[Clip]:
    settled = walk.settled()
    earliest = 1
    # Loading a start plays one idle frame, so a clip can only begin after one.
    for idle in np.flatnonzero(walk.actions[:-CLIP_FRAMES] == NOOP).tolist():
        if idle < earliest or not settled[idle] or rooms.is_airborne(walk.ram[idle]):
            continue
        earliest = idle + _SPACING
        frames = slice(idle + 1, idle + 1 + CLIP_FRAMES)
        play = Play(walk.actions[frames], walk.ram[frames])
        if clip := _caption_clip(walk.ram[idle - 1], play, settled[frames], rng):
            yield clip


def _caption_clip(
    start_ram: np.ndarray, play: Play, settled: np.ndarray, rng: np.random.Generator
) -> Clip | None:
    """None for aimless play, and for play that no one room's picture can explain."""
    room = play.ram[:, rooms.ROOM]
    in_scene = settled & (room == np.bincount(room).argmax())
    events = find_events(play, in_scene)
    if not _is_purposeful(events):
        return None
    # Until an item is taken or a door opened, every frame shows the same things.
    scene = play.ram[in_scene]
    scene = scene[scene[:, rooms.REMAINING] == scene[0, rooms.REMAINING]]
    candidates = dict.fromkeys(caption(events, rng) for _ in range(3 * CAPTIONS))
    sentences = [sentence for sentence in candidates if is_grounded(sentence, scene[0])]
    if len(sentences) < CAPTIONS or len(scene) < MOMENTS:
        return None
    moments = [rng.choice(part) for part in np.array_split(scene, MOMENTS)]
    return Clip(start_ram, play.actions, np.array(moments), np.array(sentences[:CAPTIONS], "S"))


def _is_purposeful(events: list[Event]) -> bool:
    """Few events, and no turning back unless there was something to fetch."""
    directions = {event.direction for event in events}
    turns_back = {"left", "right"} <= directions or {"up", "down"} <= directions
    fetches = any(event.deeds for event in events)
    return 0 < len(events) <= _MOST_EVENTS and (fetches or not turns_back)
