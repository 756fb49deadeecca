"""Putting events into varied everyday words. The phrases are model-written."""

import itertools
from collections.abc import Sequence

import numpy as np

from jaxhint.data.generate.events import Detail, Event
from jaxhint.data.text import MAX_WORDS

# Alternatives are separated by bars; one that is repeated is chosen more often.
_NOUNS = {
    "conveyor": "conveyor|conveyor belt|belt",
    "gate": "laser gates|lasers|laser|laser beam|beams|blue lines|flashing lines|barrier|rays",
    "jewel": "jewel|gem|coin",
    "platform": "platform|platform|ledge",
    "spider": "spider|spider|spider|bug",
}
_WORDS = {
    "go": (
        "go|go|go|go|move|move|move|walk|walk|run|head|keep going|keep moving|keep walking"
        "|keep running|come"
    ),
    "side": "{0}|{0}|{0}|{0}|to the {0}|to the {0}|towards the {0}|to the {0} side",
    "climb": "climb|climb|climb|climb|climb|go|go|move|come|step|keep climbing",
    "up": "up|up|up|up|up|upwards|upward|towards the top",
    "down": "down|down|down|down|down|downwards|downward|towards the bottom",
    "jump": "jump|jump|jump|jump|jump|hop|leap",
    "bit": "slightly|slightly|a little|a bit|a little bit|just a little",
    "then": " and| and| and|,|,| then|, then| and then",
}
_ACTS = {
    "wait": "wait|wait|wait|wait|stop|stay|stand|pause|stop and wait|stand still|stay still",
    "only_wait": (
        "wait|wait|just wait|keep waiting|stay|stay put|stay still|stay in place|stand|stand still"
        "|stay standing|keep standing|do not move|don't move|do nothing|stop|hold still"
        "|wait for a while"
    ),
    "hop": "{jump}|{jump} up|{jump} up|{jump} straight up|{jump} in place",
    "jump": "{jump} {way}|{jump} {way}|{jump} {way} {times}",
    "walk": "{go} {way}",
    "short_walk": (
        "{go} {way} {bit}|{go} slightly {way}|{go} a little {way}|take a step {way}"
        "|take one step {way}|step {way}|turn {way}|take a few steps {way}|{go} {way}"
    ),
    "long_walk": "{go} {way}|{go} {way}|{go} {way}|{go} all the way {way}|continue {way}",
    "walk_and_jump": (
        "{go} {way} and {jump}|{go} {way} and {jump}|{go} {way} and {jump} {times}"
        "|{go} {way} jumping {times}|{go} {way} while jumping|{jump} while going {way}"
        "|{jump} and {go} {way}|{jump} {way}"
    ),
    "climb": (
        "{climb} {plain_way} the {medium}|{climb} {plain_way} the {medium}"
        "|{climb} {plain_way} the {medium}|{climb} {plain_way} the {medium}|{climb} {way}"
        "|take the {medium} {plain_way}|{climb} {way} using the {medium}"
        "|{climb} {way} on the {medium}"
    ),
    "short_climb": (
        "{climb} {plain_way} the {medium}|{climb} {plain_way} the {medium} {bit}"
        "|{climb} slightly {plain_way} the {medium}|{climb} {plain_way} {bit}"
        "|start to climb {plain_way} the {medium}"
    ),
}
_DETAILS = {
    "take": "to get the {}|and get the {}|and grab the {}|to collect the {}|and take the {}",
    "open": "and open the {}|to unlock the {}|through the {}",
    "over": "over the {}|over the {}|over the {}|past the {}|to avoid the {}",
    "under": "under the {}|under the {}s|under the bouncing {}s|past the {}s",
    "onto": "onto the {}|to the {}|and grab the {}|and catch the {}",
    "off": "off the {}|from the {}",
    "via": "using the {}|by the {}",
    "through": "through the {}|past the {}|and avoid the {}|when the {} can be passed",
    "across": "across the {}|along the {}|over the {}|on the {}|and cross the {}",
    "across bridge": "across the {}|over the {}|and cross the {}|when the {} appears",
    "toward": "toward the {}|towards the {}",
    "away": "away from the {}",
    "to": "to the {}|to the {}|until you reach the {}",
    "past": "past the {}",
    "on": "on the {}",
    "near": "near the {}|by the {}|next to the {}",
    "for": "for the {}|for the {} to pass|for the {} to move away|and watch the {}",
    "for gate": "for the {}|for the {} to disappear|for the {} to disappear|in front of the {}",
    "for bridge": "for the {}|for the {} to appear|until the {} appears",
    "next_room": "to the next room|into the next area|into a new room|to the next screen",
}
_TIMES = {1: "once", 2: "twice"}
_SHORT, _LONG = 16, 80  # frames


def caption(events: Sequence[Event], rng: np.random.Generator) -> str:
    """One way to tell someone to do `events`. Like a person, it often leaves out the waits."""
    while True:
        told = [
            event
            for event in events
            if event.kind != "wait" or len(events) == 1 or rng.random() < event.frames / 220
        ]
        sentence = clause(told[0], len(events) == 1, rng)
        for previous, event in itertools.pairwise(told):
            sentence += f"{pick(_WORDS['then'], rng)} {clause(event, False, rng)}"
            if (event.kind, event.direction) == (previous.kind, previous.direction):
                sentence += pick("| again", rng)
        if len(sentence.split()) <= MAX_WORDS:
            return sentence


def clause(event: Event, alone: bool, rng: np.random.Generator) -> str:
    words = {slot: pick(choices, rng) for slot, choices in _WORDS.items()}
    said = pick(_ACTS[_act(event, alone)], rng).format(
        way=words.get(event.direction) or words["side"].format(event.direction),
        plain_way=event.direction,
        medium=event.kind,
        times=_TIMES.get(event.jumps, "a few times"),
        **words,
    )
    details = event.deeds if event.deeds and rng.random() < 0.9 else event.setting
    if details is event.deeds or (details and rng.random() < (0.85 if alone else 0.6)):
        said += " " + phrase(details[rng.integers(len(details))], rng)
    return said


def _act(event: Event, alone: bool) -> str:
    if event.kind in ("ladder", "rope"):
        return "short_climb" if event.frames < _SHORT else "climb"
    if event.kind == "wait" and alone:
        return "only_wait"
    if event.kind != "walk":
        return event.kind
    if event.jumps:
        return "walk_and_jump"
    return (
        "short_walk" if event.frames < _SHORT else "long_walk" if event.frames > _LONG else "walk"
    )


def phrase(detail: Detail, rng: np.random.Generator) -> str:
    choices = _DETAILS.get(f"{detail.relation} {detail.thing}", _DETAILS[detail.relation])
    return pick(choices, rng).format(pick(_NOUNS.get(detail.thing, detail.thing), rng))


def pick(choices: str, rng: np.random.Generator) -> str:
    alternatives = choices.split("|")
    return alternatives[rng.integers(len(alternatives))]
