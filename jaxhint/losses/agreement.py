"""Correlated agreement: reward agreeing with a label, and punish agreeing with just any label.

Every function takes a batch along the first axis, and an optional boolean `mask` [B] that is false
at padding. Padding is never a peer and never counts towards a mean. A batch too short to hold a
peer is an error. A mask may be traced, so one that leaves too few samples cannot be: it makes the
peer term 0.
"""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxhint.errors import InputError

# One prediction and one label, each a pytree without the batch axis, to a scalar.
Evaluate = Callable[[Any, Any], Array]


def kept_samples(batch: Any, mask: Array | None, at_least: int) -> Array:
    """The mask [B] of a pytree `batch`, after checking that B is large enough."""
    leaves = jax.tree.leaves(batch)
    chex.assert_equal_shape_prefix(leaves, 1)
    size = len(leaves[0])
    if size < at_least:
        raise InputError(f"this peer term needs a batch of at least {at_least}, not {size}")
    kept = jnp.ones(size, bool) if mask is None else jnp.asarray(mask, bool)
    chex.assert_shape(kept, (size,))
    return kept


def blank_padding(batch: Any, kept: Array) -> Any:
    """Zeros for padding, whose NaNs would otherwise reach gradients even at a weight of 0."""
    return jax.tree.map(
        lambda x: jnp.where(kept.reshape(-1, *[1] * (x.ndim - 1)), x, jnp.zeros_like(x)), batch
    )


def masked_mean(values: Array, kept: Array) -> Array:
    """The mean of the kept values, or 0 if there are none."""
    return jnp.where(kept, values, 0).sum() / jnp.maximum(kept.sum(), 1)


def draw_peers(key: Array, size: int, mask: Array | None = None) -> tuple[Array, Array]:
    """Indices j and k [size], uniform over the kept samples such that i, j and k all differ.

    With only two kept samples j is still the other one.
    """
    count = size if mask is None else jnp.sum(mask)
    first, second = jax.random.uniform(key, (2, size))
    j_offset = 1 + (first * (count - 1)).astype(jnp.int32)
    k_offset = 1 + (second * (count - 2)).astype(jnp.int32)
    offsets = jnp.stack([j_offset, k_offset + (k_offset >= j_offset)])
    if mask is None:
        j, k = (jnp.arange(size) + offsets) % size
    else:
        ranks = (jnp.cumsum(mask) - 1 + offsets) % jnp.maximum(count, 1)
        j, k = jnp.flatnonzero(mask, size=size)[ranks]
    return j, k


def peer_term(
    key: Array, evaluate: Evaluate, predictions: Any, labels: Any, mask: Array | None = None
) -> Array:
    """The mean over i of Eva(xⱼ, yₖ), with j and k drawn afresh for each i."""
    kept = kept_samples((predictions, labels), mask, at_least=3)
    predictions, labels = blank_padding((predictions, labels), kept)
    j, k = draw_peers(key, len(kept), None if mask is None else kept)
    scores = jax.vmap(evaluate)(
        jax.tree.map(lambda x: x[j], predictions), jax.tree.map(lambda y: y[k], labels)
    )
    return masked_mean(scores, kept & (kept.sum() >= 3))


def exact_peer_term(
    evaluate: Evaluate, predictions: Any, labels: Any, mask: Array | None = None
) -> Array:
    """The expectation of `peer_term`: the mean of Eva(xⱼ, yₖ) over all B·(B − 1) pairs j ≠ k."""
    kept = kept_samples((predictions, labels), mask, at_least=3)
    predictions, labels = blank_padding((predictions, labels), kept)
    scores = jax.vmap(jax.vmap(evaluate, (None, 0)), (0, None))(predictions, labels)
    pairs = jnp.outer(kept, kept) & ~jnp.eye(len(kept), dtype=bool)
    return masked_mean(scores, pairs & (kept.sum() >= 3))


def agreement(evaluate: Evaluate, predictions: Any, labels: Any, mask: Array | None) -> Array:
    """The mean over i of Eva(xᵢ, yᵢ)."""
    kept = kept_samples((predictions, labels), mask, at_least=3)
    return masked_mean(jax.vmap(evaluate)(*blank_padding((predictions, labels), kept)), kept)


def correlated_agreement(
    key: Array,
    evaluate: Evaluate,
    predictions: Any,
    labels: Any,
    xi: ArrayLike,
    mask: Array | None = None,
) -> Array:
    """The mean over i of Eva(xᵢ, yᵢ) − ξ·Eva(xⱼ, yₖ), where i, j and k all differ.

    `predictions` x and `labels` y are pytrees of [B, ...] arrays, and `evaluate` scores one pair.
    Maximise the result if it is a score, and minimise it if it is a loss.
    """
    peer = peer_term(key, evaluate, predictions, labels, mask)
    return agreement(evaluate, predictions, labels, mask) - xi * peer


def exact_correlated_agreement(
    evaluate: Evaluate, predictions: Any, labels: Any, xi: ArrayLike, mask: Array | None = None
) -> Array:
    """The expectation of `correlated_agreement` over its draws, at B² evaluations."""
    peer = exact_peer_term(evaluate, predictions, labels, mask)
    return agreement(evaluate, predictions, labels, mask) - xi * peer
