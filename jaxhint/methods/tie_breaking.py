"""How often the better of two states scores higher, with and without peer rewards.

The poster gives the rewards and the results but no protocol. Two samples a state and ξ = 0.1 are
what reproduce its table.
"""

import numpy as np

Outcome = tuple[float, float, float]  # correct, tie and wrong, in percent

PUBLISHED: dict[str, Outcome] = {
    "baseline": (54.6, 5.6, 39.8),
    "peer, other state": (58.0, 0.3, 41.7),
    "peer, random state": (58.0, 0.3, 41.7),
}

_MEANS = np.array([[0.6], [0.4]])  # the better state first
_SAMPLES = 2
_CHUNK = 100_000  # trials held in memory at once


def simulate(seed: int, trials: int, xi: float) -> dict[str, Outcome]:
    """The outcomes of the baseline, and of peers drawn from the other state or a random one."""
    rng = np.random.default_rng(seed)
    sizes = (min(_CHUNK, trials - done) for done in range(0, trials, _CHUNK))
    percent = 100 * np.sum([_count(rng, size, xi) for size in sizes], axis=0) / trials
    return {name: tuple(row) for name, row in zip(PUBLISHED, percent.tolist(), strict=True)}


def _count(rng: np.random.Generator, trials: int, xi: float) -> np.ndarray:
    """Correct, tied and wrong trials, in the order of `PUBLISHED`: [3, 3]."""
    shape = (trials, len(_MEANS), _SAMPLES)

    def lead(means: np.ndarray) -> np.ndarray:
        totals = rng.normal(means, 1, shape).clip(0, 1).sum(2)
        return totals[:, 0] - totals[:, 1]

    peers = [np.zeros(trials), lead(_MEANS[::-1]), lead(rng.choice(_MEANS.ravel(), shape))]
    margins = lead(_MEANS) - xi * np.array(peers)
    return np.stack([margins > 0, margins == 0, margins < 0], axis=1).sum(2)


def table(results: dict[str, Outcome]) -> str:
    """Our figures beside the published ones."""

    def cells(outcome: Outcome) -> str:
        return "".join(f"{share:8.1f}%" for share in outcome)

    columns = f"{'correct':>9}{'tie':>9}{'wrong':>9}"
    return "\n".join(
        [
            f"{'':18}{'simulated':>27}   {'published':>27}",
            f"{'':18}{columns}   {columns}",
            *(f"{name:18}{cells(own)}   {cells(PUBLISHED[name])}" for name, own in results.items()),
            "The protocol is inferred: the poster gives none. "
            f"A state's score is the mean of {_SAMPLES} rewards.",
        ]
    )
