"""Training speed as a share of the emulators' own, with a stand-in for an accelerator.

    python benchmarks/stand_in.py [PRESET_OR_FILE.toml] [key=value ...] [--members N]

The collector, its groups of environments, its uploads and the waves are those of a run on an
accelerator. Only the programs that act and update are replaced. Each is dispatched with its real
arguments, computes nothing, and takes its turn on one simulated device: a launch, and the time of
the Nature CNN's arithmetic. Whoever needs its result sleeps until then. Actions are random, as they
are for the emulators alone, and rounds of the two alternate.
"""

import argparse
import itertools
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest import mock

import jax
import numpy as np

from jaxhint import runtime
from jaxhint.core import programs
from jaxhint.core.population import Population
from jaxhint.core.timing import UPLOADED
from jaxhint.machine import cores
from jaxhint.methods.collecting import learner_for
from jaxhint.methods.registry import method_of
from jaxhint.networks import sharding
from jaxhint.sweep import speed, waves
from jaxhint.sweep.config import load_study, parse_overrides

# For one sample, on four frames.
FORWARD_FLOPS, GRADIENT_FLOPS = 18.7e6, 49.6e6
# R is as quick to use however little it has learned.
QUICK_CLASSIFIER = {"classifier.pairs": 2000, "classifier.updates": 20}

dispatch = jax.jit(lambda *arguments: 0, keep_unused=True)


class StandIn:
    """One queue of programs, which all waves share."""

    def __init__(self, learner, launch_seconds, flops_per_second):
        self._learner, self._launch, self._speed = learner, launch_seconds, flops_per_second
        self._lock, self._free_at, self.busy_seconds = threading.Lock(), 0.0, 0.0
        self._caller, self._programs = threading.local(), {}

    def install(self, stack):
        real_program, real_get = Population.program, Population.get

        def program(population, function, *static, donate=False):
            real = real_program(population, function, *static, donate=donate)
            if function in (programs.initialise, programs.open_group):
                return real
            if (key := (population, function, static)) not in self._programs:
                self._programs[key] = self._replace(real, population, function)
            return self._programs[key]

        stack.enter_context(mock.patch.object(jax, "block_until_ready", self._wait))
        stack.enter_context(mock.patch.object(Population, "program", program))
        stack.enter_context(
            mock.patch.object(Population, "get", lambda own, tree: real_get(own, self._wait(tree)))
        )

    def _flops(self, function, population):
        """Of one call, for one member."""
        config = self._learner.config
        update = config.epochs * config.envs * config.rollout * GRADIENT_FLOPS
        return {
            programs.act: population.batch * FORWARD_FLOPS,
            programs.prepare: config.envs * FORWARD_FLOPS,
            programs.update_part: update / (config.epochs * config.minibatches),
            programs.learn: update,
            programs.add_endings: 0,
        }[function]

    def _replace(self, real, population, function):
        seconds = self._launch + population.size * self._flops(function, population) / self._speed
        results = None

        def call(*arguments):
            nonlocal results
            results = results or self._results(function, jax.eval_shape(real, *arguments))
            dispatch(*arguments)
            with self._lock:
                self._free_at = max(self._free_at, time.perf_counter()) + seconds
                self._caller.ready_at = self._free_at
                self.busy_seconds += seconds
            return next(results)

        return call

    def _results(self, function, shapes):
        zeros = jax.tree.map(lambda x: jax.numpy.zeros(x.shape, x.dtype), shapes)
        if function is not programs.act:
            return itertools.repeat(zeros)
        (group, actions), count = zeros, self._learner.setup.spec.num_actions
        drawn = np.random.default_rng(0).integers(count, size=(1009, *actions.shape), dtype="i4")
        return itertools.cycle([(group, jax.device_put(row)) for row in drawn])

    def _wait(self, tree):
        """Until the calling thread's latest program is done."""
        if (left := getattr(self._caller, "ready_at", 0) - time.perf_counter()) > 0:
            time.sleep(left)
        return tree


def spread(values, form):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("config", nargs="?", default="atari-accelerator", help="a study of PPO")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--members", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4, help="for each side in a round")
    parser.add_argument("--launch-us", type=float, default=200, help="the cost of any program")
    parser.add_argument("--tflops", type=float, default=20, help="that the device sustains")
    options = parser.parse_intermixed_args()

    jax.config.update("jax_platforms", "cpu")
    runtime.prepare()
    study = load_study(options.config, QUICK_CLASSIFIER | parse_overrides(options.overrides))
    if study.variants[0].experiment != "ppo":
        parser.error("the stand-in knows only PPO's arithmetic")
    members, run = speed.population(study, options.members), study.axes.run
    learner = learner_for(members[0], method_of(members[0]))
    device = StandIn(learner, options.launch_us / 1e6, options.tflops * 1e12)
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(sharding, "on_cpu", lambda: False))
        planned = waves.plan(members, run)[: waves.threads_for(run)]
        jobs = speed.start_jobs(planned, stack, ready=lambda: device.install(stack))
        threads = stack.enter_context(ThreadPoolExecutor(len(planned)))
        seconds, sizes = [options.seconds] * len(planned), list(map(len, planned))
        emulators = [stack.enter_context(speed.random_play(wave)) for wave in planned]
        alone, training, totals, elapsed, device.busy_seconds = [], [], Counter(), 0.0, 0.0
        for _ in range(options.rounds):
            alone.append(sum(threads.map(lambda play: play(options.seconds), emulators)))
            began = time.perf_counter()
            counted = sum(threads.map(speed.train_for, jobs, sizes, seconds), Counter())
            taken = time.perf_counter() - began
            training.append(counted["steps"] / taken)
            totals, elapsed = totals + counted, elapsed + taken

    print(
        f"{options.config}: waves of {' and '.join(map(str, sizes))} × {learner.envs} environments"
        f" on {cores()} cores, median (range) of {options.rounds} alternating rounds\n"
        f"  emulators alone {spread(alone, ',.0f')} steps/s\n"
        f"  training        {spread(training, ',.0f')} steps/s\n"
        f"  share           {spread(np.divide(training, alone), '.1%')}\n"
        f"  the stand-in, at {options.tflops:g} TFLOP/s and {options.launch_us:g} µs a launch, was"
        f" busy {device.busy_seconds / elapsed:.1%} of the time,"
        f" and got {totals[UPLOADED] / totals['steps']:,.0f} bytes a step"
    )


if __name__ == "__main__":
    main()
