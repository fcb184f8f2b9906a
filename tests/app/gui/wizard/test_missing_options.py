"""A missing track or clock option returns the wizard to the field that supplies it."""

import pytest
from PySide6.QtCore import Qt

from app.gui.window.database_actions import DatabaseActions
from tests.support.gui_driver import wait_until_idle


@pytest.mark.parametrize(
    ("source", "track", "option", "value", "expected_lat"),
    [
        ("timelapse-video/timelapse.mp4", "track.gpx", "speedup", "10", 55.692515),
        ("video-local-clock/drive.mp4", "track.gpx", "clock_offset", "+2:00", 55.690101),
        ("gpx-variants/photos", "local-time-long.gpx", "track_offset", "+2:00", 55.692695),
        ("gpx-variants/photos", "two-tracks.gpx", "track_number", "1", 55.692695),
    ],
)
def test_missing_option_focuses_field_and_accepts_value(
    qtbot, window, shared_data, source, track, option, value, expected_lat
):
    actions = window.findChild(DatabaseActions)
    actions.new_action.trigger()
    wizard, path = actions.wizard, shared_data / "cases" / source
    page = wizard.page
    page.add_sources([path, path.with_name(track)])
    qtbot.mouseClick(wizard.next_button, Qt.MouseButton.LeftButton)
    wait_until_idle(qtbot, window)
    field = page.forms[0].fields[option]
    assert wizard.page is page and page.error_label.isVisible() and wizard.focusWidget() is field
    field.selectAll()
    qtbot.keyClicks(field, value)
    qtbot.mouseClick(wizard.next_button, Qt.MouseButton.LeftButton)
    wait_until_idle(qtbot, window)
    assert wizard.state.previews[0].lat[-1] == pytest.approx(expected_lat, abs=1e-6)
