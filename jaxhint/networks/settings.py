"""The shape of a policy."""

from typing import Literal

from jaxhint.schema import Count, Natural, Record


class Network(Record):
    torso: str = "auto"
    """`auto` (a CNN on images, an MLP on anything else), or `module:Class` for your own."""
    channels: tuple[Count, Count, Count] = (32, 64, 32)
    """Channels of the 8×8/4, 4×4/2 and 3×3/1 convolutions."""
    edges: bool = False
    """Blind the first convolution to rows of one grey, and give it a gain of 4."""
    dense: Count = 512
    """Width of the layer after the convolutions."""
    mlp: tuple[Count, ...] = (64, 64)
    """Hidden widths on vector observations."""
    gru: Natural = 128
    """Width of the GRU; 0 makes the policy feed-forward."""
    dtype: Literal["float32", "bfloat16"] = "float32"
    """Precision of the convolutions and the dense layer. Weights are always float32."""

    @property
    def plugins(self) -> tuple[str, ...]:
        return () if self.torso == "auto" else (self.torso,)
