"""Claims, filters and automatic orientation on the result card."""

from PIL import Image

from app.gui.results.map_toolbar import PositionDialog
from core.demo.dataset import QUERY_SPECS
from core.demo.scene import get_street_pose
from tests.support.gui_driver import drop_files, wait_until_idle

QUERY_POSE = QUERY_SPECS["evening-street"][0]


def test_claim_button_reports_outcome_and_keeps_result(window_with_town_result, qtbot):
    window = window_with_town_result
    headline = window.result_card.headline_label.text()
    for pose, expected in ((get_street_pose(3, 150), "is contradicted"), (QUERY_POSE, "is supported")):
        window.map_toolbar.claim_action.trigger()
        dialog = next(dialog for dialog in window.findChildren(PositionDialog) if dialog.isVisible())
        dialog.position_edit.setText("{}, {}".format(*pose.position))
        dialog.buttons.accepted.emit()
        wait_until_idle(qtbot, window)
        assert expected in window.result_card.claim_labels["user"].text()
        assert window.result_card.headline_label.text() == headline


def test_excluding_filter_offers_whole_database(window_with_town_result, qtbot):
    window = window_with_town_result
    assert not window.result_card.clear_filter_button.isVisible()
    window.session.update_search_filter(near=get_street_pose(3, 120).position, radius_m=40)
    wait_until_idle(qtbot, window)
    assert "outside the filter" in window.result_card.reasons_label.text()
    assert window.result_card.clear_filter_button.isVisible()
    window.result_card.clear_filter_button.click()
    wait_until_idle(qtbot, window)
    assert window.result_card.verdict_label.text() == "Confident"


def test_automatic_rotation_is_stated_and_can_be_undone(window_with_database, qtbot, town_query_paths, tmp_path):
    window = window_with_database
    Image.open(town_query_paths["evening-street"]).rotate(90, expand=True).save(tmp_path / "sideways.png")
    drop_files(window, tmp_path / "sideways.png")
    wait_until_idle(qtbot, window)
    assert "turned 90° clockwise" in window.result_card.reasons_label.text()
    window.result_card.keep_orientation_button.click()
    wait_until_idle(qtbot, window)
    assert "turned" not in window.result_card.reasons_label.text()
    assert window.result_card.verdict_label.text() != "Confident"
