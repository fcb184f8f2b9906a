"""The Typer application. Commands import slow libraries when they run, which keeps `--help` and `info` fast."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli import build, calibrate, doctor, evaluate, experiments, gui, info, locate, maintenance, models
from app.cli.terminal import escape_unencodable_output, print_error
from core.common.errors import SightlineError

cli = typer.Typer(
    help="Find where a street photo was taken. With no command, `sightline [DB] [PHOTO...]` opens the window.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS = (
    gui.COMMANDS
    | build.COMMANDS
    | locate.COMMANDS
    | evaluate.COMMANDS
    | experiments.COMMANDS
    | models.COMMANDS
    | calibrate.COMMANDS
    | info.COMMANDS
    | maintenance.COMMANDS
    | doctor.COMMANDS
)
for name, command in COMMANDS.items():
    cli.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"Sightline {version('sightline')}")
        raise typer.Exit


@cli.callback()
def _declare_global_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def _is_command(argument: str) -> bool:
    """Return whether `argument` is a command, as opposed to a path for the window to open.

    A word that names no file, and has neither a directory nor a suffix, counts as a mistyped command.
    """
    is_bare_word = re.fullmatch(r"\w[\w-]*", argument) is not None
    return argument in (*COMMANDS, "-h", "--help", "--version") or (is_bare_word and not Path(argument).exists())


def run_cli() -> None:
    """Run the command in `sys.argv`, or `window` if it names none. A `SightlineError` gives exit code 1."""
    escape_unencodable_output()
    arguments = sys.argv[1:]
    if not arguments or not _is_command(arguments[0]):
        arguments.insert(0, "window")
    try:
        cli(arguments, prog_name="sightline")
    except SightlineError as error:
        print_error(str(error))
        sys.exit(1)
