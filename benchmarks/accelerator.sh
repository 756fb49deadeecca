#!/usr/bin/env bash
# The measurements for a GPU or TPU host, cut off at 8 minutes: `learn45` beside its emulator-only
# ceiling, in both precisions, and then single agents beside Stable-Baselines3.
#
#   benchmarks/accelerator.sh PYTHON_WITH_SB3 [MEMBERS]
set -uo pipefail
peers=${1:?usage: accelerator.sh PYTHON_WITH_SB3 [MEMBERS]}
for dtype in float32 bfloat16; do
  timeout 140 python -m jaxhint bench learn45 network.dtype=$dtype \
    --members "${2:-64}" --seconds 20 --out runs/accelerator-$dtype
done
for job in recurrent standard; do
  timeout 100 python "$(dirname "$0")/atari_ppo.py" --job $job --sb3 "$peers" --rounds 3
done
