"""The window applies a preferences.ini of release 0.1.0, and writes the same keys."""

import json
import os
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

# Runs `sightline` until a label names the weights directory, then prints what Qt shows.
WINDOW_PROBE = """
import json, main
from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLabel, QMainWindow

run_event_loop, state = QApplication.exec, {}

def record_directory(parent, title, directory, *arguments):
    state["dialog_directory"] = directory
    return [], ""

def inspect_window():
    widgets = QApplication.topLevelWidgets()
    (window,) = (widget for widget in widgets if isinstance(widget, QMainWindow))
    if state or not any("no-weights" in label.text() for label in window.findChildren(QLabel)):
        return
    actions = window.findChildren(QAction)
    state["title"] = window.windowTitle()
    state["lightness"] = QApplication.palette().window().color().lightness()
    state["checked"] = [action.text() for action in actions if action.isChecked()]
    state["dialog_count"] = sum(isinstance(widget, QDialog) and widget.isVisible() for widget in widgets)
    next(action for action in actions if action.shortcut() == QKeySequence("Ctrl+O")).trigger()
    print(json.dumps(state), flush=True)
    window.close()
    QApplication.quit()

def run_with_probe(*arguments):
    timer = QTimer(interval=100, timeout=inspect_window)
    timer.start()
    return run_event_loop()

QFileDialog.getOpenFileNames = record_directory
QApplication.exec = run_with_probe
main.main()
"""


def test_window_applies_and_writes_released_keys(home_directory, database_path, tmp_path):
    (tmp_path / "no-weights").mkdir()
    released = {"basemap": "", "theme": "dark", "device": "cpu", "recent": database_path.as_posix()}
    released |= {"weights": (tmp_path / "no-weights").as_posix(), "folder": tmp_path.as_posix()}
    preferences_path = home_directory / "data" / "preferences.ini"
    preferences_path.write_text("[General]\n" + "".join(f"{key}={value}\n" for key, value in released.items()))
    environment = {"QT_QPA_PLATFORM": "offscreen", "QTWEBENGINE_CHROMIUM_FLAGS": "--disable-gpu"} | os.environ

    output = subprocess.check_output(
        [sys.executable, "-c", WINDOW_PROBE], cwd=Path(__file__).parents[2], env=environment, timeout=300
    )

    state = json.loads(output)
    assert database_path.stem in state["title"]
    assert state["lightness"] < 80
    assert "CPU" in state["checked"]
    assert state["dialog_count"] == 0  # The basemap is not asked for again.
    assert Path(state["dialog_directory"]) == tmp_path
    stored = ConfigParser(interpolation=None)
    stored.read(preferences_path)
    assert stored["General"].keys() >= released.keys()
    assert stored["layout"].keys() >= {"window", "columns", "rows"}
