"""Users' own learners, networks, stages and environments, named in settings as `module:name`."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jaxhint import fingerprints
from jaxhint.errors import InputError

Code = dict[str, dict[str, str]]  # for each plugin, a digest of each module that it reaches

_DEPENDENCIES = ("flax", "jaxhint", "optax")  # a folder notes their versions instead
_last_seen: dict[str, tuple[Any, dict[str, str]]] = {}


def is_plugin(name: str | None) -> bool:
    return ":" in (name or "")


def resolve(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot use {name!r} as module:name: {error}") from None


def declared_options(name: str) -> dict[str, Any]:
    """A function's settings: its parameters that default to a number, a flag or a string."""
    try:
        parameters = inspect.signature(resolve(name)).parameters.values()
    except TypeError as error:
        raise InputError(f"cannot use {name!r} as module:name: {error}") from None
    return {p.name: p.default for p in parameters if isinstance(p.default, int | float | str)}


def options_of(*names: str, given: Iterable[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
    """Those of the `given` options that one of these plugins declares."""
    declared = {key for name in filter(is_plugin, names) for key in declared_options(name)}
    return tuple((key, value) for key, value in given if key in declared)


def call_plugin(name: str, *arguments: Any, options: Iterable[tuple[str, Any]] = ()) -> Any:
    """It gets the `options` that it declares. An error inside it keeps its traceback."""
    plugin = resolve(name)
    try:
        inspect.signature(plugin).bind(*arguments)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot use {name!r} as module:name: {error}") from None
    declared = declared_options(name) if options else {}
    return plugin(*arguments, **{key: value for key, value in options if key in declared})


def fingerprint(name: str) -> dict[str, str]:
    """What a plugin's code is now."""
    plugin = resolve(name)
    module, _, attribute = name.partition(":") if ":" in name else name.rpartition(".")
    if module.partition(".")[0] in _DEPENDENCIES:
        return {}
    has_file = fingerprints.source_file(module) is not None
    found = (has_file and fingerprints.of_source(module, attribute.partition(".")[0])) or (
        fingerprints.of_object(plugin)
    )
    loaded, before = _last_seen.get(name, (plugin, found))
    if edited := _edited(before, found):
        if has_file and loaded is plugin:
            raise InputError(f"module {edited!r} was edited after it was imported; reload {module}")
        if jax := sys.modules.get("jax"):
            jax.clear_caches()  # compiled programs know a plugin only by its name
    _last_seen[name] = plugin, found
    return found


def check_unedited(code: Mapping[str, Mapping[str, str]]) -> None:
    """Refuse to go on with other code than `code`, which is what the results so far came from."""
    for name, before in code.items():
        if edited := _edited(before, fingerprint(name)):
            raise InputError(
                f"module {edited!r} has changed since {name} was trained with."
                " Put it back, or train the new code in another folder"
            )


def _edited(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    return next(
        (module for module in {**before, **now} if before.get(module) != now.get(module)), None
    )


def built_in_or_plugin(form: str, *built_in: str) -> Callable[[str], str]:
    """A check of a setting that names either."""

    def check(name: str) -> str:
        if name not in built_in and not is_plugin(name):
            raise ValueError(
                f"should be {', '.join(map(repr, built_in))} or {form}, not {name!r:.80}"
            )
        return name

    return check
