"""The wizard page that runs the build and displays its progress."""

from time import monotonic
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QProgressBar

from app.gui.common import settings
from app.gui.common.form_fields import set_properties
from app.gui.common.progress import RateEstimator, throttle_progress
from app.gui.common.widgets import create_button, create_column, create_label, create_row, update_progress_bar
from app.gui.common.worker import Worker
from app.gui.wizard.page import WizardPage, WizardState
from core.common.progress import Progress, Task

if TYPE_CHECKING:
    from core.indexing.build_report import BuildReport

BUILD_NOTE = (
    "The main window stays usable meanwhile. Stopping, or closing Sightline, loses nothing: "
    "open the database later and choose “Resume the build”."
)
REFIT_NOTE = "The main window stays usable meanwhile. Stopping leaves the database as it was."


class BuildPage(WizardPage):
    step_name, title, next_text, close_text = "Build", "Building the database", "", "Stop"
    built = Signal()

    def __init__(self, state: WizardState, worker: Worker) -> None:
        super().__init__(state)
        self._worker, self._rate_estimator = worker, RateEstimator()
        worker.progressed.connect(self._show_progress)
        worker.failed.connect(self._on_failed)
        self.stage_label, self.detail_label = create_label(role="heading"), create_label()
        self.progress_bar = set_properties(QProgressBar(), textVisible=False, maximumHeight=12)
        self.error_label = create_label(role="bad", wrap=True)
        self.error_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.pause_button = create_button("Pause", self._toggle_pause)
        self.retry_button = create_button("Try again", self.on_enter, "primary")
        self.pause_button.setCheckable(True)
        note = create_label(REFIT_NOTE if state.mode == "refit" else BUILD_NOTE, "muted", wrap=True)
        detail_row = create_row(self.detail_label, None, self.pause_button, self.retry_button)
        self.setLayout(
            create_column(
                None,
                self.stage_label,
                self.progress_bar,
                detail_row,
                self.error_label,
                note,
                None,
                margin=60,
                spacing=14,
            )
        )

    @property
    def can_go_back(self) -> bool:
        return not self._worker.is_busy

    def on_enter(self) -> None:
        assert self.state.database_path
        self.state.is_build_started = True
        settings.add_recent_database(self.state.database_path)  # So that it can be resumed after a restart.
        self._worker.start_task(throttle_progress(_run_build(self.state)), self._on_finished)
        self._set_running(True)
        self._show_progress(Progress("Starting"))

    def on_leave(self) -> None:
        self._worker.cancel()

    def _toggle_pause(self) -> None:
        is_paused = self.pause_button.isChecked()
        self._worker.set_paused(is_paused)
        self.pause_button.setText("Resume" if is_paused else "Pause")
        self.detail_label.setText("Paused" if is_paused else "")
        self._rate_estimator = RateEstimator()

    def _show_progress(self, progress: Progress) -> None:
        if progress.notice and progress.notice not in self.state.notices:
            self.state.notices.append(progress.notice)
        self.stage_label.setText(progress.stage)
        update_progress_bar(self.progress_bar, progress)
        if not self.pause_button.isChecked():
            self.detail_label.setText(self._rate_estimator.format_progress(progress, monotonic()))

    def _set_running(self, is_running: bool) -> None:
        self.pause_button.setChecked(False)
        self._toggle_pause()
        for widget, is_visible in (
            (self.progress_bar, is_running),
            (self.pause_button, is_running),
            (self.retry_button, not is_running),
        ):
            widget.setVisible(is_visible)
        self.error_label.setVisible(not is_running)
        self.changed.emit()

    def _on_failed(self, message: str) -> None:
        self.stage_label.setText("The build has stopped")
        self.error_label.setText(message)
        self._set_running(False)

    def _on_finished(self, report: BuildReport) -> None:
        self.state.report = report
        self.built.emit()


def _run_build(state: WizardState) -> Task[BuildReport]:
    """Build, extend, repair or refit the database according to `state.mode`, and return its report."""
    yield Progress("Loading the model")
    from core.indexing.build import build_database
    from core.indexing.build_report import read_build_report
    from core.indexing.refit import refit_database

    assert state.database_path
    path, build_config, device_config = state.database_path, state.build_config, settings.get_device_config()
    if state.mode == "refit":
        yield from refit_database(path, device_config, build_config.method, build_config.settings)
    elif state.mode == "new":
        method_arguments = build_config.method, build_config.settings
        yield from build_database(
            path,
            state.sources,
            device_config,
            *method_arguments,
            has_positions=build_config.has_positions,
            layout=build_config.layout,
        )
    else:
        yield from build_database(path, state.sources, device_config)
    yield Progress("Writing the report")
    return read_build_report(path)
