"""The wizard and the dialogs that edit a database, operated through the main window."""

import csv
import shutil
import time
from unittest.mock import Mock

import pytest
from keyring.errors import PasswordSetError
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QLabel, QMessageBox, QPushButton

from app.gui.common.progress import RateEstimator
from app.gui.window.database_actions import DatabaseActions
from app.gui.wizard import skipped_table
from app.gui.wizard.bbox_dialogs import RemoveAreaDialog, ServiceDialog
from app.gui.wizard.sources_dialog import SourcesDialog
from core.common.progress import Progress
from core.database.reader import DatabaseReader
from core.demo.render import render_image
from core.demo.scene import get_street_pose
from core.geo.geodesy import compute_distance_m
from core.methods.registry import METHODS
from tests.support.gui_driver import (
    TIMEOUT_MS,
    drag_mouse,
    drop_files,
    evaluate_javascript,
    get_page_point,
    wait_until_idle,
)
from tests.support.imagery_server import AREA, TOKEN, serve_imagery
from tests.support.synthetic_images import (
    FAST_SETTINGS,
    build_fast_database,
    dump_database,
    execute_sql,
    get_pose,
    write_images,
)


@pytest.fixture
def database_actions(window):
    return window.findChild(DatabaseActions)


@pytest.fixture
def click_widget(qtbot, window):
    def click_and_wait(widget, wait=True):
        assert widget.isVisible() and widget.isEnabled()
        qtbot.mouseClick(widget, Qt.MouseButton.LeftButton)
        if wait:
            wait_until_idle(qtbot, window)

    return click_and_wait


@pytest.fixture
def database_path(tmp_path, device_config, qtbot, window):
    path = tmp_path / "town.sightline"
    build_fast_database(
        path, [write_images(tmp_path / "first", range(5)), write_images(tmp_path / "second", [10])], device_config
    )
    window.open_paths([path])
    wait_until_idle(qtbot, window)
    return path


def get_visible_text(widget):
    return " ".join(label.text() for label in widget.findChildren(QLabel) if label.isVisible())


def find_button(widget, text):
    return next(button for button in widget.findChildren(QPushButton) if button.text() == text and button.isVisible())


def select_fast_method(page, path):
    for name, value in FAST_SETTINGS.items():
        page.form.fields[name].setValue(value)
    page.path_field.set_path(path)


def test_wizard_builds_database_that_localizes_query(
    qtbot, window, database_actions, click_widget, tmp_path, monkeypatch
):
    image_directory = write_images(tmp_path / "street", range(15))
    (image_directory / "=broken <b>.jpg").write_text("not a picture")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(image_directory))
    monkeypatch.setattr(skipped_table, "prompt_save_path", lambda *_: tmp_path / "skipped.csv")
    click_widget(window.welcome_page.new_database_button)
    wizard = database_actions.wizard
    assert not wizard.next_button.isEnabled() and not wizard.isModal()
    click_widget(wizard.page.add_directory_button)
    click_widget(wizard.next_button)
    assert "15 pictures" in get_visible_text(wizard) and "1 will be skipped" in get_visible_text(wizard)
    assert wizard.page.sample_list.count() == 6
    qtbot.waitUntil(lambda: evaluate_javascript(qtbot, wizard.page.map_view, "sightline.coverage.points.length") == 30)
    click_widget(wizard.next_button)
    assert wizard.page.method_list.count() == len(METHODS)
    assert "on this machine" in wizard.page.cost_label.text() and "MB of disk" in wizard.page.cost_label.text()
    wizard.page.path_field.set_path(tmp_path / "street")
    click_widget(wizard.next_button)
    assert "street is ready" in get_visible_text(wizard) and "15 images, 15 views, 1 skipped" in get_visible_text(
        wizard
    )
    click_widget(wizard.page.skipped_table.export_button)
    with (tmp_path / "skipped.csv").open(encoding="utf-8-sig") as file:
        assert [row["reason"] for row in csv.DictReader(file)] == ["not a picture in a known format"]
    click_widget(wizard.next_button)

    query_pose = get_street_pose(1, 86, 1.5, 4)
    render_image(query_pose, "overcast").save(tmp_path / "query.jpg")
    drop_files(window, tmp_path / "query.jpg")
    wait_until_idle(qtbot, window)
    best = window.session.result.candidates[0].reference
    assert compute_distance_m(best.lat, best.lon, *query_pose.position) < 25


def test_wizard_prompts_for_column_and_corrects_coordinates(qtbot, window, database_actions, click_widget, tmp_path):
    write_images(tmp_path, range(6))
    rows = [f"{index:02}.jpg;{5.47 + index / 1e4};51.44" for index in range(5)] + ["05.jpg;4.9;52.37"]
    (tmp_path / "list.csv").write_text("\n".join(["opname;lat;lon", *rows]))
    database_actions.new_action.trigger()
    wizard = database_actions.wizard
    sources = wizard.page
    drop_files(wizard, tmp_path / "list.csv", target_widget=sources)
    wait_until_idle(qtbot, window)
    click_widget(wizard.next_button)
    assert wizard.page is sources and "which column holds the picture's file" in sources.error_label.text()
    sources.forms[0].columns["file"].setCurrentText("opname")
    click_widget(wizard.next_button)
    assert "may be swapped" in get_visible_text(wizard)
    click_widget(find_button(wizard, "Swap latitude and longitude"))
    assert "6 pictures near Eindhoven" in get_visible_text(wizard) and "Far from the rest: 1 of" in get_visible_text(
        wizard
    )
    click_widget(find_button(wizard, "Leave them out"))
    assert "5 pictures near Eindhoven" in get_visible_text(wizard)
    click_widget(wizard.back_button)
    click_widget(wizard.next_button)
    assert "5 pictures near Eindhoven" in get_visible_text(wizard)


def test_build_pauses_stops_and_resumes(
    qtbot, window, database_actions, click_widget, database_path, tmp_path, monkeypatch
):
    steps = []

    def index_forever(*_):
        while True:
            time.sleep(0.005)
            steps.append(None)
            yield Progress("Indexing", len(steps), 10**6)

    database_actions.add_sources_action.trigger()
    wizard = database_actions.wizard
    wizard.page.add_sources([write_images(tmp_path / "more", [5, 6, 7])])
    click_widget(wizard.next_button)
    click_widget(wizard.next_button)
    with monkeypatch.context() as patch:
        patch.setattr("core.indexing.build._load_method_and_index", index_forever)
        click_widget(wizard.next_button, wait=False)
        qtbot.waitUntil(lambda: "left" in wizard.page.detail_label.text(), timeout=TIMEOUT_MS)
        click_widget(wizard.page.pause_button, wait=False)
        qtbot.wait(500)
        paused_step_count = len(steps)
        window.session.localize_image(tmp_path / "first" / "02.jpg")  # The main window stays usable.
        qtbot.waitUntil(lambda: not window.session.is_busy, timeout=TIMEOUT_MS)
        assert window.session.result.candidates[0].reference.image_path.endswith("02.jpg")
        assert "Paused" in get_visible_text(wizard) and len(steps) == paused_step_count
        click_widget(wizard.page.pause_button, wait=False)
        qtbot.waitUntil(lambda: len(steps) > paused_step_count + 5)
        click_widget(wizard.cancel_button)
    assert database_actions.wizard is None and window.session.database.stats.pending_count == 3
    click_widget(database_actions.resume_button)
    click_widget(database_actions.wizard.next_button)
    assert window.session.database.stats.image_count == 9 and not database_actions.resume_button.isVisible()


def test_failed_downloads_appear_as_gaps(qtbot, window, database_actions, click_widget, tmp_path, monkeypatch):
    with serve_imagery(monkeypatch, 6) as server:
        monkeypatch.delenv("MAPILLARY_TOKEN")
        server.failures["/pictures/3"] = [500] * 100
        database_actions.new_action.trigger()
        wizard = database_actions.wizard
        click_widget(wizard.page.add_area_button)
        dialog = wizard.findChild(ServiceDialog)
        qtbot.keyClicks(dialog.town_edit, "eindhov\r")
        wait_until_idle(qtbot, window)
        assert dialog.bbox.contains(51.44, 5.478)
        dialog.bbox_edit.setText(AREA)
        dialog.service_combo_box.setCurrentIndex(1)
        click_widget(dialog.confirm_button)
        assert "Enter a client token" in dialog.status_label.text()
        dialog.token_edit.setText(TOKEN)
        monkeypatch.setattr("keyring.set_password", Mock(side_effect=PasswordSetError))
        click_widget(dialog.confirm_button)
        assert "could not be saved" in dialog.status_label.text() and dialog.isVisible()
        click_widget(dialog.confirm_button)
        click_widget(wizard.next_button)
        assert "6 pictures" in get_visible_text(wizard)
        click_widget(wizard.next_button)
        select_fast_method(wizard.page, tmp_path / "fetched.sightline")
        click_widget(wizard.next_button)
        assert "with gaps" in get_visible_text(wizard) and "Some downloads failed" in get_visible_text(wizard)
        assert evaluate_javascript(qtbot, wizard.page.map_view, "sightline.layers.gaps.getLayers().length") == 1


def test_source_removal_area_removal_and_refit_update_database(
    qtbot, window, database_actions, click_widget, database_path, tmp_path
):
    database_actions.sources_action.trigger()
    wait_until_idle(qtbot, window)
    dialog = window.findChild(SourcesDialog)
    dialog.source_list.setCurrentIndex(dialog.source_list.model().index(1, 0))
    click_widget(dialog.remove_button)
    click_widget(dialog.findChild(QMessageBox).button(QMessageBox.StandardButton.Yes))
    assert window.session.database.stats.image_count == 5 and (tmp_path / "second" / "10.jpg").exists()
    dialog.close()

    database_actions.remove_area_action.trigger()
    dialog = window.findChild(RemoveAreaDialog)
    click_widget(dialog.draw_button)
    qtbot.waitUntil(lambda: evaluate_javascript(qtbot, dialog.map_view, "sightline.map.getZoom()") > 15)
    lat, lon = get_pose(2).position
    corners = [get_page_point(qtbot, dialog.map_view, lat + step, lon + step) for step in (-0.0001, 0.0001)]
    drag_mouse(dialog.map_view.focusProxy(), *corners)
    qtbot.waitUntil(lambda: dialog.confirm_button.text() == "Remove 1 image")
    click_widget(dialog.confirm_button)
    assert window.session.database.stats.image_count == 4

    database_actions.refit_action.trigger()
    wait_until_idle(qtbot, window)
    database_actions.wizard.page.form.fields["words"].setValue(16)
    click_widget(database_actions.wizard.next_button)
    assert DatabaseReader(database_path).read_meta("settings")["words"] == 16 and "4 images" in get_visible_text(
        database_actions.wizard
    )


def test_moved_originals_are_relinked(
    qtbot, window, database_actions, click_widget, database_path, tmp_path, monkeypatch
):
    new_directory = shutil.move(tmp_path / "first", tmp_path / "moved")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(new_directory))
    database_actions.sources_action.trigger()
    wait_until_idle(qtbot, window)
    click_widget(window.findChild(SourcesDialog).relink_button)
    assert DatabaseReader(database_path).read_source_stats()[0].location == str(new_directory)


def test_settings_form_returns_defaults_for_every_method(qapp):
    from app.gui.wizard.settings_form import SettingsForm

    for method in METHODS.values():
        form = SettingsForm(method.settings_type.model_json_schema(), {})
        assert method.settings_type(**form.get_values()) == method.settings_type()


def test_rate_estimator_formats_rate_and_remaining_time():
    estimator = RateEstimator()
    estimator.format_progress(Progress("Indexing", 0, 1000), 0)
    assert (
        estimator.format_progress(Progress("Indexing", 50, 1000), 10)
        == "50 of 1,000  ·  5.0 a second  ·  3 minutes left"
    )


def test_highlighting_method_starts_no_download(qtbot, window, database_actions, click_widget, tmp_path, monkeypatch):
    events = []

    def download_until_closed(backbone):
        events.append("started")
        try:
            while True:
                time.sleep(0.05)
                yield Progress("Downloading the model (MB)", 1, 100)
        finally:
            events.append("stopped")

    monkeypatch.setattr("core.features.weights.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("core.features.weights._download_weights", download_until_closed)
    database_actions.new_action.trigger()
    wizard = database_actions.wizard
    wizard.page.add_sources([write_images(tmp_path / "street", range(2))])
    click_widget(wizard.next_button)
    click_widget(wizard.next_button)
    page = wizard.page
    page.method_list.setCurrentRow(list(METHODS).index("delf"))
    wait_until_idle(qtbot, window)
    assert events == [] and "resnet50" in page.cost_label.text()
    click_widget(page.download_button, wait=False)
    qtbot.waitUntil(page.cancel_download_button.isVisible)
    click_widget(page.cancel_download_button)
    assert events == ["started", "stopped"] and page.download_button.isVisible()


def test_check_and_repair_indexes_damaged_image_again(qtbot, window, database_actions, database_path):
    expected = dump_database(database_path)
    execute_sql(database_path, "UPDATE details SET features = zeroblob(100) WHERE view_id = 2")
    database_actions.repair_action.trigger()
    wait_until_idle(qtbot, window)
    assert dump_database(database_path) == expected and "Damaged data is replaced" in get_visible_text(
        database_actions.wizard
    )


def test_gis_layer_is_mapped_and_previewed(qtbot, window, database_actions, click_widget, tmp_path, monkeypatch):
    write_images(tmp_path, range(3))
    placemarks = (
        f'<Placemark><ExtendedData><Data name="opname"><value>{index:02}.jpg</value></Data></ExtendedData>'
        f"<Point><coordinates>5.470{index},51.44</coordinates></Point></Placemark>"
        for index in range(3)
    )
    (tmp_path / "survey.kml").write_text(f"<kml><Document>{''.join(placemarks)}</Document></kml>")
    file_filters = []

    def choose_files(_parent, _title, file_filter):
        file_filters.append(file_filter)
        return [tmp_path / "survey.kml"]

    monkeypatch.setattr("app.gui.wizard.sources_page.prompt_open_paths", choose_files)
    database_actions.new_action.trigger()
    wizard = database_actions.wizard
    sources = wizard.page
    click_widget(sources.add_file_button)
    assert {"*.kml", "*.kmz", "*.gpkg", "*.shp"} <= set(file_filters[0].split())
    click_widget(wizard.next_button)
    assert "which column holds the picture's file" in sources.error_label.text()
    assert "lat" not in sources.forms[0].columns
    sources.forms[0].columns["file"].setCurrentText("opname")
    click_widget(wizard.next_button)
    assert "3 pictures" in get_visible_text(wizard) and "Eindhoven" in get_visible_text(wizard)
    assert wizard.page.sample_list.count() == 3
