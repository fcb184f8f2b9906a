"""Simulates user input on the main window, and waits for its background jobs."""

import json

from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.gui.common.worker import Worker

TIMEOUT_MS = 120_000


def drop_files(window, *paths, target_widget=None):
    """Drop `paths` on `target_widget`. The events go to the native window, which routes them as in a real drag."""
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    widget = target_widget or window
    point = widget.mapTo(window, widget.rect().center())
    arguments = Qt.DropAction.CopyAction, mime_data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(window.windowHandle(), QDragEnterEvent(point.toPointF(), *arguments))
    QApplication.sendEvent(window.windowHandle(), QDropEvent(point.toPointF(), *arguments))


def wait_until_idle(qtbot, window):
    """Wait until no `Worker` that descends from `window` has a job."""
    qtbot.waitUntil(lambda: not any(worker.is_busy for worker in window.findChildren(Worker)), timeout=TIMEOUT_MS)


def evaluate_javascript(qtbot, map_view, expression):
    """Return the value of `expression` in the page of `map_view`, converted through JSON."""
    qtbot.waitUntil(lambda: map_view.is_ready, timeout=TIMEOUT_MS)
    with qtbot.waitCallback(timeout=TIMEOUT_MS) as callback:
        map_view.page().runJavaScript(f"JSON.stringify(({expression}) ?? null)", 0, callback)
    return json.loads(callback.args[0])


def set_map_viewport(qtbot, map_view, position, zoom):
    """Center `map_view` on `position` (latitude, longitude), and give the page time to lay out."""
    evaluate_javascript(qtbot, map_view, f"void sightline.map.setView({list(position)}, {zoom}, {{animate: false}})")
    qtbot.wait(300)


def get_page_point(qtbot, map_view, lat, lon):
    """Return the pixel of `map_view` that shows `lat`, `lon`."""
    point = evaluate_javascript(qtbot, map_view, f"sightline.map.latLngToContainerPoint([{lat}, {lon}])")
    return QPoint(round(point["x"]), round(point["y"]))


def click_map(qtbot, map_view, lat, lon):
    QTest.mouseClick(map_view.focusProxy(), Qt.MouseButton.LeftButton, pos=get_page_point(qtbot, map_view, lat, lon))


def drag_mouse(widget, start_point, *points):
    """Press the left button at `start_point`, move through `points`, and release it at the last one."""
    QTest.mousePress(widget, Qt.MouseButton.LeftButton, pos=start_point)
    for point in points:
        QTest.mouseMove(widget, point)
    QTest.mouseRelease(widget, Qt.MouseButton.LeftButton, pos=points[-1])
