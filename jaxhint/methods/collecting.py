"""From the members of a wave, and their methods, to the collector that trains them."""

from collections.abc import Sequence

from jaxhint.core.collector import Collector
from jaxhint.core.environments import ale_actions, spec_of
from jaxhint.core.learner import Learner
from jaxhint.core.member import Member, stack
from jaxhint.core.models import Agent
from jaxhint.core.stages import RewardStage, Stages
from jaxhint.errors import InputError
from jaxhint.language.models import Classifier
from jaxhint.methods.language_models import CLASSIFIER
from jaxhint.methods.method import Method, Workspace
from jaxhint.plugins import call_plugin
from jaxhint.rewards.noise import noise_stages
from jaxhint.rewards.shaping import HintShaping

Wave = Sequence[tuple[Member, Method]]


def learner_for(member: Member, method: Method) -> Learner:
    return method.learner.create(member, spec_of(member), method.xi(member, "loss"))


def initial_policy(member: Member) -> Agent | None:
    return Agent.load(path) if (path := member.settings.initial_policy) else None


def users_stages(member: Member) -> tuple[RewardStage, ...]:
    """Each name is a function from a member, and any options, to its stage."""
    names, options = member.settings.reward_stages, member.settings.options
    return tuple(call_plugin(name, member, options=options) for name in names)


def is_noisy(member: Member, method: Method) -> bool:
    return bool(
        method.noisy and (member.settings.noise or method.surrogate or method.peer == "reward")
    )


def noise_for(
    member: Member, method: Method, learner: Learner, counts_votes: bool = True
) -> tuple[RewardStage, ...]:
    if method.peer == "reward" and learner.envs * learner.rollout == 1:
        raise InputError(f"`{member.method}` needs envs × rollout to be at least 2")
    rate, xi = member.settings.noise * method.noisy, method.xi(member, "reward")
    return noise_stages(spec_of(member).reward_levels, rate, method.surrogate, xi, counts_votes)


def shaping_for(
    member: Member,
    learner: Learner,
    classifier: Classifier,
    weight: float,
    xi: float,
    like: Member | None = None,
) -> HintShaping:
    """`like` is the member whose form of the reward the wave has, if not this one."""
    return HintShaping.create(
        hint=classifier.encode([member.given_hint or ""]),
        envs=learner.envs,
        parts=classifier.parts,
        relevance=classifier.params["params"]["relevance"],
        peers=classifier.encoded_examples,
        weight=float(weight),
        gamma=float(getattr(learner.config, "gamma", 1)),
        xi=float(xi),
        released=member.settings.shaping.potential == "released",
        forfeits=(like or member).settings.shaping.lost_life == "forfeits",
        ale_actions=ale_actions(member),
    )


def collect(wave: Wave, workspace: Workspace) -> Collector:
    """If one member has a built-in stage then all do, with coefficients that change nothing."""
    methods, members = dict(wave), [member for member, _ in wave]
    noisy = any(is_noisy(*pair) for pair in wave)
    estimates = any(method.surrogate == "estimated" for method in methods.values())
    shaped = [member for member, method in wave if method.hint_reward]

    def parts(member: Member) -> tuple[Learner, Stages]:
        method, settings = methods[member], member.settings
        learner = method.adapt(learner_for(member, method), member, workspace)
        stages = Stages(
            noise_for(member, method, learner, estimates) if noisy else (), (), users_stages(member)
        )
        if shaped:
            like = member if method.hint_reward else shaped[0]
            weight = settings.shaping.weight if method.hint_reward and member.given_hint else 0
            classifier, xi = workspace.model(CLASSIFIER, like), method.xi(member, "potential")
            shaping = shaping_for(member, learner, classifier, weight, xi, like)
            stages = stages._replace(shaping=(shaping,))
        if not method.learns:  # beside members that do
            learner = learner.replace(coefficients=learner.coefficients | {"learning_rate": 0.0})
        return learner, stages

    def initial(member: Member) -> Agent | None:
        start = methods[member].initial
        return start(member, workspace) if start else initial_policy(member)

    learns = any(method.learns for method in methods.values())
    return Collector(members, *stack(members, parts), list(map(initial, members)), learns=learns)
