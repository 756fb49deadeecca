"""From a preset or file, and overrides, to a typed study."""

import functools
import itertools
import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from jaxhint.data.task_files import clean_hint
from jaxhint.errors import InputError, unknown
from jaxhint.files import read_toml, user_path
from jaxhint.places import located
from jaxhint.schema import Natural, Positive, Record, Weight, builtin
from jaxhint.settings import PATHS, Settings, as_flat, flatten, nest
from jaxhint.sweep.presets import PRESETS, presets

MAX_MEMBERS = 100_000
_DEFAULTS = as_flat(Settings())
_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+\.?[0-9]*)([eE][-+]?[0-9]+)?")  # TOML has no .2 or 5.
_ITEM = re.compile(r"\[[^][]*]|[^][,]+")  # of a list: a list, or one value
_OPTION = re.compile(r"options\.\w+")
_SLURM_KEY = re.compile(r"slurm\.(slurm_additional_parameters\.)?[^.]+")


class Run(Record):
    """How to run. None of this changes what is learned."""

    population: Natural = 0
    """Members in one vmapped population; 0 chooses by platform and memory."""
    parallel: Natural = 0
    """Populations in training at once; 0 chooses by platform."""
    memory_gb: Positive | None = None
    """Memory to plan for; unset means 70% of what the device, or the job's control group, has."""
    checkpoint_seconds: Weight = 60.0
    """Time between checkpoints."""
    tensorboard: Annotated[bool, Field(strict=True)] = True
    """Write TensorBoard logs."""
    wandb: Annotated[str, Field(pattern=r"^[^/\\#?%:]{1,128}$")] | None = None
    """A Weights & Biases project to log to; it needs the `wandb` extra."""
    video: Annotated[bool, Field(strict=True)] = True
    """End with a GIF of the best agent."""
    progress: Annotated[bool, Field(strict=True)] = True
    """Show progress bars and the results table."""


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _task_names(value: Any) -> Any:
    def name(item: Any) -> str:
        if type(item) not in (int, str):
            raise InputError(f"should be names of suites, tasks or files, not {item!r:.80}")
        return str(item)

    if value is None:
        return None
    return list(map(name, value)) if isinstance(value, list | tuple) else name(value)


def _hints(value: Any) -> Any:
    def hint(item: Any) -> int | str:
        # A lone word is more likely a slip for `rotate` than a hint.
        if isinstance(item, str) and any(map(str.isalpha, item)) and (" " in item or item != value):
            return clean_hint(item)
        if type(item) in (int, float) and item >= 1:
            return item
        raise refusal

    refusal = InputError(
        "a task's hints are numbered from 1: give numbers, a list of sentences or `rotate`,"
        f" not {value!r:.80}"
    )
    if not _listed(value):
        raise refusal
    return value if value == "rotate" else list(map(hint, _listed(value)))


def _method_names(value: Any) -> Any:
    # Unquoted, the method `true` reads as a boolean.
    return ["true" if item is True else item for item in _listed(value)]


class Axes(Record):
    tasks: Annotated[str | tuple[str, ...] | None, BeforeValidator(_task_names)] = None
    """A suite, a task's name or a task file, or a list of them."""
    hints: Annotated[tuple[int | str, ...] | Literal["rotate"], BeforeValidator(_hints)] = (1,)
    """Sentences, or which of each task's hints to use, from 1; `rotate` gives task n its nth."""
    methods: Annotated[tuple[str, ...], BeforeValidator(_method_names), Field(min_length=1)] = (
        "sparse",
    )
    """The methods to compare."""
    seeds: Annotated[tuple[Natural, ...], BeforeValidator(_listed), Field(min_length=1)] = (0,)
    """One member for each."""
    run: Run = Run()
    slurm: dict[str, Any] = {}  # noqa: RUF012
    """Options for submitit's executor, such as `slurm_partition` and `timeout_min`."""


@dataclass(frozen=True)
class Study:
    axes: Axes
    variants: tuple[Settings, ...]  # one for each combination of swept values
    given: frozenset[str] = frozenset()  # the keys that the user set, as opposed to a preset
    ssi_follows_steps: bool = False  # nothing set `ssi.steps`, so it is cut to `steps`

    @functools.cached_property
    def swept(self) -> set[str]:
        first, *others = map(as_flat, self.variants)
        return {key for flat in others for key, value in flat.items() if value != first[key]}

    def resolved(self) -> dict[str, Any]:
        """The whole config, defaults included. A swept setting holds the list of its values."""
        flats, values = list(map(as_flat, self.variants)), {}
        for key in flats[0]:
            distinct = list({repr(flat[key]): flat[key] for flat in flats}.values())
            values[key] = distinct if len(distinct) > 1 else distinct[0]
        return self.axes.model_dump(mode="json") | nest(values)


KEYS = (*_DEFAULTS, *(key for key in flatten(Axes().model_dump())))


def load_study(
    source: str | Path, overrides: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> Study:
    """Overrides are dotted keys or nested tables. A list of values for a setting sweeps it.

    `defaults` are a run folder's own, for what neither they nor the source set.
    """
    (base, given), changes = _read(source, Path.cwd(), ()), _checked(overrides, Path.cwd())
    values = {**(defaults or {}), **_merge(base, changes)}
    follows = "ssi.steps" not in values
    shorter = min(values.get("steps", _DEFAULTS["steps"]), _DEFAULTS["ssi.steps"])
    values.setdefault("ssi.steps", shorter)
    axes = Axes.parse(nest({key: v for key, v in values.items() if not _is_setting(key)}))
    choices = {key: _choices(key, value) for key, value in values.items() if _is_setting(key)}
    size = math.prod(map(len, choices.values())) * len(axes.seeds)
    check_size(size)
    combinations = (
        dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())
    )
    variants = dict.fromkeys(Settings.parse(nest(flat)) for flat in combinations)
    return Study(axes, tuple(variants), frozenset({*given, *changes}), follows)


def check_size(members: int) -> None:
    if members > MAX_MEMBERS:
        raise InputError(f"the sweep has {members:,} or more members; the limit is {MAX_MEMBERS:,}")


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """`key=value` arguments. Values are TOML; a bare word or path is a string."""
    overrides: dict[str, Any] = {}
    for argument in arguments:
        key, equals, text = map(str.strip, argument.partition("="))
        if not equals or not text:
            raise InputError(f"expected key=value, not {argument!r}")
        if key in overrides:
            raise InputError(f"{key} is given twice")
        value = _parse_value(text)
        overrides[key] = text if key in PATHS and not isinstance(value, str | list) else value
    return overrides


def _parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        # A shell removes the quotes from methods=["sparse","ssi"].
        if text.startswith("[") and text.endswith("]"):
            items = _ITEM.findall(text[1:-1])
            if not _ITEM.sub("", text[1:-1]).strip(", "):
                return [_parse_value(item.strip()) for item in items if item.strip()]
        if _NUMBER.fullmatch(text):
            return float(text)
        return {"true": True, "false": False}.get(text.lower(), text)


def _read(
    source: str | Path, folder: Path, extending: tuple[Path, ...]
) -> tuple[dict[str, Any], set[str]]:
    """A file's values over those that it extends, and which keys come from no preset."""
    if str(source) in presets():
        path = PRESETS / f"{source}.toml"
    elif Path(source).suffix or (folder / user_path(source)).is_file():
        path = (folder / user_path(source)).resolve()
    else:
        raise unknown("preset", str(source), presets())
    if path in extending:
        raise InputError(f"{path}: extends itself")
    tables = read_toml(path)
    with located(str(path)):
        base = tables.pop("extends", None)
        inherited, given = (
            ({}, set())
            if base is None
            else _read(str(base).strip(), path.parent, (*extending, path))
        )
        own = _checked(tables, path.parent)
    return _merge(inherited, own), given if path.parent == PRESETS else given | own.keys()


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    # Naming what to play replaces whatever the base played.
    replaced = ("env", "tasks") if changes.keys() & {"env", "tasks"} else ()
    return {key: value for key, value in base.items() if key not in replaced} | changes


def _checked(tables: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Flat values, each checked alone so that an error names its source, with absolute paths."""
    values = {key: builtin(value) for key, value in flatten(tables).items()}
    for key, value in values.items():
        if key not in KEYS and not _is_setting(key) and not _SLURM_KEY.fullmatch(key):
            raise unknown("key", key, KEYS)
        if key in (*PATHS, "tasks"):
            values[key] = value = _located(key, value, folder)
        if _is_setting(key):
            for choice in _choices(key, value):
                Settings.parse(nest({key: choice}))
        else:
            Axes.parse(nest({key: value}))
    return values


def _is_setting(key: str) -> bool:
    return key in _DEFAULTS or bool(_OPTION.fullmatch(key))


def _located(key: str, value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_located(key, item, folder) for item in value]
    if not isinstance(value, str):
        return value
    path = folder / user_path(value.strip())
    # Suites and Minari datasets are named, not located.
    named = key in ("tasks", "cloning.demonstrations") and not (path.suffix or path.exists())
    return value if named or (key == "tasks" and path.is_dir()) else str(path.resolve())


def _choices(key: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        return [[value] if isinstance(_DEFAULTS.get(key), list) else value]
    if isinstance(_DEFAULTS.get(key), list) and not (value and isinstance(value[0], list | tuple)):
        return [value]
    if key in (*PATHS, "steps", "experiment"):
        raise InputError(f"{key}: takes one value for the whole study, not a list")
    if not value:
        raise InputError(f"{key}: the list of values is empty")
    check_size(len(value))
    return list(value)
