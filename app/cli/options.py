"""The arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from core.features.device import DeviceConfig

Commands = dict[str, Callable[..., None]]

Database = Annotated[Path, typer.Argument(metavar="DB", help="The database file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Device = Annotated[str, typer.Option(envvar="SIGHTLINE_DEVICE", help="auto, cpu, mps, cuda or cuda:N.")]
Weights = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", envvar="SIGHTLINE_WEIGHTS", help="Load the model from here; nothing is downloaded."),
]


def resolve_device_config(device: str, weights: Path | None) -> DeviceConfig:
    """Return the device configuration for the values of `--device` and `--weights`. This imports torch."""
    from core.features.device import select_device

    return select_device(device, weights)
