"""Learning from hints (Fu and Wang's algorithm 1): train H and R, then SSI, then the tasks."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from jaxhint.data import bundled, learn
from jaxhint.data.corpus import described_actions
from jaxhint.data.pairs import with_movement
from jaxhint.envs.goals import MONTEZUMA
from jaxhint.envs.tasks import Task
from jaxhint.errors import InputError
from jaxhint.experiments.common import admit_policy, check_ppo, initial_policy, own_stages
from jaxhint.experiments.recipe import Method, Recipe, Workspace
from jaxhint.places import located
from jaxhint.settings import Settings, Shaping
from jaxhint.training.language import ClassifierFit, DecoderFit, classifier_vocabulary
from jaxhint.training.member import Member
from jaxhint.training.models import Agent, Classifier, Decoder
from jaxhint.training.narration import Narrator
from jaxhint.training.noisy_rewards import noise_stages, reward_levels
from jaxhint.training.ppo import PPOJob, Variation
from jaxhint.training.rewards import RewardStage
from jaxhint.training.shaping import HintShaping

_OF_THE_TASK = ("noise", "eval_episodes", "reward_stages", "goal_on_room_change")


def classifier(settings: Settings, workspace: Workspace) -> Classifier:
    own = settings.classifier
    if own.model:
        return Classifier.load(own.model)
    member = Member("R", 0, Settings(data=settings.data, classifier=own, steps=own.updates))
    return workspace.models(Classifier, [member], lambda members: ClassifierFit(*members))[0]


def decoder(settings: Settings, workspace: Workspace) -> Decoder:
    own = settings.decoder
    if own.model:
        return Decoder.load(own.model)
    member = Member("H", 0, Settings(data=settings.data, decoder=own, steps=own.updates))
    return workspace.models(Decoder, [member], lambda members: DecoderFit(*members))[0]


def _xi(member: Member) -> float:
    return member.settings.xi if member.method.endswith("-peer") else 0.0


def _pupil(member: Member) -> Member:
    """The SSI run that a member starts from. It knows no task, so all tasks share it."""
    assert member.task is not None
    settings = member.settings
    start = None if member.task.start is None else b""  # only the back end matters
    changes = {
        "steps": settings.ssi.steps,
        "xi": _xi(member),
        "shaping": Shaping(potential=settings.shaping.potential),
        **{name: getattr(Settings(), name) for name in _OF_THE_TASK},
    }
    anywhere = Task("anywhere", MONTEZUMA, (), None, start)
    return Member("SSI", member.seed, settings.model_copy(update=changes), anywhere)


def _ssi_job(pupils: Sequence[Member], workspace: Workspace) -> PPOJob:
    """The same trainer, with random starts, generated hints and no goal."""
    settings, task = pupils[0].settings, pupils[0].task
    assert task is not None
    starts: tuple[Task, ...] = ()
    published: tuple[str, ...] = ()
    if task.start is not None:
        states = bundled.ssi_starts()
        if settings.data:
            states, published = learn.read_ssi_pairs(Path(settings.data))
        starts = tuple(dataclasses.replace(task, start=ram.tobytes()) for ram in states)
    narrator = Narrator(
        pupils,
        [classifier(pupil.settings, workspace) for pupil in pupils],
        [
            decoder(p.settings, workspace) if p.settings.ssi.hints == "decoder" else published
            for p in pupils
        ],
    )

    def stages(pupil: Member) -> tuple[RewardStage, ...]:
        judge = classifier(pupil.settings, workspace)
        return (HintShaping.create(judge, "", pupil.settings, weight=1, xi=pupil.settings.xi),)

    segment = 0 if starts else [pupil.settings.ssi.segment for pupil in pupils]
    initial = [initial_policy(pupil) for pupil in pupils]
    variation = Variation(stages, initial, starts, segment)
    if settings.ssi.reads_hint:
        return PPOJob(pupils, variation._replace(prompt=narrator.prompt))
    return PPOJob(pupils, variation._replace(narrate=narrator.narrate))


def _prepare(members: Sequence[Member], workspace: Workspace) -> dict[Member, Agent]:
    """Train R, H and SSI as far as these members need them; return the weights from SSI."""
    for settings in dict.fromkeys(m.settings for m in members if m.method != "sparse"):
        classifier(settings, workspace)
    taught = [member for member in members if member.method.startswith("ssi")]
    for settings in dict.fromkeys(m.settings for m in taught if m.settings.ssi.hints == "decoder"):
        decoder(settings, workspace)
    agents = workspace.models(Agent, list(map(_pupil, taught)), lambda p: _ssi_job(p, workspace))
    return dict(zip(taught, agents, strict=True))


def _build(members: Sequence[Member], workspace: Workspace) -> PPOJob:
    taught = _prepare(members, workspace)
    hinted = [member for member in members if member.method != "sparse"]
    noisy = any(member.settings.noise for member in members)

    def stages(member: Member) -> tuple[RewardStage, ...]:
        chain: list[RewardStage] = []
        if noisy:
            chain += noise_stages(
                dataclasses.replace(member, method="noisy"), reward_levels(member)
            )
        if hinted:
            # Beside hinted members, a sparse one runs the same stage with λ = 0.
            sparse = member.method == "sparse"
            judge = classifier((hinted[0] if sparse else member).settings, workspace)
            weight = 0 if sparse else member.settings.shaping.weight
            chain.append(
                HintShaping.create(judge, member.hint or "", member.settings, weight, _xi(member))
            )
        return (*chain, *own_stages(member))

    def initial(member: Member) -> Agent | None:
        if member in taught and member.settings.ssi.reads_hint:
            (hint,) = classifier(member.settings, workspace).encode([member.hint or ""])
            return taught[member].told(hint)
        return taught.get(member) or initial_policy(member)

    return PPOJob(list(map(_learner, members)), Variation(stages, list(map(initial, members))))


def _learner(member: Member) -> Member:
    """A frozen member takes steps of size 0 on its task, though its SSI took real ones."""
    if member.method != "ssi-frozen":
        return member
    ppo = member.settings.ppo.model_copy(update={"learning_rate": 0.0})
    return dataclasses.replace(member, settings=member.settings.model_copy(update={"ppo": ppo}))


def _check(member: Member) -> None:
    check_ppo(member)
    task, settings = member.task, member.settings
    if settings.noise:
        noise_stages(dataclasses.replace(member, method="noisy"), reward_levels(member))
    if member.method == "sparse":
        return
    for kind, own in (Classifier, settings.classifier), (Decoder, settings.decoder):
        if own.model:
            kind.load(own.model)
    if task is None:
        raise InputError(f"method {member.method!r} needs `tasks` with hints, not `env`")
    if member.method.startswith("ssi") and task.game != MONTEZUMA:
        raise InputError(f"method {member.method!r}: H knows only {MONTEZUMA}, not {task.game}")
    if settings.ssi.hints == "published" and (settings.data is None or task.start is None):
        raise InputError("ssi.hints: the published pairs need `data`, and tasks with saved starts")
    plain = settings.network.torso == "auto" and not settings.initial_policy
    if settings.ssi.reads_hint and not (plain and settings.ssi.hints == "decoder"):
        raise InputError(
            "ssi.reads_hint: needs H's hints, the built-in torso and no initial_policy"
        )


def admit_hint(member: Member) -> None:
    assert member.task and member.hint
    if model := member.settings.classifier.model:
        vocabulary = Classifier.load(model).vocabulary
    else:
        training, held_out = described_actions(member.settings.data)
        with_movement(training), with_movement(held_out)
        vocabulary = classifier_vocabulary(training)
    with located(f"task {member.task.name!r}"):
        vocabulary.check_readable(member.hint)


def _admit(member: Member) -> None:
    admit_policy(member)
    admit_hint(member)


_SPARSE = ("network", "ppo", "noise", "initial_policy", "reward_stages")
_EXTLANG = (*_SPARSE, "shaping", "classifier")
_SSI = (*_EXTLANG, "ssi", "decoder")
METHODS: Recipe = {
    name: Method(
        reads,
        _build,
        _check,
        _admit if "classifier" in reads else admit_policy,
        _prepare,
        "ssi" in reads,
    )
    for name, reads in {
        "sparse": _SPARSE,
        "extlang": _EXTLANG,
        "ssi": _SSI,
        "ssi-frozen": _SSI,
        "extlang-peer": (*_EXTLANG, "xi"),
        "ssi-peer": (*_SSI, "xi"),
    }.items()
}
