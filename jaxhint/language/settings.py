"""The settings of H, R, SSI, the follower, walkthroughs and the hint reward."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from jaxhint.data.task_files import clean_hint
from jaxhint.networks.walkthrough import MOST_HINTS
from jaxhint.plugins import built_in_or_plugin
from jaxhint.schema import Count, Fraction, Positive, Record, Traced, Weight, Whole


class ShapingConfig(Record):
    weight: Traced[Weight] = 1.0
    """λ, the weight of the hint reward in task training."""
    potential: Traced[Literal["probability", "released"]] = "probability"
    """R's probability, as in the paper, or the released code's ratio in [−1, 1]."""
    lost_life: Literal["forfeits", "keeps"] = "forfeits"
    """A lost life takes back the episode's hint reward or, as in the released code, keeps it."""


class SSIConfig(Record):
    steps: Traced[Count] = 500_000
    """Agent steps of SSI. Unless set, it is cut to `steps`."""
    segment: Traced[Count] = 40
    """On EnvPool, H writes a new hint after this many steps."""
    hints: Traced[Literal["decoder", "published"]] = "decoder"
    """On saved starts: hints from H, or the 499 published pairs, which need `data`."""
    temperature: Traced[Weight] = 0.5
    """Temperature at which H samples its hints; 0 is greedy."""
    noise: Traced[Fraction] = 0.0
    """Share of hints swapped for another state's."""
    reads_hint: bool = False
    """In SSI the policy also sees R's encoding of the hint; on a task it is given the task's."""


class ClassifierConfig(Record):
    model: Traced[str | None] = None
    """A saved R to use, instead of training one."""
    actions: Literal["ordered", "frequencies"] = "ordered"
    """R sees early, middle and late actions apart or, as in the paper, only their frequencies."""
    pairs: Traced[Annotated[Whole, Field(ge=16, le=10_000_000)]] = 160_000
    """(sentence, action frequency) pairs, half of them positive."""
    updates: Traced[Count] = 600
    """Gradient steps."""
    noise: Traced[Fraction] = 0.0
    """Share of descriptions swapped for another clip's."""
    xi: Traced[Weight] = 0.0
    """ξ of the peer loss; 0 is plain cross-entropy."""
    text_encoder: Traced[
        Annotated[str, AfterValidator(built_in_or_plugin("module:Class", "lstm", "minilm"))]
    ] = "lstm"
    """What reads a sentence: `lstm`; `minilm`, which adds a download; or your `module:Class`."""


class DecoderConfig(Record):
    model: Traced[str | None] = None
    """A saved H to use, instead of training one."""
    updates: Traced[Count] = 800
    """Gradient steps."""


class FollowerConfig(Record):
    model: Traced[str | None] = None
    """A follower from `jaxhint follower`, in place of the shipped one, for Montezuma's Revenge."""
    temperature: Traced[Positive] = 0.5
    """Its logits are divided by this."""


def split_hints(paragraph: str) -> list[str]:
    return [clean_hint(hint) for hint in re.split("[.;!]", paragraph) if hint.strip()]


def _check_paragraphs(paragraphs: tuple[str, ...]) -> tuple[str, ...]:
    counts = [len(split_hints(paragraph)) for paragraph in paragraphs]
    if not all(counts):
        raise ValueError(f"entry {counts.index(0) + 1} has no hint")
    if sum(counts) > MOST_HINTS:
        raise ValueError(f"holds {sum(counts)} hints, over the limit of {MOST_HINTS}")
    return paragraphs


class WalkthroughConfig(Record):
    rooms: Traced[Annotated[tuple[str, ...], AfterValidator(_check_paragraphs)]] = ()
    """For each room that is entered, in turn, its hints, parted by full stops."""
