"""Trains on the CPU by the paths that an accelerator takes, with implicit transfers forbidden."""

import json
import sys

import jax

import jaxhint
from jaxhint.core import population
from jaxhint.networks import sharding
from jaxhint.sweep.driver import Stage

runs, lower = json.loads(sys.argv[1])
jit, drive, lowered = population._jit, Stage.drive, set()


def lowering_jit(*key):
    jitted = jit(*key)

    def call(*arguments):
        if key not in lowered:
            lowered.add(key)
            exported = jax.export.export(jitted, platforms=["cuda", "tpu"])(*arguments)
            assert exported.platforms == ("cuda", "tpu")
            print(jitted.__name__)
        return jitted(*arguments)

    return call


def guarded_drive(stage, job, *arguments, **options):
    with jax.transfer_guard("disallow"):
        return drive(stage, job, *arguments, **options)


sharding.on_cpu = lambda: False
Stage.drive = guarded_drive
if lower:
    population._jit = lowering_jit
for preset, overrides, folder in runs:
    jaxhint.train(preset, overrides, out=folder)
