"""Position, heading, date and attribution of an image, from its sidecars, EXIF and XMP in that order of precedence."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from core.common.parsing import normalize_heading, parse_date, parse_degrees
from core.geo.coordinates import InvalidPositionError, get_position_error
from core.geo.datum import convert_to_wgs84
from core.imaging.decode import open_image
from core.imaging.equirectangular import parse_gpano_extent
from core.imaging.xmp import parse_metadata_number, read_xmp
from core.sources.declination import apply_declination
from core.sources.record import ImageRecord, format_attribution
from core.sources.sidecars import read_sidecars

Tags = Mapping[int, Any]
Properties = Mapping[str, Any]  # By XMP property name, which for GPS tags is also the EXIF tag name.

MAX_ZONE_OFFSET = timedelta(hours=15)
_DJI_POSITION_NAMES = (("GpsLatitude", "GpsLongitude"), ("GpsLatitude", "GpsLongtitude"), ("Latitude", "Longitude"))


@dataclass(frozen=True)
class _Position:
    lat: float | None = None
    lon: float | None = None
    error: str | None = None


def read_metadata(path: Path) -> ImageRecord:
    """Return the record that the metadata of the image at `path` describes. The position is not validated."""
    with open_image(path) as image:
        main_tags, gps, exif_tags = _read_exif_tags(image)
        embedded_xmp = read_xmp(image)
        extent = parse_gpano_extent(embedded_xmp, *image.size)
    sidecars = read_sidecars(path)
    xmp = {**embedded_xmp, **sidecars.xmp}
    candidates = [
        _Position(error=sidecars.error),
        _read_position(sidecars.xmp),
        _Position(*sidecars.takeout_position or ()),
        _read_exif_position(gps),
        _read_position(embedded_xmp),
    ]
    position = candidates[0] if sidecars.error else min(candidates, key=_rank_position)
    heading, is_magnetic = next(_read_headings(sidecars.xmp, gps, embedded_xmp), (None, False))
    pose_heading = parse_metadata_number(xmp.get("PoseHeadingDegrees"))
    # Cameras without a compass write a pose of exactly 0.
    if extent and pose_heading is not None and (pose_heading != 0 or (heading is None and Base.Make not in main_tags)):
        heading, is_magnetic = normalize_heading(pose_heading + extent.center), False
    date = parse_date(sidecars.xmp.get("DateTimeOriginal")) or _read_capture_time(exif_tags, xmp)
    utc_time = _read_gps_time(gps, xmp) or sidecars.takeout_time
    if utc_time and (date is None or abs(date.replace(tzinfo=UTC) - utc_time) > MAX_ZONE_OFFSET):
        date = utc_time  # The camera's clock was not set.
    author = _decode_text(main_tags.get(Base.Artist)) or xmp.get("creator")
    rights = _decode_text(main_tags.get(Base.Copyright)) or xmp.get("rights")
    record = ImageRecord(
        image_path=path,
        lat=position.lat,
        lon=position.lon,
        heading=None if is_magnetic else heading,
        date=date,
        attribution=format_attribution(author, rights, xmp.get("UsageTerms")),
        panorama=True if extent else None,
        magnetic_heading=heading if is_magnetic else None,
        utc_time=utc_time,
        position_error=position.error,
    )
    return apply_declination(record)


def _read_exif_tags(image: Image.Image) -> tuple[Tags, Properties, Tags]:
    """Return the readable tags of IFD0, the GPS IFD and the Exif IFD. Damaged metadata raises no exception."""
    main_tags: Tags = {}
    gps: Properties = {}
    exif_tags: Tags = {}
    with suppress(Exception):
        exif = image.getexif()
        main_tags = {tag: exif[tag] for tag in (Base.Make, Base.Artist, Base.Copyright) if tag in exif}
        gps = {GPS(tag).name: value for tag, value in exif.get_ifd(IFD.GPSInfo).items() if tag in GPS}
        exif_tags = exif.get_ifd(IFD.Exif)
    return main_tags, gps, exif_tags


def _rank_position(position: _Position) -> tuple[bool, bool]:
    """Return a sort key that puts valid positions first, and then those whose problem has a specific cause."""
    return bool(get_position_error(position.lat, position.lon)), position == _Position()


def _read_exif_position(gps: Properties) -> _Position:
    if _decode_text(gps.get("GPSStatus")) == "V":  # Void: the receiver had lost its fix, and this is an older one.
        return _Position()
    position = _read_position(gps)
    for name, degrees in (("GPSLatitude", position.lat), ("GPSLongitude", position.lon)):
        if degrees and degrees > 0 and not _decode_text(gps.get(f"{name}Ref")):  # EXIF coordinates are unsigned.
            return _Position(error=f"its EXIF has no {name}Ref, so the hemisphere is unknown")
    return position


def _read_position(properties: Properties) -> _Position:
    for names in (("GPSLatitude", "GPSLongitude"), *_DJI_POSITION_NAMES):
        lat, lon = (_parse_sexagesimal(properties.get(name), properties.get(f"{name}Ref")) for name in names)
        if lat is None or lon is None:
            continue
        if get_position_error(lat, lon):
            return _Position(lat, lon)
        try:
            return _Position(*convert_to_wgs84(lat, lon, _decode_text(properties.get("GPSMapDatum"))))
        except InvalidPositionError as error:
            return _Position(error=str(error))
    return _Position()


def _parse_sexagesimal(value: Any, hemisphere: Any) -> float | None:
    """Return signed degrees or hours from a number, a string or a tuple of up to three sexagesimal parts."""
    if isinstance(value, str):  # XMP has commas between degrees, minutes and seconds, or EXIF's fractions.
        value = tuple(re.split(r"[ ,]+", value)) if "/" in value else parse_degrees(re.sub(", ?", ":", value))
    parts = list(value[:3]) if isinstance(value, tuple) else [value]
    if len(parts) == 3 and getattr(parts[2], "numerator", None) == 0 and parse_metadata_number(parts[1]):
        parts[2] = 0  # Some cameras give decimal minutes, and 0/0 seconds.
    numbers = [parsed for parsed in map(parse_metadata_number, parts) if parsed is not None]
    if not numbers or len(numbers) < len(parts):
        return None
    magnitude = sum(abs(part) / 60**index for index, part in enumerate(numbers))
    return -magnitude if numbers[0] < 0 or _decode_text(hemisphere).upper().startswith(("S", "W")) else magnitude


def _read_headings(*layers: Properties) -> Iterator[tuple[float, bool]]:
    """Yield headings in degrees, best first, each with whether it is magnetic. Direction of travel comes last."""
    for name in ("GPSImgDirection", "GimbalYawDegree", "FlightYawDegree", "GPSTrack"):
        for properties in layers:
            heading = parse_metadata_number(properties.get(name))
            # Some DJI drones write a gimbal yaw of exactly 0 in every photo. A receiver at rest has no course.
            is_placeholder = name == "GimbalYawDegree" and heading == 0 and "FlightYawDegree" in properties
            is_stationary = name == "GPSTrack" and parse_metadata_number(properties.get("GPSSpeed")) == 0
            if heading is not None and not is_placeholder and not is_stationary:
                yield normalize_heading(heading), _decode_text(properties.get(f"{name}Ref")).upper().startswith("M")


def _read_gps_time(gps: Properties, xmp: Properties) -> datetime | None:
    """Return the time of the GPS fix, which is UTC."""
    if _decode_text(gps.get("GPSStatus")) == "V":
        return None
    date, time_stamp = parse_date(_decode_text(gps.get("GPSDateStamp"))), gps.get("GPSTimeStamp")
    hours = _parse_sexagesimal(time_stamp, None) if isinstance(time_stamp, tuple) else None
    if date and hours is not None and 0 <= hours < 24:
        time: datetime | None = date + timedelta(milliseconds=round(hours * 3_600_000))
    else:
        time = parse_date(xmp.get("GPSTimeStamp"))
    # A receiver without a fix reports its epoch, 1970 or 1980.
    return time.replace(tzinfo=time.tzinfo or UTC) if time and time.year > 1990 else None


def _read_capture_time(exif_tags: Tags, xmp: Mapping[str, str]) -> datetime | None:
    """Return the capture time by the camera's clock, with a time zone if the file states one."""
    timestamp, fraction = (
        _decode_text(exif_tags.get(Base.DateTimeOriginal)),
        _decode_text(exif_tags.get(Base.SubsecTimeOriginal)),
    )
    full_timestamp = f"{timestamp}.{fraction or 0}{_decode_text(exif_tags.get(Base.OffsetTimeOriginal))}"
    xmp_dates = (xmp.get(name) for name in ("DateTimeOriginal", "DateCreated", "CreateDate"))
    return next(
        filter(None, map(parse_date, (full_timestamp, timestamp, exif_tags.get(Base.DateTimeDigitized), *xmp_dates))),
        None,
    )


def _decode_text(value: Any) -> str:
    """Return an EXIF string decoded as UTF-8, its usual encoding. It is nominally ASCII, and Pillow reads Latin-1."""
    raw = value.encode("latin-1", "replace") if isinstance(value, str) else value if isinstance(value, bytes) else b""
    return raw.decode(errors="replace").strip("\0 ")
