"""The evaluation panel. It is docked beside the map and the inspector, which display the selected failure."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QCloseEvent, QShowEvent
from PySide6.QtWidgets import QDockWidget, QProgressBar, QWidget

from app.gui.common.widgets import create_column, create_label, format_tooltip, set_role, update_progress_bar
from app.gui.common.worker import Worker
from app.gui.evaluation.error_map import create_ground_truth_shapes, create_query_dots
from app.gui.evaluation.failure_list import FailureList
from app.gui.evaluation.queries_form import QueriesForm
from app.gui.evaluation.recall_plot import RecallPlot
from core.common import formatting
from core.common.progress import Progress, Task
from core.evaluation.failure_analysis import EXPLANATIONS, QueryEvaluation
from core.evaluation.protocols import Protocol
from core.localization.result import MATCH_RADIUS_M, Verdict
from core.sources.source import MissingOptionError, SourceConfig

if TYPE_CHECKING:
    from app.gui.map.view import MapView
    from app.gui.state.search_session import SearchSession
    from core.evaluation.recall import Evaluation
    from core.localization.localizer import Localizer

REFRESH_INTERVAL_S = 1.0
EMPTY_STATE_MESSAGE = "Choose photos whose positions are known, and that are not in the database."


class EvaluationPanel(QDockWidget):
    def __init__(self, session: SearchSession, map_view: MapView, parent: QWidget) -> None:
        super().__init__("Evaluation lab", parent)
        self._session, self._map_view = session, map_view
        self.evaluation: Evaluation | None = None
        self._inspected_query: QueryEvaluation | None = None
        self._last_refresh_time = 0.0
        self._is_run_pending = False  # The evaluation starts once the localizer has loaded.
        self._worker = Worker(self)

        self.form = QueriesForm(self._toggle_evaluation)
        self.headline_label, self.summary_label = create_label(role="heading"), create_label(role="muted", wrap=True)
        self.message_label = create_label(wrap=True)
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setMaximumHeight(6)
        self.recall_plot, self.failure_list = RecallPlot(), FailureList()
        panel = QWidget(minimumWidth=330)
        parts = (
            self.form,
            self.progress_bar,
            self.headline_label,
            self.summary_label,
            self.recall_plot,
            self.failure_list,
            self.message_label,
        )
        panel.setLayout(layout := create_column(*parts, margin=8, spacing=6))
        layout.setStretchFactor(self.recall_plot, 1)
        layout.setStretchFactor(self.failure_list, 2)
        self.setWidget(panel)
        self.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)

        self._worker.progressed.connect(self._on_progress)
        self._worker.failed.connect(lambda message: self._show_message(message, "bad"))
        self._worker.busy_changed.connect(self._update_controls)
        self.form.changed.connect(self.start_evaluation)
        self.form.radius_spin_box.valueChanged.connect(self._on_radius_changed)
        self.failure_list.query_selected.connect(self.inspect_query)
        self._map_view.shape_clicked.connect(self._on_shape_clicked)
        self._session.database_changed.connect(self._on_database_changed)
        self._session.localizer_ready.connect(self._on_localizer_ready)
        self._session.result_changed.connect(self._show_ground_truth)
        self._reset_results()

    def start_evaluation(self) -> None:
        """Evaluate the form's queries, or defer that until the localizer has loaded."""
        self._reset_results()
        self._is_run_pending = False
        if not (queries_path := self.form.queries_path):
            return
        if localizer := self._session.localizer:
            self._show_message(f"Reading {queries_path.name}…")
            crs = self.form.crs_edit.text().strip() or None
            self._worker.start_task(
                _evaluate_queries(localizer, queries_path, self.form.protocol, crs), self._on_finished
            )
        elif self._session.is_busy:
            self._is_run_pending = True
            self._show_message("Waiting for the database to open…")

    def inspect_query(self, index: int) -> None:
        """Localize the query at `index` in the session, so that the map and the inspector display it."""
        assert self.evaluation
        query = self.evaluation.query_evaluations[index]
        if query is not self._inspected_query:
            self._inspected_query = query
            self.failure_list.select_query(index)
            self._session.localize_image(query.query_path, query.frame)

    def showEvent(self, event: QShowEvent) -> None:
        self._update_results()

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._worker.is_busy:
            self._toggle_evaluation()
        self._inspected_query = None
        self._clear_map()
        super().closeEvent(event)

    def _toggle_evaluation(self) -> None:
        if not self._worker.is_busy:
            self.start_evaluation()
            return
        self._worker.cancel()
        self._update_results()
        self._show_message(
            "Stopped. These figures cover only the queries so far." if self.evaluation else "Stopped.", "warning"
        )

    def _on_shape_clicked(self, layer: str, index: int) -> None:
        if layer == "queries":
            self.inspect_query(index)

    def _on_database_changed(self) -> None:
        """Restart a running evaluation once the database is open, for example after a calibration."""
        self._is_run_pending |= self._worker.is_busy
        self._reset_results()

    def _on_localizer_ready(self) -> None:
        if self._is_run_pending:
            self.start_evaluation()
        self._update_controls()

    def _on_progress(self, progress: Progress) -> None:
        if not self._inspected_query:
            self._show_message(
                progress.stage + (f": {progress.done:,} of {progress.total:,}" if progress.total else "…")
            )
        update_progress_bar(self.progress_bar, progress)
        self.evaluation = progress.partial_result or self.evaluation
        if time.monotonic() - self._last_refresh_time > REFRESH_INTERVAL_S:
            self._update_results()

    def _on_finished(self, result: Evaluation | MissingOptionError) -> None:
        if isinstance(result, MissingOptionError):
            self._show_message(f"{Path(result.path).name}: {result.cause}", "warning")
            self.form.prompt_crs()
            return
        self.evaluation = result
        self._update_results()
        if not self._inspected_query:
            self._map_view.fit_points(query.ground_truth for query in result.query_evaluations)
            self._show_message("Click a failure, or a dot on the map, to inspect it. Green dots are right.")

    def _on_radius_changed(self) -> None:
        self.failure_list.clear_failures()
        self._update_results()
        self._show_ground_truth()

    def _update_results(self) -> None:
        if not (evaluation := self.evaluation):
            return
        radius_m = self.form.radius_spin_box.value()
        curve = evaluation.compute_recall_curve(radius_m)
        self.headline_label.setText(f"Recall@1 is {curve[0].value:.1f}%")
        self.summary_label.setText(_format_summary(evaluation, radius_m))
        skipped = "\n".join(f"{entry.image_path.name}: {entry.reason}" for entry in evaluation.skipped[:20])
        self.summary_label.setToolTip(format_tooltip(skipped) if skipped else "")
        self.recall_plot.set_curves(curve, evaluation.compute_recall_curve(radius_m, verified=False))
        self.failure_list.append_failures(evaluation.query_evaluations, radius_m)
        self._map_view.set_layer("queries", create_query_dots(evaluation.query_evaluations, radius_m))
        self._last_refresh_time = time.monotonic()

    def _show_ground_truth(self) -> None:
        if self._inspected_query and self._inspected_query.query_path != self._session.query_path:
            self._inspected_query = None
            self._show_message("")
        query, radius_m = self._inspected_query, self.form.radius_spin_box.value()
        self._map_view.set_layer("truth", create_ground_truth_shapes(query, radius_m) if query else [])
        if query:
            category = query.classify_failure(radius_m)
            explanation = EXPLANATIONS[category] if category else "The first candidate is right."
            self._show_message(f"{explanation} The ✓ on the map is the true position.", None)
            self._map_view.fit_points(filter(None, (query.ground_truth, query.estimated_position)))

    def _reset_results(self) -> None:
        self._worker.cancel()
        self.evaluation, self._inspected_query = None, None
        self.headline_label.setText("No results yet")
        self.summary_label.clear()
        self.recall_plot.set_curves([], [])
        self.failure_list.clear_failures()
        self._clear_map()
        self._show_message(EMPTY_STATE_MESSAGE if self._session.database else "Open a database first.")
        self._update_controls()

    def _clear_map(self) -> None:
        for layer in ("queries", "truth"):
            self._map_view.set_layer(layer, [])

    def _update_controls(self) -> None:
        is_busy = self._worker.is_busy
        self.form.run_button.setText("Stop" if is_busy else "Run")
        self.form.run_button.setEnabled(is_busy or bool(self.form.queries_path and self._session.localizer))
        self.progress_bar.setVisible(is_busy)

    def _show_message(self, message: str, role: str | None = "muted") -> None:
        self.message_label.setText(message)
        set_role(self.message_label, role)


def _format_summary(evaluation: Evaluation, radius_m: float) -> str:
    query_count = len(evaluation.query_evaluations)
    skipped_count, median_error_m = len(evaluation.skipped), evaluation.median_error_m
    _, low, high = evaluation.compute_recall_curve(radius_m)[0]
    confident_count, correct_count = evaluation.count_verdicts(radius_m)[Verdict.CONFIDENT]
    parts = [
        f"95% interval {low:.0f}–{high:.0f}%, from {formatting.format_count(query_count, 'photo')}",
        skipped_count and f"{skipped_count:,} skipped: point here to see why",
        median_error_m is not None and f"Median error {formatting.format_distance(median_error_m)}",
        confident_count and f"{confident_count:,} confident, of which {correct_count:,} placed within {radius_m:g} m",
        evaluation.indexed_query_count and f"{evaluation.indexed_query_count:,} are in the database, which flatters it",
    ]
    return " ".join(f"{part}." for part in parts if part)


def _evaluate_queries(
    localizer: Localizer, queries_path: Path, protocol: Protocol, crs: str | None
) -> Task[Evaluation | MissingOptionError]:
    """Return the evaluation of `queries_path`, or the error that requests a `crs` for its coordinates."""
    from core.evaluation.dataset_loading import read_place_dataset
    from core.evaluation.recall import evaluate_recall

    try:
        dataset = yield from read_place_dataset(
            SourceConfig.from_location(queries_path).with_options(crs=crs), MATCH_RADIUS_M, protocol
        )
    except MissingOptionError as error:
        if error.option != "crs":
            raise
        return error
    return (yield from evaluate_recall(localizer, dataset))
