"""`jaxhint hint` and `jaxhint score`: looking inside H and R."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from jaxhint import runtime
from jaxhint.core.member import Member
from jaxhint.data.images import frame_from_image
from jaxhint.data.suites import load_start
from jaxhint.data.task_files import clean_hint
from jaxhint.envs.ale import NOOP, Console
from jaxhint.envs.recording import parse_actions
from jaxhint.errors import InputError
from jaxhint.files import user_path
from jaxhint.language.models import Classifier, Decoder
from jaxhint.methods.language_models import CLASSIFIER, DECODER
from jaxhint.methods.method import Prerequisite
from jaxhint.places import located
from jaxhint.schema import Natural, Record
from jaxhint.settings import Settings
from jaxhint.signals import deferred_signals
from jaxhint.sweep.config import Run
from jaxhint.sweep.manifest import checksums
from jaxhint.sweep.workspace import FolderWorkspace

Location = str | Path | None


class Score(NamedTuple):
    relevance: float  # R's probability that the actions fit the sentence
    unknown_words: list[str]


class _Sampling(Record):
    samples: Annotated[Natural, Field(le=1000)]
    seed: Natural


def load_decoder(model: Location = None, data: Location = None) -> Decoder:
    """H from a file or a run folder. Without `model`, the default H for `data`, trained once."""
    return _load(DECODER, "H", model, data)


def load_classifier(model: Location = None, data: Location = None) -> Classifier:
    """R from a file or a run folder. Without `model`, the default R for `data`, trained once."""
    return _load(CLASSIFIER, "R", model, data)


def _load(prerequisite: Prerequisite, name: str, model: Location, data: Location) -> Any:
    runtime.prepare()
    if model is None:
        settings = Settings(data=str(user_path(data).resolve()) if data else None)
        with deferred_signals(), tempfile.TemporaryDirectory() as scratch:
            workspace, member = (
                FolderWorkspace(Path(scratch), checksums(settings), Run()),
                Member(name, 0, settings),
            )
            workspace.resolve(prerequisite, [member])
            return workspace.model(prerequisite, member)
    path = user_path(model)
    found = sorted(path.glob(f"models/{name}-*.npz")) if path.is_dir() else [path]
    if len(found) != 1:
        advice = f"; name one of {', '.join(map(str, found))}" if found else ""
        raise InputError(f"{path}: holds {len(found)} models of {name}{advice}")
    return prerequisite.kind.load(found[0])


def hint(
    state: str | Path,
    model: Location = None,
    data: Location = None,
    samples: int = 3,
    seed: int = 0,
    attention: Location = None,
) -> list[str]:
    """H's greedy hint, then sampled ones, for a task's name, a saved start or an image.

    `attention` is a PNG in which to draw where H looked for each word of the first.
    """
    sampling = _Sampling.parse({"samples": samples, "seed": seed})
    samples, seed = sampling.samples, sampling.seed
    frame, decoder = _frame(state, data), load_decoder(model, data)
    (greedy,), (looks,) = decoder.attend(frame[None])
    if attention:
        from jaxhint.report.attention import draw_attention

        draw_attention(frame, greedy.split(), looks, user_path(attention))
    repeated = np.repeat(frame[None], samples, 0)
    return [greedy, *(decoder(repeated, Settings().ssi.temperature, seed) if samples else ())]


def _frame(state: str | Path, data: Location) -> np.ndarray:
    path = user_path(state)
    if path.suffix not in ("", ".npy"):
        return frame_from_image(path)
    game, *start = load_start(state, user_path(data) if data else None)
    console = Console(game)
    console.prepare(*start)  # type: ignore[arg-type]
    console.act(NOOP)
    return console.frame()


def score(
    sentence: str, actions: str | Sequence[int], model: Location = None, data: Location = None
) -> Score:
    """R for a sentence and actions, which are ALE numbers or text such as "DOWN*20 LEFT*5"."""
    with located("sentence"):
        sentence = clean_hint(sentence)
    with located("actions"):
        actions = parse_actions(actions) if isinstance(actions, str) else actions
    classifier = load_classifier(model, data)
    return Score(classifier.relevance(sentence, actions), classifier.unknown_words(sentence))
