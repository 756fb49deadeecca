"""Taking one wave of a run folder from wherever it had got to, to its results."""

import shutil
from contextlib import ExitStack, closing
from pathlib import Path

from jaxhint import runtime
from jaxhint.core.member import Member
from jaxhint.envs.names import sets_missions
from jaxhint.files import locked
from jaxhint.methods.registry import job_for
from jaxhint.plugins import check_unedited
from jaxhint.settings import PATHS
from jaxhint.sweep.checkpoints import Checkpoints
from jaxhint.sweep.config import Run
from jaxhint.sweep.driver import Stage
from jaxhint.sweep.history import History
from jaxhint.sweep.manifest import members_of
from jaxhint.sweep.results import read_manifest, read_wave, wave_folder
from jaxhint.sweep.tensorboard import EventLog
from jaxhint.sweep.weights_and_biases import WandbLog
from jaxhint.sweep.workspace import FolderWorkspace


class Trainer:
    """The folder says all there is to know, so any process on any machine can make one."""

    def __init__(self, folder: Path, **run: object) -> None:
        runtime.prepare()
        self.folder, self._manifest = folder, read_manifest(folder)
        check_unedited(self._manifest["code"])  # a cluster's task may start days later
        config, everyone = self._manifest["config"], members_of(self._manifest)
        self.run, self.steps = Run.parse(config["run"] | run), config["steps"]
        self.waves = [[everyone[i] for i in wave] for wave in self._manifest["waves"]]
        self.workspace = FolderWorkspace(folder, self._manifest["checksums"], self.run)

    def finish(self, index: int, stage: Stage) -> None:
        """A result at fewer steps, with its policies and checkpoints, stays until this is whole."""
        members, here = self.waves[index], wave_folder(self.folder, index)
        names = [entry["id"] for entry in self._entries(index)]
        has_goal = bool(members[0].task) or sets_missions(members[0].settings.env)
        boards = [
            EventLog(self.folder / "tensorboard" / name, self.steps, has_goal) for name in names
        ]
        remote: list[WandbLog] = []
        has_result = read_wave(self.folder, index).returns is not None

        def publish(history: History) -> None:
            if not has_result:
                history.write(here / "history.npz")
            for logs in filter(None, (boards * self.run.tensorboard, remote)):
                for log, curve in zip(logs, history.curves(), strict=True):  # type: ignore[call-overload]
                    log.extend(curve, history.times)

        here.mkdir(parents=True, exist_ok=True)
        with (
            locked(here / ".lock"),
            closing(job_for(members, self.workspace)) as job,
            ExitStack() as stack,
        ):
            for member, entry in zip(members, self._entries(index), strict=True):
                if project := self.run.wandb:
                    log = WandbLog(self.folder, project, self._about(member, entry), has_goal)
                    remote.append(stack.enter_context(closing(log)))
            shorter = sorted(n for n in map(int, self._manifest["lengths"]) if n < self.steps)
            earlier = [self._checkpoints(index, n) for n in shorter if self._continues(index, n)]
            checkpoints = Checkpoints(self._checkpoints(index, self.steps), reversed(earlier))
            history = stage.drive(job, len(members), self.steps, checkpoints, publish, names)
            evaluation = job.evaluate()
            for log, returns in zip(remote, evaluation.returns, strict=False):
                log.conclude(returns)
            for name, model in zip(names, job.export(), strict=False):
                model.save(self.folder / "policies" / f"{name}.npz")
            history.write(here / "history.npz", target=self.steps, **evaluation._asdict())
            for steps in shorter:
                shutil.rmtree(self._checkpoints(index, steps), ignore_errors=True)

    def _about(self, member: Member, entry: dict) -> dict:
        table = self._manifest["settings"][entry["settings"]]
        named = {key: entry[key] for key in ("id", "method", "seed", "hint")}
        files = {key: Path(table[key]).name for key in PATHS if table.get(key)}
        return table | files | named | {"task": member.task and member.task.name}

    def _entries(self, index: int) -> list[dict]:
        return [self._manifest["members"][i] for i in self._manifest["waves"][index]]

    def _checkpoints(self, index: int, steps: int) -> Path:
        """Each length has its own, so that going back from a mistyped one loses nothing."""
        first = steps == min(map(int, self._manifest["lengths"]))
        return wave_folder(self.folder, index) / (
            "checkpoints" if first else f"checkpoints-{steps}"
        )

    def _continues(self, index: int, steps: int) -> bool:
        """Whether the wave's run to fewer `steps` began from the same pre-training."""
        tables = (self._manifest["settings"][entry["settings"]] for entry in self._entries(index))
        then = self._manifest["lengths"][str(steps)]
        return all(
            table.get(key, value) == value for table in tables for key, value in then.items()
        )
