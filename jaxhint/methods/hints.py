"""Learning from hints (Fu and Wang's algorithm 1): train H and R, then SSI, then the tasks."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from jaxhint.core.collector import Collector, Practice
from jaxhint.core.environments import atari_game, spec_of
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member, stack
from jaxhint.core.models import Agent
from jaxhint.core.stages import Stages
from jaxhint.data import bundled, learn
from jaxhint.data.clip_lists import is_clip_list
from jaxhint.envs.goals import MONTEZUMA
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.language.narration import encoded_hints
from jaxhint.language.settings import ShapingConfig
from jaxhint.learners.ppo import PPO
from jaxhint.methods.collecting import collect, initial_policy, shaping_for
from jaxhint.methods.language_models import CLASSIFIER, DECODER
from jaxhint.methods.method import Method, Methods, Prerequisite, Workspace
from jaxhint.networks.classifier import WIDTH
from jaxhint.plugins import options_of
from jaxhint.settings import Settings

_OF_THE_TASK = (
    "env",
    "noise",
    "eval_episodes",
    "reward_stages",
    "goal_on_room_change",
    "hint_from",
)


def _ssi_run(member: Member, peer: bool) -> Member:
    """The SSI run that a member starts from. It knows no task, so all tasks share it."""
    settings = member.settings
    changes = {
        "steps": settings.ssi.steps,
        "xi": settings.xi * peer,
        "shaping": ShapingConfig(**settings.shaping.model_dump(exclude={"weight"})),
        "options": options_of(
            settings.optimizer, *settings.auxiliary_losses, given=settings.options
        ),
        **{name: getattr(Settings(), name) for name in _OF_THE_TASK},
    }
    start = (
        b"" if member.task and member.task.start is not None else None
    )  # only the back end matters
    anywhere = Task("anywhere", MONTEZUMA, (), None, start)
    return Member("SSI", member.seed, settings.model_copy(update=changes), anywhere)


def _has_pairs(settings: Settings) -> bool:
    return settings.data is not None and not is_clip_list(settings.data)


def _ssi_job(runs: Sequence[Member], workspace: Workspace) -> Collector:
    """PPO on the hint reward alone, from random states, on generated hints."""
    settings, task = runs[0].settings, runs[0].task
    assert task is not None
    starts: tuple[Task, ...] = ()
    published: tuple[str, ...] = ()
    if task.start is not None:
        states = bundled.ssi_starts()
        if _has_pairs(settings):
            states, published = learn.read_ssi_pairs(Path(str(settings.data)))
        starts = tuple(dataclasses.replace(task, start=ram.tobytes()) for ram in states)
    writers = [
        (run, workspace.model(CLASSIFIER, run), workspace.model(DECODER, run) or published)
        for run in runs
    ]

    def parts(run: Member) -> tuple[Learner, Stages]:
        learner, classifier = PPO.create(run, spec_of(run)), workspace.model(CLASSIFIER, run)
        return learner, Stages(shaping=(shaping_for(run, learner, classifier, 1, run.settings.xi),))

    practice = Practice(
        write_hints=functools.partial(encoded_hints, writers),
        hint_width=WIDTH * settings.ssi.reads_hint,
        starts=starts,
        segments=[run.settings.ssi.segment for run in runs],
    )
    return Collector(runs, *stack(runs, parts), list(map(initial_policy, runs)), practice)


def _check_ssi(member: Member) -> None:
    task, settings = member.task, member.settings
    if (game := atari_game(member)) != MONTEZUMA:
        raise InputError(f"method {member.method!r}: H knows only {MONTEZUMA}, not {game}")
    if settings.ssi.hints == "published" and not (_has_pairs(settings) and task and task.start):
        raise InputError("ssi.hints: the published pairs need `data`, and tasks with saved starts")
    plain = not (settings.network.plugins or settings.initial_policy)
    if settings.ssi.reads_hint and not (plain and settings.ssi.hints == "decoder"):
        raise InputError(
            "ssi.reads_hint: needs H's hints, the built-in torso and no initial_policy"
        )


def shaping_methods(learner: type[Learner]) -> Methods:
    """What any learner can do with a hint reward."""
    sparse = Method(learner, collect, reads=("noise", "reward_stages"), noisy=True)
    reads = (*sparse.reads, "shaping", "classifier", "hint_from")
    extlang = dataclasses.replace(sparse, reads=reads, hint_reward=True, needs=(CLASSIFIER,))
    with_peer = dataclasses.replace(extlang, reads=(*reads, "xi"), peer="potential")
    return {"sparse": sparse, "extlang": extlang, "extlang-peer": with_peer}


def _after_ssi(method: Method) -> Method:
    source = functools.partial(_ssi_run, peer=bool(method.peer))
    ssi = Prerequisite(Agent, source, _ssi_job, needs=(CLASSIFIER, DECODER), learner=PPO)
    reads = (*method.reads, "ssi", "decoder")

    def initial(member: Member, workspace: Workspace) -> Agent:
        agent = workspace.model(ssi, member)
        if not member.settings.ssi.reads_hint:
            return agent
        return agent.with_hint(
            *workspace.model(CLASSIFIER, member).encode([member.given_hint or ""])
        )

    return dataclasses.replace(
        method,
        reads=reads,
        needs=(CLASSIFIER, ssi),
        starts_from=ssi,
        initial=initial,
        check=_check_ssi,
    )


_SHAPING = shaping_methods(PPO)
_SSI = _after_ssi(_SHAPING["extlang"])
PPO_METHODS: Methods = {
    **_SHAPING,
    "ssi": _SSI,
    "ssi-peer": _after_ssi(_SHAPING["extlang-peer"]),
    "ssi-frozen": dataclasses.replace(_SSI, learns=False),
}
