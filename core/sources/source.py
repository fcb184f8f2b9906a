"""The configuration of an image source: its location and the user's options for reading it."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from core.common.errors import FileError
from core.common.stored_model import StoredModel
from core.geo.bbox import BoundingBox
from core.imaging.video import MAX_SPEEDUP, VIDEO_SUFFIXES

SERVICE_NAMES = ("panoramax", "mapillary")
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm"})
GEOJSON_SUFFIXES = frozenset({".geojson", ".json"})
GIS_SUFFIXES = frozenset({".kml", ".kmz", ".gpkg", ".shp"})

SourceKind = Literal["photos", "table", "geojson", "gis", "dbstruct", "video", "service"]
ColumnRole = Literal[
    "file",
    "lat",
    "lon",
    "x",
    "y",
    "crs",
    "heading",
    "date",
    "credit",
    "licence",
    "panorama",
    "position",
    "lat_ref",
    "lon_ref",
    "heading_ref",
    "fov",
    "directory",
    "datum",
]
POSITION_ROLES: tuple[ColumnRole, ...] = ("lat", "lon", "x", "y", "position", "lat_ref", "lon_ref", "crs", "datum")


class MissingOptionError(FileError):
    """The source cannot be read until the user supplies `option`, a stored key of `SourceConfig`."""

    def __init__(self, path: Path | str, cause: str, option: str = "") -> None:
        super().__init__(path, cause)
        self.option = option


class SourceConfig(StoredModel):
    """A source's location and options. The database stores them, so that a build can resume."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    # An absolute path, or SERVICE:WEST,SOUTH,EAST,NORTH.
    location: Annotated[str, Field(alias="location")]
    crs: Annotated[str | None, Field(alias="crs")] = None
    # Column names that override the detected ones. An empty name omits its role.
    columns: Annotated[dict[ColumnRole, str], Field(alias="columns")] = {}  # noqa: RUF012  Pydantic copies the default.
    swap_axes: Annotated[bool, Field(alias="swap")] = False  # The two coordinates are exchanged.
    bbox_filter: Annotated[BoundingBox | None, Field(alias="within")] = None  # Images outside it are skipped.
    # The base directory of a manifest's relative paths.
    image_directory: Annotated[Path | None, Field(alias="images")] = None
    use_queries: Annotated[bool, Field(alias="queries")] = (
        False  # Read a benchmark's queries instead of its references.
    )
    # True or False overrides panorama detection for every image.
    panorama: Annotated[bool | None, Field(alias="panorama")] = None
    track: Annotated[Path | None, Field(alias="track")] = None
    # Which of several simultaneous tracks in the GPX file to use, from 1.
    track_number: Annotated[int | None, Field(alias="track_number", ge=1)] = None
    # Seconds that the track's times are ahead of UTC, where they have no zone.
    track_offset: Annotated[float | None, Field(alias="track_offset", ge=-86_400, le=86_400)] = None
    # Seconds of real time per second of video.
    speedup: Annotated[float | None, Field(alias="speedup", ge=0.001, le=MAX_SPEEDUP)] = None
    # Seconds that the camera's clock is ahead.
    clock_offset: Annotated[float | None, Field(alias="clock_offset", ge=-2e9, le=2e9)] = None
    video_start: Annotated[datetime | Literal["track"] | None, Field(alias="video_start")] = None
    yaw_offset: Annotated[float | None, Field(alias="facing")] = None  # Degrees clockwise from the direction of travel.
    # The minimum distance in metres between the selected images.
    spacing: Annotated[float | None, Field(alias="spacing", ge=0, le=10_000)] = None

    @classmethod
    def from_location(cls, location: str | Path | SourceConfig) -> SourceConfig:
        """Return the default configuration for `location`, a path or SERVICE:WEST,SOUTH,EAST,NORTH."""
        if isinstance(location, SourceConfig):
            return location
        service, colon, bbox_text = str(location).partition(":")
        if colon and service.lower() in SERVICE_NAMES:
            return cls(location=f"{service.lower()}:{BoundingBox.parse(bbox_text)}")
        path = str(Path(location).resolve())
        if not is_unicode(path):
            raise FileError(escape_invalid_unicode(path), INVALID_UNICODE_REASON)
        return cls(location=path)

    def with_options(self, **options: object) -> SourceConfig:
        """Return a validated copy with `options`, each named by its stored key or by its field."""
        keys = {name: key for key, name in self.get_field_names().items()}
        overrides = {keys.get(name, name): value for name, value in options.items()}
        return self.model_validate(self.model_dump(exclude_unset=True) | overrides)

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def service(self) -> str | None:
        name = self.location.partition(":")[0]
        return name if name in SERVICE_NAMES else None

    @property
    def bbox(self) -> BoundingBox:
        return BoundingBox.parse(self.location.partition(":")[2])

    @property
    def name(self) -> str:
        return f"{self.service.title()}, {self.bbox.area_km2:,.2f} km²" if self.service else self.path.name

    @property
    def kind(self) -> SourceKind:
        if self.service:
            return "service"
        suffixes: dict[SourceKind, frozenset[str]] = {
            "table": TABLE_SUFFIXES,
            "geojson": GEOJSON_SUFFIXES,
            "gis": GIS_SUFFIXES,
            "dbstruct": frozenset({".mat"}),
            "video": VIDEO_SUFFIXES,
        }
        kind = next(
            (kind for kind, kind_suffixes in suffixes.items() if self.path.suffix.lower() in kind_suffixes), None
        )
        return kind if kind and not self.path.is_dir() else "photos"


INVALID_UNICODE_REASON = "its name is not valid Unicode. Rename it"


def is_unicode(text: str) -> bool:
    return escape_invalid_unicode(text) == text


def escape_invalid_unicode(text: str) -> str:
    """Return `text` with NUL and undecodable file name bytes escaped, since SQLite and terminals reject them."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
