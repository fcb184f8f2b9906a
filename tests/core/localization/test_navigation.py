import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from core.database.reader import ReferenceView
from core.database.view_table import ViewTable
from core.geo.geodesy import EnuFrame
from core.localization.navigation import StepDirection, find_adjacent_row


def make_straight_drive(bearing, headings):
    """Return a view table of five positions 10 m apart with a view per heading, and the middle one's first view."""
    position_indexes = np.repeat(np.arange(5), len(headings))
    direction = np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])
    lat, lon = EnuFrame(-17, 180).to_geodetic(10 * (position_indexes[:, None] - 2) * direction)
    view_table = ViewTable(
        np.arange(len(position_indexes)),
        position_indexes,
        lat,
        lon,
        np.tile(np.array(headings, float), 5) % 360,
        lat * np.nan,
    )
    row = 2 * len(headings)
    return view_table, ReferenceView(row, 2, "", lat[row], lon[row], headings[0], None, None, 0, 0, None)


@given(st.floats(0, 360), st.sampled_from([(0, 3), (90, 3), (180, 1), (None, 3)]))
def test_adjacent_row_follows_street_for_any_camera_heading(bearing, case):
    turn, expected_row = case
    view_table, reference = make_straight_drive(bearing, [None if turn is None else bearing + turn])
    assert [
        find_adjacent_row(view_table, reference, step)
        for step in (StepDirection.FORWARD, StepDirection.BACK, StepDirection.LEFT)
    ] == [expected_row, 4 - expected_row, None]


@given(st.floats(0, 360))
def test_adjacent_row_rotates_within_panorama_and_keeps_heading_along_street(bearing):
    view_table, reference = make_straight_drive(bearing, [bearing + 45 * view for view in range(8)])
    assert [
        find_adjacent_row(view_table, reference, step)
        for step in (StepDirection.RIGHT, StepDirection.LEFT, StepDirection.FORWARD)
    ] == [17, 23, 24]
