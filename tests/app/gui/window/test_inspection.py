"""The inspector's tabs and the map's tools, on the demo town."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.gui.results.map_toolbar import DateRangeDialog, PositionDialog
from app.gui.window.main_window import MainWindow
from core.demo.dataset import QUERY_SPECS
from core.demo.scene import STEEPLE, get_street_pose
from core.export.geotag import write_geotagged_copy
from core.export.record import ExportRecord
from core.geo.geodesy import compute_distance_m
from core.localization.navigation import StepDirection
from core.sources.exif import read_metadata
from tests.support.gui_driver import (
    click_map,
    drag_mouse,
    drop_files,
    evaluate_javascript,
    get_page_point,
    set_map_viewport,
    wait_until_idle,
)

QUERY_POSE = QUERY_SPECS["evening-street"][0]


def get_ranked_view_ids(window):
    return [candidate.reference.view_id for candidate in window.session.result.candidates]


def show_whole_town(qtbot, window):
    set_map_viewport(qtbot, window.map_view, STEEPLE.position, 15.5)


def test_landmark_is_shown_mapped_ignored_and_restored(window_with_database, qtbot, town_query_paths):
    window = window_with_database
    read_page = partial(evaluate_javascript, qtbot, window.map_view)
    drop_files(window, town_query_paths["towards-the-church"])
    wait_until_idle(qtbot, window)
    window.result_card.landmark_button.click()
    tab, initial_ranking = window.inspector.landmark_tab, get_ranked_view_ids(window)
    assert window.inspector.currentWidget() is tab
    assert len(tab.canvas.panes) == len(tab.canvas.page.boxes) == 6
    assert " m from #1" in tab.canvas.panes[-1].pyramid.caption
    assert "% of its score" in tab.canvas.panes[-1].pyramid.caption
    observations, shown_ranks = window.session.result.landmarks[0].observations, set()
    for _ in range(0, len(observations), 5):
        shown_ranks |= {pane.pyramid.caption.split()[0] for pane in tab.canvas.panes[1:]}
        tab.next_page_button.click()
        wait_until_idle(qtbot, window)
    assert len(shown_ranks) == len(observations)
    assert read_page("sightline.layers.result.getLayers().filter(l => l.getLatLngs).length") >= 4
    marker = read_page("sightline.layers.result.getLayers().at(-1).getLatLng()")
    assert compute_distance_m(marker["lat"], marker["lng"], *STEEPLE.position) < 15
    tab.ignore_button.click()
    wait_until_idle(qtbot, window)
    assert get_ranked_view_ids(window) != initial_ranking
    assert any("▲" in window.candidate_list.item(index).text() for index in range(20))
    tab.undo_button.click()
    wait_until_idle(qtbot, window)
    assert get_ranked_view_ids(window) == initial_ranking


def test_crop_mask_mirror_and_rotation_repeat_search(window_with_town_result, qtbot):
    window = window_with_town_result
    tab, initial_ranking = window.inspector.edit_tab, get_ranked_view_ids(window)
    window.inspector.setCurrentWidget(tab)
    wait_until_idle(qtbot, window)

    def drag_on_original(*points):
        drag_mouse(tab.canvas, *(tab.canvas.panes[0].to_screen(*point).toPoint() for point in points))

    def wait_for_searched_view():
        wait_until_idle(qtbot, window)
        return window.session.result.views[0]

    drag_on_original((0.1, 0.1), (0.5, 0.5), (0.6, 0.9))
    assert wait_for_searched_view().image.size == pytest.approx((240, 288), abs=4)
    tab.brush_button.click()
    drag_on_original((0.2, 0.5), (0.5, 0.5))
    assert 0.05 < wait_for_searched_view().mask.mean() < 0.2
    tab.rotate_right_button.click()
    tab.mirror_button.click()
    assert wait_for_searched_view().image.size == pytest.approx((288, 240), abs=4)
    tab.reset_button.click()
    assert (wait_for_searched_view().image.size, get_ranked_view_ids(window)) == ((480, 360), initial_ranking)


def test_drawn_area_and_date_range_filter_search(window_with_town_result, qtbot):
    window = window_with_town_result
    show_whole_town(qtbot, window)
    window.map_toolbar.area_action.trigger()
    corner_poses = get_street_pose(3, 50, -20), get_street_pose(3, 150)
    corners = [get_page_point(qtbot, window.map_view, *pose.position) for pose in corner_poses]
    qtbot.wait(200)
    drag_mouse(window.map_view.focusProxy(), corners[0], (corners[0] + corners[1]) / 2, corners[1])
    qtbot.waitUntil(lambda: window.session.options.search_filter.bbox is not None)
    wait_until_idle(qtbot, window)
    assert {Path(candidate.reference.image_path).name[:7] for candidate in window.session.result.candidates} == {
        "street4"
    }
    assert window.result_card.verdict_label.text() != "Confident"
    window.map_toolbar.dates_action.trigger()
    dialog = window.findChild(DateRangeDialog)
    dialog.since_widgets[0].click()
    dialog.buttons.accepted.emit()
    wait_until_idle(qtbot, window)
    assert "No reference lies within the limits" in window.result_card.reasons_label.text()
    window.map_toolbar.clear_filter_action.trigger()
    wait_until_idle(qtbot, window)
    assert window.result_card.verdict_label.text() == "Confident"


def test_ranking_mode_and_ground_truth_update_sidebar(window_with_town_result, qtbot):
    window = window_with_town_result
    QTest.keyClick(window.sidebar.ranking_combo_box, Qt.Key.Key_Down)
    wait_until_idle(qtbot, window)
    similarities = [candidate.similarity for candidate in window.session.result.candidates]
    assert similarities == sorted(similarities, reverse=True)
    window.map_toolbar.ground_truth_action.trigger()
    dialog = window.findChild(PositionDialog)
    dialog.position_edit.setText("{}, {}".format(*QUERY_POSE.position))
    dialog.buttons.accepted.emit()
    wait_until_idle(qtbot, window)
    assert "The right reference ranks 1" in window.result_card.remarks_label.text()
    assert "m from the truth" in window.candidate_list.item(5).text()


def test_blend_tab_interpolates_query_and_aligned_candidate(window_with_database, qtbot, town_manifest, tmp_path):
    window = window_with_database
    reference = Image.open(town_manifest.with_suffix("") / "street2-108m-out.jpg")
    reference.crop((80, 10, 460, 295)).point(lambda value: 0.7 * value).save(tmp_path / "dark-crop.png")
    drop_files(window, tmp_path / "dark-crop.png")
    wait_until_idle(qtbot, window)
    window.inspector.setCurrentWidget(tab := window.inspector.blend_tab)
    wait_until_idle(qtbot, window)

    def grab_center(opacity_percent):
        tab.opacity_slider.setValue(opacity_percent)
        pixels = np.asarray(Image.fromqpixmap(tab.canvas.grab()).convert("L"), float)
        row, column = np.array(pixels.shape) // 2
        return pixels[row - 70 : row + 70, column - 90 : column + 90].ravel()

    query, blended, candidate = map(grab_center, (0, 50, 100))
    assert query.mean() / candidate.mean() == pytest.approx(0.7, abs=0.03)
    assert np.corrcoef(query, candidate)[0, 1] > 0.8
    assert blended == pytest.approx((query + candidate) / 2, abs=3)


def test_exif_position_is_tested_as_claim(window_with_database, qtbot, town_query_paths, tmp_path):
    window = window_with_database
    record = ExportRecord(town_query_paths["evening-street"], None, *get_street_pose(1, 413).position)
    write_geotagged_copy(tmp_path / "claim.jpg", record)
    drop_files(window, tmp_path / "claim.jpg")
    wait_until_idle(qtbot, window)
    text = window.result_card.claim_labels["gps"].text()
    assert any(f"GPS is contradicted: the photo matches a place {metres} m away" in text for metres in range(288, 313))


def test_step_buttons_match_adjacent_views(window_with_town_result, qtbot):
    window = window_with_town_result

    def click_step_button(direction):
        window.inspector.candidate_bar.step_buttons[direction].click()
        wait_until_idle(qtbot, window)
        comparison = window.inspector.matches_tab.comparison
        assert comparison.matches is not None
        return Path(comparison.candidate.reference.image_path).stem

    start_m = int(Path(window.session.selected_candidate.reference.image_path).stem[8:11])
    assert click_step_button(StepDirection.FORWARD) == f"street2-{start_m + 12:03}m-out"
    assert click_step_button(StepDirection.RIGHT) == f"street2-{start_m + 12:03}m-in"
    assert click_step_button(StepDirection.BACK) == f"street2-{start_m + 24:03}m-in"


def test_click_on_coverage_selects_nearest_view(window_with_database, qtbot):
    window, position = window_with_database, get_street_pose(0, 120, 2.5).position
    set_map_viewport(qtbot, window.map_view, position, 19)
    click_map(qtbot, window.map_view, *position)
    qtbot.waitUntil(lambda: window.inspector.matches_tab.comparison is not None)
    assert "street1-120m-out.jpg" in window.inspector.matches_tab.canvas.panes[0].pyramid.caption


def test_annotation_persists_across_restart_and_is_exported(window_with_town_result, qtbot, output_directory):
    window = window_with_town_result
    window.inspector.candidate_bar.reject_button.click()
    window.candidate_list.setCurrentRow(1)
    window.inspector.candidate_bar.accept_button.click()
    QTest.keyClicks(window.sidebar.note_edit, "by the <b>bakery")
    accepted_position = window.session.selected_candidate.position
    window.close()

    qtbot.addWidget(restarted := MainWindow())
    restarted.show()
    dialog = restarted.open_annotations_dialog()
    wait_until_idle(qtbot, restarted)
    dialog.search_edit.setText("BAKERY")
    dialog.open_button.click()
    wait_until_idle(qtbot, restarted)
    assert restarted.sidebar.note_edit.text() == "by the <b>bakery"
    assert "rejected" in restarted.candidate_list.item(0).text()
    assert "accepted" in restarted.candidate_list.item(1).text()
    menus = restarted.menus
    for action in (menus.position_actions[".geojson"], menus.geotag_action, menus.report_action):
        action.trigger()
        wait_until_idle(qtbot, restarted)
    (feature,) = json.loads((output_directory / "evening-street.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"][::-1] == pytest.approx(accepted_position)
    assert read_metadata(output_directory / "evening-street (geotagged).jpg").lat == pytest.approx(accepted_position[0])
    assert "by the &lt;b&gt;bakery" in (output_directory / "evening-street.html").read_text()


def test_pinned_position_applies_to_renamed_copy(window_with_town_result, qtbot, tmp_path):
    window = window_with_town_result
    show_whole_town(qtbot, window)
    window.map_toolbar.pin_action.trigger()
    click_map(qtbot, window.map_view, *STEEPLE.position)
    qtbot.waitUntil(lambda: window.annotation_state.annotation.manual_position is not None)
    drop_files(window, shutil.copy(window.session.query_path, tmp_path / "renamed.jpg"))
    wait_until_idle(qtbot, window)
    pinned = window.annotation_state.annotation.manual_position
    assert compute_distance_m(pinned.lat, pinned.lon, *STEEPLE.position) < 5
    assert window.result_card.verdict_label.text() == "You pinned"
    assert window.session.query_path == tmp_path / "renamed.jpg"
    (metres,) = re.findall(r"The search is confident of a spot (\d+) m", window.result_card.details_label.text())
    assert int(metres) == pytest.approx(compute_distance_m(*QUERY_POSE.position, *STEEPLE.position), abs=15)


def test_directory_batch_fills_table_map_and_exports(window_with_database, qtbot, town_query_paths, output_directory):
    window, tab = window_with_database, window_with_database.inspector.batch_tab
    read_page = partial(evaluate_javascript, qtbot, window.map_view)
    query_directory = shutil.copytree(town_query_paths["evening-street"].parent, output_directory / "queries")
    (query_directory / "broken.jpg").touch()
    drop_files(window, query_directory)
    wait_until_idle(qtbot, window)

    def read_column(column):
        return [tab.sort_model.index(row, column).data() for row in range(tab.sort_model.rowCount())]

    assert read_column(1) == ["Error", "Confident", "Confident", "Confident"]
    assert read_page("sightline.layers.batch.getLayers().length") == 3
    tab.table.sortByColumn(0, Qt.SortOrder.DescendingOrder)
    tab.table.selectRow(0)
    wait_until_idle(qtbot, window)
    assert window.session.result.query_path.name == read_column(0)[0] == "towards-the-church.jpg"
    searched_views = window.session.result.views
    tab.sequence_checkbox.click()
    wait_until_idle(qtbot, window)
    assert window.session.result.views is searched_views  # The open row was not localized again.
    assert read_page("sightline.layers.batch.getLayers()[0].getLatLngs().length") == 3
    for action in (window.menus.position_actions[".csv"], window.menus.batch_report_action):
        action.trigger()
        wait_until_idle(qtbot, window)
    assert len((output_directory / "positions.csv").read_text().splitlines()) == 5
    assert (output_directory / "report.html").read_text().count("<section>") == 4


def test_transform_persists_in_its_batch_row(window_with_database, qtbot, town_query_paths, output_directory):
    window, tab = window_with_database, window_with_database.inspector.batch_tab
    mirrored_path, invalid_path = output_directory / "flipped.png", output_directory / "broken.jpg"
    ImageOps.mirror(Image.open(town_query_paths["evening-street"])).save(mirrored_path)
    invalid_path.touch()
    drop_files(window, mirrored_path, town_query_paths["overcast-street"], invalid_path)
    wait_until_idle(qtbot, window)
    initial_record = window.batch.rows[0].record
    window.inspector.edit_tab.mirror_button.click()
    wait_until_idle(qtbot, window)
    assert window.batch.rows[0].record.confidence == window.session.result.confidence
    assert "was mirrored" in initial_record.reasons  # By automatic orientation, until the transform mirrors it.
    assert "was mirrored" not in window.batch.rows[0].record.reasons
    tab.table.selectRow(2)
    assert window.session.query_path is None and not window.inspector.candidate_bar.accept_button.isEnabled()
    for _ in range(2):  # Sequence mode on, then off.
        tab.sequence_checkbox.click()
        wait_until_idle(qtbot, window)
    assert window.session.query_path == mirrored_path and window.inspector.edit_tab.mirror_button.isChecked()
    assert tab.sort_model.index(0, 1).data() == "Confident"
    window.menus.batch_report_action.trigger()
    wait_until_idle(qtbot, window)
    assert re.findall(r"Edits: (\w+)", (output_directory / "report.html").read_text()) == ["mirrored", "none"]
