"""Conversion of positions from the geodetic datum that EXIF's GPSMapDatum names to WGS 84."""

import re
from functools import cache

from core.common.errors import SightlineError
from core.geo.coordinates import InvalidPositionError
from core.geo.crs import get_crs_transformer

# Placeholders, and datums that agree with WGS 84 within about two metres.
_WGS84_EQUIVALENT = re.compile(r"(WGS(19)?84|WORLDGEODETIC|ITRF|ETRS|GRS80|RTK).*|WGS|GPS|UNKNOWN|NONE|\d*")
# GPS receivers' names, as prefixes, for datums that the EPSG registry spells differently.
_EPSG_BY_PREFIX = {
    "TOKYO": "4301",
    "EUROPEAN1950": "4230",
    "NAD27": "4267",
    "NAD1927": "4267",
    "OSGB": "4277",
    "ORDSRVYGB": "4277",
    "POTSDAM": "4314",
}


def convert_to_wgs84(lat: float, lon: float, datum: str) -> tuple[float, float]:
    """Return the WGS 84 latitude and longitude of a position in `datum`.

    Raise InvalidPositionError if the datum is unknown or the position cannot be converted.
    """
    name = _normalize_name(datum)
    if _WGS84_EQUIVALENT.fullmatch(name):
        return lat, lon
    alias = next((code for prefix, code in _EPSG_BY_PREFIX.items() if name.startswith(prefix)), None)
    if not (code := _load_epsg_codes().get(name, alias)):
        raise InvalidPositionError(f"its GPSMapDatum {datum[:40]!r} cannot be converted to WGS 84")
    try:
        transformer = get_crs_transformer(f"EPSG:{code}")
    except SightlineError as error:
        raise InvalidPositionError(str(error)) from None
    return transformer.to_wgs84(lon, lat)


def _normalize_name(name: str) -> str:
    return re.sub(r"[^A-Z0-9+]", "", name.upper())


@cache
def _load_epsg_codes() -> dict[str, str]:
    from pyproj.database import query_crs_info
    from pyproj.enums import PJType

    crs_infos = query_crs_info("EPSG", PJType.GEOGRAPHIC_2D_CRS)
    return {
        key: crs_info.code for crs_info in crs_infos for key in (_normalize_name(crs_info.name), f"EPSG{crs_info.code}")
    }
