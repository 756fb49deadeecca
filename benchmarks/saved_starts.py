"""Steps a second of the saved-start back end on the `learn` suite, beside EnvPool on Montezuma.

    python benchmarks/saved_starts.py [--data DIR]

Both play random actions with no learning, in alternating rounds, resets included. EnvPool runs
bare and holds an action for its usual 4 frames; the published protocol holds one for 2 to 4.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import envpool
import numpy as np

from jaxhint.data.suites import load_tasks
from jaxhint.envs.saved_starts import SavedStarts, Slot
from jaxhint.envs.settings import SavedStart
from jaxhint.machine import cores


def steps_per_second(step: Callable[[np.ndarray], object], actions: np.ndarray) -> float:
    began = time.perf_counter()
    for row in actions:
        step(row)
    return actions.size / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the public LEARN files, for their starts")
    parser.add_argument("--envs", type=int, default=30)
    parser.add_argument("--steps", type=int, default=300, help="of each environment in a round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    tasks = load_tasks("learn", options.data)
    slots = [Slot((tasks[index % len(tasks)],), index) for index in range(options.envs)]
    pool = envpool.make_gymnasium(
        "MontezumaRevenge-v5", num_envs=options.envs, num_threads=cores(), stack_num=1
    )
    random = np.random.default_rng(0)
    with closing(SavedStarts(slots, SavedStart())) as saved_starts, closing(pool):
        back_ends = {"saved starts": saved_starts, "EnvPool": pool}
        rates: dict[str, list[float]] = {name: [] for name in back_ends}
        for back_end in back_ends.values():
            back_end.reset()
        for _ in range(options.rounds):
            actions = random.integers(18, size=(options.steps, options.envs), dtype=np.int32)
            for name, back_end in back_ends.items():
                rates[name].append(steps_per_second(back_end.step, actions))

    print(f"{options.envs} environments on {cores()} cores, median of {options.rounds} rounds")
    for name, measured in rates.items():
        spread = f"{min(measured):,.0f} to {max(measured):,.0f}"
        print(f"{name:>12}: {statistics.median(measured):,.0f} steps/s ({spread})")
    ratios = [ours / theirs for ours, theirs in zip(*rates.values(), strict=True)]
    print(f"{'ratio':>12}: {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
