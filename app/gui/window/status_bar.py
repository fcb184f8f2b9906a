"""The status bar, and the banner that shows errors and notices."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QProgressBar, QStatusBar

from app.gui.common.widgets import create_button, create_label, create_row, update_progress_bar
from app.gui.common.worker import JobPool
from app.gui.state.batch_session import BatchSession
from app.gui.state.search_session import SearchSession
from core.common import formatting
from core.common.progress import Progress


class _Activity(Enum):
    """In order of priority. The first one that is running is shown, and is the one that Cancel stops."""

    SEARCH = auto()
    BATCH = auto()
    JOB = auto()


class StatusBar(QStatusBar):
    def __init__(
        self, session: SearchSession, batch: BatchSession, jobs: JobPool, on_cancel: Callable[[], None]
    ) -> None:
        super().__init__(sizeGripEnabled=False)
        self._session = session
        self._progress_by_activity: dict[_Activity, Progress | None] = dict.fromkeys(_Activity)
        self.stage_label, self.database_label = create_label(), create_label(role="muted")
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setFixedSize(140, 8)
        self.cancel_button = create_button("Cancel", on_cancel, "small", "Esc")
        for widget in (self.progress_bar, self.stage_label, self.cancel_button):
            self.addWidget(widget)
        self.addPermanentWidget(self.database_label)
        self.setContentsMargins(8, 0, 8, 0)
        self.setFixedHeight(self.cancel_button.sizeHint().height() + 8)
        session.progressed.connect(partial(self._set_progress, _Activity.SEARCH))
        batch.worker.progressed.connect(partial(self._set_progress, _Activity.BATCH))
        batch.worker.busy_changed.connect(lambda: self._set_progress(_Activity.BATCH, None))
        jobs.progressed.connect(partial(self._set_progress, _Activity.JOB))
        session.database_changed.connect(self._show_database)
        self._set_progress(_Activity.SEARCH, None)

    def _set_progress(self, activity: _Activity, progress: Progress | None) -> None:
        self._progress_by_activity[activity] = progress
        progress = next(filter(None, self._progress_by_activity.values()), None)
        self.progress_bar.setVisible(bool(progress and progress.total))
        for widget in (self.stage_label, self.cancel_button):
            widget.setVisible(progress is not None)
        if progress:
            suffix = f": {progress.done:,} of {progress.total:,}" if progress.total else "…"
            self.stage_label.setText(progress.stage + suffix)
            update_progress_bar(self.progress_bar, progress)

    def _show_database(self) -> None:
        if database := self._session.database:
            stats, name = database.stats, database.reader.path.stem
            size_text = formatting.format_count(stats.image_count, "image")
            build_status = None if stats.is_complete else "only partly built"
            self.database_label.setText(formatting.join_parts(name, size_text, stats.method, build_status))


class Banner(QFrame):
    """A non-modal message that stays visible until it is dismissed or replaced."""

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "banner")
        self.message_label = create_label(wrap=True)
        self.message_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._button_layout = create_row()
        dismiss_button = create_button("Dismiss", self.hide, "small")
        layout = create_row(self.message_label, self._button_layout, dismiss_button, margin=6)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.hide()

    def show_message(self, message: str, actions: Mapping[str, Callable[[], None]] | None = None) -> None:
        """Show `message`, with one button per entry of `actions`, which maps a button's text to its callback."""
        self.message_label.setText(message)
        while (item := self._button_layout.takeAt(0)) and (previous_button := item.widget()):
            previous_button.deleteLater()
        for text, on_click in (actions or {}).items():
            self._button_layout.addWidget(create_button(text, on_click, "small"))
        self.show()
