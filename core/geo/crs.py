"""Transformation from any coordinate reference system (CRS) to WGS 84 latitude and longitude."""

import math
import re
from functools import lru_cache

from core.common.errors import SightlineError
from core.geo.bbox import BoundingBox
from core.geo.coordinates import NO_FIX_REASON, InvalidPositionError

# Cities on a zone border, and whole countries, use one UTM zone beyond its area of use.
AREA_OF_USE_MARGIN_DEGREES = 6.0
_UTM_BANDS = "CDEFGHJKLMNPQRSTUVWX"


class CrsTransformer:
    """A transformer from the CRS `name`: an authority code, a PROJ string, WKT, a UTM zone or "RD"."""

    def __init__(self, name: str) -> None:
        from pyproj import CRS, Transformer
        from pyproj.exceptions import ProjError

        name = " ".join(name.split())
        name = "EPSG:28992" if name.lower() in ("rd", "rd new", "rijksdriehoek") else name
        if utm := re.fullmatch(r"(?i)UTM ?(?:zone ?)?(\d\d?) ?([A-Z]|north|south)", name):
            if utm[2].upper() == "S":
                raise SightlineError(
                    f"In {name!r}, S may mean south or a northern band. Write UTM {utm[1]} south or north"
                )
            name = get_utm_crs(utm[1], {"north": "N", "south": "M"}.get(utm[2].lower(), utm[2])) or name
        try:
            # PROJ also matches names approximately, and would resolve "foo" to Amersfoort.
            if not (name.isdigit() or any(sign in name for sign in ":=[/") or name.upper() in ("WGS84", "WGS 84")):
                raise ProjError(name)
            crs = CRS.from_user_input(int(name) if name.isdigit() else name)
            if not (crs.is_geographic or crs.is_projected):
                raise ProjError(name)
            self._transformer = Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except ProjError, ValueError:
            raise SightlineError(f"{name[:80]!r} is not a coordinate system. Give a code such as EPSG:32633") from None
        self.name = crs.name
        self.is_projected = crs.is_projected
        self._metres_per_unit = crs.axis_info[0].unit_conversion_factor if crs.axis_info else 1
        self._area_of_use = (
            _expand_bbox(BoundingBox(*crs.area_of_use.bounds)) if crs.area_of_use and self.is_projected else None
        )

    def get_scale(self, metres_per_unit: float | None) -> float:
        """Return the factor from a unit of `metres_per_unit` to the CRS's unit. All kinds of foot count as equal."""
        scale = metres_per_unit / self._metres_per_unit if metres_per_unit else 1
        return 1 if math.isclose(scale, 1, rel_tol=1e-4) else scale

    def to_wgs84(self, x: float, y: float) -> tuple[float, float]:
        """Return latitude and longitude for easting `x` and northing `y`, in the CRS's unit.

        Raise InvalidPositionError for 0, 0 and for a point outside the CRS's area of use.
        """
        if x == 0 and y == 0:
            raise InvalidPositionError(NO_FIX_REASON)
        lon, lat = self._transformer.transform(x, y)
        if not math.isfinite(lat + lon) or (self._area_of_use and not self._area_of_use.contains(lat, lon)):
            raise InvalidPositionError(
                f"{x:.10g}, {y:.10g} lies outside {self.name}; the system may be wrong, or the two swapped"
            )
        return lat, lon


@lru_cache(128)
def get_crs_transformer(name: str) -> CrsTransformer:
    return CrsTransformer(name)


def is_local_crs(wkt: str) -> bool:
    """Return whether `wkt` is a placeholder, which programs write for coordinates of unknown origin."""
    return wkt.startswith(("LOCAL_CS", "ENGCRS")) or "undefined" in wkt[:40].lower()


def get_utm_crs(zone_number: str, band: str) -> str | None:
    """Return the EPSG code of a UTM zone, or None. `band` is a latitude band, not a hemisphere: 54S is Tokyo."""
    if not (
        zone_number.isdecimal()
        and len(zone_number) < 3
        and 1 <= int(zone_number) <= 60
        and band.upper() in set(_UTM_BANDS)
    ):
        return None
    return f"EPSG:{(32600 if band.upper() >= 'N' else 32700) + int(zone_number)}"


def _expand_bbox(bbox: BoundingBox) -> BoundingBox:
    # Latitude gets a margin too, because a UTM zone ends at the equator and a city may span it.
    west, east = (
        (bbox.west - AREA_OF_USE_MARGIN_DEGREES + 180) % 360 - 180,
        (bbox.east + AREA_OF_USE_MARGIN_DEGREES + 180) % 360 - 180,
    )
    west, east = (west, east) if bbox.width + 2 * AREA_OF_USE_MARGIN_DEGREES < 360 else (-180, 180)
    return BoundingBox(west, bbox.south - AREA_OF_USE_MARGIN_DEGREES, east, bbox.north + AREA_OF_USE_MARGIN_DEGREES)
