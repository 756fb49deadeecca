"""Reward stages that corrupt rewards, and the two remedies: surrogate and peer rewards.

Every method has the same three stages, so all can share a population. A stage that a method does
not use gets coefficients that leave the rewards as they are.
"""

import functools
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jaxhint.core.stages import RewardStage
from jaxhint.core.trajectory import Trajectory
from jaxhint.errors import InputError
from jaxhint.losses import corrupt_rewards, peer_reward, surrogate_reward, symmetric_confusion
from jaxhint.losses.noise import nearest_level
from jaxhint.networks.policy import as_vectors

_CELL_BITS = 12  # state-action pairs hash into 4,096 cells
_BIN_WIDTH = 0.5  # of each coordinate of a vector observation
_BLOCKS, _SHADE_WIDTH = 7, 16  # a frame counts as 7×7 blocks of 16 shades
_CLEAN_VOTES = 100  # imagined for each level, so that the first few votes cannot sway an estimate
_LARGEST_SURROGATE = 1e4  # beyond this, the matrix is as good as singular


class Corruption(struct.PyTreeNode):
    """Swaps each reward, with chance `rate`, for another level."""

    levels: Array  # [L]
    rate: ArrayLike

    def __call__(self, key: Array, rewards: Array, experience: Trajectory) -> tuple[Self, Array]:
        confusion = symmetric_confusion(len(self.levels), self.rate)
        return self, corrupt_rewards(key, rewards, self.levels, confusion)


class MajorityVote(struct.PyTreeNode):
    """Estimates a confusion matrix, taking each cell's commonest reward for its true one."""

    votes: Array  # [cells, L] how often each cell paid each level
    pairs: Array  # [L, L] the same votes, summed over the cells that elect each level

    def add(self, cells: Array, seen: Array) -> Self:
        """Count the levels `seen` [N] in `cells` [N]."""
        votes = jnp.asarray(self.votes).at[cells, seen].add(1)
        if len(cells) > 1:
            return self.replace(votes=votes, pairs=self._by_winner(votes))
        # DQN votes at every step, and cannot afford to recount the other cells.
        after = votes[cells]
        before = after - (seen == jnp.arange(votes.shape[1]))
        pairs = self.pairs + self._by_winner(after) - self._by_winner(before)
        return self.replace(votes=votes, pairs=pairs)

    def confusion(self) -> Array:
        pairs = self.pairs + _CLEAN_VOTES * jnp.eye(len(self.pairs))
        return pairs / pairs.sum(1, keepdims=True)

    @staticmethod
    def _by_winner(votes: Array) -> Array:
        won = votes.argmax(1)[:, None] == jnp.arange(votes.shape[1])
        return (won[:, :, None] * votes[:, None, :]).sum(0)


class Surrogate(struct.PyTreeNode):
    """Undoes the noise in expectation, given its `rate` or by estimating its matrix."""

    levels: Array  # [L]
    rate: ArrayLike
    estimated: ArrayLike
    vote: MajorityVote
    counts_votes: bool = struct.field(pytree_node=False, default=True)  # if any member estimates

    def __call__(self, key: Array, rewards: Array, experience: Trajectory) -> tuple[Self, Array]:
        vote = self.vote
        if self.counts_votes:
            vote = vote.add(_cells(experience), nearest_level(rewards, self.levels).ravel())
        known = symmetric_confusion(len(self.levels), self.rate)
        confusion = jnp.where(self.estimated, vote.confusion(), known)
        surrogate = surrogate_reward(rewards, self.levels, confusion)
        usable = jnp.abs(surrogate) < _LARGEST_SURROGATE
        return self.replace(vote=vote), jnp.where(usable, surrogate, rewards)


class Peer(struct.PyTreeNode):
    """Subtracts ξ times another of the rewards in the same call. A lone reward has no peer."""

    xi: ArrayLike

    def __call__(self, key: Array, rewards: Array, experience: Trajectory) -> tuple[Self, Array]:
        if rewards.size == 1:
            return self, rewards
        return self, peer_reward(key, rewards.ravel(), self.xi).reshape(rewards.shape)


def noise_stages(
    levels: tuple[float, ...],
    rate: float,
    surrogate: Literal["known", "estimated"] | None,
    xi: float,
    counts_votes: bool = True,
) -> tuple[RewardStage, ...]:
    """One member's stages. Their structure and shapes depend on `len(levels)` alone."""
    if not (count := len(levels)):
        if not (rate or surrogate):  # a peer term alone needs no levels
            return (Peer(xi),)
        raise InputError(
            "noise: it swaps a reward for another of its levels, which are known only for tasks,"
            " classic control and Atari games with atari.clip_rewards"
        )
    # The symmetric matrix's smallest eigenvalue is 1 − noise·L / (L − 1).
    if surrogate == "known" and abs(1 - rate * count / (count - 1)) <= 2 / _LARGEST_SURROGATE:
        raise InputError(
            f"noise: at {rate:g}, rewards with {count} levels carry no signal, "
            "so `surrogate` cannot invert the confusion matrix"
        )
    zeros: Any = functools.partial(np.zeros, dtype=np.int32)
    values: Any = np.float32(levels)
    vote = MajorityVote(votes=zeros((2**_CELL_BITS, count)), pairs=zeros((count, count)))
    return (
        Corruption(values, rate),
        Surrogate(
            values, rate * (surrogate == "known"), surrogate == "estimated", vote, counts_votes
        ),
        Peer(xi),
    )


def _cells(experience: Trajectory) -> Array:
    """The cell of each discretised state-action pair: [T·E]."""
    observations, steps = experience.observations, experience.actions.size
    if not experience.stacked:
        vectors = as_vectors(jax.tree.map(lambda x: x.reshape(steps, -1), observations))
        bins = jnp.floor(vectors / _BIN_WIDTH).astype(jnp.int32)
    else:
        side = observations.shape[-1] // _BLOCKS
        blocks = observations[:, :, -1].reshape(steps, _BLOCKS, side, _BLOCKS, side)
        bins = blocks.sum(2, jnp.int32).sum(3) // (side**2 * _SHADE_WIDTH)
    codes = jnp.column_stack([bins.reshape(steps, -1), experience.actions.ravel()])
    # Multiply-shift hashing: the top bits of a sum of products with random odd numbers.
    odd = np.random.default_rng(0).integers(2**32, size=codes.shape[1], dtype=np.uint32) | 1
    hashes = (codes.astype(jnp.uint32) * odd).sum(1, jnp.uint32)
    return (hashes >> (32 - _CELL_BITS)).astype(jnp.int32)
