"""Run a study, and print its processes' resident memory and compile count each minute.

python benchmarks/endurance.py PRESET_OR_FILE.toml [key=value ...] --out DIR
"""

import contextlib
import itertools
import os
import subprocess
import sys
import threading
import time

import psutil

programs = 0


def watch(study):
    for minute in itertools.count(1):
        time.sleep(60)
        with contextlib.suppress(psutil.NoSuchProcess):  # emulator workers come and go
            resident = sum(p.memory_info().rss for p in (study, *study.children(recursive=True)))
            print(f"minute {minute}: {resident / 2**20:,.0f} MB, {programs} programs", flush=True)


if __name__ == "__main__":
    command = [sys.executable, "-m", "jaxhint", "train", *sys.argv[1:]]
    logged = os.environ | {"JAX_LOG_COMPILES": "1"}
    with psutil.Popen(command, env=logged, stderr=subprocess.PIPE, text=True) as study:
        threading.Thread(target=watch, args=[study], daemon=True).start()
        for line in study.stderr:
            programs += "Finished XLA compilation" in line  # programs from the cache count too
            if "jaxhint: " in line:
                print(line, end="", file=sys.stderr)
    sys.exit(study.wait())
