"""Users' own reward stages and networks, named in settings as `module:name`."""

import pkgutil
from typing import Any

from jaxhint.errors import InputError


def load_plugin(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load {name!r} as module:name: {error}") from None
