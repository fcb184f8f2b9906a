"""The actions that export positions, geotagged copies and reports."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from app.gui.common.widgets import prompt_save_path
from app.gui.common.worker import JobPool
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.batch_session import BatchRow, BatchSession
from app.gui.state.search_session import SearchSession
from app.gui.window.status_bar import Banner
from core.common.progress import Progress, Task
from core.export.formats import export_records
from core.export.geotag import find_unused_path, write_geotagged_copy
from core.export.output_files import InputFiles, check_output_path
from core.export.record import make_export_record

if TYPE_CHECKING:
    from core.localization.localizer import Localizer

EXPORT_FORMATS = {".csv": "CSV", ".geojson": "GeoJSON", ".kml": "KML", ".gpx": "GPX"}


class ExportActions:
    """Each export prompts for its output path over `dialog_parent`, runs in `jobs`, and reports to `banner`."""

    def __init__(
        self,
        dialog_parent: QWidget,
        session: SearchSession,
        annotation_state: AnnotationState,
        batch: BatchSession,
        jobs: JobPool,
        banner: Banner,
    ) -> None:
        self._session, self._annotation_state, self._batch = session, annotation_state, batch
        self._dialog_parent, self._jobs, self._banner = dialog_parent, jobs, banner

    def export_positions(self, suffix: str = ".csv") -> None:
        """Export the batch if it has rows, or else the current result, in the format that `suffix` names."""
        records = [row.record for row in self._batch.rows]
        if not records and (result := self._session.result):
            records = [make_export_record(result, self._annotation_state.annotation)]
        stem = records[0].query_path.stem if len(records) == 1 else "positions"
        if records and (path := self._prompt_output_path("Export positions", stem + suffix, EXPORT_FORMATS[suffix])):
            self._write_in_background(path, partial(export_records, path, records, self._get_inputs()))

    def export_geotagged_copy(self) -> None:
        if not (result := self._session.result):
            return
        record = make_export_record(result, self._annotation_state.annotation)
        if record.lat is None:
            self._banner.show_message("There is no position to tag it with. Accept a candidate or pin one first.")
            return
        default_name = find_unused_path(result.query_path.parent, record).name
        if path := self._prompt_output_path("Save a geotagged copy", default_name, "JPEG"):
            self._write_in_background(path, partial(write_geotagged_copy, path, record, self._get_inputs()))

    def export_query_report(self) -> None:
        if result := self._session.result:
            record = make_export_record(result, self._annotation_state.annotation)
            row = BatchRow(result, record, self._session.result_options)
            self._export_report(f"{result.query_path.stem}.html", [row])

    def export_batch_report(self) -> None:
        self._export_report("report.html", list(self._batch.rows))

    def _export_report(self, default_name: str, rows: list[BatchRow]) -> None:
        localizer = self._session.localizer
        if localizer and rows and (path := self._prompt_output_path("Save a report", default_name, "HTML")):
            task = _write_report(path, localizer, rows, self._get_inputs())
            self._jobs.start_task(task, lambda _: self._show_saved_message(path))

    def _get_inputs(self) -> InputFiles:
        """Return the files that an export must not overwrite."""
        database = self._session.database
        query_paths = {self._session.query_path, *(row.record.query_path for row in self._batch.rows)}
        return InputFiles(database.reader.path if database else None, list(filter(None, query_paths)))

    def _prompt_output_path(self, title: str, default_name: str, format_name: str) -> Path | None:
        file_filter = f"{format_name} (*{Path(default_name).suffix})"
        return prompt_save_path(self._dialog_parent, title, default_name, file_filter)

    def _write_in_background(self, path: Path, write_file: Callable[[], None]) -> None:
        self._jobs.call_function(write_file, lambda _: self._show_saved_message(path))

    def _show_saved_message(self, path: Path) -> None:
        self._banner.show_message(f"Saved {path}")


def _write_report(path: Path, localizer: Localizer, rows: list[BatchRow], inputs: InputFiles) -> Task[None]:
    from app.presentation.html_report import render_report_section, write_report

    check_output_path(path, inputs)
    sections: list[str] = []
    for outcome, record, options in rows:
        yield Progress("Writing the report", len(sections), len(rows))
        sections.append(render_report_section(localizer, options, outcome, record))
    write_report(path, localizer, sections, inputs)
