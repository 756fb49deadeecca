"""Estimates of the memory that training takes, a little above the peaks of real runs."""

from collections.abc import Sequence

from jaxhint.envs.base import FRAME_SIZE
from jaxhint.experiments.registry import RECIPES
from jaxhint.files import MEGABYTE
from jaxhint.machine import cores
from jaxhint.networks.classifier import WIDTH
from jaxhint.networks.foreground import SIDE
from jaxhint.networks.patches import GRIDS
from jaxhint.settings import Settings
from jaxhint.training.dqn import BLOCK
from jaxhint.training.episodes import EVALUATION_ENVS
from jaxhint.training.member import Member

BASE_BYTES = 650 * MEGABYTE  # a process with JAX and its compiled programs
_EMULATOR, _WORKER = 2 * MEGABYTE, 70 * MEGABYTE
# Each in bytes. A weight has two moments and a gradient, and resuming holds two more copies.
_WEIGHT, _ACTIVATION, _ROW_OF_METRICS, _PATCH_IDS = 48, 20, 400, 40_000
_VECTOR = 8  # numbers in a classic-control observation, at most


def wave_bytes(wave: Sequence[Member]) -> int:
    first = wave[0]
    workers = cores() * _WORKER if first.task and first.task.start is not None else 0
    return sum(map(member_bytes, wave)) + workers


def pretraining_bytes(member: Member) -> int:
    """What H, R or recording an expert take first. The allocator keeps that memory."""
    settings = member.settings
    reads = RECIPES[settings.experiment][member.method].reads
    classifier = 200 * MEGABYTE + 400 * settings.classifier.pairs
    decoder, recording = 400 * MEGABYTE, 4 * MEGABYTE * settings.cloning.episodes
    needs = {
        "classifier": classifier,
        "decoder": decoder,
        "cloning": recording * member.sees_frames,
    }
    return sum(size for name, size in needs.items() if name in reads)


def member_bytes(member: Member) -> int:
    settings = member.settings
    if settings.experiment == "dqn":
        return _dqn(settings)
    if settings.experiment == "replay":
        return _q_lambda(settings)
    return _ppo(member) * (2 if settings.experiment == "co-training" else 1)


def _mlp_weights(inputs: int, widths: Sequence[int]) -> int:
    return sum(a * b for a, b in zip((inputs, *widths), widths, strict=False))


def _dqn(settings: Settings) -> int:
    dqn, steps = settings.dqn, settings.steps
    network = 2 * _WEIGHT * _mlp_weights(_VECTOR, dqn.hidden)
    batch = dqn.batch * (_ACTIVATION * sum(dqn.hidden) + 16 * BLOCK)
    return 2**18 + network + batch + 256 * min(dqn.replay, steps) + 8 * steps


def _q_lambda(settings: Settings) -> int:
    replay, pixels = settings.replay, settings.atari.frame_stack * SIDE**2
    # The ring, and the copies that saving and resuming make of it.
    ring = 4 * replay.capacity * replay.envs * pixels
    batch = _ACTIVATION * replay.batch * (replay.length + 1) * (pixels + sum(replay.hidden))
    emulators = _EMULATOR * (replay.envs + EVALUATION_ENVS)
    return ring + batch + emulators + _WEIGHT * _mlp_weights(pixels, replay.hidden)


def _ppo(member: Member) -> int:
    settings, network, ppo = member.settings, member.settings.network, member.settings.ppo
    samples = ppo.envs * ppo.rollout
    batch = samples // ppo.minibatches
    if settings.experiment == "cloning":
        batch = max(batch, settings.cloning.batch)
    elif settings.experiment == "co-training":
        batch = samples  # imitation takes a whole rollout at once
    if member.sees_frames:
        features = network.dense
        weights = GRIDS[-1] ** 2 * network.channels[-1] * features + 2**17
        activations = features + sum(n**2 * c for n, c in zip(GRIDS, network.channels, strict=True))
        # A rollout's frames are held by step, stacked, and on the device; hints likewise.
        sample = 4 * settings.atari.frame_stack * FRAME_SIZE**2 + _PATCH_IDS + 64 * WIDTH
        emulators = _EMULATOR * (ppo.envs + EVALUATION_ENVS)
    else:
        features = max(network.mlp, default=_VECTOR)
        weights, activations = 2 * _mlp_weights(_VECTOR, network.mlp), 2 * sum(network.mlp)
        sample, emulators = 48 * _VECTOR, 2**18 + 2**13 * ppo.envs
    return (
        _WEIGHT * (weights + 3 * network.gru * (features + network.gru))
        + _ACTIVATION * batch * (activations + 6 * network.gru)
        + samples * (sample + 16 * network.gru + 16 * ppo.epochs)
        + _ROW_OF_METRICS * settings.steps // samples
        + emulators
    )
