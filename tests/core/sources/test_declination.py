from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.sources.declination import compute_declination, convert_magnetic_heading


@pytest.mark.parametrize(
    ("lat", "lon", "year", "expected"),
    [(80, 0, 2025, 1.28), (0, 120, 2025, -0.16), (-80, -120, 2025, 68.78), (80, 0, 2020, -1.28)],
)
def test_declination_matches_wmm_test_values(lat, lon, year, expected):
    assert compute_declination(lat, lon, datetime(year, 1, 1)) == pytest.approx(expected, abs=0.05)


@given(st.floats(-720, 720), st.floats(-90, 90), st.floats(-180, 180), st.datetimes())
def test_true_heading_is_in_range_at_any_position_and_date(heading, lat, lon, date):
    assert 0 <= convert_magnetic_heading(heading, lat, lon, date) < 360
