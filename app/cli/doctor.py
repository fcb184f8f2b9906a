"""The command `doctor`."""

from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from app.cli import options
from app.cli.terminal import run_with_progress
from core.common.errors import SightlineError


def run_diagnostics(
    screenshot: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the test map as a picture.")] = None,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Check the device, the weights, Qt's libraries and the map, and say how to fix what fails."""
    from app.diagnostics.library_checks import check_libraries
    from app.diagnostics.map_check import check_map
    from app.diagnostics.runtime_checks import check_device, check_weights

    checks = {
        "Device": lambda: check_device(device),
        "Weights": lambda: run_with_progress(check_weights(weights)),
        "Qt": check_libraries,
        "Map": lambda: check_map(screenshot),
    }
    failed_checks = []
    for name, check in checks.items():
        try:
            if name == "Map" and "Qt" in failed_checks:
                raise SightlineError("Not tried. Fix Qt first.")
            status, message = typer.style("ok    ", fg="green"), check()
        except SightlineError as error:
            failed_checks.append(name)
            status, message = typer.style("FAILED", fg="red"), str(error)
        except (ImportError, OSError) as error:
            failed_checks.append(name)
            status, message = typer.style("FAILED", fg="red"), f"{error}\nInstall Sightline again."
        typer.echo(f"{name:8} {status} {indent(message, ' ' * 16).lstrip()}")
    raise typer.Exit(1 if failed_checks else 0)


COMMANDS: options.Commands = {"doctor": run_diagnostics}
