"""The build options that a database stores: its method, settings, panorama layout and whether it has positions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from core.common.errors import FileError, SightlineError
from core.database.reader import DatabaseReader
from core.imaging.perspective import DEFAULT_LAYOUT, LAYOUTS
from core.methods.defaults import DEFAULT_METHOD

if TYPE_CHECKING:
    from core.features.device import DeviceConfig


@dataclass(frozen=True)
class BuildConfig:
    method: str = DEFAULT_METHOD
    settings: Mapping[str, Any] = field(default_factory=dict)  # Unvalidated user input, unless `is_stored`.
    has_positions: bool = True
    layout: str = DEFAULT_LAYOUT
    is_stored: bool = False  # It was read from a database, and is unchanged.

    def with_overrides(self, method: str | None, settings: Mapping[str, Any]) -> BuildConfig:
        """Return a config with `settings` merged in. A different `method` discards the current settings."""
        if method in (None, self.method):
            return replace(self, settings={**self.settings, **settings}, is_stored=False) if settings else self
        return replace(self, method=str(method), settings=settings, is_stored=False)


def read_build_config(reader: DatabaseReader) -> BuildConfig:
    layout, settings = str(reader.read_meta("layout")), reader.read_meta("settings")
    if layout not in LAYOUTS:
        raise FileError(reader.path, f"its panorama layout {layout!r} is unknown to this version of Sightline")
    if not isinstance(settings, dict):
        raise FileError(reader.path, "its settings are damaged")
    has_positions = reader.read_meta("positions") is not False
    return BuildConfig(str(reader.read_meta("method")), settings, has_positions, layout, is_stored=True)


def resolve_build_config(
    path: Path, method: str | None, settings: Mapping[str, Any], has_positions: bool | None, layout: str | None
) -> BuildConfig:
    """Return the stored config if `path` exists, and otherwise the arguments, with a default for each None."""
    if layout not in (None, *LAYOUTS):
        raise SightlineError(f"There is no panorama layout {layout!r}. Choose from: {', '.join(LAYOUTS)}.")
    if path.exists():
        return read_build_config(DatabaseReader(path))
    return BuildConfig(method or DEFAULT_METHOD, settings, has_positions is not False, layout or DEFAULT_LAYOUT)


def serialize_build_config(config: BuildConfig, device_config: DeviceConfig) -> dict[str, Any]:
    """Return `config` by key of the table `meta`, with its settings validated and their defaults filled in."""
    from core.methods.registry import create_method  # It imports torch.

    settings = config.settings
    if not config.is_stored:
        settings = create_method(config.method, settings, device_config).settings.model_dump(mode="json")
    return {"method": config.method, "settings": settings, "positions": config.has_positions, "layout": config.layout}
