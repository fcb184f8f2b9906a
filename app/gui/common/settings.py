"""User settings, stored in preferences.ini in the data directory."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QSettings

from core.common.paths import get_data_directory

if TYPE_CHECKING:
    from core.features.device import DeviceConfig

MAX_RECENT_DATABASES = 8

overrides: dict[str, Any] = {}  # Command-line values. They take precedence over stored ones, and are never stored.


def get_setting(key: str, default: Any = None) -> Any:
    return overrides.get(key) or _open_settings().value(key, default)


def set_setting(key: str, value: Any) -> None:
    overrides.pop(key, None)
    _open_settings().setValue(key, value)


def get_recent_databases() -> list[Path]:
    """Return the paths of recently opened databases, newest first."""
    stored_paths: Any = _open_settings().value("recent", [], list)
    return [Path(path) for path in stored_paths]


def add_recent_database(database_path: Path) -> None:
    paths = dict.fromkeys([database_path.absolute(), *get_recent_databases()])
    set_setting("recent", [str(path) for path in paths][:MAX_RECENT_DATABASES])


def get_device_config() -> DeviceConfig:
    """Return the configured device and weights directory. This imports torch, so call it on a worker thread."""
    from core.features.device import select_device

    weights_directory = get_setting("weights")
    return select_device(get_setting("device", "auto"), Path(weights_directory) if weights_directory else None)


def _open_settings() -> QSettings:
    return QSettings(str(get_data_directory() / "preferences.ini"), QSettings.Format.IniFormat)
