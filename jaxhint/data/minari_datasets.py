"""Demonstrations in a Minari dataset. The only module that imports Minari."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxhint.envs.names import bare_name
from jaxhint.errors import InputError
from jaxhint.places import located
from jaxhint.plugins import is_plugin


class MinariDataset:
    """A dataset on this machine, by its id or its folder."""

    def __init__(self, source: str) -> None:
        try:
            import minari
        except ImportError:
            raise InputError(
                f"{source}: not a file; Minari datasets need jaxhint's `minari` extra"
            ) from None
        self._minari, given = minari, Path(source)
        root = given if given.is_dir() else Path(minari.storage.get_dataset_path(source))
        self.folder = root / "data" if (root / "data").is_dir() else root
        if not (self.folder / "metadata.json").is_file():
            raise InputError(f"{source}: neither a file nor a Minari dataset on this machine")
        with located(source):
            try:
                self._about = json.loads((self.folder / "metadata.json").read_bytes())
                self._dataset = minari.MinariDataset(self.folder)
            except ImportError as error:  # Arrow and Parquet have an extra of their own
                raise InputError(str(error)) from None
            except (ValueError, KeyError, AssertionError) as error:
                raise self._unreadable(error) from None

    def check(self, game: str, num_actions: int, lossy_frames: bool) -> None:
        """Refuse a dataset whose frames or actions are not this game's."""
        spec = json.loads(self._about.get("env_spec") or "{}")
        played = spec.get("kwargs", {}).get("game") or spec.get("id")
        if played and not is_plugin(game) and bare_name(played) != bare_name(game):
            raise InputError(f"was recorded in {spec['id']}, not in {game}")
        if (recorded := getattr(self._dataset.action_space, "n", None)) != num_actions:
            advice = "; see atari.full_action_space" * (18 in (recorded, num_actions))
            actions = self._dataset.action_space
            raise InputError(f"its actions are {actions}, but {game} has {num_actions}{advice}")
        if self._is_lossy() and not lossy_frames:
            raise InputError(
                "its frames are lossy JPEG, not the emulator's: record it with Minari's"
                " jpeg_encoding=False, or accept them with cloning.lossy_frames=true"
            )

    def steps(self) -> Iterator[tuple[np.ndarray, Any, bool]]:
        episodes = self._dataset.iterate_episodes()
        while True:
            try:
                episode = next(episodes, None)
            except (OSError, ValueError, KeyError, TypeError) as error:
                if getattr(error, "errno", None):
                    raise  # the disk's fault, not the dataset's
                raise self._unreadable(error) from None
            if episode is None:
                return
            if isinstance(episode.observations, dict | tuple):
                raise InputError("observations should be arrays, not dicts or tuples")
            # An episode's last observation has no action.
            firsts = itertools.chain([True], itertools.repeat(False))
            yield from zip(episode.observations, episode.actions, firsts, strict=False)

    def _is_lossy(self) -> bool:
        is_image = self._minari.dataset.minari_storage.is_image_space
        if not (is_image(self._dataset.observation_space) and self._dataset.storage.jpeg_encoding):
            return False
        next(self.steps(), None)  # Minari also takes raw frames from before 0.5.3 for JPEG
        return True

    def _unreadable(self, error: Exception) -> InputError:
        written = getattr(self, "_about", {}).get("minari_version", "of an unknown version")
        cause = " ".join(str(error).split())[:100] or type(error).__name__
        return InputError(
            f"was written by Minari {written}, and Minari {self._minari.__version__} cannot read it"
            f" ({cause}); save its arrays as an .npz file"
        )
