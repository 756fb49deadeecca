"""Where the presets are. Listing them loads no library."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# Inside the package once installed; beside it in a checkout.
PRESETS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def presets() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))
