"""Parsing and validation of a position that is given as one string, by a user or in a table cell."""

import re

from core.common.errors import SightlineError
from core.common.parsing import abbreviate_directions, parse_degrees

NO_POSITION_REASON = "no position"
NO_FIX_REASON = "position 0, 0 means that the camera had no fix"

WKT_PREFIX = re.compile(r"(?i)(?:SRID=(\d+);)?\s*(?:MULTI)?(?:POINT|LINESTRING|POLYGON)")

# In order of precedence: semicolon, comma and space, comma, after or before a hemisphere letter, space.
_SEPARATORS = (r";", r",\s", r",", r"(?<=[NSEW])\s+(?=\d)", r"\s+(?=[NSEW] ?\d)", r"\s+")
_WKT_POINT = re.compile(
    r"(?i)(?:SRID=(\d+);)?\s*(?:MULTI)?POINT\s*(?:ZM?|M)?[\s(]+([^\s(),]+)\s+([^\s(),]+)(?:\s+[^\s(),]+){0,2}[\s)]+"
)
_MAX_LENGTH = 200


class InvalidPositionError(SightlineError):
    """One image's coordinates do not give a WGS 84 position. The message is the reason to skip that image."""


def parse_position(text: str) -> tuple[float, float]:
    """Return the latitude and longitude in `text`, in degrees. Raise SightlineError if they are invalid."""
    lat, lon = map(parse_degrees, split_position(text) or ("", ""))
    if lat is None or lon is None:
        raise SightlineError(f"{text!r} is not a position. Write latitude, longitude, such as 51.5074, -0.1278.")
    if (lat or lon) and (error_message := get_position_error(lat, lon)):
        raise SightlineError(f"The {error_message}.")
    return lat, lon


def split_position(text: str, *, longitude_first: bool = False) -> tuple[str, str] | None:
    """Return the texts of the latitude and the longitude. Hemisphere letters overrule `longitude_first`."""
    text = abbreviate_directions(text.strip(" ()\n\t")) if len(text) <= _MAX_LENGTH else ""
    for separator in _SEPARATORS:
        parts = re.split(separator, text)
        if len(parts) == 2 and all(parse_degrees(part) is not None for part in parts):
            hemisphere = get_hemisphere(parts[0])
            is_reversed = hemisphere in ("E", "W") if hemisphere else longitude_first
            return (parts[1], parts[0]) if is_reversed else (parts[0], parts[1])
    return None


def split_wkt_point(text: str) -> tuple[str, str, str] | None:
    """Return the texts of x, y and the SRID of a single point in WKT or EWKT. The SRID is empty if there is none."""
    match = _WKT_POINT.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    return (match[2], match[3], match[1] or "") if match else None


def get_hemisphere(text: str) -> str:
    """Return the letter N, S, E or W that begins or ends a coordinate, or an empty string."""
    if not (text := text.strip()) or (text[-1].isdigit() and not text[0].isalpha()):
        return ""
    text = abbreviate_directions(text)
    return next((letter for letter in (text[:1], text[-1:]) if letter in ("N", "S", "E", "W")), "")


def get_position_error(lat: float | None, lon: float | None) -> str | None:
    """Return a message that says why `lat`, `lon` is not a usable position, or None if it is usable."""
    if lat is None or lon is None:
        return NO_POSITION_REASON
    if not (abs(lat) <= 90 and abs(lon) <= 180):
        hint = "; latitude and longitude may be swapped" if abs(lon) <= 90 and abs(lat) <= 180 else ""
        return f"position {lat}, {lon} is out of range{hint}"
    if lat == 0 and lon == 0:
        return NO_FIX_REASON
    return None
