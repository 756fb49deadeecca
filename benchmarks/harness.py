"""Times sides in turn. Each lives in its own process, under its own interpreter.

A side is a generator that takes the options. It yields once when it is warm, so start-up and
compilation are not timed, and then after each round yields the steps that it took.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import time

ALLOWED = sorted(os.sched_getaffinity(0))
CORES = len(ALLOWED)
# jaxhint sets these for itself. They spare any library its page faults, so peers get them too.
MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}
SHARE_THE_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def parse(description, sides, parser):
    """The options; or, in a side's own process, serve rounds and exit."""
    if sys.argv[1:2] == ["--serve"]:
        _serve(sides[sys.argv[2]](argparse.Namespace(**json.loads(sys.argv[3]))))
    parser.description, parser.formatter_class = description, argparse.RawDescriptionHelpFormatter
    for peer in list(sides)[1:]:
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"an interpreter that has {peer}")
    parser.add_argument(
        "--pinned",
        action=argparse.BooleanOptionalAction,
        default=parser.get_default("pinned"),
        help="run a copy of each side on each core, as a sweep does",
    )
    parser.add_argument("--rounds", type=int, default=5)
    return parser.parse_args()


def advance(job, steps):
    """Train a jaxhint job for at least `steps` of each member, and return how many it took."""
    before = job.steps
    while job.steps < before + steps:
        job.advance()
    return job.steps - before


def _serve(side):
    next(side)
    print("rate 0", flush=True)
    for _ in sys.stdin:
        began = time.perf_counter()
        print("rate", next(side) / (time.perf_counter() - began), flush=True)
    sys.exit()


def _read(process):
    for line in process.stdout:
        if line.startswith("rate "):
            return float(line.split()[1])
    sys.exit(f"failed: {' '.join(process.args[:6])}")


def compare(title, sides, options, unpinned=()):
    """Print each side's steps/s and our ratio to it; return the ratio to the fastest peer.

    The sides in `unpinned` have one process on all the cores, whatever the options say.
    """
    shares = [[core] for core in ALLOWED] if options.pinned else [ALLOWED]
    pythons = {side: getattr(options, side, sys.executable) for side in sides}
    processes = {
        side: [
            subprocess.Popen(
                [python, "-W", "ignore", sys.argv[0], "--serve", side, json.dumps(vars(options))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | MALLOC | SHARE_THE_GPU,
                text=True,
                preexec_fn=functools.partial(os.sched_setaffinity, 0, share),
            )
            for share in ([ALLOWED] if side in unpinned else shares)
        ]
        for side, python in pythons.items()
        if python
    }
    everyone = [process for group in processes.values() for process in group]
    list(map(_read, everyone))
    rates = {side: [] for side in processes}
    for _ in range(options.rounds):
        for side, group in processes.items():
            for process in group:
                print(file=process.stdin, flush=True)
            rates[side].append(sum(map(_read, group)))
    for process in everyone:
        process.communicate()

    print(f"{title}: {CORES} cores, median (range) of {options.rounds} alternating rounds")
    medians = []
    for side, measured in rates.items():
        line = f"  {side:8}{_spread(measured, ',.0f')} steps/s"
        if side != "jaxhint":
            ratios = [
                ours / theirs for ours, theirs in zip(rates["jaxhint"], measured, strict=True)
            ]
            medians.append(statistics.median(ratios))
            line += f"; jaxhint's ratio {_spread(ratios, '.2f')}"
        print(line, flush=True)
    return min(medians, default=None)


def _spread(values, form):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"
