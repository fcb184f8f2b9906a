"""Logs unhandled exceptions and shows them in a dialog."""

import faulthandler
import logging
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from core.common.paths import get_data_directory


def get_log_path() -> Path:
    return get_data_directory() / "sightline.log"


def install_crash_handler() -> None:
    """Write warnings, unhandled exceptions and the tracebacks of fatal signals to the log file."""
    handler = RotatingFileHandler(get_log_path(), maxBytes=10**6, backupCount=1, encoding="utf-8")
    logging.basicConfig(level=logging.WARNING, handlers=[handler], format="%(asctime)s %(name)s %(message)s")
    faulthandler.enable(get_log_path().open("a"))
    sys.excepthook = show_crash_dialog


def show_crash_dialog(error_type: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if issubclass(error_type, KeyboardInterrupt):
        QApplication.closeAllWindows()
        return
    logging.error("Unexpected error", exc_info=(error_type, error, traceback))
    if isinstance(QApplication.activeModalWidget(), QMessageBox):  # An error in a paint event would open one per frame.
        return
    text = f"Something unexpected went wrong:\n{error_type.__name__}: {error}\n\nThe details are in {get_log_path()}"
    dialog = QMessageBox(QMessageBox.Icon.Critical, "Sightline", text, parent=QApplication.activeWindow())
    dialog.setTextFormat(Qt.TextFormat.PlainText)
    dialog.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    dialog.exec()
    dialog.deleteLater()
