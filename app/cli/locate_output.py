"""The output of `locate`: printed results, exports, the HTML report and geotagged copies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from app.cli.terminal import print_error, print_json, print_note, print_table
from app.presentation import result_text
from app.presentation.html_report import render_report_section, write_report
from core.common import formatting
from core.common.errors import FileError
from core.common.progress import run_task
from core.export.formats import check_export_suffix, export_records
from core.export.geotag import find_unused_path, write_geotagged_copy
from core.export.output_files import InputFiles, check_output_path
from core.export.record import ExportRecord, make_export_record
from core.localization.batch import QueryError, recompute_matches
from core.localization.navigation import GroundTruthReport, compare_with_ground_truth
from core.localization.query_options import QueryOptions
from core.localization.result import FinalResult, LocalizationResult
from core.localization.serialization import get_pixel_box, serialize_result

if TYPE_CHECKING:
    from core.localization.localizer import Localizer


@dataclass(frozen=True)
class ResultWriter:
    """The destinations of the results of one `locate` command. No output replaces one of `inputs`."""

    as_json: bool
    ground_truth: tuple[float, float] | None
    export_paths: Sequence[Path]
    report_path: Path | None
    geotag_directory: Path | None
    inputs: InputFiles

    def validate_paths(self) -> None:
        """Raise `FileError` for an unusable output path, and create `geotag_directory`. Call it before localizing."""
        for path in self.export_paths:
            check_export_suffix(path)
        if self.report_path and self.report_path.suffix.lower() not in (".html", ".htm"):
            raise FileError(self.report_path, "name the report .html")
        for path in filter(None, (*self.export_paths, self.report_path)):
            check_output_path(path, self.inputs)
        try:
            if self.geotag_directory:
                self.geotag_directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(str(self.geotag_directory), f"the folder cannot be made ({error.strerror})") from None

    def write_results(
        self, localizer: Localizer, results: Iterable[LocalizationResult | QueryError], options: QueryOptions
    ) -> bool:
        """Print and write `results`. Return whether every query was read and every geotagged copy was written."""
        records, sections, is_successful = [], [], True
        for result in results:
            self._print_result(localizer, result, options)
            is_successful &= isinstance(result, LocalizationResult)
            if not (self.export_paths or self.report_path or self.geotag_directory):
                continue
            records.append(record := make_export_record(result))
            if record.decision == "rejected":
                print_note(f"You rejected the best match for {record.name}, so the files give it no position.")
            elif record.decision:
                coordinates = formatting.format_coordinates(record.lat, record.lon)
                print_note(f"The files give the position that you {record.decision} for {record.name}: {coordinates}.")
            if self.report_path:
                sections.append(render_report_section(localizer, options, result, record))
            if self.geotag_directory and isinstance(result, LocalizationResult):
                is_successful &= _write_geotagged_copy(self.geotag_directory, record)
        for path in self.export_paths:
            export_records(path, records, self.inputs)
        if self.report_path:
            write_report(self.report_path, localizer, sections, self.inputs)
        return is_successful

    def _print_result(
        self, localizer: Localizer, result: LocalizationResult | QueryError, options: QueryOptions
    ) -> None:
        if isinstance(result, QueryError):
            if self.as_json:
                print_json({"photo": str(result.query_path), "error": result.message})
            else:
                print_error(result.message)
            return
        report = None
        if self.ground_truth:
            if not isinstance(result, FinalResult):
                result = run_task(recompute_matches(localizer, result, options))
            report = compare_with_ground_truth(localizer, result, self.ground_truth)
        if self.as_json:
            print_json(serialize_result(result) | ({"truth": report.to_json()} if report else {}))
        else:
            print_result(result, report)


def print_result(result: LocalizationResult, report: GroundTruthReport | None = None) -> None:
    """Print the verdict, the reasons and the candidate table of `result`."""
    coordinates = formatting.format_coordinates(result.position.lat, result.position.lon) if result.position else None
    name = formatting.format_frame_name(str(result.query_path), result.frame)
    typer.secho(f"{name}: {formatting.join_parts(result.verdict.label, coordinates)}", bold=True)
    lines = [formatting.join_parts(result_text.format_precision(result), f"{result.seconds:.2f} s"), *result.reasons]
    lines += [
        *filter(None, [result_text.format_best_estimate(result)]),
        *map(result_text.format_claim, result.claims),
    ]
    for landmark in result.landmarks:
        box = ",".join(map(str, get_pixel_box(landmark)))
        lines.append(
            f"{result_text.format_landmark(landmark)} It is at {box} in the photo; --ignore-landmarks leaves it out."
        )
    lines += result_text.format_ground_truth(report) if report else []
    for line in lines + ([f"Next: {result.next_step}"] if result.next_step else []):
        typer.echo(f"  {line}")
    rows = [
        (
            rank,
            formatting.format_coordinates(candidate.reference.lat, candidate.reference.lon),
            formatting.format_heading(candidate.reference.heading),
            f"{candidate.score:.3f}",
            candidate.inlier_count,
            result_text.format_candidate_status(result, candidate, report.position if report else None),
            result_text.format_reference_name(candidate.reference),
        )
        for rank, candidate in enumerate(result.candidates, 1)
    ]
    if rows:
        print_table(("#", "Position", "Heading", "Score", "Inliers", "", "Image"), rows)
    typer.echo()


def _write_geotagged_copy(output_directory: Path, record: ExportRecord) -> bool:
    """Write a geotagged copy of the query of `record` to `output_directory`. Return False if that failed."""
    if record.lat is None:
        print_note(f"{record.name} has no position, so it gets no geotagged copy.")
        return True
    try:
        write_geotagged_copy(find_unused_path(output_directory, record), record)
    except FileError as error:
        print_error(str(error))
        return False
    return True
