"""Parsers of numbers, angles, headings and dates in the notations of spreadsheets, cameras and GPS loggers."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from core.common.errors import SightlineError

BLANK_TEXTS = frozenset({"", "-", "–", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?"})
# The size of each unit in degrees. A mil is NATO's, a 6400th of a turn.
ANGLE_UNITS = {
    **dict.fromkeys(("deg", "degree", "degrees"), 1.0),
    **dict.fromkeys(("rad", "radian", "radians"), 180 / math.pi),
    **dict.fromkeys(("gon", "gons", "grads", "gradians"), 0.9),
    **dict.fromkeys(("mil", "mils"), 360 / 6400),
    "mrad": 0.18 / math.pi,
    "cdeg": 0.01,
}

_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]{1,30})?")
_GROUPED_NUMBER = re.compile(r"[+-]?\d{1,3}([.,])\d{3}(?:\1\d{3})+|[+-]?\d{1,3}([.,])\d{3}(?:\2\d{3})*(?!\2)[.,]\d*")
_ANGLE_PART = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([NSEW+-]?) *{_ANGLE_PART} *(?:°|º|DEG)?(?:(?<!\d)[ :]*|[ :]+|(?![\d.,]))"
    rf"(?:{_ANGLE_PART} *['′’]?(?:(?<!\d)[ :]*|[ :]+|(?![\d.,]))(?:{_ANGLE_PART} *(?:\"|″|”|'')?)?)? *([NSEW]?)"
)
_COMPASS_POINTS = ["N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW"]
_DIRECTION = re.compile("NORTH|SOUTH|EAST|WEST")
_QUADRANT_BEARING = re.compile(r"([NS]) ?(\d[^A-Z]*?) ?([EW])")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME_DATES = [
    re.compile(rf"(?i)(?:[a-z]+,? )?{first}[ .-]+{second}[ ,.-]+(?P<year>\d{{4}})(?!\d)")
    for first, second in ((_DAY, _MONTH), (_MONTH, _DAY))
]
_FULLWIDTH_TO_ASCII = {0xFEE0 + code: code for code in range(0x21, 0x7F)}
_MAX_LENGTH = 60


def parse_number(text: str) -> float | None:
    """Return the finite number in `text`, or None. The decimal separator is a point or a comma.

    A separator is read as digit grouping only where it cannot be a decimal separator.
    """
    if _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", _normalize_text(text))
    if grouped := _GROUPED_NUMBER.fullmatch(text):
        text = text.replace(grouped[1] or grouped[2], "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def parse_degrees(text: str) -> float | None:
    """Return signed degrees, or None, from decimal degrees or DMS notation with a sign or a hemisphere letter."""
    if (number := parse_number(text)) is not None:
        return number
    match = _ANGLE.fullmatch(abbreviate_directions(_normalize_text(text)))
    if not match or (match[1] and match[5]):
        return None
    degrees, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.group(2, 3, 4))
    if minutes > 60 or seconds > 60:
        return None
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if (match[1] or match[5]) in ("-", "S", "W") else 1)


def abbreviate_directions(text: str) -> str:
    """Return `text` in upper case, with "north" as N, and so on."""
    return _DIRECTION.sub(lambda word: word[0][0], text.upper())


def parse_angle(text: str, degrees_per_unit: float = 1) -> float | None:
    """Return the angle in `text` in degrees, or None. A unit after the number overrides `degrees_per_unit`."""
    if (number := parse_number(text)) is not None:
        return number * degrees_per_unit
    match = re.fullmatch(r"([^a-z°º]+?) ?(?:[°º]|([a-z]+)\.?)", _normalize_text(text).lower())
    if match and (number := parse_number(match[1])) is not None and (unit := ANGLE_UNITS.get(match[2] or "deg")):
        return number * unit
    return parse_degrees(text) if re.search(r"[°º]|deg", text) else None


def parse_heading(text: str, degrees_per_unit: float = 1) -> float | None:
    """Return compass degrees from an angle, a compass point ("NE", "north-east") or a quadrant bearing ("S 30° W").

    Loggers write numbers such as -999 for unknown.
    """
    if (degrees := parse_number(text)) is not None:
        degrees = degrees * degrees_per_unit if degrees not in (-999, -9999) else None
    elif (point := re.sub(r"[\s._-]", "", text := abbreviate_directions(_normalize_text(text)))) in _COMPASS_POINTS:
        degrees = 22.5 * _COMPASS_POINTS.index(point)
    elif bearing := _QUADRANT_BEARING.fullmatch(text):
        if (degrees := parse_angle(bearing[2])) is not None:
            degrees *= 1 if bearing[1] + bearing[3] in ("NE", "SW") else -1
            degrees += 180 * (bearing[1] == "S")
    else:
        degrees = parse_angle(re.sub(r"(?<=[\d°º ])\(?[NSEW]{1,3}\)?$", "", text).lower(), degrees_per_unit)
    return normalize_heading(degrees) if degrees is not None and -360 <= degrees <= 720 else None


def normalize_heading(degrees: float) -> float:
    """Return `degrees` wrapped into [0, 360)."""
    return degrees % 360 % 360  # For a tiny negative angle, the first modulo rounds up to 360.


def parse_date(value: object) -> datetime | None:
    """Return the date in `value`, or None if it is invalid.

    The formats are year-first (ISO 8601, EXIF or digits only), an English month name, a spreadsheet serial number, and
    Unix time in seconds or milliseconds.
    """
    text = _normalize_text(str(value or ""))
    try:
        if fields := next(filter(None, (pattern.match(text) for pattern in _MONTH_NAME_DATES)), None):
            text = f"{fields['year']}-{_MONTHS.index(fields['month'].lower()) + 1}-{fields['day']}"
        if re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", text):
            return datetime(1899, 12, 30) + timedelta(seconds=round(86400 * float(text.replace(",", "."))))
        if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{12,13}", text) and not re.fullmatch(r"(19|20)\d{10}", text):
            return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
        if year_month_match := re.fullmatch(r"(\d{4})(?:-?(\d\d))?", text):
            date = datetime(int(year_month_match[1]), int(year_month_match[2] or 1), 1)
        else:
            text = re.sub(
                r"^(\d{4})[:/.-](\d\d?)[:/.-](\d\d?)", lambda ymd: f"{ymd[1]}-{ymd[2]:0>2}-{ymd[3]:0>2}", text
            )
            date = datetime.fromisoformat(re.sub(r"^(\d{8})(?=\d)", r"\1T", text).replace(" UTC", "Z"))
    except ValueError, OverflowError, OSError:
        return None
    return date if 1820 < date.year < 2200 else None


def parse_offset(text: str) -> float:
    """Return the clock offset in seconds from H:MM, H:MM:SS or a number of seconds."""
    if match := re.fullmatch(r"([+-]?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", _normalize_text(text)):
        return (int(match[2]) * 3600 + int(match[3]) * 60 + float(match[4] or 0)) * (-1 if match[1] == "-" else 1)
    if (seconds := parse_number(text)) is None:
        raise SightlineError(f"{text!r} is not a clock offset. Write it as +2:00, -0:00:30 or a number of seconds.")
    return seconds


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Return the value for each name in `assignments`, which are NAME=VALUE strings. Without "=", the value is ""."""
    return dict(assignment.partition("=")[::2] for assignment in assignments)


def is_blank(text: str) -> bool:
    return text.lower() in BLANK_TEXTS


def format_cell(value: object) -> str:
    """Return `value` as cell text. A float gets 10 decimals or none, so it cannot be misread as grouped digits."""
    if isinstance(value, float):
        return f"{value:.10f}".removesuffix(".0000000000")
    return "" if value is None else str(value)


def _normalize_text(text: str) -> str:
    """Return `text` without padding, typographic minus signs, full-width forms or a spreadsheet's leading apostrophe.

    Text longer than `_MAX_LENGTH` gives an empty string.
    """
    if len(text) > _MAX_LENGTH:
        return ""
    text = (
        text if text.isascii() else re.sub("^[−–]", "-", text.translate(_FULLWIDTH_TO_ASCII).strip().removeprefix("'"))
    )
    return text.replace("\0", "").strip().removeprefix("'")
