"""Dividing members into waves: populations that share shapes and fit in memory."""

import functools
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

import jax
import psutil

from jaxhint.envs.base import FRAME_SIZE
from jaxhint.experiments.registry import RECIPES
from jaxhint.networks.patches import GRIDS
from jaxhint.runtime import cores
from jaxhint.settings import Settings, as_flat, within
from jaxhint.sweep.config import Run
from jaxhint.training.member import Member

# Settings that are traced, or used on the host for each member. All others fix a compiled program.
_FREE = (
    "noise", "xi", "shaping", "ssi", "classifier", "decoder",
    "ppo.learning_rate", "ppo.gamma", "ppo.gae_lambda", "ppo.clip", "ppo.value_weight",
    "ppo.entropy_weight", "ppo.max_gradient_norm",
    "dqn.dueling", "dqn.warmup", "dqn.learning_rate", "dqn.gamma",
    "dqn.target_rate", "dqn.temperature",
    "cloning.learning_rate", "co_training",
)  # fmt: skip
_MAX_VECTOR_POPULATION = 256  # beyond this a population leaves the CPU's cache
_MAX_THREADS = 8  # more would queue for the GIL
_EMULATOR_BYTES = 2 * 2**20


def parallel(run: Run) -> int:
    """Populations at once. On an accelerator, one updates while the other collects.

    A CPU takes a few more than its cores, which fills the gaps when one waits for its emulators.
    """
    on_cpu = min(cores() * 3 // 2, _MAX_THREADS)
    return run.parallel or (on_cpu if jax.default_backend() == "cpu" else 2)


def plan(members: Sequence[Member], run: Run) -> list[list[Member]]:
    groups: dict[Hashable, list[Member]] = defaultdict(list)
    for member in members:
        groups[_shape(member)].append(member)
    waves = []
    for group in groups.values():
        size = run.population or _population(group, len(group) / len(members), run)
        waves += [group[start : start + size] for start in range(0, len(group), size)]
    position = {id(member): i for i, member in enumerate(members)}
    return sorted(waves, key=lambda wave: position[id(wave[0])])


def _shape(member: Member) -> Hashable:
    method, task = RECIPES[member.settings.experiment].get(member.method), member.task
    emulator = task and (task.game, task.start is None)
    # The clones in a population share their demonstrations, and so whatever made those.
    teacher = (task, member.settings.ppo) if member.settings.experiment == "cloning" else None
    return method.build if method else member.method, emulator, teacher, _static(member.settings)


@functools.lru_cache(maxsize=2**14)
def _static(settings: Settings) -> str:
    return repr([value for key, value in as_flat(settings).items() if not within(key, _FREE)])


def _population(group: Sequence[Member], share: float, run: Run) -> int:
    """The size of a group's waves, which keep its `share` of the threads busy."""
    devices, at_once = jax.local_device_count(), parallel(run)
    limit = max(1, int(memory_budget(run) / at_once / memory(group[0])))
    if jax.default_backend() == "cpu":
        # Members share no weights, so vmap saves a CNN no arithmetic, and costs it the cache.
        limit = min(limit, devices if group[0].sees_frames else _MAX_VECTOR_POPULATION)
    threads = max(1, round(share * at_once))
    waves = math.ceil(len(group) / limit / threads) * threads
    return devices * math.ceil(len(group) / waves / devices)


def memory_budget(run: Run) -> float:
    if run.memory_gb:
        return run.memory_gb * 2**30
    device = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)
    return 0.7 * min(device * jax.local_device_count(), psutil.virtual_memory().total)


def memory(member: Member) -> int:
    """A generous estimate of a member's bytes while it trains."""
    settings, network, ppo = member.settings, member.settings.network, member.settings.ppo
    if settings.experiment == "dqn":
        return 2**18 + 128 * min(settings.dqn.replay, settings.steps)
    samples, agents = ppo.envs * ppo.rollout, 2 if settings.experiment == "co-training" else 1
    batch = (
        settings.cloning.batch if settings.experiment == "cloning" else samples // ppo.minibatches
    )
    if not member.sees_frames:
        return agents * (2**19 + 16 * batch * sum(network.mlp) + 4 * samples * (32 + network.gru))
    activations = sum(side**2 * width for side, width in zip(GRIDS, network.channels, strict=True))
    weights = (GRIDS[-1] ** 2 * network.channels[-1] + 3 * network.gru) * network.dense + 2**17
    frames = samples * settings.atari.frame_stack * FRAME_SIZE**2
    # Weights, two moments, gradients and a checkpoint's copy; frames on both host and device.
    return agents * (
        28 * weights + 12 * batch * activations + 4 * frames + ppo.envs * _EMULATOR_BYTES
    )
