"""Which of the settings that a method reads make a difference, given the others and what is played.

It works on a run folder's own tables, so that reports can use it without JAX.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from jaxhint.envs.goals import MONTEZUMA

Table = Mapping[str, Any]  # settings by dotted name

_WHOLE_GAMES = ("episodic_life", "fire_reset", "full_action_space", "clip_rewards", "max_frames")
_ENVPOOL = ("frame_skip", "sticky_actions", "noop_max")
_WEIGHING_A_HINT = ("shaping.weight", "ssi.reads_hint", "replay.hint_share")


class Played(NamedTuple):
    """What a study plays. An arm covers all its tasks, so a setting that one uses counts."""

    saved_start: bool
    power_on: bool
    montezuma: bool
    only_montezuma: bool
    envs: Mapping[str, str]  # what each shows: "atari", "image" or "vector"

    @classmethod
    def of(cls, tasks: Iterable[Mapping[str, Any]], envs: Mapping[str, str]) -> Self:
        kinds = {(task.get("start") is not None, task.get("game")) for task in tasks}
        return cls(
            saved_start=any(saved for saved, _ in kinds),
            power_on=any(not saved for saved, _ in kinds),
            montezuma=any(game == MONTEZUMA for _, game in kinds),
            only_montezuma=all(game == MONTEZUMA for _, game in kinds),
            envs=envs,
        )


def effective(method: str, table: Table, played: Played) -> dict[str, Any]:
    """`table` without the settings that change nothing."""
    idle = {*_idle_for_the_game(table, played), *_idle_for_the_method(method, table)}
    used = {k: v for k, v in table.items() if not {k, k.partition(".")[0]} & idle}
    return {k: v for k, v in used.items() if k != "hint_from" or not _ignores_hint(used)}


def _idle_for_the_game(table: Table, played: Played) -> Iterator[str]:
    on_tasks = table["env"] is None
    shown = "atari" if on_tasks else played.envs[table["env"]]
    frames = shown != "vector"
    own_torso = table.get("network.torso", "auto") != "auto"
    if shown != "atari":
        yield "atari"
    if on_tasks:
        yield from (f"atari.{name}" for name in _WHOLE_GAMES + _ENVPOOL * (not played.power_on))
    if not (on_tasks and played.saved_start):
        yield "saved_start"
    if not (on_tasks and played.montezuma):
        yield "goal_on_room_change"
    if table.get("guide") == "follower" and played.only_montezuma and not table["follower.model"]:
        yield "classifier"
    if on_tasks and not played.power_on:
        yield "ssi.segment"
    if own_torso or not frames:
        yield from ("network.channels", "network.edges", "network.dense", "network.dtype")
    if own_torso or frames:
        yield "network.mlp"


def _idle_for_the_method(method: str, table: Table) -> Iterator[str]:
    pretrains, dagger = "ssi.steps" in table, method.endswith("dagger")
    if table.get("classifier.model"):
        yield from ("classifier.pairs", "classifier.updates", "classifier.noise", "classifier.xi")
        yield from ("classifier.text_encoder", "classifier.actions")
    if table.get("decoder.model"):
        yield "decoder.updates"
    if table.get("ssi.hints") == "published":
        yield from ("decoder", "ssi.temperature")
    if table.get("shaping.weight") == 0 and not pretrains:
        yield from ("shaping.potential", "shaping.lost_life", "classifier", "xi")
    if method == "ssi-frozen":  # run folders hold these for it
        yield from ("shaping.weight", "noise", "reward_stages")
    if not table.get("xi"):
        yield from ("dqn.peer", "cloning.peer", "co_training")
    if table.get("replay.novelty") == 0:
        yield "replay.reach"
    if table.get("replay.hint_share") == 0:
        yield from ("classifier", "guide", "follower")
    if table.get("guide") == "classifier":
        yield "follower"
    yield "cloning.lossy_frames"  # it only lets a file in
    if not dagger:
        yield "cloning.rounds"
    if table.get("cloning.demonstrations") and not dagger:
        yield from ("cloning.episodes", "cloning.expert")
    if table.get("cloning.demonstrations") or table.get("cloning.expert"):  # no expert is trained
        yield from ("ppo", "network.gru", "cloning.expert_score", "cloning.expert_steps")


def uses_hint(method: str, table: Table) -> bool:
    """Whether the hint that a member is given has any bearing on its policy."""
    idle = set(_idle_for_the_method(method, table))
    used = {key: table[key] for key in _WEIGHING_A_HINT if key in table.keys() - idle}
    return table.get("hint_from", "none") != "none" and not _ignores_hint(used)


def depends_on_hint(method: str, table: Table) -> bool:
    """Whether members that differ only in their hint are different. A user's code may read it."""
    return (
        uses_hint(method, table) or bool(table.get("reward_stages")) or ":" in table["experiment"]
    )


def _ignores_hint(table: Table) -> bool:
    """Whether it has settings that weigh a hint, and all are off."""
    weights = [table[key] for key in _WEIGHING_A_HINT if key in table]
    return bool(weights) and not any(weights)
