"""Closed dialogs release their widgets and threads, and a failed tile request is reported."""

import threading
from http.server import BaseHTTPRequestHandler

import pytest
from PySide6.QtWidgets import QDialog

from app.gui.map.scheme_handler import get_scheme_handler
from core.geo.basemap import open_basemap
from tests.support.gui_driver import TIMEOUT_MS, evaluate_javascript, wait_until_idle
from tests.support.local_server import serve_http


def list_worker_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("worker")}


@pytest.mark.parametrize("title", ["&Decisions and notes…", "&Basemap…"])
def test_closed_dialog_leaves_no_widget_or_thread(window, qtbot, title):
    actions = window.menus.file_menu.actions() + window.menus.settings_menu.actions()
    (action,) = (action for action in actions if action.text() == title)
    wait_until_idle(qtbot, window)
    initial_threads = list_worker_threads()
    for _ in range(3):
        action.trigger()
        (dialog,) = window.findChildren(QDialog)
        if title == "&Basemap…":
            dialog.buttons.accepted.emit()
        else:
            dialog.close()
        qtbot.waitUntil(lambda: not window.findChildren(QDialog))
    qtbot.waitUntil(lambda: list_worker_threads() <= initial_threads)


def test_failed_tile_is_reported_on_map(window_with_database, qtbot):
    class ForbiddenHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    def read_message():
        expression = "document.querySelector('.tile-error').innerText"
        return evaluate_javascript(qtbot, window_with_database.map_view, expression)

    assert read_message() == ""
    with serve_http(ForbiddenHandler) as url:
        get_scheme_handler().set_basemap(open_basemap(f"{url}/{{z}}/{{x}}/{{y}}.png"))
        qtbot.waitUntil(lambda: "HTTP status 403" in read_message(), timeout=TIMEOUT_MS)
        get_scheme_handler().set_basemap(None)
        assert read_message() == ""
