"""The settings of H, R, SSI, the follower and the hint reward."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from jaxhint.plugins import built_in_or_plugin
from jaxhint.schema import Count, Fraction, Positive, Record, Traced, Weight, Whole


class ShapingConfig(Record):
    weight: Traced[Weight] = 1.0
    """λ, the weight of the hint reward in task training."""
    potential: Traced[Literal["probability", "released"]] = "probability"
    """R's probability, as in the paper, or the released code's ratio in [−1, 1]."""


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
    pairs: Traced[Annotated[Whole, Field(ge=16, le=10_000_000)]] = 160_000
    """(sentence, action frequency) pairs, half of them positive."""
    updates: Traced[Count] = 600
    """Gradient steps."""
    noise: Traced[Fraction] = 0.0
    """Share of descriptions swapped for another clip's."""
    xi: Traced[Weight] = 0.0
    """ξ of the peer loss; 0 is plain cross-entropy."""
    text_encoder: Traced[
        Annotated[str, AfterValidator(built_in_or_plugin("lstm", "module:Class"))]
    ] = "lstm"
    """What reads a sentence: `lstm`, or `module:Class` for your own."""


class DecoderConfig(Record):
    model: Traced[str | None] = None
    """A saved H to use, instead of training one."""
    updates: Traced[Count] = 800
    """Gradient steps."""


class FollowerConfig(Record):
    model: Traced[str | None] = None
    """A follower from `jaxhint follower`, in place of the shipped one, for Montezuma's Revenge."""
    temperature: Traced[Positive] = 1.0
    """Its logits are divided by this."""
