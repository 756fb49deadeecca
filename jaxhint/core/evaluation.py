"""Playing fresh episodes with policies that do not learn."""

from collections.abc import Callable, Sequence
from contextlib import closing

import jax
import numpy as np
from flax import struct
from jax import Array

from jaxhint.core.environments import environment_seeds, open_environments, spec_of
from jaxhint.core.groups import EnvironmentGroup
from jaxhint.core.job import Evaluation, Tree
from jaxhint.core.learner import sample
from jaxhint.core.member import Member, keys
from jaxhint.core.packets import Packet
from jaxhint.core.population import Population
from jaxhint.core.programs import KEY_WORDS, Constants, Layout
from jaxhint.core.trajectory import Decision, TimeStep
from jaxhint.networks.policy import Policy
from jaxhint.signals import check_stop

EVALUATION_ENVS = 8

# Called after each step, with which environments still count. The decision is still pending.
Watch = Callable[[EnvironmentGroup, np.ndarray], None]


class _Sampler(struct.PyTreeNode):
    """The first policy plays. What the last would have done is kept as the decision's extras."""

    policies: tuple[Policy, ...] = struct.field(pytree_node=False)
    envs: int = struct.field(pytree_node=False)
    rollout = 1

    def initial_carry(self) -> list[Array]:
        return [policy.initial_carry(self.envs) for policy in self.policies]

    def act(
        self, params: list[Tree], carries: list[Array], step: TimeStep, keys: Array
    ) -> Decision:
        chosen, advanced = [], []
        for i, policy in enumerate(self.policies):
            carry, logits, _ = policy.unroll(
                params[i], carries[i], step.observations, step.first[None]
            )
            chosen.append(sample(jax.vmap(jax.random.fold_in, (0, None))(keys, i), logits[0]))
            advanced.append(carry)
        return Decision(chosen[0], advanced, chosen[-1])


def evaluate(
    members: Sequence[Member],
    policies: Sequence[tuple[Policy, Tree]],
    episodes: int | None = None,
    purpose: str = "evaluation",
    watch: Watch | None = None,
    repeat: int = 1,
) -> Evaluation:
    """Play `eval_episodes`, by default, sampling from policies whose parameters are [members, ...].

    Each environment plays a fixed share, since the first episodes to end would be the shortest.
    """
    episodes = episodes or members[0].settings.eval_episodes
    count, population = min(episodes, EVALUATION_ENVS), Population(len(members))
    share = np.tile(np.bincount(np.arange(episodes) % count), len(members))
    played, results = np.zeros_like(share), np.zeros((2, len(share), share.max()))
    networks, params = zip(*policies, strict=True)
    streams = keys(members, f"{purpose} actions", KEY_WORDS)
    constants = Constants(_Sampler(networks, count), streams, np.ones(len(members), "f4"))  # type: ignore[arg-type]
    constants, params = population.put((constants, params))
    seeds = environment_seeds(members, count, purpose)
    with closing(open_environments(members, seeds, repeat=repeat)) as envs:
        layout = Layout(Packet(spec_of(members[0])), records=False)
        group = EnvironmentGroup(envs, (len(members), count), population, layout, repeat=repeat)
        group.arrive(envs.reset())
        group.open(constants, params, group.upload())
        while (playing := played < share).any():
            check_stop()
            group.act(constants, params, group.upload())
            group.send()
            so_far = group.receive()
            if watch:
                watch(group, playing)
            ended = np.flatnonzero(group.step.game_over & playing)
            results[:, ended, played[ended]] = so_far[:, ended]
            played[ended] += 1
            if ended.size:
                envs.retire(played == share)
    kept = results[:, np.arange(share.max()) < share[:, None]]
    return Evaluation(*kept.reshape(2, len(members), episodes))
