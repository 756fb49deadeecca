"""Taking one wave of a run folder from wherever it had got to, to its results."""

from contextlib import closing
from pathlib import Path

from jaxhint import runtime
from jaxhint.experiments.registry import method_of
from jaxhint.files import locked
from jaxhint.sweep.config import Run
from jaxhint.sweep.driver import Stage
from jaxhint.sweep.history import History
from jaxhint.sweep.manifest import members_of
from jaxhint.sweep.results import read_manifest, wave_folder
from jaxhint.sweep.tensorboard import write_events
from jaxhint.sweep.workspace import FolderWorkspace
from jaxhint.training.job import Exporter


class Trainer:
    """The folder says all there is to know, so any process on any machine can make one."""

    def __init__(self, folder: Path, **run: object) -> None:
        runtime.prepare()
        self.folder, self._manifest = folder, read_manifest(folder)
        config, everyone = self._manifest["config"], members_of(self._manifest)
        self.run, self.steps = Run.parse(config["run"] | run), config["steps"]
        self.waves = [[everyone[i] for i in wave] for wave in self._manifest["waves"]]
        self.workspace = FolderWorkspace(folder, self._manifest["checksums"], self.run)

    def finish(self, index: int, stage: Stage) -> None:
        members, here = self.waves[index], wave_folder(self.folder, index)
        names = [self._manifest["members"][i]["id"] for i in self._manifest["waves"][index]]

        def publish(history: History) -> None:
            history.write(here / "history.npz")
            if self.run.tensorboard:
                has_goal = members[0].task is not None
                for name, curve in zip(names, history.curves(), strict=True):
                    write_events(self.folder / "tensorboard" / name, curve, has_goal)

        here.mkdir(parents=True, exist_ok=True)
        with (
            locked(here / ".lock"),
            closing(method_of(members[0]).build(members, self.workspace)) as job,
        ):
            history = stage.drive(job, len(members), self.steps, here, publish)
            if isinstance(job, Exporter):
                for name, model in zip(names, job.export(), strict=True):
                    model.save(self.folder / "policies" / f"{name}.npz")
            history.write(here / "history.npz", target=self.steps, **job.evaluate()._asdict())
