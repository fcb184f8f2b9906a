"""Selection of the reader for a local source, and completion of its records from each image's metadata."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from core.common.errors import FileError, MissingFileError, SightlineError
from core.geo.coordinates import get_position_error
from core.geo.crs import get_crs_transformer
from core.sources.benchmark_layouts import read_dbstruct
from core.sources.declination import apply_declination
from core.sources.directory import read_directory
from core.sources.exif import read_metadata
from core.sources.gpx_sync import geotag_from_track, read_source_gpx
from core.sources.manifest import read_manifest
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import (
    INVALID_UNICODE_REASON,
    MissingOptionError,
    SourceConfig,
    escape_invalid_unicode,
    is_unicode,
)
from core.sources.video_frames import read_video

_READERS: dict[str, Callable[[SourceConfig, bool], Iterator[ImageRecord | SkippedImage | None]]] = {
    "photos": read_directory,
    "table": read_manifest,
    "geojson": read_manifest,
    "gis": read_manifest,
    "dbstruct": read_dbstruct,
    "video": read_video,
}
_HINT_BY_UNSUPPORTED_SUFFIX = {
    ".gpx": "a track is not a source by itself. Name it as the track of a video or a photo folder",
    ".xls": "save it as xlsx or CSV first",
    ".ods": "save it as xlsx or CSV first",
    ".zip": "unpack it first",
    ".dbf": "name the .shp file that it belongs to",
}


def read_entries(source: SourceConfig, require_positions: bool = True) -> Iterator[ImageRecord | SkippedImage | None]:
    """Yield the entries of `source`, and None during long scans so that the caller can report progress or cancel."""
    check_source(source)
    entries: Iterator[ImageRecord | SkippedImage | None]
    entries = (entry and _merge_metadata(entry, source) for entry in _READERS[source.kind](source, require_positions))
    if require_positions and source.track and source.kind == "photos":
        entries = geotag_from_track(filter(None, entries), source, read_source_gpx(source))
    for entry in entries:
        yield _validate_record(entry, source, require_positions) if isinstance(entry, ImageRecord) else entry


def check_source(source: SourceConfig) -> None:
    """Raise FileError if `source` is missing, has an unsupported suffix or names an invalid CRS. No content is read."""
    if source.service:
        return
    if not source.path.exists():
        raise FileError(source.path, "no such file or folder")
    if source.path.is_file() and (hint := _HINT_BY_UNSUPPORTED_SUFFIX.get(source.path.suffix.lower())):
        raise FileError(source.path, hint)
    try:
        if source.crs:
            get_crs_transformer(source.crs)
    except SightlineError as error:
        raise MissingOptionError(source.path, str(error), "crs") from None


def _merge_metadata(entry: ImageRecord | SkippedImage, source: SourceConfig) -> ImageRecord | SkippedImage:
    """Return `entry` with its unset fields filled from the image's metadata, or a SkippedImage if it is unreadable."""
    if not is_unicode(str(entry.image_path)):
        return SkippedImage(Path(escape_invalid_unicode(str(entry.image_path))), INVALID_UNICODE_REASON)
    if isinstance(entry, SkippedImage):
        return replace(entry, reason=escape_invalid_unicode(entry.reason))
    if entry.frame is not None:
        return entry
    try:
        metadata = read_metadata(entry.image_path)
    except FileError as error:
        if isinstance(error, MissingFileError) and entry.has_external_position:
            # The listed position stays valid, and the file may be restored.
            return SkippedImage(entry.image_path, error.cause, entry.lat, entry.lon)
        return SkippedImage(entry.image_path, error.cause)
    overrides = {name: value for name, value in vars(entry).items() if value is not None}
    if source.swap_axes and source.kind == "photos" and not entry.has_external_position:
        metadata = replace(metadata, lat=metadata.lon, lon=metadata.lat)
    if entry.magnetic_heading is not None:  # It overrides the heading in the image's metadata too.
        overrides["heading"] = None
    return replace(metadata, **overrides)


def _validate_record(record: ImageRecord, source: SourceConfig, require_positions: bool) -> ImageRecord | SkippedImage:
    """Return `record` with the options of `source` applied, or a SkippedImage if its position is rejected."""
    if source.panorama is not None:
        record = replace(record, panorama=source.panorama)
    if not require_positions:
        return replace(record, lat=None, lon=None, heading=None)
    if error_message := get_position_error(record.lat, record.lon):
        lacks_position = (record.lat is None or record.lon is None) and not record.position_error
        return SkippedImage(record.image_path, record.position_error or error_message, lacks_position=lacks_position)
    if source.bbox_filter and not source.bbox_filter.contains(record.lat, record.lon):
        return SkippedImage(record.image_path, "it lies outside the chosen area")
    return apply_declination(record)


def read_source(path: Path | SourceConfig, *, require_positions: bool = True) -> Iterator[ImageRecord | SkippedImage]:
    """Return the entries of a local source. With `require_positions`, an image without a valid position is skipped."""
    source = SourceConfig.from_location(path)
    if source.service:
        raise FileError(source.location, "an imagery service can only be the source of a build")
    return filter(None, read_entries(source, require_positions))
