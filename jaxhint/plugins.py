"""Users' own reward stages and networks, named in settings as `module:name`."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping
from typing import Any

from jaxhint import fingerprints
from jaxhint.errors import InputError

Code = dict[str, dict[str, str]]  # for each plugin, a digest of each module that it reaches

_last_seen: dict[str, tuple[Any, dict[str, str]]] = {}


def _resolve(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot use {name!r} as module:name: {error}") from None


def call_plugin(name: str, *arguments: Any) -> Any:
    """An error inside the user's code keeps its traceback."""
    plugin = _resolve(name)
    try:
        inspect.signature(plugin).bind(*arguments)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot use {name!r} as module:name: {error}") from None
    return plugin(*arguments)


def fingerprint(name: str) -> dict[str, str]:
    """What a plugin's code is now."""
    plugin = _resolve(name)
    module, _, attribute = name.partition(":") if ":" in name else name.rpartition(".")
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
