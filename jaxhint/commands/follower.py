"""`jaxhint follower` and `jaxhint play`."""

import json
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
from jaxhint.follower.montezuma.q_learning import TeacherJob
from jaxhint.follower.montezuma.routes import record_routes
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
    without_rooms: tuple[Annotated[Natural, Field(lt=rooms.COUNT)], ...] = ()
    """Rooms that neither the teacher nor the follower trains in."""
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
            entries = given or _generated(folder, plan)
            with closing(FollowerFit(entries, game, plan.frames, plan.seed)) as job:
                _finish("follower", job, plan.frames, folder)
                job.export()[0].save(folder / _MODEL)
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


def _generated(folder: Path, plan: Recipe) -> list[Entry]:
    with closing(WorkerPool()) as pool:
        job = TeacherJob(plan.teacher_moves, plan.seed, plan.without_rooms, pool)
        _finish("teacher", job, plan.teacher_moves, folder)
        steps = min(plan.clip_steps, _STEPS_PER_LIST)
        paths = [folder / "clips" / f"{i:04}.jsonl" for i in range(-(-plan.clip_steps // steps))]
        shared = job.teacher, job.archive, plan.without_rooms, steps
        missing = [(*shared, [plan.seed, i], p) for i, p in enumerate(paths) if not p.exists()]
        stage, played = Stage("clips", steps * len(missing), Run()), []

        def record(_: object) -> None:
            for count in pool.starmap(record_routes, missing):
                played.append(count)
                stage.count(steps, 0)
                signals.check_stop()

        stage.each(record, [pool], 1)
    warn(f"the teacher learned from {job.emulator_steps:,} steps, and played {sum(played):,} more")
    return list_clips(folder / "clips")
