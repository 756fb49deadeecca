"""Run a study, and print its resident memory and compile count each minute.

python benchmarks/endurance.py PRESET_OR_FILE.toml [key=value ...] --out DIR
"""

import itertools
import sys
import threading
import time

import jax
import psutil

from jaxhint.cli import main

compiles = []


def count(event, duration_secs, **_):
    if event.endswith("backend_compile_duration"):  # also fires for programs read from the cache
        compiles.append(duration_secs)


def watch():
    for minute in itertools.count(1):
        time.sleep(60)
        resident = psutil.Process().memory_info().rss / 2**20
        print(f"minute {minute}: {resident:,.0f} MB, {len(compiles)} programs", flush=True)


if __name__ == "__main__":
    jax.monitoring.register_event_duration_secs_listener(count)
    threading.Thread(target=watch, daemon=True).start()
    sys.exit(main(["train", *sys.argv[1:]]))
