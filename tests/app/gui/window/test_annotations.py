"""Reopening, reporting and deleting annotations in the main window."""

import csv
import re
import shutil
from dataclasses import replace
from datetime import date

import pytest
from PIL import Image, ImageOps
from PySide6.QtGui import QGuiApplication, QImage

from app.gui.window.main_window import MainWindow
from core.annotations.store import list_annotations
from core.common import formatting
from core.common.paths import get_data_directory
from core.geo.bbox import BoundingBox
from core.imaging.transforms import MaskStroke, Region
from core.matching.types import RankingMode
from tests.support.gui_driver import drop_files, evaluate_javascript, wait_until_idle
from tests.support.released_files import DATABASE_PATH, OTHER_QUERY_PATH, QUERY_PATH, VIDEO_PATH


def open_annotations_dialog(qtbot, window):
    dialog = window.open_annotations_dialog()
    wait_until_idle(qtbot, window)
    return dialog


def write_query_report(qtbot, window, directory):
    window.menus.report_action.trigger()
    wait_until_idle(qtbot, window)
    return (directory / f"{window.session.query_path.stem}.html").read_text("utf-8")


def get_highlighted_labels(report):
    return re.findall(r'fill="#1f66e0" stroke="white"/>\s*<text[^>]*>([^<]+)<', report)


def paste_and_accept(qtbot, window):
    QGuiApplication.clipboard().setImage(QImage(str(OTHER_QUERY_PATH)))
    window.menus.paste_action.trigger()
    wait_until_idle(qtbot, window)
    window.inspector.candidate_bar.accept_button.click()
    (stored_path,) = (get_data_directory() / "pasted").iterdir()
    return stored_path


def test_reopened_annotation_restores_options_and_candidate(window_with_result, qtbot, tmp_path):
    window, session = window_with_result, window_with_result.session
    ImageOps.mirror(Image.open(QUERY_PATH)).save(tmp_path / "mirrored.png")
    drop_files(window, tmp_path / "mirrored.png")
    session.update_transform(
        mirror=True, crop=Region((0.02, 0.0, 1.0, 0.97)), strokes=(MaskStroke(((0.1, 0.9), (0.2, 0.9)), 0.02),)
    )
    session.update_search_filter(bbox=BoundingBox(-30.0, 44.9, -29.9, 45.1), since=date(2024, 1, 1))
    session.set_options(replace(session.options, ranking=RankingMode.INLIERS))
    wait_until_idle(qtbot, window)
    window.candidate_list.setCurrentRow(2)
    window.inspector.candidate_bar.accept_button.click()
    expected = session.options, session.selected_candidate.reference, session.result.confidence
    session.undo()
    window.annotation_state.set_note("A later note does not change the decision's search")
    window.close()

    qtbot.addWidget(restarted := MainWindow())
    restarted.show()
    drop_files(restarted, shutil.copy(DATABASE_PATH, tmp_path / "other.sightline"))
    open_annotations_dialog(qtbot, restarted).open_button.click()
    wait_until_idle(qtbot, restarted)
    session = restarted.session
    assert (session.options, session.selected_candidate.reference, session.result.confidence) == expected
    assert session.database.reader.path == tmp_path / "town.sightline"
    assert restarted.inspector.edit_tab.mirror_button.isChecked()
    assert restarted.inspector.candidate_bar.accept_button.isChecked()


def test_rejected_first_candidate_gives_no_position_anywhere(window_with_result, qtbot, output_directory):
    window = window_with_result
    position = window.session.result.position
    coordinates = formatting.format_coordinates(position.lat, position.lon)
    assert coordinates in write_query_report(qtbot, window, output_directory)
    window.inspector.candidate_bar.reject_button.click()
    report = write_query_report(qtbot, window, output_directory)
    assert coordinates not in report
    assert "<b>No position</b>" in report
    assert (get_highlighted_labels(report), report.count('<tr class="rejected">')) == ([], 1)
    assert (window.result_card.verdict_label.text(), window.result_card.headline_label.text()) == ("You rejected", "")
    assert not window.result_card.copy_button.isVisible()
    circle_count_script = "sightline.layers.result.getLayers().filter(l => l.getRadius).length"
    assert evaluate_javascript(qtbot, window.map_view, circle_count_script) == 0


@pytest.mark.parametrize("rank", [3, 12])
def test_report_marks_accepted_video_frame_with_its_matches(window_with_result, qtbot, output_directory, rank):
    window = window_with_result
    window.session.localize_image(VIDEO_PATH, 1.0)
    wait_until_idle(qtbot, window)
    window.candidate_list.setCurrentRow(rank - 1)
    window.inspector.candidate_bar.accept_button.click()
    accepted, first = window.session.selected_candidate, window.session.result.candidates[0]
    assert (accepted.reference.image_path == first.reference.image_path) == (rank == 3)
    report = write_query_report(qtbot, window, output_directory)
    assert get_highlighted_labels(report) == re.findall(r'<tr class="accepted">\s*<td>(\d+)', report) == [str(rank)]
    (caption,) = re.findall(rf"on the right accepted candidate {rank}: (.*)\nAbove, the (\d+) RANSAC", report)
    assert caption[0].endswith(f"drive.mp4 at {accepted.reference.frame:g} s" if rank == 3 else ".jpg")
    assert int(caption[1]) == accepted.inlier_count != first.inlier_count


def test_report_matches_accepted_view_outside_search_filter(window_with_result, qtbot, output_directory):
    window = window_with_result
    window.inspector.candidate_bar.accept_button.click()
    accepted = window.session.selected_candidate
    window.session.update_search_filter(bbox=BoundingBox(-30.1, 44.9, -29.9, 44.9999))
    wait_until_idle(qtbot, window)
    assert accepted.reference not in [candidate.reference for candidate in window.session.result.candidates]
    report = write_query_report(qtbot, window, output_directory)
    assert re.search(
        rf"on the right accepted candidate \S+: .*{accepted.reference.image_path.rpartition('/')[2]}", report
    )


def test_deleting_annotation_clears_all_batch_rows_of_query(window_with_result, qtbot, output_directory):
    window = window_with_result

    def export_decisions():
        window.menus.position_actions[".csv"].trigger()
        wait_until_idle(qtbot, window)
        with (output_directory / "positions.csv").open(encoding="utf-8-sig", newline="") as file:
            return [(row["decision"], row["note"]) for row in csv.DictReader(file)]

    drop_files(window, QUERY_PATH, OTHER_QUERY_PATH, shutil.copy(QUERY_PATH, output_directory / "renamed.jpg"))
    wait_until_idle(qtbot, window)
    window.inspector.candidate_bar.accept_button.click()
    window.annotation_state.set_note("confidential")
    assert export_decisions() == [("accepted", "confidential"), ("", ""), ("accepted", "confidential")]
    open_annotations_dialog(qtbot, window).delete_button.click()
    assert export_decisions() == [("", "")] * 3
    assert b"confidential" not in (get_data_directory() / "casebook.sqlite").read_bytes()
    assert QUERY_PATH.exists() and not window.inspector.candidate_bar.accept_button.isChecked()


@pytest.mark.parametrize("is_reopened", [False, True])
def test_deleting_annotation_deletes_stored_pasted_image(window_with_result, qtbot, is_reopened):
    window = window_with_result
    stored_path = paste_and_accept(qtbot, window)
    if is_reopened:
        open_annotations_dialog(qtbot, window).open_button.click()
    open_annotations_dialog(qtbot, window).delete_button.click()
    wait_until_idle(qtbot, window)
    assert (stored_path.exists(), list_annotations(), window.banner.isVisible()) == (False, [], False)
    assert (window.session.query_path is None) == is_reopened


def test_empty_annotation_deletes_pasted_image_when_query_closes(window_with_result, qtbot):
    window = window_with_result
    stored_path = paste_and_accept(qtbot, window)
    open_annotations_dialog(qtbot, window).open_button.click()
    wait_until_idle(qtbot, window)
    window.inspector.candidate_bar.accept_button.click()
    assert stored_path.exists()
    window.session.close_query()
    assert not stored_path.exists()


def test_export_fails_when_annotation_store_is_damaged(run_sightline, tmp_path):
    (get_data_directory() / "casebook.sqlite").write_bytes(b"damaged" * 100)
    result = run_sightline("locate", shutil.copy(DATABASE_PATH, tmp_path), QUERY_PATH, "--export", tmp_path / "out.csv")
    assert (result.exit_code, (tmp_path / "out.csv").exists()) == (1, False)
    assert "casebook.sqlite" in result.stderr
