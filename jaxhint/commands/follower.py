"""`jaxhint follower` and `jaxhint play`."""

import functools
import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from jaxhint import runtime, signals
from jaxhint.data import rooms
from jaxhint.data.clips import Entry, list_clips
from jaxhint.envs.ale import check_game
from jaxhint.envs.goals import MONTEZUMA
from jaxhint.errors import InputError
from jaxhint.files import checksum, listing, locked, read_text, user_path, write_json
from jaxhint.follower.fitting import FollowerFit
from jaxhint.follower.model import Follower
from jaxhint.follower.montezuma.corrections import record_corrections
from jaxhint.follower.montezuma.q_learning import TeacherJob
from jaxhint.follower.montezuma.routes import record_routes, rooms_shown
from jaxhint.messages import warn
from jaxhint.schema import Count, Natural, Record
from jaxhint.sweep.checkpoints import Checkpoints
from jaxhint.sweep.config import Run
from jaxhint.sweep.driver import Stage
from jaxhint.sweep.manifest import digest
from jaxhint.workers import WorkerPool

_STEPS_PER_LIST = 10_000
_RECIPE, _MODEL = "recipe.json", "follower.npz"


class Recipe(Record):
    frames: Count = 18_000_000
    """Frames to train on."""
    teacher_moves: Count = 1_228_800
    """Moves from which the teacher learns."""
    clip_steps: Count = 1_200_000
    """Steps of described clips that it then plays."""
    rounds: Natural = 2
    """Rounds of DAgger after that."""
    round_steps: Count = 500_000
    """Steps of clips that a round adds."""
    round_frames: Count = 4_000_000
    """Frames that it trains on."""
    without_rooms: tuple[Annotated[Natural, Field(lt=rooms.COUNT)], ...] = ()
    """Rooms that it never sees: clips that show one are left out."""
    seed: Natural = 0


def train_follower(
    out: str | Path, clips: str | Path | None = None, game: str = MONTEZUMA, **recipe: Any
) -> Follower:
    """Train a follower in the folder `out`, or resume there, and save it as `follower.npz`.

    Without `clips`, they are generated, which only Montezuma's Revenge allows.
    """
    folder, plan = user_path(out), Recipe.parse(recipe)
    if clips is None and check_game(game) != MONTEZUMA:
        raise InputError(f"clips can be generated only for {MONTEZUMA}; give your own of {game}")
    if set(plan.without_rooms) >= set(range(rooms.COUNT)) - {rooms.TREASURE_ROOM}:
        raise InputError("without_rooms: leaves out every room")
    if clips and (idle := recipe.keys() - {"frames", "seed"}):
        raise InputError(f"{min(idle)}: applies only to generated clips")
    given = list_clips(user_path(clips)) if clips else []
    content = (
        digest([(checksum(entry.path), entry.sentences) for entry in given]) if given else None
    )
    runtime.prepare()
    _claim(folder, plan.model_dump(mode="json") | {"game": check_game(game), "clips": content})
    with signals.deferred_signals(), locked(folder / ".lock"):
        if not (folder / _MODEL).exists():
            if given:
                _fitted("follower", folder, given, game, plan.frames, plan.seed).save(
                    folder / _MODEL
                )
            else:
                _from_a_teacher(folder, plan).save(folder / _MODEL)
    return Follower.load(folder / _MODEL)


def _claim(folder: Path, recipe: dict[str, Any]) -> None:
    if not (folder / _RECIPE).exists():
        if listing(folder):
            raise InputError(f"{folder}: is not empty, and holds no follower; choose another --out")
        write_json(folder / _RECIPE, recipe)
    stored = json.loads(read_text(folder / _RECIPE, limit_mb=1))
    if changed := [key for key in recipe if stored.get(key) != recipe[key]]:
        raise InputError(f"cannot resume: {changed[0]} changed. Use another --out")


def _finish(name: str, job: Any, steps: int, folder: Path) -> None:
    stage, checkpoints = Stage(name, steps, Run()), Checkpoints(folder / "checkpoints" / name)
    stage.each(lambda _: stage.drive(job, 1, steps, checkpoints, on_save=bool), [job], 1)


def _fitted(
    name: str,
    folder: Path,
    entries: list[Entry],
    game: str,
    frames: int,
    seed: int,
    start: Follower | None = None,
) -> Follower:
    with closing(FollowerFit(entries, game, frames, seed, start)) as job:
        _finish(name, job, frames, folder)
        return job.export()[0]


def _from_a_teacher(folder: Path, plan: Recipe) -> Follower:
    with closing(WorkerPool()) as pool:
        job = TeacherJob(plan.teacher_moves, plan.seed, pool)
        _finish("teacher", job, plan.teacher_moves, folder)
        warn(f"the teacher learned from {job.emulator_steps:,} steps")
        game = job.teacher, job.archive
        record = functools.partial(_recorded, pool, plan)
        entries = record(folder / "clips", record_routes, game, plan.clip_steps)
        if not entries:
            raise InputError("without_rooms: every clip shows one of them; raise clip_steps")
        follower = _fitted("follower", folder, entries, MONTEZUMA, plan.frames, plan.seed)
        for number in range(1, plan.rounds + 1):
            place, given = folder / f"corrections-{number}", (follower, *game)
            entries += record(place, record_corrections, given, plan.round_steps, number)
            lengths = plan.round_frames, plan.seed + number
            follower = _fitted(f"round-{number}", folder, entries, MONTEZUMA, *lengths, follower)
    return follower


def _recorded(
    pool: WorkerPool,
    plan: Recipe,
    folder: Path,
    record: Callable[..., int],
    given: tuple,
    steps: int,
    *stream: int,
) -> list[Entry]:
    """Clips of `steps` steps, in lists of which `record` writes those that are missing."""
    each = min(steps, _STEPS_PER_LIST)
    paths = [folder / f"{i:04}.jsonl" for i in range(-(-steps // each))]
    missing = [
        (*given, each, [plan.seed, i, *stream], p) for i, p in enumerate(paths) if not p.exists()
    ]
    stage, played = Stage(folder.name, each * len(missing), Run()), []

    def play(_: object) -> None:
        for count in pool.starmap(record, missing):
            played.append(count)
            stage.count(each, 0)
            signals.check_stop()

    stage.each(play, [pool], 1)
    warn(f"{folder.name}: played {sum(played):,} steps")
    entries, unseen = list_clips(folder), set(plan.without_rooms)
    return [entry for entry in entries if not (unseen and unseen & rooms_shown(entry.path))]
