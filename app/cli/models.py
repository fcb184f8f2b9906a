"""The commands `copy-model` and `trust-model`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import options


def copy_model(
    source_path: Annotated[Path, typer.Argument(metavar="FROM", help="A built database.")],
    database: Annotated[Path, typer.Argument(metavar="NEW", help="The database to create.")],
    no_positions: Annotated[bool, typer.Option("--no-positions", help="NEW is for instance search.")] = False,
) -> None:
    """Start a database with the method and fitted model of another."""
    from core.database import stored_method

    stored_method.copy_model(source_path, database, has_positions=not no_positions)
    typer.echo(f"{database} has the model of {source_path}. Fill it with `sightline build`.")


def trust_model(file: Annotated[Path, typer.Argument(help="An .onnx file.")]) -> None:
    """Let databases that were built with this ONNX model use it."""
    from core.features.backbones.onnx_model import OnnxModel, register_trusted_model

    OnnxModel(file)
    typer.echo(f"Databases that name SHA-256 {register_trusted_model(file)} will use {file.absolute()}.")


COMMANDS: options.Commands = {"copy-model": copy_model, "trust-model": trust_model}
