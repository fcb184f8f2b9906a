"""The QFileOpenEvent that macOS sends for a file that is opened in the Finder."""

import subprocess
import sys

from core.database.writer import create_database
from tests.support.real_datasets import ROOT

FILE_OPEN_SCRIPT = """
import sys, main
from app.gui.application import prepare_qt

prepare_qt()
from PySide6.QtCore import QCoreApplication, QTimer
from PySide6.QtGui import QFileOpenEvent
from app.gui.window.main_window import MainWindow

def send_events(window, paths, demo):
    window.session.database_changed.connect(lambda: (print(window.session.database.reader.path), window.close()))
    QTimer.singleShot(0, lambda: QCoreApplication.sendEvent(QCoreApplication.instance(), QFileOpenEvent(path)))

path, MainWindow.run_startup = sys.argv.pop(), send_events
main.main()
"""


def test_file_open_event_opens_database(tmp_path):
    create_database(database_path := tmp_path / "city.sightline", method="dino")
    command = [sys.executable, "-c", FILE_OPEN_SCRIPT, database_path]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stdout) == (0, f"{database_path}\n"), process.stderr
