"""An episode with its hint reward at every step, kept for the report."""

from types import SimpleNamespace
from typing import Any

import jax
import numpy as np

from jaxhint.arrays import write_arrays
from jaxhint.commands.evaluate import watch_episode
from jaxhint.core.groups import EnvironmentGroup
from jaxhint.core.member import Member
from jaxhint.methods.collecting import learner_for, shaping_for
from jaxhint.methods.language_models import CLASSIFIER
from jaxhint.methods.registry import method_of
from jaxhint.report.video import MAX_FRAMES
from jaxhint.sweep.config import Run
from jaxhint.sweep.results import EPISODE, Result, RunResults
from jaxhint.sweep.workspace import FolderWorkspace

_SCREENS = 6


def save_episode(run: RunResults, result: Result, member: Member) -> None:
    screens, steps = list[np.ndarray](), []

    def watch(group: EnvironmentGroup) -> bool:
        step = group.step
        steps.append((group.actions[0], step.terminated[0], step.truncated[0], step.reward[0]))
        if not (over := step.terminated[0] or step.truncated[0]) or not screens:
            screens.append(group.envs.screens()[0].copy())
        return not over and len(steps) < MAX_FRAMES

    watch_episode(run.folder, result, member, watch)
    # Always the same length, so that it is compiled once.
    played = [np.pad(x, (0, MAX_FRAMES - len(x)))[:, None] for x in zip(*steps, strict=True)]
    logged = jax.device_get(_shaped(*jax.device_put((_stage(run, member), *played))))
    shown = np.unique(np.linspace(0, len(screens) - 1, _SCREENS).astype(int))
    arrays = {name: values[: len(steps), 0] for name, values in logged.items()}
    arrays |= {"screens": np.array(screens)[shown], "screen_steps": shown + 1}
    about = {"id": result.id, "hint": member.given_hint}
    write_arrays(run.folder / EPISODE, arrays | about, compress=True)


def _stage(run: RunResults, member: Member) -> object:
    """The member's own, for one environment."""
    workspace, method = (
        FolderWorkspace(run.folder, run.manifest["checksums"], Run()),
        method_of(member),
    )
    weight, xi = member.settings.shaping.weight, method.xi(member, "potential")
    classifier = workspace.model(CLASSIFIER, member)
    stage = shaping_for(member, learner_for(member, method), classifier, weight, xi)
    return stage.replace(
        hints=stage.hints[:1], counts=stage.counts[:1], potential=stage.potential[:1]
    )


@jax.jit
def _shaped(stage: Any, *played: jax.Array) -> dict[str, jax.Array]:
    fields = dict(zip(("actions", "terminated", "truncated", "true_rewards"), played, strict=True))
    episode = SimpleNamespace(**fields, first=np.arange(MAX_FRAMES)[:, None] == 0, hints=None)
    return stage(jax.random.key(0), episode.true_rewards, episode)[2]
