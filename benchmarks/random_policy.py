"""A random policy's success rate and episode length on the `learn` suite, beside a reference.

    python benchmarks/random_policy.py --data DIR

The reference is a separate implementation of the published protocol, run for 60,000 steps a task
from the published starts. Lengths leave out the idle steps. A task agrees if both figures lie
within three standard errors of the difference, plus the reference's rounding.
"""

import argparse
import math
from contextlib import closing
from pathlib import Path

import numpy as np

from jaxhint.data.suites import load_tasks
from jaxhint.envs.saved_starts import SavedStarts, Slot
from jaxhint.envs.settings import SavedStart

REFERENCE_STEPS = 60_000
# Success rate and mean episode length.
REFERENCE = {
    "1": (0.0, 41),
    "2": (0.0, 41),
    "3": (0.0, 14),
    "4": (0.30, 225),
    "5": (0.04, 366),
    "6": (0.0, 90),
    "7": (0.004, 236),
    "8": (0.004, 247),
    "9": (0.002, 95),
    "10": (0.0, 446),
    "11": (0.04, 67),
    "12": (0.0, 76),
    "13": (0.0, 17),
    "14": (0.01, 24),
    "15": (0.0, 422),
}


def play(slots: list[Slot], steps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each step paid, and whether it ended an episode: bool [slots, steps] each."""
    actions = np.random.default_rng(seed).integers(18, size=(steps, len(slots)))
    paid, ended = np.zeros((2, steps, len(slots)), bool)
    with closing(SavedStarts(slots, SavedStart())) as envs:
        envs.reset()
        for time, row in enumerate(actions):
            step = envs.step(row)
            paid[time], ended[time] = step.reward > 0, step.game_over
    return paid.T, ended.T


def compare(name: str, successes: np.ndarray, lengths: np.ndarray) -> str:
    """One row of the table, from each episode's outcome and length."""
    rate, length = REFERENCE[name]
    ours, theirs = len(lengths), REFERENCE_STEPS / length
    spread = math.sqrt(1 / ours + 1 / theirs)
    pooled = (successes.sum() + rate * theirs) / (ours + theirs)
    rate_error = math.sqrt(pooled * (1 - pooled)) * spread
    length_error = lengths.std(ddof=1) * spread
    agrees = (
        abs(successes.mean() - rate) <= 3 * rate_error + (0.005 if rate >= 0.01 else 0.0005)
        and abs(lengths.mean() - length) <= 3 * length_error + 0.5
    )
    return (
        f"| {name} | {ours} | {successes.mean():.1%} | {rate:.1%} | {rate_error:.1%}"
        f" | {lengths.mean():.1f} | {length} | {length_error:.1f} | {'yes' if agrees else 'NO'} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the public LEARN files, for their starts")
    parser.add_argument("--steps", type=int, default=20_000, help="for each task")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.steps < 2000:
        parser.error("--steps must be at least 2000, so that every task has two episodes")

    tasks = load_tasks("learn", options.data)
    slots = [Slot((task,), options.seed * len(tasks) + i) for i, task in enumerate(tasks)]
    print(f"{options.steps:,} steps a task from the {tasks[0].source} starts\n")
    print("| task | episodes | success | reference | error | length | reference | error | agrees |")
    print("| --- " * 9 + "|")
    for task, paid, ended in zip(tasks, *play(slots, options.steps, options.seed), strict=True):
        ends = np.flatnonzero(ended)
        print(compare(task.name, paid[ends], np.diff(ends, prepend=-1)))


if __name__ == "__main__":
    main()
