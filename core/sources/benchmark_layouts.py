"""Readers of visual place recognition benchmark layouts: `@` file names, dbStruct files and Mapillary SLS."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from core.common.files import MAX_BYTES, check_size
from core.common.parsing import parse_date, parse_heading, parse_number
from core.geo.coordinates import InvalidPositionError
from core.geo.crs import get_crs_transformer, get_utm_crs
from core.sources.dbstruct import read_dbstruct_fields
from core.sources.manifest import read_manifest
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import MissingOptionError, SourceConfig


def parse_at_file_name(image_path: Path, source: SourceConfig) -> ImageRecord | SkippedImage | None:
    """Return the entry that the name of `image_path` encodes, or None if the name is not in the `@` format.

    The format is @east@north@zone@letter@lat@lon@pano@tile@heading@pitch@roll@height@time@note@.jpg.
    """
    if not image_path.name.startswith("@"):
        return None
    fields = image_path.name.split("@")[:-1] + [""] * 14
    east, north, lat, lon = (parse_number(fields[index]) for index in (1, 2, 5, 6))
    if east is None or north is None:
        return None
    # UTM coordinates take precedence: the names round them to a centimetre, and degrees to about a metre.
    if crs := get_utm_crs(fields[3], fields[4]) or (source.crs if lat is None or lon is None else None):
        try:
            lat, lon = get_crs_transformer(crs).to_wgs84(east, north)
        except InvalidPositionError as error:
            return SkippedImage(image_path, str(error))
    elif lat is None or lon is None:
        raise MissingOptionError(source.path, "its file names give metres east and north, but no UTM zone", "crs")
    heading, date = parse_heading(fields[9]), parse_date(fields[13].replace("_", ""))
    return ImageRecord(image_path, lat, lon, heading, date, has_external_position=True)


def read_dbstruct(source: SourceConfig, require_positions: bool = True) -> Iterator[ImageRecord | SkippedImage]:
    """Yield the references in a dbStruct file, or its queries if `source.use_queries` is set."""
    check_size(source.path, source.path.stat().st_size, MAX_BYTES)
    if require_positions and not source.crs:
        hint = "Pittsburgh is EPSG:32617 and Tokyo is EPSG:32654"
        raise MissingOptionError(source.path, f"a dbStruct file does not name its UTM zone. {hint}", "crs")
    field_names = ("qImageFns", "utmQ") if source.use_queries else ("dbImageFns", "utmDb")
    names, utm_positions = read_dbstruct_fields(source.path, *field_names)
    root = source.image_directory or _find_image_directory(source, names)
    transformer = get_crs_transformer(source.crs) if require_positions and source.crs else None
    for name, (east, north) in zip(names, utm_positions, strict=True):
        image_path = _resolve_image_path(root, name)
        try:
            position = transformer.to_wgs84(east, north) if transformer else (None, None)
        except InvalidPositionError as error:
            yield SkippedImage(image_path, str(error))
        else:
            yield ImageRecord(image_path, position[0], position[1], panorama=False, has_external_position=True)


def _find_image_directory(source: SourceConfig, names: list[str]) -> Path:
    """Return the first conventional directory that contains any of a sample of `names`."""
    parent = source.path.parent
    roots = [parent, parent / "images", parent / ("queries_real" if source.use_queries else "database"), parent.parent]
    sample_names = names[:: len(names) // 20 + 1]
    matches = (root for root in roots if any(_resolve_image_path(root, name).exists() for name in sample_names))
    return next(matches, parent)


def is_sls_directory(directory: Path) -> bool:
    return (directory / "raw.csv").is_file() and (directory / "images").is_dir()


def read_sls_directory(directory: Path) -> Iterator[ImageRecord | SkippedImage]:
    """Yield the entries of a Mapillary Street-Level Sequences `directory`, which has raw.csv and images/."""
    manifest = SourceConfig(
        location=str(directory / "raw.csv"), columns={"file": "key"}, image_directory=directory / "images"
    )
    for entry in filter(None, read_manifest(manifest)):
        if not entry.image_path.suffix:  # No file has this key.
            entry = replace(entry, image_path=entry.image_path.with_suffix(".jpg"))
        yield (
            replace(entry, attribution="Mapillary Street-Level Sequences") if isinstance(entry, ImageRecord) else entry
        )


def _resolve_image_path(root: Path, name: str) -> Path:
    """Return `root / name`, or its .png variant if only that exists. Tokyo 24/7 lists its PNG files as .jpg."""
    path = root / name
    try:
        return path.with_suffix(".png") if not path.exists() and path.with_suffix(".png").exists() else path
    except OSError, ValueError:
        return path
