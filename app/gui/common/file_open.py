"""macOS delivers a double-clicked file as an event to the application, and not as a command-line argument."""

from pathlib import Path

from PySide6.QtCore import QEvent, QTimer, Signal
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication

COALESCING_INTERVAL_MS = 100  # Files that are opened together arrive as one event each.


class FileOpenApplication(QApplication):
    files_opened = Signal(list)

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments)
        self._pending_paths: list[Path] = []

    def event(self, event: QEvent) -> bool:
        if not isinstance(event, QFileOpenEvent) or not event.file():
            return super().event(event)
        if not self._pending_paths:
            QTimer.singleShot(COALESCING_INTERVAL_MS, self._emit_pending_paths)
        self._pending_paths.append(Path(event.file()))
        return True

    def _emit_pending_paths(self) -> None:
        paths, self._pending_paths = self._pending_paths, []
        self.files_opened.emit(paths)
