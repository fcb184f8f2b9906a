import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from core.common.errors import SightlineError
from core.geo.coordinates import parse_position
from core.geo.geodesy import (
    EnuFrame,
    compute_distance_m,
    compute_heading_difference,
    ecef_to_geodetic,
    geodetic_to_ecef,
)

latitudes, longitudes, bearings = st.floats(-85, 85), st.floats(-180, 180), st.floats(0, 360)


@given(latitudes, longitudes, bearings, st.floats(0, 20_000))
def test_distance_matches_geodesic(lat, lon, bearing, metres):
    end_lon, end_lat, _ = Geod(ellps="WGS84").fwd(lon, lat, bearing, metres)
    assert compute_distance_m(lat, lon, end_lat, end_lon) == pytest.approx(metres, abs=0.01)


@given(latitudes, longitudes)
def test_ecef_round_trip(lat, lon):
    assert compute_distance_m(*ecef_to_geodetic(geodetic_to_ecef(lat, lon)), lat, lon) < 1e-3


@given(latitudes, longitudes, bearings)
def test_enu_frame_axes_point_east_and_north(lat, lon, bearing):
    end_lon, end_lat, _ = Geod(ellps="WGS84").fwd(lon, lat, bearing, 500)
    expected = 500 * np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])
    frame = EnuFrame(lat, lon)
    assert frame.to_east_north(end_lat, end_lon) == pytest.approx(expected, abs=0.01)
    assert compute_distance_m(*frame.to_geodetic(expected), end_lat, end_lon) < 0.01


@given(bearings, st.floats(-179.9, 179.9), st.integers(-2, 2))
def test_heading_difference_is_shortest_rotation(heading, rotation, revolution_count):
    assert compute_heading_difference(heading + rotation + 360 * revolution_count, heading) == pytest.approx(
        rotation, abs=1e-6
    )


@given(latitudes, longitudes, st.sampled_from(["{},{}", "{}, {}", "{} {}", " ({}; {})\n"]), st.booleans())
def test_parse_position_accepts_common_separators(lat, lon, pattern, decimal_comma):
    numbers = [f"{value:.6f}" for value in (lat, lon)]
    if decimal_comma and pattern != "{},{}":
        numbers = [number.replace(".", ",") for number in numbers]
    assert parse_position(pattern.format(*numbers)) == pytest.approx((lat, lon), abs=1e-6)


@pytest.mark.parametrize("text", ["51°30'00\"N 0°07'30\"W", "0.125 W, 51.5 N"])
def test_parse_position_takes_sign_and_order_from_hemisphere_letters(text):
    assert parse_position(text) == pytest.approx((51.5, -0.125))


@pytest.mark.parametrize("text", ["", "London", "51.5", "95, 10", "nan, 3", "1, 2, 3"])
def test_parse_position_rejects_invalid_text(text):
    with pytest.raises(SightlineError, match="position"):
        parse_position(text)
