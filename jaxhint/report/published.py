"""The papers' figures, for the arms that followed their protocols."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxhint.report.arms import Arm, group_by, pair, plain

Wanted = Mapping[str, Any]

# Fu and Wang (2021). A setting of a protocol must match; one of the released code's may differ.
_HINT_PROTOCOL: Wanted = {
    "steps": 500_000,
    "noise": 0,
    "initial_policy": None,
    "reward_stages": [],
    "saved_start.frame_skip": [2, 4],
    "saved_start.sticky_actions": 0.25,
    "saved_start.idle_steps": [9, 38],
    "shaping.weight": 1,
    "classifier.noise": 0,
    "classifier.xi": 0,
    "ssi.steps": 500_000,
    "ssi.reads_hint": False,
}
_HINT_CODE: Wanted = {
    "goal_on_room_change": True,
    "atari.frame_stack": 1,
    "network.torso": "auto",
    "network.channels": [32, 64, 32],
    "network.dense": 512,
    "network.gru": 0,
    "network.edges": False,
    "network.dtype": "float32",
    "ppo.envs": 1,
    "ppo.rollout": 64,
    "ppo.epochs": 4,
    "ppo.minibatches": 8,
    "ppo.learning_rate": 7e-4,
    "ppo.anneal": False,
    "ppo.gamma": 0.99,
    "ppo.gae_lambda": 1.0,
    "ppo.clip": 0.2,
    "ppo.value_weight": 0.5,
    "ppo.entropy_weight": 0.01,
    "ppo.max_gradient_norm": 0.5,
    "shaping.potential": "released",
    "classifier.pairs": 160_000,
    "ssi.hints": "published",
}
_TASKS = {str(number) for number in range(1, 16)}
_PAIRS, _SEEDS = 45, 5
# By method and `ssi.noise`: success rate, successful episodes, steps to match ExtLang.
_HINT_FIGURES: dict[tuple[str, float], tuple[float, ...]] = {
    ("extlang", 0.0): (0.2401, 2720),
    ("ssi", 0.0): (0.2695, 3465.6, 420_000),
    ("ssi", 0.1): (0.2638,),
    ("ssi", 0.3): (0.2452,),
    ("ssi", 0.5): (0.2391,),
}

# Wang, Guo, Zhu and Liu (2021). They give no length for cloning, so the preset's is the least.
_CLONING_STEPS = 2_000_000
_CLONING_PROTOCOL: Wanted = {
    "noise": 0,
    "initial_policy": None,
    "cloning.demonstrations": None,
    "cloning.expert": None,
    "cloning.expert_score": None,  # the expert stops at the published one's score
    "cloning.episodes": 100,
}
_CLONING_CODE: Wanted = {
    "atari.frame_stack": 4,
    "network.torso": "auto",
    "network.channels": [32, 64, 64],
    "network.dense": 512,
    "network.gru": 0,
    "network.edges": False,
    "cloning.batch": 128,
    "cloning.peer": "sampled",
}
_CLONING_ARMS = (("bc", None), ("peer-bc", 0.2), ("peer-bc", 0.5), ("peer-bc", 1.0))
_CLONING_FIGURES = {
    "Pong-v5": (14.7, 18.8, 16.6, 16.7),
    "Boxing-v5": (56.2, 67.2, 75.6, 69.7),
    "Enduro-v5": (138.9, 177.9, 230.9, 230.4),
    "Freeway-v5": (22.0, 22.5, 22.4, 8.9),
}


@dataclass(frozen=True)
class Published:
    source: str
    differences: list[str]  # between our settings and the released code's
    score: float
    successes: float | None = None
    steps_to_match: float | None = None  # ExtLang


def published(arm: Arm) -> Published | None:
    if not arm.finished or arm.by_status["unfinished"]:
        return None
    return _hints(arm) if arm.on_tasks else _cloning(arm)


def _hints(arm: Arm) -> Published | None:
    settings, pairs = arm.members[0].settings, group_by(arm.finished, pair)
    figures = _HINT_FIGURES.get((arm.method, settings.get("ssi.noise", 0.0)))
    whole = (
        len(pairs) == _PAIRS
        and {member.task for member in arm.finished} == _TASKS
        and all(member.source == "published" for member in arm.finished)
    )
    if not (figures and whole) or _differences(settings, _HINT_PROTOCOL):
        return None
    differences = _differences(settings, _HINT_CODE)
    if len(arm.finished) != _PAIRS * _SEEDS:
        differences.append(f"{len(arm.finished)} runs ({_PAIRS * _SEEDS})")
    return Published("Fu and Wang, 2021", differences, *figures)


def _cloning(arm: Arm) -> Published | None:
    settings = arm.members[0].settings
    scores = dict(zip(_CLONING_ARMS, _CLONING_FIGURES.get(arm.game or "", ()), strict=False))
    score = scores.get((arm.method, settings.get("xi")))
    if score is None or _differences(settings, _CLONING_PROTOCOL):
        return None
    if min(settings["steps"], settings["cloning.expert_steps"]) < _CLONING_STEPS:
        return None
    return Published("Wang et al., 2021", _differences(settings, _CLONING_CODE), score)


def _differences(settings: Wanted, wanted: Wanted) -> list[str]:
    """As in `ppo.envs=8 (1)`, for the settings that the method reads."""
    return [
        f"{key}={plain(settings[key])} ({plain(value)})"
        for key, value in wanted.items()
        if settings.get(key, value) != value
    ]
