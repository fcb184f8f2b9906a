"""A reader of the tracks, routes and waypoints in a GPX file."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from defusedxml.ElementTree import iterparse

from core.common.errors import FileError, MissingFileError
from core.common.files import MAX_BYTES, MISSING_FILE_REASON, check_size
from core.common.parsing import parse_date, parse_number
from core.geo.coordinates import get_position_error
from core.geo.gps_track import GpsTrack, to_unix_time

Fixes = dict[float, tuple[float, float]]  # Latitude and longitude in degrees, by Unix time.

_POINT_TAGS = ("trkpt", "rtept", "wpt")  # In order of preference.
_LEADING_BYTES = b"\xef\xbb\xbf \t\r\n"  # A byte order mark and white space, which XML forbids before its declaration.


@dataclass(frozen=True)
class GpxFile:
    tracks: list[GpsTrack]  # In the file's order. Segments that overlap in time count as separate tracks.
    has_time_zone: bool


def read_gpx(path: Path, utc_offset: float = 0) -> GpxFile:
    """Return the file's tracks, or else its routes or waypoints. `utc_offset` applies to times without a zone."""
    groups: dict[str, list[list[Fixes]]] = {tag: [] for tag in _POINT_TAGS}  # Tracks, as lists of segments.
    open_segments: dict[str, Fixes] = defaultdict(dict)
    closed_segments: list[Fixes] = []
    tags_without_zone = set()
    try:
        if not path.is_file():
            raise MissingFileError(path, MISSING_FILE_REASON)
        check_size(path, path.stat().st_size, MAX_BYTES)
        with path.open("rb") as file:
            head = file.read(4096)
            file.seek(len(head) - len(head.lstrip(_LEADING_BYTES)))
            for _, element in iterparse(file):
                tag = element.tag.rpartition("}")[2]
                if tag in _POINT_TAGS:
                    lat, lon = parse_number(element.get("lat", "")), parse_number(element.get("lon", ""))
                    time = parse_date((element.findtext("{*}time") or "").strip())
                    if time and lat is not None and lon is not None and not get_position_error(lat, lon):
                        open_segments[tag][to_unix_time(time) - (0 if time.tzinfo else utc_offset)] = lat, lon
                        if not time.tzinfo:
                            tags_without_zone.add(tag)
                    element.clear()
                elif tag == "trkseg":
                    closed_segments.append(open_segments.pop("trkpt", {}))
                elif tag == "trk":
                    groups["trkpt"].append([*closed_segments, open_segments.pop("trkpt", {})])
                    closed_segments = []
                elif tag == "rte":
                    groups["rtept"].append([open_segments.pop("rtept", {})])
    except (SyntaxError, ValueError, LookupError, OSError) as error:
        raise FileError(path, f"it cannot be read as GPX ({error})") from None
    for tag in _POINT_TAGS:
        if tracks := [track for group in [*groups[tag], [open_segments[tag]]] for track in _join_segments(group)]:
            return GpxFile(tracks, tag not in tags_without_zone)
    raise FileError(path, "it has no points with times. A planned route has none")


def _join_segments(segments: list[Fixes]) -> list[GpsTrack]:
    """Return one track for consecutive segments, and a further track wherever a segment overlaps an earlier one."""
    joined: list[Fixes] = []
    end_time = float("inf")
    for segment in sorted(filter(None, segments), key=min):
        if min(segment) < end_time:
            joined.append({})
        joined[-1] |= segment
        end_time = max(segment)
    return list(map(GpsTrack.from_fixes, joined))
