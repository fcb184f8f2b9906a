"""Jobs end only when they finish or the user cancels them, and an interrupted search keeps its options."""

import shutil
from threading import Event

import pytest
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QAbstractButton

from core.common.progress import Progress
from core.imaging.transforms import Region
from tests.support.gui_driver import drop_files, wait_until_idle
from tests.support.released_files import OTHER_QUERY_PATH, QUERY_PATH, RELEASED_DIRECTORY, VIDEO_PATH


@pytest.fixture
def start_job(window):
    """Start a job as calibration does. It runs until the returned event is set, then appends its name to the list."""

    def run_until(event, name):
        while not event.wait(0.02):
            yield Progress(name)
        return name

    def start_named_job(name):
        event, results = Event(), []
        window.background_jobs.start_task(run_until(event, name), results.append)
        return event, results

    yield start_named_job
    while window.background_jobs.is_busy:
        window.background_jobs.cancel_newest()


def test_concurrent_exports_all_finish(window_with_result, qtbot, output_directory):
    window = window_with_result
    drop_files(window, QUERY_PATH, OTHER_QUERY_PATH)
    wait_until_idle(qtbot, window)
    for action in (
        window.menus.batch_report_action,
        window.menus.position_actions[".csv"],
        window.menus.position_actions[".kml"],
    ):
        action.trigger()
    wait_until_idle(qtbot, window)
    assert (output_directory / "report.html").read_text("utf-8").count("<section>") == 2
    assert (output_directory / "positions.csv").exists() and (output_directory / "positions.kml").exists()


def test_cancelling_search_leaves_background_job_running(window_with_result, qtbot, start_job):
    window = window_with_result
    event, results = start_job("Calibrating")
    QGuiApplication.clipboard().setImage(QImage(str(OTHER_QUERY_PATH)))
    with qtbot.waitSignal(window.session.query_changed, timeout=30_000):
        window.menus.paste_action.trigger()
    assert window.session.query_path.name.startswith("pasted")
    window.session.repeat_search()
    window.cancel_activity()
    qtbot.waitUntil(
        lambda: window.status_bar.stage_label.text() == "Calibrating…" and window.status_bar.cancel_button.isVisible()
    )
    event.set()
    wait_until_idle(qtbot, window)
    assert results == ["Calibrating"]


def test_cancel_stops_only_displayed_job(window, qtbot, start_job):
    (first_event, first_results), (second_event, second_results) = start_job("First"), start_job("Second")
    qtbot.waitUntil(lambda: window.status_bar.stage_label.text() == "Second…")
    window.status_bar.cancel_button.click()
    qtbot.waitUntil(lambda: window.status_bar.stage_label.text() == "First…")
    first_event.set()
    second_event.set()
    wait_until_idle(qtbot, window)
    assert (first_results, second_results, window.status_bar.cancel_button.isVisible()) == (["First"], [], False)


@pytest.mark.parametrize(("choice", "expected_results"), [("Quit when", ["Report"]), ("Stop it", [])])
def test_closing_during_job_requires_confirmation(window, qtbot, start_job, choice, expected_results):
    event, results = start_job("Report")
    assert not window.close()
    next(button for button in window.banner.findChildren(QAbstractButton) if button.text().startswith(choice)).click()
    event.set()
    qtbot.waitUntil(lambda: not window.isVisible())
    assert results == expected_results


def test_evaluation_finishes_after_database_is_reopened(window_with_result, qtbot):
    window = window_with_result
    panel = window.open_evaluation_panel()
    panel.form.queries_path = RELEASED_DIRECTORY / "queries.csv"
    panel.start_evaluation()
    window.session.open_database(window.session.database.reader.path)
    wait_until_idle(qtbot, window)
    assert len(panel.evaluation.query_evaluations) == 4


def test_cancel_keeps_query_transform_and_undo_stack(window_with_result, qtbot, output_directory):
    window, session = window_with_result, window_with_result.session
    first_result = session.result
    window.inspector.edit_tab.mirror_button.click()
    window.cancel_activity()
    wait_until_idle(qtbot, window)
    assert (session.query_path, session.options.transform.mirror, window.menus.undo_action.isEnabled()) == (
        QUERY_PATH,
        True,
        True,
    )
    assert session.result is first_result
    assert "from before your last change" in window.result_card.remarks_label.text()
    window.menus.report_action.trigger()
    wait_until_idle(qtbot, window)
    assert "Edits: none" in (output_directory / "accepted.html").read_text("utf-8")
    window.result_card.search_again_button.click()
    wait_until_idle(qtbot, window)
    assert session.result_options.transform.mirror and session.result is not first_result
    assert not window.result_card.search_again_button.isVisible()


def test_invalid_transform_is_reported_and_can_be_undone(window_with_result, qtbot):
    window, session = window_with_result, window_with_result.session
    session.update_transform(degrees=90)
    session.update_transform(crop=Region((1.5, 0.5, 2.0, 1.0)))
    wait_until_idle(qtbot, window)
    assert window.banner.isVisible() and QUERY_PATH.name in window.banner.message_label.text()
    window.menus.undo_action.trigger()
    wait_until_idle(qtbot, window)
    assert (session.result_options.transform.degrees, session.result_options.transform.crop) == (90, None)


def test_edit_tab_reports_unreadable_original(window_with_result, qtbot, tmp_path):
    window = window_with_result
    drop_files(window, shutil.copy(QUERY_PATH, tmp_path / "deleted.jpg"))
    wait_until_idle(qtbot, window)
    (tmp_path / "deleted.jpg").unlink()
    window.inspector.setCurrentWidget(window.inspector.edit_tab)
    wait_until_idle(qtbot, window)
    assert window.banner.isVisible() and "deleted.jpg" in window.banner.message_label.text()


def test_query_with_invalid_database_is_shown_as_not_searched(window_with_result, qtbot, tmp_path):
    window = window_with_result
    (tmp_path / "invalid.sightline").write_text("not a database")
    drop_files(window, tmp_path / "invalid.sightline", OTHER_QUERY_PATH)
    wait_until_idle(qtbot, window)
    assert "invalid.sightline" in window.banner.message_label.text()
    assert (window.result_card.headline_label.text(), window.status_bar.cancel_button.isVisible()) == (
        "Not searched",
        False,
    )
    drop_files(window, tmp_path / "town.sightline")
    wait_until_idle(qtbot, window)
    assert window.session.result.query_path == OTHER_QUERY_PATH


def test_opening_video_clears_previous_result(window_with_result, qtbot):
    window = window_with_result
    drop_files(window, VIDEO_PATH)
    assert (
        window.session.displayed_result,
        window.result_card.verdict_label.text(),
        window.candidate_list.count(),
    ) == (None, "", 0)
    assert not window.inspector.candidate_bar.accept_button.isEnabled()
    wait_until_idle(qtbot, window)
    assert window.session.result.query_path == VIDEO_PATH


def test_export_refuses_to_overwrite_open_database(window_with_result, qtbot, output_directory):
    window, database_path = window_with_result, output_directory / "town.sightline"
    content = database_path.read_bytes()
    for name, action in (
        ("accepted.csv", window.menus.position_actions[".csv"]),
        ("accepted.html", window.menus.report_action),
    ):
        (output_directory / name).symlink_to(database_path)
        action.trigger()
        wait_until_idle(qtbot, window)
        assert f"{name}: it is the database" in window.banner.message_label.text()
    assert database_path.read_bytes() == content
