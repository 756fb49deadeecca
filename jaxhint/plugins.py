"""Users' own reward stages and networks, named in settings as `module:name`."""

import inspect
import pkgutil
from typing import Any

from jaxhint.errors import InputError


def call_plugin(name: str, *arguments: Any) -> Any:
    """An error inside the user's code keeps its traceback."""
    try:
        plugin = pkgutil.resolve_name(name)
        inspect.signature(plugin).bind(*arguments)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"cannot use {name!r} as module:name: {error}") from None
    return plugin(*arguments)
