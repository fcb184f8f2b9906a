"""The open database, the current query, its options and its result. Widgets subscribe to the signals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image
from PySide6.QtCore import QObject, Signal

from app.gui.common import settings
from app.gui.common.worker import Worker
from core.annotations.store import Annotation
from core.common.progress import Progress, Task
from core.database.reader import DatabaseReader, DatabaseStats
from core.database.view_table import ViewTable, read_view_table
from core.export.accepted_candidate import find_accepted_candidate
from core.localization.batch import attach_matches, recompute_matches
from core.localization.navigation import StepDirection, find_adjacent_row, find_rows_near, verify_row
from core.localization.query_options import DEFAULT_OPTIONS, QueryOptions
from core.localization.result import Candidate, FinalResult, LocalizationResult, PartialResult
from core.localization.stored_options import parse_query_options

if TYPE_CHECKING:
    from core.localization.localizer import Localizer

CANDIDATE_COUNT = 20
GALLERY_CANDIDATE_COUNT = 40  # For a database without positions.


@dataclass(frozen=True)
class OpenDatabase:
    """The parts of a database that are available before its model has loaded."""

    reader: DatabaseReader
    stats: DatabaseStats
    view_table: ViewTable


class SearchSession(QObject):
    database_changed = Signal()
    localizer_ready = Signal()
    query_changed = Signal()
    options_changed = Signal()  # Also emitted when `is_interrupted` or the undo history changes.
    result_changed = Signal()
    selection_changed = Signal()  # Also emitted after every `result_changed`.
    progressed = Signal(object)  # A Progress, or None when idle.
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.database: OpenDatabase | None = None
        self.localizer: Localizer | None = None
        self.query_path: Path | None = None
        self.options = DEFAULT_OPTIONS
        self.result: FinalResult | None = None
        self.partial_result: PartialResult | None = None  # Set only while `result` is None.
        self.result_options = DEFAULT_OPTIONS  # Produced `result`, and differs from `options` until a search ends.
        self.is_interrupted = False  # The search with `options` was cancelled or failed, and none is running.
        self.previous_result: LocalizationResult | None = None  # Of the same query, before `options` last changed.
        self.selected_candidate: Candidate | None = None
        self.undo_stack: list[QueryOptions] = []
        self.redo_stack: list[QueryOptions] = []
        self._reopened_annotation: Annotation | None = None  # Set until its search has ended.
        self._database_worker, self._search_worker, self._selection_worker = Worker(self), Worker(self), Worker(self)
        for worker in (self._database_worker, self._search_worker):
            worker.progressed.connect(self._on_progress)
            worker.failed.connect(self.failed)
            worker.busy_changed.connect(self._on_busy_changed)
        self._selection_worker.failed.connect(self.failed)
        self._search_worker.failed.connect(self._close_or_interrupt)
        self._database_worker.failed.connect(self._interrupt_search)

    @property
    def displayed_result(self) -> FinalResult | PartialResult | None:
        return self.result or self.partial_result

    @property
    def is_busy(self) -> bool:
        return self._database_worker.is_busy or self._search_worker.is_busy

    @property
    def is_ready(self) -> bool:
        return self.localizer is not None and not self._database_worker.is_busy

    def open_database(self, database_path: Path) -> None:
        """Open or reopen a database in the background, then localize the current query in it."""
        self._search_worker.cancel()
        self._database_worker.start_task(_load_database(database_path), self._on_localizer_loaded)
        self._set_interrupted(False)

    def localize_image(self, query_path: Path, frame: float | None = None) -> None:
        """Search for a new query, at `frame` seconds in a video. The search filter is the only option that is kept."""
        self._set_query(query_path, QueryOptions(search_filter=self.options.search_filter, frame=frame))
        self._start_search()

    def reopen_annotation(self, annotation: Annotation) -> None:
        """Repeat the search that `annotation` was made on, in its database, and select the accepted candidate."""
        database_path, frame = annotation.database_path, annotation.frame
        if database_path and not (self.database and self.database.reader.path.absolute() == database_path):
            self.open_database(database_path)
        defaults = QueryOptions(frame=frame)
        options = parse_query_options(annotation.stored_options, frame) if annotation.stored_options else defaults
        self._set_query(annotation.query_path, options, [] if options == defaults else [defaults])
        self._reopened_annotation = annotation
        self._start_search()

    def repeat_search(self) -> None:
        self._apply_options(self.options)

    def show_batch_result(self, stripped: LocalizationResult, options: QueryOptions) -> None:
        """Make a batch's result the current one, keeping its ranking and verdict.

        Its matches are recomputed, unless `result` already has them for the same query and options.
        """
        options = replace(options, frame=stripped.frame)
        is_same_search = (self.query_path, self.result_options) == (stripped.query_path, options)
        reusable_result = self.result if is_same_search else None
        self._set_query(stripped.query_path, options)
        if reusable_result:
            self._search_worker.cancel()
            self._set_result(attach_matches(stripped, reusable_result))
        elif self.localizer:
            self._search_worker.start_task(recompute_matches(self.localizer, stripped, options), self._set_result)

    def set_options(self, options: QueryOptions) -> None:
        """Search again with `options`, as an undoable step. `result` keeps its value until the search ends."""
        if options != self.options:
            self.undo_stack.append(self.options)
            self.redo_stack.clear()
            self._apply_options(options)

    def update_transform(self, **changes: Any) -> None:
        """Search again with `changes` to the fields of the `ImageTransform`."""
        self.set_options(replace(self.options, transform=replace(self.options.transform, **changes)))

    def update_search_filter(self, **changes: Any) -> None:
        """Search again with `changes` to the fields of the `SearchFilter`."""
        self.set_options(replace(self.options, search_filter=replace(self.options.search_filter, **changes)))

    def clear_transform(self) -> None:
        self.set_options(replace(self.options, transform=DEFAULT_OPTIONS.transform))

    def clear_search_filter(self) -> None:
        self.set_options(_remove_search_filter(self.options))

    def undo(self) -> None:
        if self.undo_stack:
            self.redo_stack.append(self.options)
            self._apply_options(self.undo_stack.pop())

    def redo(self) -> None:
        if self.redo_stack:
            self.undo_stack.append(self.options)
            self._apply_options(self.redo_stack.pop())

    def select_candidate(self, candidate: Candidate | None) -> None:
        self._selection_worker.cancel()
        self.selected_candidate = candidate
        self.selection_changed.emit()

    def find_step_target(self, direction: StepDirection) -> int | None:
        """Return the view table row that is adjacent to the selected candidate in `direction`, if there is one."""
        if not (self.database and self.selected_candidate):
            return None
        return find_adjacent_row(self.database.view_table, self.selected_candidate.reference, direction)

    def step_to_neighbor(self, direction: StepDirection) -> None:
        if (row := self.find_step_target(direction)) is not None:
            self._select_view(row)

    def select_nearest_view(self, position: tuple[float, float], radius_m: float) -> None:
        """Select the reference view nearest to `position` (latitude, longitude), if one is within `radius_m`."""
        if self.database and len(rows := find_rows_near(self.database.view_table, position, radius_m)):
            self._select_view(int(rows[0]))

    def cancel_search(self) -> None:
        if self.is_busy:
            self._database_worker.cancel()
            self._search_worker.cancel()
            self._close_or_interrupt()

    def close_query(self) -> None:
        self._search_worker.cancel()
        self._set_query(None, QueryOptions(search_filter=self.options.search_filter))

    def _close_or_interrupt(self) -> None:
        """Close the query, unless that would discard a result or the undo history."""
        if self.undo_stack or self.redo_stack or self.result:
            self._interrupt_search()
        else:
            self.close_query()

    def _interrupt_search(self) -> None:
        self.previous_result = None
        if not self.result:
            self._set_result(None)
        is_result_current = self.result is not None and self.result_options == self.options
        self._set_interrupted(bool(self.query_path) and not is_result_current)

    def _set_interrupted(self, is_interrupted: bool) -> None:
        self.is_interrupted = is_interrupted
        self.options_changed.emit()

    def _select_view(self, row: int) -> None:
        """Select the view in `row` of the view table, verified against the query if there is a final result."""
        localizer, result, database = self.localizer, self.result, self.database
        if localizer and result and result.shortlist:
            query_view_index = self.selected_candidate.query_view_index if self.selected_candidate else 0
            self._selection_worker.call_function(
                lambda: verify_row(localizer, result, row, query_view_index), self.select_candidate
            )
        elif database:
            view_id = database.view_table.view_ids[row]
            self._selection_worker.call_function(
                lambda: Candidate(database.reader.read_references([view_id])[0], 0.0), self.select_candidate
            )

    def _set_query(
        self, query_path: Path | None, options: QueryOptions, undo_stack: Sequence[QueryOptions] = ()
    ) -> None:
        self.query_path, self.options, self.undo_stack, self.redo_stack = query_path, options, list(undo_stack), []
        self.previous_result, self._reopened_annotation, self.is_interrupted = None, None, False
        self._set_result(None)
        self.query_changed.emit()
        self.options_changed.emit()

    def _apply_options(self, options: QueryOptions) -> None:
        self.options = options
        self.previous_result = self.result
        self._set_interrupted(False)
        self._start_search()

    def _start_search(self) -> None:
        if self._database_worker.is_busy or not self.query_path:
            return
        if self.localizer:
            top_k = CANDIDATE_COUNT if self.localizer.stats.has_positions else GALLERY_CANDIDATE_COUNT
            search = self.localizer.localize_image(self.query_path, top_k, self.options)
            self._search_worker.start_task(search, self._on_search_finished)
        elif self.database:  # Loading the model was cancelled, or failed.
            self.open_database(self.database.reader.path)
        else:
            self._interrupt_search()

    def _on_search_finished(self, result: FinalResult) -> None:
        annotation, localizer, self._reopened_annotation = self._reopened_annotation, self.localizer, None
        self._set_result(result)
        if annotation and localizer:
            self._selection_worker.call_function(
                lambda: find_accepted_candidate(localizer, result, annotation),
                lambda accepted: self.select_candidate(accepted or self.selected_candidate),
            )

    def _on_localizer_loaded(self, localizer: Localizer) -> None:
        assert self.database
        # The localizer read its view table in one transaction with its index, so only its row numbers are valid.
        self.database, self.localizer = replace(self.database, view_table=localizer.view_table), localizer
        self._start_search()
        self.localizer_ready.emit()

    def _on_progress(self, progress: Progress) -> None:
        if isinstance(progress.partial_result, OpenDatabase):
            self._set_database(progress.partial_result)
        elif isinstance(progress.partial_result, PartialResult) and not self.previous_result:
            self._set_result(progress.partial_result)
        self.progressed.emit(progress)

    def _on_busy_changed(self) -> None:
        if not self.is_busy:
            self.progressed.emit(None)

    def _set_database(self, database: OpenDatabase) -> None:
        """Replace the database. A search filter does not carry over to another file."""
        if self.database and self.database.reader.path != database.reader.path and not self._reopened_annotation:
            undo_stack = [_remove_search_filter(options) for options in self.undo_stack]
            self._set_query(self.query_path, _remove_search_filter(self.options), undo_stack)
        self.database, self.localizer, self.previous_result = database, None, None
        settings.add_recent_database(database.reader.path)
        self._set_result(None)
        self.database_changed.emit()

    def _set_result(self, result: FinalResult | PartialResult | None) -> None:
        self.result = result if isinstance(result, FinalResult) else None
        self.partial_result = result if isinstance(result, PartialResult) else None
        self.result_options = self.options
        self.selected_candidate = result.candidates[0] if result and result.candidates else None
        self.result_changed.emit()
        self.select_candidate(self.selected_candidate)


def _remove_search_filter(options: QueryOptions) -> QueryOptions:
    return replace(options, search_filter=DEFAULT_OPTIONS.search_filter)


def _load_database(database_path: Path) -> Task[Localizer]:
    """Return the localizer. An `OpenDatabase` is reported first, so that the map is usable while torch loads."""
    yield Progress("Opening the database")
    reader = DatabaseReader(database_path)
    with reader.begin_transaction() as connection:
        view_table = read_view_table(connection)
    view_table.points  # noqa: B018  Cached here, so that the first click on the map does not block the GUI thread.
    yield Progress("Loading the model", partial_result=OpenDatabase(reader, reader.read_stats(), view_table))
    import core.matching.subpixel  # noqa: F401  Preloaded, like Pillow's codecs, or the first result stalls the GUI.
    from core.localization.localizer import load_localizer

    Image.init()
    localizer = yield from load_localizer(database_path, settings.get_device_config())
    localizer.view_table.points  # noqa: B018
    return localizer
