"""Conversion of magnetic headings to true headings, with the World Magnetic Model (WMM)."""

from dataclasses import replace
from datetime import datetime
from functools import lru_cache

from pygeomag import GeoMag

from core.common.parsing import normalize_heading
from core.geo.coordinates import get_position_error
from core.sources.record import ImageRecord

FIRST_MODEL_YEAR, LAST_MODEL_YEAR = 2010, 2029
MAX_EXTRAPOLATION_YEARS = 15


def compute_declination(lat: float, lon: float, date: datetime | None = None) -> float:
    """Return the angle from true north to magnetic north in degrees, positive eastward. `date` defaults to today."""
    date = date or datetime.now()
    return _evaluate_model(round(lat, 1), round(lon, 1), date.year + (date.month - 0.5) / 12)


def convert_magnetic_heading(heading: float, lat: float, lon: float, date: datetime | None = None) -> float:
    """Return the true heading in [0, 360) for a magnetic `heading` in degrees, measured at `lat`, `lon` on `date`."""
    return normalize_heading(heading + compute_declination(lat, lon, date))


def apply_declination(record: ImageRecord) -> ImageRecord:
    """Return `record` with `heading` computed from `magnetic_heading`, if it has a position and no true heading."""
    lat, lon, heading = record.lat, record.lon, record.magnetic_heading
    if heading is None or record.heading is not None or lat is None or lon is None or get_position_error(lat, lon):
        return record
    return replace(record, heading=convert_magnetic_heading(heading, lat, lon, record.date), magnetic_heading=None)


@lru_cache(4096)
def _evaluate_model(lat: float, lon: float, year: float) -> float:
    model = GeoMag(base_year=min(max(year, FIRST_MODEL_YEAR), LAST_MODEL_YEAR))
    year = min(max(year, FIRST_MODEL_YEAR - MAX_EXTRAPOLATION_YEARS), LAST_MODEL_YEAR + MAX_EXTRAPOLATION_YEARS)
    return model.calculate(lat, lon, 0, year, allow_date_outside_lifespan=True).d
