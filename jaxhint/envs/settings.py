"""The protocols under which Atari games are played."""

from typing import Annotated

from pydantic import Field

from jaxhint.schema import Count, Fraction, Natural, Record


class Atari(Record):
    frame_stack: Annotated[Count, Field(le=16)] = 1
    """Grey 84×84 frames in an observation."""
    frame_skip: Annotated[Count, Field(le=60)] = 4
    """Frames for which EnvPool holds an action."""
    sticky_actions: Fraction = 0.0
    """Chance that EnvPool repeats the previous frame's action."""
    noop_max: Natural = 30
    """EnvPool opens a game with up to this many idle frames, and always with one."""
    episodic_life: bool = True
    """In whole games, a lost life ends the learner's episode. Scores still cover whole games."""
    fire_reset: bool = True
    """In whole games, FIRE is pressed before each of the learner's episodes, if the game has it."""
    full_action_space: bool = False
    """In whole games, all 18 actions in place of the game's minimal set. Tasks always have 18."""
    clip_rewards: bool = True
    """In whole games, the learner gets each reward's sign. Scores are never clipped."""
    max_frames: Count = 108_000
    """A whole game is cut after this many frames, at any frame skip."""


class SavedStart(Record):
    frame_skip: tuple[Count, Count] = (2, 4)
    """An action is held for a random number of frames in this inclusive range."""
    sticky_actions: Fraction = 0.25
    """Chance that a frame repeats the previous frame's action."""
    idle_steps: tuple[Natural, Natural] = (9, 38)
    """An episode opens with a random number of idle steps in this inclusive range."""
