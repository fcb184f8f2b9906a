"""Opening databases and queries in the main window, and the display of a result."""

import gc
import shutil
import sqlite3
import threading
from contextlib import closing
from functools import partial
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QGuiApplication, QImage, QWheelEvent
from PySide6.QtWidgets import QApplication, QMessageBox

from app.gui.common import crash_handler, settings
from app.gui.common.theme import DARK
from app.gui.map.basemap_dialog import BasemapDialog
from app.gui.window.main_window import MainWindow
from core.common.progress import run_task
from core.demo.dataset import QUERY_SPECS, REFERENCE_SPECS
from core.geo.geodesy import compute_distance_m
from core.indexing.build import build_database
from core.localization.result import FinalResult, PartialResult, StrippedResult
from tests.support.gui_driver import (
    TIMEOUT_MS,
    click_map,
    drop_files,
    evaluate_javascript,
    set_map_viewport,
    wait_until_idle,
)
from tests.support.real_datasets import read_manifest_rows

MARKER_LABELS_SCRIPT = "[...document.querySelectorAll('.disc')].map(disc => disc.textContent)"
INLIER_RGB, OUTLIER_RGB = (0x2F, 0xE8, 0x8A), (0xFF, 0x4D, 0x5A)


def grab_pixels(widget):
    """Return a screenshot of `widget` as a (height, width, 3) RGB array."""
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGB32)
    return np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), -1, 4)[..., 2::-1].astype(int)


def test_query_dropped_on_map_draws_result(window_with_database, qtbot, town_query_paths):
    window, stages, results = window_with_database, [], []
    read_page = partial(evaluate_javascript, qtbot, window.map_view)
    window.session.progressed.connect(lambda _: stages.append(window.status_bar.stage_label.text()))
    window.session.result_changed.connect(lambda: results.append(window.session.displayed_result))
    drop_files(window, town_query_paths["evening-street"], target_widget=window.map_view)
    wait_until_idle(qtbot, window)
    early, final = filter(None, results)
    assert (type(early), len(early.candidates)) == (PartialResult, 20)
    assert "Extracting features…" in stages
    assert window.result_card.verdict_label.text() == "Confident"
    assert sorted(map(int, read_page(MARKER_LABELS_SCRIPT))) == list(range(1, 11))
    marker = read_page("sightline.layers.candidates.getLayers()[0].getLatLng()")
    assert compute_distance_m(marker["lat"], marker["lng"], *QUERY_SPECS["evening-street"][0].position) < 25
    assert read_page("document.querySelectorAll('.cone').length") == 10
    assert read_page("sightline.layers.candidates.getLayers().at(-1).getRadius()") == 25
    assert read_page("sightline.layers.result.getLayers()[0].getRadius()") == final.radius_m
    assert read_page("sightline.coverage.points.length") == 2 * len(REFERENCE_SPECS)
    assert read_page("document.querySelector('.leaflet-control-scale-line').textContent").endswith(" m")
    loaded_urls = read_page("[...document.querySelectorAll('[src], [href]')].map(e => e.src || e.href)")
    assert {url.partition(":")[0] for url in loaded_urls} == {"sightline"}
    window.menus.copy_action.trigger()
    assert QGuiApplication.clipboard().text() == f"{final.position.lat:.6f}, {final.position.lon:.6f}"


def test_widgets_update_without_annotation_signals(window, qtbot, town_database, town_query_paths):
    window.annotation_state.blockSignals(True)
    drop_files(window, town_database, town_query_paths["towards-the-church"])
    wait_until_idle(qtbot, window)
    assert window.result_card.verdict_label.text() == "Confident"
    assert window.sidebar.ranking_combo_box.isEnabled()
    assert window.inspector.landmark_tab.canvas.panes
    assert evaluate_javascript(qtbot, window.map_view, "sightline.layers.result.getLayers().length") > 0


def test_map_and_candidate_list_share_selection(window_with_town_result, qtbot):
    window = window_with_town_result
    window.candidate_list.setCurrentRow(3)
    assert evaluate_javascript(qtbot, window.map_view, "document.querySelector('.selected .disc').textContent") == "4"
    first_candidate = window.session.result.candidates[0]
    set_map_viewport(qtbot, window.map_view, first_candidate.position, 20)
    click_map(qtbot, window.map_view, *first_candidate.position)
    qtbot.waitUntil(lambda: window.candidate_list.currentRow() == 0)
    wait_until_idle(qtbot, window)
    assert window.inspector.matches_tab.comparison.candidate is first_candidate


def test_matches_tab_draws_overlays_and_zooms(window_with_town_result):
    tab = window_with_town_result.inspector.matches_tab

    def count_pixels(rgb):
        return (np.abs(grab_pixels(tab.canvas) - rgb).sum(2) < 20).sum()

    assert count_pixels(INLIER_RGB) > 300 > 10 > count_pixels(OUTLIER_RGB)
    tab.outliers_checkbox.click()
    assert count_pixels(OUTLIER_RGB) > 30
    without_heatmap = grab_pixels(tab.canvas)
    tab.opacity_slider.setValue(100)
    assert tab.legend.isVisible()
    assert np.abs(grab_pixels(tab.canvas) - without_heatmap).mean() > 15
    pane = tab.canvas.panes[0]
    initial_width, center = pane.get_image_rect().width(), pane.frame.center()
    arguments = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(tab.canvas, QWheelEvent(center, QPointF(), QPoint(), QPoint(0, 360), *arguments))
    assert pane.get_image_rect().width() > 2 * initial_width


def test_search_is_cancelled_by_newer_query_and_by_cancel_button(window_with_database, qtbot, town_query_paths):
    window, results = window_with_database, []
    window.session.result_changed.connect(lambda: results.append(window.session.displayed_result))
    drop_files(window, town_query_paths["evening-street"])
    drop_files(window, town_query_paths["overcast-street"])
    wait_until_idle(qtbot, window)
    assert {result.query_path for result in results if result} == {town_query_paths["overcast-street"]}
    drop_files(window, town_query_paths["evening-street"])
    window.status_bar.cancel_button.click()
    qtbot.wait(500)
    assert (window.session.displayed_result, window.result_card.headline_label.text()) == (None, "Drop a street photo")


def test_pasted_query_is_localized_once_database_opens(window, qtbot, town_query_paths, town_database):
    QGuiApplication.clipboard().setImage(QImage(str(town_query_paths["overcast-street"])))
    window.menus.paste_action.trigger()
    wait_until_idle(qtbot, window)
    assert "Open or build a database" in window.banner.message_label.text()
    drop_files(window, town_database)
    wait_until_idle(qtbot, window)
    assert window.result_card.verdict_label.text() == "Confident"


def test_invalid_query_is_reported_as_plain_text(window_with_database, qtbot, tmp_path):
    window = window_with_database
    (tmp_path / "<b>notes.jpg").write_text("not a photo")
    drop_files(window, tmp_path / "<b>notes.jpg")
    wait_until_idle(qtbot, window)
    assert "<b>notes.jpg: not a picture" in window.banner.message_label.text()
    assert window.banner.message_label.textFormat() == Qt.TextFormat.PlainText
    assert window.session.is_ready


def test_gallery_uses_thumbnails_when_originals_are_missing(
    window, qtbot, town_manifest, town_query_paths, device_config, tmp_path
):
    (image_directory := tmp_path / "images").mkdir()
    for image_path, *_ in read_manifest_rows(town_manifest)[24:30]:
        shutil.copy(image_path, image_directory)
    run_task(build_database(tmp_path / "gallery.db", [image_directory], device_config, has_positions=False))
    shutil.rmtree(image_directory)
    drop_files(window, tmp_path / "gallery.db", town_query_paths["evening-street"])
    wait_until_idle(qtbot, window)
    assert (window.gallery.isVisible(), window.map_view.isVisible(), window.gallery.count()) == (True, False, 6)
    assert window.inspector.matches_tab.comparison.pyramids[1].levels[0].width() == 400


def test_basemap_dialog_opens_once_and_mbtiles_are_drawn(window_with_database, qtbot, tmp_path):
    window, tile = window_with_database, BytesIO()
    read_page = partial(evaluate_javascript, qtbot, window.map_view)
    Image.new("RGB", (256, 256), "red").save(tile, "PNG")
    with closing(sqlite3.connect(tmp_path / "world.mbtiles")) as connection, connection:
        connection.execute("CREATE TABLE metadata (name, value)")
        connection.execute("INSERT INTO metadata VALUES ('format', 'png'), ('attribution', '<img src=x>Surveyors')")
        connection.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        connection.execute("INSERT INTO tiles VALUES (1, 0, 1, ?)", [tile.getvalue()])  # The north-west quadrant.
    window.run_startup([])
    (dialog,) = window.findChildren(BasemapDialog)
    dialog.file_edit.setText(str(tmp_path / "world.mbtiles"))
    dialog.buttons.accepted.emit()
    wait_until_idle(qtbot, window)
    set_map_viewport(qtbot, window.map_view, (45, -30), 2)
    tile_urls = "[...document.querySelectorAll('.basemap .leaflet-tile-loaded')].map(tile => tile.src.split('?')[0])"
    qtbot.waitUntil(lambda: "sightline://map/tiles/1/0/0" in read_page(tile_urls), timeout=TIMEOUT_MS)
    attribution_html = read_page("document.querySelector('.leaflet-control-attribution').innerHTML")
    assert attribution_html == '<span class="">Surveyors</span>'
    window.run_startup([])
    assert not any(dialog.isVisible() for dialog in window.findChildren(BasemapDialog))


def test_theme_applies_and_size_and_database_persist(window_with_database, qtbot, town_database):
    window = window_with_database
    window.menus.theme_actions["dark"].trigger()
    canvas_color = evaluate_javascript(qtbot, window.map_view, "document.body.style.getPropertyValue('--canvas')")
    assert canvas_color == DARK.canvas
    assert window.minimumSizeHint().width() <= 1280
    window.resize(window.width(), 650)
    window.close()
    settings.set_setting("basemap", "")
    qtbot.addWidget(restarted := MainWindow())
    restarted.run_startup([])
    wait_until_idle(qtbot, restarted)
    assert (restarted.height(), restarted.session.database.reader.path) == (650, town_database)


def test_repeated_queries_leak_no_results_or_threads(window_with_town_result, qtbot, town_query_paths):
    def count_results():
        gc.collect()
        return sum(type(instance) in (FinalResult, PartialResult, StrippedResult) for instance in gc.get_objects())

    initial_result_count, initial_thread_count = count_results(), threading.active_count()
    for query_path in list(town_query_paths.values()) * 3:
        drop_files(window_with_town_result, query_path)
        wait_until_idle(qtbot, window_with_town_result)
    assert count_results() <= initial_result_count + 1
    assert threading.active_count() <= initial_thread_count + 1  # The landmark tab's worker starts on first use.


def test_closing_during_batch_ends_worker_threads(window_with_database, qtbot, town_manifest):
    window = window_with_database
    drop_files(window, town_manifest.with_suffix(""))
    qtbot.waitUntil(lambda: bool(window.batch.rows), timeout=TIMEOUT_MS)
    window.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("worker")]
    assert len(window.batch.rows) < len(REFERENCE_SPECS)


def test_crash_dialog_names_error_and_log_path(window, caplog):
    dialog_texts = []

    def read_and_close_dialog():
        dialog = QApplication.activeModalWidget()
        dialog_texts.append(dialog.text() if isinstance(dialog, QMessageBox) else "")
        dialog.close()

    QTimer.singleShot(0, read_and_close_dialog)
    with pytest.raises(ZeroDivisionError) as error:
        _ = 1 / 0
    crash_handler.show_crash_dialog(error.type, error.value, error.tb)
    assert "ZeroDivisionError" in dialog_texts[0]
    assert str(crash_handler.get_log_path()) in dialog_texts[0]
    assert "ZeroDivisionError" in caplog.text
