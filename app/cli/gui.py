"""The commands `window` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import options
from app.cli.terminal import print_json, run_with_progress
from app.gui.application import has_display, run_window
from core.common.progress import run_task


def open_window(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[DB] [PHOTO]...")] = None,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Open the window. The word `window` may be left out."""
    _launch_gui(paths or [], device, weights, demo=False)


def run_demo(
    show_window: Annotated[
        bool, typer.Option("--window/--no-window", help="Open the window, or print the answers.")
    ] = True,
    as_json: options.Json = False,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Build a synthetic town and locate photos in it. Needs no data."""
    if show_window and not as_json and has_display():
        _launch_gui([], device, weights, demo=True)
    from app.cli.locate import open_localizer
    from app.cli.locate_output import print_result
    from core.demo.dataset import QUERY_SPECS
    from core.demo.prepare import prepare_demo
    from core.geo.geodesy import compute_distance_m
    from core.localization.serialization import serialize_result

    demo = run_with_progress(prepare_demo(options.resolve_device_config(device, weights)))
    localizer = open_localizer(demo.database_path, device, weights)
    typer.echo(
        f"This town is synthetic: its pictures are rendered. Its database is {demo.database_path}\n", err=as_json
    )
    for query_path in demo.query_paths:
        result = run_task(localizer.localize_image(query_path, top_k=5))
        if as_json:
            print_json(serialize_result(result))
            continue
        print_result(result)
        if position := result.position:
            error_m = compute_distance_m(position.lat, position.lon, *QUERY_SPECS[query_path.stem][0].position)
            typer.echo(f"That is {error_m:.0f} m from where the photo was rendered.\n")


def _launch_gui(paths: list[Path], device: str, weights: Path | None, *, demo: bool) -> None:
    overrides = {"device": None if device == "auto" else device, "weights": weights}
    raise typer.Exit(run_window(paths, overrides, demo=demo))


COMMANDS: options.Commands = {"window": open_window, "demo": run_demo}
