#!/usr/bin/env bash
# Every figure for a GPU or TPU host, within 8 minutes. For `atari-accelerator` and `learn45`:
# training beside the emulators' own speed, the host's time and the bytes uploaded for a step, and
# training beside the peers.
#
#   benchmarks/accelerator.sh [--small] [PEER_PYTHON]
#
# PEER_PYTHON has torch, stable-baselines3, sb3-contrib and envpool; without it the peers are left
# out. --small shrinks every job, to rehearse on a CPU. Results go to $OUT, or runs/accelerator.
set -uo pipefail
here=$(dirname "$0") out=${OUT:-runs/accelerator} failed=0
if [[ ${1:-} == --small ]]; then
  shift
  members=2 seconds=1 rounds=1 updates=1 patience=4
  settings=(ppo.envs=4 ppo.rollout=8) sizes=(--envs 4 --rollout 8)
else
  members=32 seconds=12 rounds=3 updates=4 patience=1 settings=() sizes=()
fi
peer=${1:-}
mkdir -p "$out"

# part NAME DEADLINE COMMAND...: it is stopped DEADLINE seconds into the script, so a quick part
# leaves its time to the next. Workers ignore gentler signals.
part() {
  local name=$1 began=$SECONDS left=$(($2 * patience - SECONDS))
  shift 2
  echo "== $name"
  if ! timeout --signal KILL $((left > 0 ? left : 1)) "$@" 2>&1 | tee "$out/$name.txt"; then
    echo "$name failed, or ran out of time"
    failed=1
  fi
  echo "($((SECONDS - began)) s)"
}

part atari-accelerator 120 python -m jaxhint bench atari-accelerator "${settings[@]}" \
  --members 1 --seconds $seconds --out "$out/atari-accelerator"
# R is as quick to use however little it has learned.
part learn45 260 python -m jaxhint bench learn45 "${settings[@]}" \
  methods=extlang classifier.pairs=2000 classifier.updates=20 \
  --members $members --seconds $seconds --out "$out/learn45"
if [[ $peer ]]; then
  compare=(python "$here/atari_ppo.py" --sb3 "$peer" --rounds $rounds --updates $updates)
  part atari-accelerator-peers 360 "${compare[@]}" "${sizes[@]}" --job accelerator --torch "$peer"
  part learn45-peers 475 "${compare[@]}" "${sizes[@]}" --job learn45 --members $members
fi
echo "all parts: $SECONDS s"
exit $failed
