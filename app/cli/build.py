"""The commands `build` and `refit`."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli import options, source_options
from app.cli.terminal import print_note, print_skipped, run_with_progress
from app.presentation import build_text
from core.common.errors import SightlineError
from core.common.parsing import parse_assignments

if TYPE_CHECKING:
    from core.database.reader import DatabaseStats
    from core.features.device import DeviceConfig
    from core.indexing.extract import Extractor
    from core.sources.source import SourceConfig
    from core.sources.validation import CoordinateWarning

Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting of the method; repeatable.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Send the pictures to this Dask cluster for extraction.")
]


def run_build(
    database: options.Database,
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE...",
            help="Photo folders, tables, GeoJSON, dbStruct files, videos, panoramax:W,S,E,N or mapillary:W,S,E,N. "
            "None resumes, or checks and repairs a complete database.",
        ),
    ] = None,
    method: Annotated[str | None, typer.Option(help="The retrieval method of a new database. [default: dino]")] = None,
    settings: Settings = None,
    layout: Annotated[str | None, typer.Option(help="How panoramas are cut: eight (default) or pittsburgh.")] = None,
    no_positions: Annotated[bool, typer.Option("--no-positions", help="For instance search.")] = False,
    is_dry_run: Annotated[
        bool, typer.Option("--check", help="Only say what would be built, and at what cost.")
    ] = False,
    crs: source_options.Crs = None,
    columns: source_options.Columns = None,
    swap_axes: source_options.Swap = None,
    bbox_filter: source_options.Within = None,
    image_directory: source_options.Images = None,
    use_queries: source_options.Queries = False,
    panorama: source_options.Panorama = None,
    track: source_options.Track = None,
    track_number: source_options.TrackNumber = None,
    track_offset: source_options.TrackOffset = None,
    clock_offset: source_options.ClockOffset = None,
    video_start: source_options.VideoStart = None,
    speedup: source_options.Speedup = None,
    yaw_offset: source_options.Facing = None,
    spacing: source_options.Spacing = None,
    scheduler: Scheduler = None,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Create, resume or extend a database."""
    if not sources and (is_dry_run or not database.exists()):
        raise SightlineError("Name at least one source.")
    source_overrides = {
        "crs": crs,
        "columns": columns or None,
        "swap": swap_axes,
        "within": bbox_filter,
        "images": image_directory,
        "queries": use_queries or None,
        "panorama": panorama,
        "track": track,
        "clock_offset": clock_offset,
        "video_start": video_start,
        "track_number": track_number,
        "track_offset": track_offset,
        "speedup": speedup,
        "facing": yaw_offset,
        "spacing": spacing,
    }
    source_configs = source_options.parse_sources(sources or [], source_overrides)
    from core.indexing import build

    device_config, has_positions = options.resolve_device_config(device, weights), False if no_positions else None
    overrides = parse_assignments(settings or [])
    if is_dry_run:
        with source_options.add_option_hints():
            _preview_build(database, source_configs, device_config, method, overrides, has_positions, layout)
        return
    with source_options.add_option_hints(), _open_extractor(scheduler) as extractor:
        task = build.build_database(
            database,
            source_configs,
            device_config,
            method,
            overrides,
            has_positions=has_positions,
            layout=layout,
            extractor=extractor,
        )
        stats = run_with_progress(task)
    _print_build_report(database, stats)


def run_refit(
    database: options.Database,
    method: Annotated[str | None, typer.Option(help="Change to this retrieval method.")] = None,
    settings: Settings = None,
    scheduler: Scheduler = None,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Fit the model afresh and index the originals again."""
    from core.indexing import refit

    device_config = options.resolve_device_config(device, weights)
    overrides = parse_assignments(settings or [])
    with _open_extractor(scheduler) as extractor:
        task = refit.refit_database(database, device_config, method, overrides, extractor=extractor)
        stats = run_with_progress(task)
    typer.echo(f"{database}: {build_text.format_stats(stats)}.")


def _open_extractor(scheduler: str | None) -> AbstractContextManager[Extractor]:
    """Return a context manager for the Dask extractor at `scheduler`, or for the local one if that is None."""
    from core.indexing.dask_extractor import connect_cluster
    from core.indexing.extract import LOCAL_EXTRACTOR

    return nullcontext(LOCAL_EXTRACTOR) if scheduler is None else connect_cluster(scheduler)


def _preview_build(
    database: Path,
    sources: Sequence[SourceConfig],
    device_config: DeviceConfig,
    method: str | None,
    settings: Mapping[str, str],
    has_positions: bool | None,
    layout: str | None,
) -> None:
    """Print what each of `sources` contains and the estimated cost of the build, without writing a database."""
    from core.database.build_config import resolve_build_config
    from core.indexing.cost_estimate import estimate_build_cost
    from core.sources.preview import preview_source

    build_config = resolve_build_config(database, method, settings, has_positions, layout)
    with TemporaryDirectory(prefix="sightline-") as temp_directory:
        previews = []
        for source in sources:
            preview = run_with_progress(
                preview_source(source, Path(temp_directory), build_config.layout, build_config.has_positions)
            )
            previews.append(preview)
            print_skipped(preview.skipped)
            typer.echo(f"{source.name}: {build_text.format_preview(preview)}.")
            for message in filter(None, (preview.hint, *map(_format_warning, preview.coordinate_warnings))):
                typer.echo(f"  {message}")
        if cost := run_with_progress(estimate_build_cost(previews, device_config, build_config)):
            typer.echo(build_text.format_cost_estimate(cost))


def _print_build_report(database: Path, stats: DatabaseStats) -> None:
    """Print the skipped images, warnings and totals. Raise `SightlineError` if the database is incomplete."""
    from core.indexing.build_report import read_build_report

    report = read_build_report(database)
    print_skipped(report.skipped)
    for warning in report.coordinate_warnings:
        print_note(_format_warning(warning))
    if stats.needs_refit:
        print_note(f"{build_text.NEEDS_REFIT_MESSAGE} Run `sightline refit DB`.")
    typer.echo(f"{database}: {build_text.format_stats(stats)}.")
    if not stats.is_complete:
        raise SightlineError("Some downloads failed, which leaves gaps. `sightline build DB` tries them again.")


def _format_warning(warning: CoordinateWarning) -> str:
    """Return the message of `warning`, followed by the option that resolves it."""
    hint = f"--within {warning.inlier_bbox} leaves them out" if warning.inlier_bbox else "--swap corrects that"
    return f"{warning.message} Building with {hint}."


COMMANDS: options.Commands = {"build": run_build, "refit": run_refit}
