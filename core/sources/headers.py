"""The parts of a column's header: an ExifTool group, a name, and qualifiers such as a unit or a hemisphere."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from core.common.parsing import ANGLE_UNITS
from core.sources.source import ColumnRole

# Each role's header names, in order of precedence.
_NAME_LISTS: dict[ColumnRole, str] = {
    "file": "file filepath path imagepath photopath sourcefile filename imagefile imagename image photo picture img"
    " bestand bestandsnaam datei dateiname fichier foto name label photoid",
    "lat": "lat latitude gpslatitude gpslat ylatitude decimallatitude breedtegraad breitengrad latitud",
    "lon": "lon longitude lng long gpslongitude gpslon xlongitude decimallongitude lengtegraad längengrad longitud",
    "x": "easting xeasting utmeasting utmeast utme utmx rdx xrd east x xcoord xcoordinate pointx rechtswert",
    "y": "northing ynorthing utmnorthing utmnorth utmn utmy rdy yrd north y ycoord ycoordinate pointy hochwert",
    "position": "wkt wktgeom geometry geom thegeom gpsposition gpscoordinates latlon latlng latlong latitudelongitude"
    " lonlat lnglat longlat longitudelatitude position coordinates coords geolocation location gps",
    "lat_ref": "gpslatituderef latituderef latref latitudehemisphere lathemisphere lathem latitudedirection latdir"
    " latitudens latns ns northsouth",
    "lon_ref": "gpslongituderef longituderef lonref longref lngref longitudehemisphere lonhemisphere longhemisphere"
    " lonhem longitudedirection londir longdir longitudeew lonew longew ew eastwest",
    "crs": "crs epsg srid srs",
    "datum": "gpsmapdatum mapdatum",
    "heading": "heading compassangle compassheading compass bearing azimuth gpsimgdirection imgdirection direction"
    " yaw ca",
    "heading_ref": "gpsimgdirectionref headingref headingreference bearingref azimuthref directionref northref"
    " northreference",
    "fov": "hfov horizontalfov fovh fovx horizontalfieldofview fov fieldofview",
    "date": "date datetime capturedat capturedate datetimeoriginal datetaken taken timestamp datum time",
    "credit": "credit author photographer creator artist attribution copyright",
    "licence": "licence license",
    "panorama": "panorama pano ispano ispanorama",
    "directory": "directory folder dir dirname",
}
NAMES_BY_ROLE = {role: names.split() for role, names in _NAME_LISTS.items()}
DEGREE_WORDS = frozenset({"d", "deg", "degree", "degrees"})
MINUTE_WORDS = frozenset({"m", "min", "minutes"})
SECOND_WORDS = frozenset({"s", "sec", "seconds"})

_COORDINATE_UNITS = ANGLE_UNITS | {"e7": 1e-7, "e6": 1e-6, "semicircles": 180 / 2**31}
_LENGTH_UNITS = {"m": 1.0, "metres": 1.0, "meters": 1.0, "km": 1000.0, "ft": 0.3048, "feet": 0.3048}
_LENGTH_UNITS |= dict.fromkeys(("usft", "ftus"), 1200 / 3937)
_QUALIFIERS = {*_COORDINATE_UNITS, *_LENGTH_UNITS, *MINUTE_WORDS, *SECOND_WORDS, *DEGREE_WORDS}
_QUALIFIERS |= {"n", "e", "w", "north", "south", "east", "west", "dd", "dms", "decimal", "wgs84", "in"}
_QUALIFIERS |= {"true", "t", "magnetic", "mag", "enu", "ned"}
_FORMAT_WORDS = {"yyyy", "mm", "hh", "ss", "utc", "text", "string", "unit", "units"}
_NUMERIC_NAMES = {name for role in ("lat", "lon", "x", "y", "heading", "fov") for name in NAMES_BY_ROLE[role]}
_ALL_NAMES = {name for names in NAMES_BY_ROLE.values() for name in names}


@dataclass(frozen=True)
class Header:
    group: str  # "exif" in ExifTool's "EXIF:GPSLatitude".
    name: str  # In lower case, without punctuation.
    qualifiers: frozenset[str]

    @property
    def degrees_per_unit(self) -> float | None:
        """The size of the angular unit that the header states, if any."""
        return next((size for unit, size in _COORDINATE_UNITS.items() if unit in self.qualifiers), None)

    @property
    def metres_per_unit(self) -> float | None:
        """The size of the linear unit that the header states, if any."""
        size = next((size for unit, size in _LENGTH_UNITS.items() if unit in self.qualifiers), None)
        is_survey_foot = size and math.isclose(size, 0.3048) and self.qualifiers & {"us", "survey"}
        return _LENGTH_UNITS["usft"] if is_survey_foot else size

    @property
    def is_magnetic(self) -> bool:
        return bool(self.qualifiers & {"m", "mag", "magnetic"})

    @property
    def is_south_or_west(self) -> bool:
        """Whether positive values lie south or west, as in "Longitude (°W)" but not in "Longitude (W negative)"."""
        qualifiers = self.qualifiers - {"s"} if self.qualifiers & MINUTE_WORDS else self.qualifiers
        is_signed = qualifiers & {"n", "e", "north", "east", "negative", "neg", "minus"}
        return bool(qualifiers & {"s", "w", "south", "west"}) and not is_signed


@lru_cache(4096)
def parse_header(text: str) -> Header:
    """Return the parts of a header such as "Composite:GPSLatitude", "Longitude (°W)" or "heading_rad"."""
    text = text[:100].strip()
    prefix = re.match(r"([\w-]+):(?:[\w-]+:)*(?=\w)", text)
    group, text = (prefix[1].lower(), text[prefix.end() :]) if prefix else ("", text)
    name_text, *bracket_texts = re.split(r"[(\[]", text.replace("°", " deg "), maxsplit=1)
    words = _split_words(name_text)
    qualifiers = set(_split_words(re.sub(r"(?<!\w)[-−]", " negative ", "".join(bracket_texts))))
    name = "".join(words)
    if name not in _ALL_NAMES:
        while len(words) > 1 and "".join(words) not in _ALL_NAMES and _QUALIFIERS & {words[0], words[-1]}:
            qualifiers.add(words.pop(-1 if words[-1] in _QUALIFIERS else 0))
        name = "".join(words) if "".join(words) in _NUMERIC_NAMES else name
    return Header(group, name, frozenset(qualifiers))


def is_unit_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` state nothing but units and formats, as a second header row does."""
    return all(set(_split_words(cell[:100])) <= _QUALIFIERS | _FORMAT_WORDS for cell in cells)


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[A-Za-z][a-z]{2})(?=[A-Z])", " ", text).lower())
