"""The command `locate`."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli import options, search_options
from app.cli.terminal import print_note, run_with_progress
from core.common.errors import SightlineError

if TYPE_CHECKING:
    from core.localization.batch import QueryError
    from core.localization.localizer import Localizer
    from core.localization.result import LocalizationResult

# The values of `RankingMode`, whose module imports NumPy and would slow `--help`.
RankingChoice = StrEnum("RankingChoice", ["default", "signature", "inliers", "attention"])


def localize_queries(
    database: options.Database,
    query_paths: Annotated[
        list[Path], typer.Argument(metavar="PHOTO...", help="A folder stands for its photos, a video for its frames.")
    ],
    top_k: Annotated[int, typer.Option("--top", min=1, max=1000, help="Candidates to list.")] = 10,
    as_json: options.Json = False,
    crop: search_options.Crop = None,
    masked_boxes: search_options.MaskedBoxes = None,
    view: search_options.View = 0,
    rotate: search_options.Rotate = 0,
    mirror: search_options.Mirror = False,
    ignore_landmarks: Annotated[
        bool, typer.Option("--ignore-landmarks", help="Search again without a shared landmark, if there is one.")
    ] = False,
    auto_orient: Annotated[
        bool,
        typer.Option("--auto-orient/--no-auto-orient", help="Try the mirror image and rotations when not confident."),
    ] = True,
    claim: Annotated[
        str | None, typer.Option("--claim", metavar="LAT,LON", help="Test a claimed position against the database.")
    ] = None,
    near: search_options.Near = None,
    radius: search_options.Radius = None,
    bbox: search_options.Bbox = None,
    since: search_options.Since = None,
    until: search_options.Until = None,
    ranking: Annotated[RankingChoice | None, typer.Option(help="Order the candidates by this.")] = None,
    is_sequence: Annotated[
        bool, typer.Option("--track", help="The photos are of one walk: solve them together.")
    ] = False,
    frame_interval_s: Annotated[
        float, typer.Option("--every", min=0.01, metavar="SECONDS", help="Between a video's frames.")
    ] = 1,
    ground_truth: Annotated[
        str | None, typer.Option("--truth", metavar="LAT,LON", help="Compare with the true position.")
    ] = None,
    export: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help=".csv, .geojson, .kml or .gpx. May be repeated.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained .html report.")] = None,
    geotag: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write geotagged copies here.")] = None,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Find where photos were taken, and whether to believe it."""
    from app.cli.locate_output import ResultWriter
    from core.export.output_files import InputFiles
    from core.geo.coordinates import parse_position
    from core.localization.batch import iterate_query_inputs, localize_batch, localize_input, smooth_batch
    from core.localization.query_options import QueryOptions
    from core.matching.types import RankingMode

    query_options = QueryOptions(
        search_options.parse_transform(crop, masked_boxes, view, rotate, mirror),
        search_options.parse_search_filter(near, radius, bbox, since, until),
        RankingMode(ranking) if ranking else None,
        ignore_landmarks=ignore_landmarks,
        auto_orient=auto_orient,
        claimed_position=parse_position(claim) if claim else None,
    )
    if is_sequence and ranking:
        raise SightlineError("A track decides the order of the candidates, so leave out --ranking or --track.")
    writer = ResultWriter(
        as_json,
        parse_position(ground_truth) if ground_truth else None,
        export or [],
        report,
        geotag,
        InputFiles(database, query_paths),
    )
    writer.validate_paths()
    localizer = open_localizer(database, device, weights)
    results: Iterable[LocalizationResult | QueryError]
    query_inputs = iterate_query_inputs(query_paths, frame_interval_s)
    if is_sequence:
        independent_results = run_with_progress(localize_batch(localizer, list(query_inputs), top_k, query_options))
        results = run_with_progress(smooth_batch(localizer, independent_results))
    else:
        results = (localize_input(localizer, query_input, top_k, query_options) for query_input in query_inputs)
    if not writer.write_results(localizer, results, query_options):
        raise typer.Exit(1)


def open_localizer(database: Path, device: str, weights: Path | None) -> Localizer:
    """Load the localizer of `database` under a progress bar, with a note if the build is incomplete."""
    from core.database.reader import DatabaseReader

    if not DatabaseReader(database).read_stats().is_complete:  # Also rejects an invalid file before torch loads.
        print_note(f"{database} is only partly built, so answers may be missing. `sightline build DB` resumes it.")
    from core.localization.localizer import load_localizer

    return run_with_progress(load_localizer(database, options.resolve_device_config(device, weights)))


COMMANDS: options.Commands = {"locate": localize_queries}
