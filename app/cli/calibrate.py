"""The command `calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import options
from app.cli.locate import open_localizer
from app.cli.terminal import print_json, print_note, print_skipped, print_table, run_with_progress
from core.common.errors import SightlineError
from core.sources.record import ImageRecord, SkippedImage


def run_calibration(
    database: options.Database,
    queries: Annotated[
        Path | None,
        typer.Argument(metavar="QUERIES", help="Any source with positions, taken apart from the references."),
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the shipped calibration.")] = False,
    as_json: options.Json = False,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Fit the verdict's probabilities to your own labelled photos, and store them in the database."""
    if reset == (queries is not None):
        raise SightlineError("Name the queries to calibrate on, or give --reset.")
    from core.database.writer import acquire_write_lock
    from core.evaluation.calibration import calibrate_database, store_calibration
    from core.sources.dispatch import read_source

    if queries is None:
        with acquire_write_lock(database):
            store_calibration(database, None)
        return
    entries = list(read_source(queries))
    print_skipped(entry for entry in entries if isinstance(entry, SkippedImage))
    records = [entry for entry in entries if isinstance(entry, ImageRecord)]
    counts = run_with_progress(calibrate_database(open_localizer(database, device, weights), records))
    print_note(f"Stored in {database}. Each third of the queries, judged by a fit on the other two:")
    if as_json:
        print_json({scenario: count.to_json() for scenario, count in counts.items()})
    else:
        headers = ("Case", "Queries", "Confident", "of those within 25 m", "within 100 m", "Not found")
        print_table(headers, [(scenario, *count.to_json().values()) for scenario, count in counts.items()])


COMMANDS: options.Commands = {"calibrate": run_calibration}
