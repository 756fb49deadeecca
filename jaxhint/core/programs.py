"""The collector's side on the device, for one member: stacking, acting, recording and updating."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxhint.core.job import Tree
from jaxhint.core.learner import Learner, Update
from jaxhint.core.optimizer import Scalars
from jaxhint.core.packets import Outcome, Packet
from jaxhint.core.population import one_at_a_time
from jaxhint.core.stages import Stages
from jaxhint.core.trajectory import Decision, TimeStep, Trajectory, push_frame, where_rows
from jaxhint.envs.base import Observation

KEY_WORDS = 4
_ACTING, _STAGES, _UPDATING = range(3)


class Layout(NamedTuple):
    """A member's environments are stepped in `groups`, each while the device acts for another."""

    packet: Packet
    groups: int = 1
    records: bool = True  # evaluation keeps no trajectory


class Constants(NamedTuple):
    learner: Learner
    key: ArrayLike  # uint32 [KEY_WORDS]
    decisions: ArrayLike  # [] float: in each environment, over all of training

    def key_for(self, purpose: int, clock: Array, env: ArrayLike = 0) -> Array:
        # On a CPU the default generator is a loop of dozens of kernels; this one is unrolled.
        data = jnp.add(self.key, jnp.array([0, env, purpose, clock], jnp.uint32))
        return jax.random.wrap_key_data(data, impl="threefry4x32")


class Pending(NamedTuple):
    """The decision whose outcome is awaited. Each field is [E, ...]."""

    observations: Observation
    first: Array
    hints: Array | None
    actions: Array
    carry: Tree
    extras: Tree


class Group(NamedTuple):
    pending: Pending
    clock: Array  # [] the number of that decision, from 0
    record: dict[str, Any]  # [T, E, ...] the rollout so far, by the names in `Trajectory`


class Training(NamedTuple):
    learner: Any  # its state
    stages: Stages


def _observe(packet: Packet, before: Observation, outcome: Outcome) -> Observation:
    if not packet.spec.frame_stack:
        return outcome.observation
    refilled = jnp.broadcast_to(outcome.observation[:, None], before.shape)
    return where_rows(outcome.game_over, refilled, push_frame(before, outcome.observation))


def _row(pending: Pending, outcome: Outcome) -> dict[str, Any]:
    row = {name: getattr(pending, name) for name in Pending._fields if name != "carry"}
    row |= {name: getattr(outcome, name) for name in ("terminated", "truncated", "ram")}
    return row | {"true_rewards": outcome.reward, "endings": outcome.ending}


def _recorded(group: Group, outcome: Outcome) -> tuple[Group, dict[str, Any]]:
    """The group with this step in its record, and the whole rollout so far."""

    def write(rows: Array, row: Array) -> Array:
        time = group.clock.astype(jnp.uint32) % len(rows)
        return jax.lax.dynamic_update_index_in_dim(rows, row, time, 0)

    row = _row(group.pending, outcome)
    record = {
        name: rows if row[name] is None else jax.tree.map(write, rows, row[name])
        for name, rows in group.record.items()
    }
    return group._replace(record=record), jax.tree.map(lambda x: x[None], row) | record


def _first_step(layout: Layout, packet: Array) -> tuple[Outcome, TimeStep]:
    outcome = layout.packet.unpack(packet)
    observations = _observe(layout.packet, layout.packet.spec.example(len(packet)), outcome)
    return outcome, TimeStep(observations, outcome.game_over, outcome.hints, jnp.zeros(()))


@one_at_a_time
def initialise(layout: Layout, learner: Learner, key: Array, packets: list[Array]) -> Any:
    return learner.init(key, _first_step(layout, jnp.concatenate(packets))[1])


def open_group(
    layout: Layout, index: int, constants: Constants, state: Any, packet: Array
) -> Group:
    """A group before its first decision."""
    (outcome, step), learner = _first_step(layout, packet), constants.learner
    share = slice(index * len(packet), (index + 1) * len(packet))
    carry = jax.tree.map(lambda x: x[share], learner.initial_carry())
    keys = jax.random.split(constants.key_for(_ACTING, jnp.zeros((), int)), len(packet))
    actions, _, extras = jax.tree.map(
        jnp.zeros_like, jax.eval_shape(learner.act, state, carry, step, keys)
    )
    pending = Pending(*step[:3], actions.astype(jnp.int32), carry, extras)
    row = _row(
        pending, outcome._replace(ending=outcome.observation if layout.packet.endings else None)
    )
    record = jax.tree.map(lambda x: jnp.zeros((learner.rollout, *x.shape), x.dtype), row)
    if learner.rollout == 1:  # its one step is at hand, but for what comes up apart from packets
        record = {} if layout.packet.holds_endings else {"endings": record["endings"]}
    return Group(pending, jnp.array(-1), record if layout.records else {})


def act(
    layout: Layout, group: Group, constants: Constants, state: Any, packet: Array, index: Array
) -> tuple[Group, Array]:
    """Record what the pending decision led to, and make the next."""
    outcome, clock, count = layout.packet.unpack(packet), group.clock + 1, len(packet)
    record = _recorded(group, outcome)[0].record
    step = TimeStep(
        observations=_observe(layout.packet, group.pending.observations, outcome),
        first=outcome.terminated | outcome.truncated,
        hints=outcome.hints,
        progress=clock / constants.decisions,
    )
    # An environment's key is the same however the environments are grouped.
    envs = index * count + jnp.arange(count)
    keys = jax.vmap(lambda env: constants.key_for(_ACTING, clock, env))(envs)
    decision = Decision(*constants.learner.act(state, group.pending.carry, step, keys))
    actions = decision.actions.astype(jnp.int32)
    return Group(Pending(*step[:3], actions, *decision[1:]), clock, record), actions


def add_endings(group: Group, places: Array, endings: Observation) -> Group:
    """`places` [K, 2] holds each one's step and environment; those out of range are padding."""
    written = jax.tree.map(
        lambda rows, new: rows.at[places[:, 0], places[:, 1]].set(new, mode="drop"),
        group.record["endings"],
        endings,
    )
    return group._replace(record=group.record | {"endings": written})


def prepare(
    layout: Layout,
    changing: tuple[Training, list[Group]],
    constants: Constants,
    packets: list[Array],
    hints: Array | None,
) -> tuple[tuple[Training, list[Group]], Any, Scalars]:
    """Finish the rollout, pass its rewards through the stages, and ready it for the learner."""
    (training, groups), learner = changing, constants.learner
    outcomes, clock = list(map(layout.packet.unpack, packets)), groups[0].clock
    groups, records = map(list, zip(*map(_recorded, groups, outcomes), strict=True))

    def joined(parts: list[Tree], axis: int = 0) -> Tree:
        return jax.tree.map(lambda *x: jnp.concatenate(x, axis), *parts)

    record, pending = joined(records, 1), joined([g.pending for g in groups])
    trajectory = Trajectory(
        **record | ({} if hints is None else {"hints": hints}),
        rewards=record["true_rewards"],
        carry=pending.carry,
        latest=_observe(layout.packet, pending.observations, joined(outcomes)),
        progress=(clock + 1 - learner.rollout) / constants.decisions,
        stacked=bool(layout.packet.spec.frame_stack),
    )
    stages, rewards, logged = training.stages.apply(constants.key_for(_STAGES, clock), trajectory)
    key = constants.key_for(_UPDATING, clock)
    prepared = learner.prepare(training.learner, trajectory.replace(rewards=rewards), key)
    return (training._replace(stages=stages), groups), prepared, logged


def update_part(
    part: int, state: Any, learner: Learner, prepared: Any, call: Array
) -> tuple[Any, Scalars]:
    return learner.parts()[part][0](state, prepared, call)


def learn(
    layout: Layout, changing: tuple[Training, list[Group]], constants: Constants, *rest: Any
) -> tuple[tuple[Training, list[Group]], Scalars]:
    """`prepare` and every part of the update, as one program."""
    (training, groups), prepared, metrics = prepare(layout, changing, constants, *rest)
    state = training.learner
    for function, calls in constants.learner.parts():
        state, latest = _repeated(function, calls, state, prepared)
        metrics |= {name: jnp.mean(values) for name, values in latest.items()}
    return (training._replace(learner=state), groups), metrics


def _repeated(function: Update, calls: int, state: Any, prepared: Any) -> tuple[Any, Scalars]:
    if calls == 1:
        return function(state, prepared, jnp.zeros((), int))
    return jax.lax.scan(lambda s, call: function(s, prepared, call), state, jnp.arange(calls))


def learn_and_act(
    layout: Layout,
    changing: tuple[Training, list[Group]],
    constants: Constants,
    packets: list[Array],
    hints: None,
) -> tuple[tuple[Training, list[Group]], Scalars, Array]:
    """For a learner that updates at every step, one call is all that a step costs."""
    (training, (group,)), metrics = learn(layout, changing, constants, packets, hints)
    group, actions = act(layout, group, constants, training.learner, packets[0], jnp.zeros((), int))
    return (training, [group]), metrics, actions
