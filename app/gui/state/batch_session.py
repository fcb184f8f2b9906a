"""Localizes many queries, independently or as one sequence."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QObject, Signal

from app.gui.common.worker import Worker
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.search_session import CANDIDATE_COUNT, SearchSession
from core.annotations.store import Annotation
from core.common.progress import Progress, Task
from core.export.record import ExportRecord, make_export_record
from core.localization.batch import (
    QueryError,
    is_video,
    iterate_query_inputs,
    localize_batch,
    smooth_batch,
    strip_images,
)
from core.localization.query_options import QueryOptions
from core.localization.result import LocalizationResult

if TYPE_CHECKING:
    from core.localization.localizer import Localizer


class BatchRow(NamedTuple):
    outcome: LocalizationResult | QueryError
    record: ExportRecord
    options: QueryOptions


class BatchSession(QObject):
    reset = Signal()  # `rows` was replaced.
    row_added = Signal()
    row_changed = Signal(int)
    finished = Signal()
    row_opened = Signal(int)

    def __init__(self, session: SearchSession, annotation_state: AnnotationState) -> None:
        super().__init__(session)
        self._session, self._annotation_state = session, annotation_state
        self._paths: Sequence[Path] = []
        self._independent_rows: list[BatchRow] = []  # Before sequence smoothing. Empty until all are localized.
        self._open_row_index: int | None = None  # The row that is the search session's query.
        self.rows: list[BatchRow] = []
        self.is_sequence = False
        self.worker = Worker(self)
        self.worker.progressed.connect(self._on_progress)
        self.worker.failed.connect(session.failed)
        session.database_changed.connect(self._clear_rows)
        session.localizer_ready.connect(self._start_localization)
        session.query_changed.connect(self._clear_open_row)
        session.result_changed.connect(self._update_open_row)
        annotation_state.saved.connect(self._on_annotation_saved)

    @property
    def is_active(self) -> bool:
        return bool(self._paths)

    def start(self, paths: Sequence[Path]) -> None:
        """Localize the images, videos and directories in `paths`. A single video starts in sequence mode."""
        self._paths, self.is_sequence = paths, len(paths) == 1 and is_video(paths[0])
        self._clear_rows()
        self._session.close_query()
        self._start_localization()

    def close(self) -> None:
        """Cancel the batch and discard its rows. The search session keeps its query."""
        self._paths, self.is_sequence = [], False
        self._clear_rows()

    def set_sequence_mode(self, is_sequence: bool) -> None:
        self.is_sequence = is_sequence
        if self._independent_rows and self._session.localizer:
            task = _finalize_rows(self._session.localizer, list(self._independent_rows), is_sequence)
            self.worker.start_task(task, self._on_rows_finalized)

    def open_row(self, index: int) -> None:
        """Make row `index` the search session's query, or report its error."""
        outcome, _, options = self.rows[index]
        if isinstance(outcome, QueryError):
            self._session.close_query()
            self._session.failed.emit(outcome.message)
        else:
            self._session.show_batch_result(outcome, options)
            self._open_row_index = index
            self.row_opened.emit(index)

    def _clear_open_row(self) -> None:
        self._open_row_index = None

    def _update_open_row(self) -> None:
        """Replace the open row if its query was searched again with other options."""
        index, result, options = self._open_row_index, self._session.result, replace(self._session.options, frame=None)
        if index is not None and result and options != self.rows[index].options:
            record = make_export_record(result, self._annotation_state.annotation)
            self.rows[index] = BatchRow(strip_images(result), record, options)
            if self._independent_rows:
                self._independent_rows[index] = self.rows[index]
            self.row_changed.emit(index)

    def _clear_rows(self) -> None:
        self.worker.cancel()
        self.rows, self._independent_rows, self._open_row_index = [], [], None
        self.reset.emit()

    def _start_localization(self) -> None:
        if self._paths and self._session.is_ready and self._session.localizer:
            options = QueryOptions(search_filter=self._session.options.search_filter)
            self.worker.start_task(_localize_rows(self._session.localizer, self._paths, options), self._on_localized)

    def _on_progress(self, progress: Progress) -> None:
        if progress.partial_result:
            self.rows.append(progress.partial_result)
            self.row_added.emit()

    def _on_localized(self, _: None) -> None:
        self._independent_rows = list(self.rows)
        self.set_sequence_mode(self.is_sequence)

    def _on_rows_finalized(self, rows: list[BatchRow]) -> None:
        """Replace the rows, then open that of the current query, or else the first without an error."""
        self.rows = rows
        self.reset.emit()
        self.finished.emit()
        index_by_query: dict[tuple[Path | None, float | None], int] = {
            (record.query_path, record.frame): index
            for index, (_, record, _) in enumerate(rows)
            if record.error is None
        }
        if index_by_query:
            current_query = self._session.query_path, self._session.options.frame
            self.open_row(index_by_query.get(current_query, next(iter(index_by_query.values()))))

    def _on_annotation_saved(self, annotation: Annotation) -> None:
        """Update every row with the annotation's key, which is a content hash and so also matches renamed copies."""
        for index, (outcome, record, options) in enumerate(self.rows):
            if record.annotation and record.annotation.key == annotation.key:
                self.rows[index] = BatchRow(outcome, make_export_record(outcome, annotation), options)
                self.row_changed.emit(index)


def _localize_rows(localizer: Localizer, paths: Sequence[Path], options: QueryOptions) -> Task[None]:
    """Report one `BatchRow` per query as a partial result."""
    yield Progress("Looking for photos")
    for progress in localize_batch(localizer, list(iterate_query_inputs(paths)), CANDIDATE_COUNT, options):
        outcome = progress.partial_result
        yield replace(progress, partial_result=outcome and BatchRow(outcome, make_export_record(outcome), options))


def _finalize_rows(localizer: Localizer, independent_rows: list[BatchRow], is_sequence: bool) -> Task[list[BatchRow]]:
    """Return the rows with their current annotations, smoothed as a sequence if `is_sequence` is true."""
    outcomes, _, row_options = zip(*independent_rows, strict=True)
    final_outcomes = (yield from smooth_batch(localizer, outcomes)) if is_sequence else outcomes
    return [
        BatchRow(outcome, make_export_record(outcome), options)
        for outcome, options in zip(final_outcomes, row_options, strict=True)
    ]
