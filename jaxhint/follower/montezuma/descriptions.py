"""Describing a whole route in hindsight, as loosely as people do. The phrases are model-written."""

import itertools

import numpy as np

from jaxhint.data import rooms
from jaxhint.data.generate.captions import clause, phrase, pick
from jaxhint.data.generate.events import Detail, Event, find_events
from jaxhint.data.generate.moves import Play
from jaxhint.data.text import MAX_WORDS
from jaxhint.envs.ale import NOOP

_FRAMES_PER_STEP = 3
_SLIGHT, _SHORT = 10, 30  # frames: never worth a word, and often not
_STOREY = 8  # pixels
_ATTEMPTS = 12

# Alternatives are separated by bars; one that is repeated is chosen more often.
_THEN = " and| and| and|,|,|.| then|, then| and then| and then| after that| and finally| to| before"
_WITHOUT_A_DIRECTION = {
    "take": "get the {}|grab the {}|collect the {}|take the {}|pick up the {}|jump for the {}"
    "|jump to get the {}|jump and take the {}|claim the {}|go to the {} and get it",
    "open": "open the {}|unlock the {}|go through the {}",
    "over": "jump over the {}|jump over the {}|jump the {}|hop over the {}|avoid the {}"
    "|jump to avoid the {}|get past the {}|jump when the {} comes near|dodge the {}",
    "under": "go under the {}|run under the {}s|avoid the {}s|pass below the {}s",
    "onto": "jump to the {}|jump onto the {}|grab the {}|jump and catch the {}|get on the {}",
    "off": "jump off the {}|jump from the {} to the platform|jump to the platform",
    "via": "use the {} to cross|jump across by the {}",
    "through": "go through the {}|pass the {}|cross the {}|avoid the {}|get past the {} safely"
    "|move when the {} disappear|do not touch the {}",
    "across": "cross the {}|walk across the {}|run over the {}|go along the {}",
    "to": "go to the {}|walk to the {}|move towards the {}|reach the {}|head for the {}",
    "past": "go past the {}|pass the {}|walk by the {}",
    "next_room": "go to the next room|leave the room|enter the next area|exit the screen",
}
_TIMING = {
    "gate": "when the {} disappear|once the {} are gone|when the {} turn off|after the {} drop"
    "|wait for the {} to disappear and|wait until the {} vanish then|time the {} and",
    "bridge": "when the {} appears|once the {} is back|wait for the {} to appear and"
    "|before the {} disappears|while the {} is visible",
}
_HEIGHTS = {
    "rise": "jump up the platforms|jump up|jump up the steps|climb up the platforms|go up"
    "|keep jumping up|jump up to the top|jump on the platforms when they appear|hop up the ledges"
    "|jump up several times|climb up the disappearing platforms|jump repeatedly",
    "drop": "drop down|fall down|go down|jump down|drop to the floor|go down the platforms"
    "|come down the steps|fall to the bottom|drop down as the platforms disappear|get down"
    "|walk off the ledge|climb down the platforms",
    "pole": "slide down the pole|go down the pole|jump to the pole|climb down the pole",
}
_SYNONYMS = {
    "gates": "gates|fields|walls|lights",
    "laser": "laser|wall|force field|light|line|electric fence|beam|ray",
    "lasers": "lasers|walls|force fields|lights|lines|barriers|bars|columns|obstacles|traps",
    "barrier": "barrier|wall|barriers|lines",
    "jewel": "jewel|item|treasure|orb|diamond|gold|reward|object",
    "gem": "gem|item|coins|ball|prize|points",
    "key": "key|key|key|key|item",
    "sword": "sword|knife|item",
    "torch": "torch|lamp|item",
    "bug": "bug|crab|insect|creature|enemy|monster",
    "skull": "skull|skull|skull|skeleton|enemy|head",
    "snake": "snake|snake|snake|snakes|enemy|creature",
    "rope": "rope|rope|rope|rope|string|pole|chain|vine",
    "ladder": "ladder|ladder|ladder|ladders|stairs|latter",
    "bridge": "bridge|bridge|floor|platform|path|ground|gap|walkway",
    "pit": "pit|fire|lava|hole|gap|water",
    "ledge": "ledge|floor|block|level|wall",
    "go": "go|going|goes|proceed|travel|go straight|return|go back",
    "move": "move|moving|moves|move forward",
    "walk": "walk|walking|walks|walk straight",
    "run": "run|running|hurry",
    "jump": "jump|jumping|jumps",
    "climb": "climb|climbing|climbs|slide",
    "wait": "wait|waiting|hold on|wait a moment",
    "left": "left|left|left|left|leftward",
    "right": "right|right|right|right|rightward",
    "up": "up|up|up|upside|upstairs|up to the top",
    "down": "down|down|down|downside|downstairs|down to the bottom|down to the ground",
}
_MANNER = "slowly|carefully|quickly|just|now|first|try to|make sure to|you should|simply|please"
_OPPOSITE = {"left": "right", "right": "left", "up": "down", "down": "up"}


def describe(
    actions: np.ndarray, ram: np.ndarray, count: int, rng: np.random.Generator
) -> list[str]:
    """Up to `count` sentences for the steps of a route, each with the RAM that it led to."""
    play = Play(*(np.repeat(x, _FRAMES_PER_STEP, 0) for x in (actions, ram)))
    moving = (play.actions != NOOP) | np.array(list(map(rooms.is_airborne, play.ram)))
    unbroken = Play(play.actions[moving], play.ram[moving]) if moving.any() else play
    tellings = _events(play), _events(unbroken)  # with its waits, and without
    sentences: list[str] = []
    for _ in range(_ATTEMPTS * count):
        if events := tellings[int(rng.random() < 0.7)]:
            sentence = _reworded(_sentence(events, rng), rng)
            sentences += [sentence] * (len(sentence.split()) <= MAX_WORDS)
        if len(sentences) == count:
            break
    return sentences


def _events(play: Play) -> list[Event]:
    in_scene = play.settled() & (play.ram[:, rooms.ROOM] == play.ram[0, rooms.ROOM])
    events: list[Event] = []
    for event in find_events(play, in_scene):
        if event.kind == "hop" and event.rise >= _STOREY:
            events.append(event._replace(kind="rise", direction="up"))
            continue
        falls = event.kind not in ("ladder", "rope") and event.rise <= -_STOREY
        slight = event.frames < _SLIGHT and not (event.jumps or event.deeds)
        if not slight and not (falls and event.kind in ("wait", "hop")):
            events.append(event)
        if falls:
            kind = "pole" if play.ram[0, rooms.ROOM] == 5 and event.rise < -40 else "drop"
            events.append(Event(kind, "down", 4 * -event.rise, 0, [], []))
    return [_merged(list(run)) for _, run in itertools.groupby(events, _activity)]


def _activity(event: Event) -> tuple[str, str]:
    return event.kind, event.direction


def _merged(run: list[Event]) -> Event:
    return run[0]._replace(
        frames=sum(event.frames for event in run),
        jumps=sum(event.jumps for event in run),
        deeds=[detail for event in run for detail in event.deeds],
        setting=[detail for event in run for detail in event.setting],
    )


def _sentence(events: list[Event], rng: np.random.Generator) -> str:
    """What is short, or only on the way, is often left out. The end never is, nor a turn."""
    ways = {event.direction for event in events}

    def worth_telling(event: Event) -> bool:
        if event.kind == "wait":
            return rng.random() < 0.5
        if event.frames >= _SHORT and _OPPOSITE.get(event.direction) in ways:
            return True
        return rng.random() < (0.9 if event.deeds else 0.4 if event.frames < _SHORT else 0.8)

    told = [*filter(worth_telling, events[:-1]), events[-1]]
    told = [_merged(list(run)) for _, run in itertools.groupby(told, _activity)]
    first, *rest = (_clause(event, len(told) == 1, rng) for event in told)
    sentence = first + "".join(f"{pick(_THEN, rng)} {later}" for later in rest)
    if rng.random() < 0.04:
        way = _OPPOSITE.get(told[0].direction) or pick("|".join(_OPPOSITE), rng)
        if way not in ways:
            denial = f"{pick('do not|dont|never', rng)} {pick('go|move', rng)} {way}"
            forms = f"{denial}, {sentence}", f"{sentence}, not {way}", denial
            sentence = forms[rng.integers(2 + (not told[-1].direction and len(told) == 1))]
    return sentence


def _clause(event: Event, alone: bool, rng: np.random.Generator) -> str:
    details = event.deeds or event.setting
    detail = details[rng.integers(len(details))] if details else None
    if event.kind in _HEIGHTS:
        return pick(_HEIGHTS[event.kind], rng)
    if not detail or (roll := rng.random()) > 0.55:
        return clause(event, alone, rng)
    plain = clause(
        event._replace(
            deeds=[], setting=[], jumps=0 if event.deeds and event.kind == "walk" else event.jumps
        ),
        alone,
        rng,
    )
    noun = phrase(Detail("on", detail.thing), rng).removeprefix("on the ")
    if detail.thing in _TIMING and detail.relation in ("through", "across") and roll < 0.3:
        return f"{pick(_TIMING[detail.thing], rng).format(noun)} {plain}"
    if detail.relation not in _WITHOUT_A_DIRECTION or event.kind in ("ladder", "rope"):
        return clause(event, alone, rng)
    deed = pick(_WITHOUT_A_DIRECTION[detail.relation], rng).format(noun)
    forms = deed, f"{plain} and {deed}", f"{deed} and {plain}", f"{deed} on the {event.direction}"
    return forms[rng.integers(len(forms))] if event.direction else deed


def _reworded(sentence: str, rng: np.random.Generator) -> str:
    terse, words = rng.random() < 0.12, []
    for word in sentence.replace(",", " ,").replace(".", " .").split():
        if not (terse and word in ("the", "a", "and", "to")):
            words.append(
                pick(_SYNONYMS[word], rng) if word in _SYNONYMS and rng.random() < 0.45 else word
            )
    if rng.random() < 0.12:
        words.insert(0, pick(_MANNER, rng))
    return " ".join(words).replace(" ,", ",").replace(" .", ".")
