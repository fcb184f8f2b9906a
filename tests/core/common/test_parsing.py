import cmath
import math
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.common.parsing import parse_date, parse_degrees, parse_heading, parse_number, parse_offset
from core.geo.bbox import BoundingBox


@given(st.floats(-9e6, 9e6), st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]))
def test_parse_number_accepts_any_locale(number, separators):
    text = f"{number:,.2f}".translate(dict(zip(b",.", separators, strict=True)))
    assert parse_number(text) == pytest.approx(number, abs=0.0051)


@given(st.integers(0, 179), st.integers(0, 59), st.floats(0, 59.9), st.sampled_from("NSEW"))
def test_parse_degrees_accepts_dms_notation(degrees, minutes, seconds, hemisphere):
    expected = (degrees + minutes / 60 + seconds / 3600) * (-1 if hemisphere in "SW" else 1)
    for text in (f"{degrees}°{minutes}′{seconds:.3f}″{hemisphere}", f"{hemisphere} {degrees} {minutes} {seconds:.3f}"):
        assert parse_degrees(text) == pytest.approx(expected, abs=1e-6)


@given(st.floats(-360, 720))
def test_parse_heading_normalizes_angle(degrees):
    heading = parse_heading(repr(degrees))
    assert 0 <= heading < 360
    assert cmath.rect(1, math.radians(heading)) == pytest.approx(cmath.rect(1, math.radians(degrees)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("88", 88),
        ("-90", 270),
        ("450,5", 90.5),
        ("88°", 88),
        ("88 deg", 88),
        ("88° E", 88),
        ("88°30′", 88.5),
        ("100 gon", 90),
        ("1600 mils", 90),
        ("NNW", 337.5),
        ("south west", 225),
        ("East-North-East", 67.5),
        ("N 30° W", 330),
        ("S30E", 150),
        ("S 30°30′ W", 210.5),
        ("-999", None),
        ("65535", None),
        ("88 km", None),
        ("inbound", None),
    ],
)
def test_parse_heading_notations(text, expected):
    assert parse_heading(text) == expected


def test_parse_date_and_offset_notations():
    assert parse_date("2024:05:17 10:00:00") == parse_date("20240517100000") == datetime(2024, 5, 17, 10)
    assert parse_date(1715940000000) == datetime(2024, 5, 17, 10, tzinfo=UTC)
    for text in ("17 May 2024", "May 17th, 2024", "17-may-2024", "Friday, May 17, 2024", "45429", "２０２４-05-17"):
        assert parse_date(text) == datetime(2024, 5, 17), text
    assert parse_date("0000:00:00 00:00:00") is None
    assert [parse_offset(text) for text in ("+2:00", "-0:00:30", "12.5")] == [7200, -30, 12.5]


@given(st.floats(-180, 180), st.floats(0.001, 0.2), st.floats(0.01, 0.99))
def test_bbox_tiles_cover_box_across_antimeridian(west, width, fraction):
    bbox = BoundingBox(west, 10, (west + width + 180) % 360 - 180, 10.1)
    lon = (west + fraction * width + 180) % 360 - 180
    assert bbox.contains(10.03, lon) and any(tile.contains(10.03, lon) for tile in bbox.split_into_tiles(0.05))
    assert all(0 <= tile.east - tile.west <= 0.0501 for tile in bbox.split_into_tiles(0.05))
