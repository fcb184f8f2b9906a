"""Terminal output. Results go to standard output; progress, notes and errors go to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from io import TextIOWrapper
from typing import Any

import typer

from core.common.progress import Progress, Task, run_task
from core.sources.record import SkippedImage


def escape_unencodable_output() -> None:
    """Escape any character that a stream's encoding lacks. ASCII means an unset locale, and Typer writes UTF-8 then."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if stream.encoding == "ascii" else None, errors="backslashreplace")


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, allow_nan=False))


def print_error(message: str) -> None:
    typer.secho(f"Error: {message}", err=True, fg="red")


def print_note(message: str) -> None:
    typer.echo(message, err=True)


def print_skipped(skipped: Iterable[SkippedImage]) -> None:
    for entry in skipped:
        print_note(f"Skipped {entry.image_path}: {entry.reason}")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `headers`. Cells are plain text, never Rich markup, and None prints as a dash."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(header), overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_header=any(headers), show_edge=False)
    for row in rows:
        table.add_row(*(Text("–" if cell is None else str(cell)) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 1000  # A file or a pipe gets each row on one line.
    console.print(table)


def run_with_progress[T](task: Task[T]) -> T:
    """Run `task` under a progress bar and return its result. If stderr is no terminal, print one line per stage."""
    from rich import progress as bars
    from rich.console import Console

    console, notices = Console(stderr=True), set[str]()
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn())
    with bars.Progress(
        *columns,
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as display:

        def show_progress(progress: Progress) -> None:
            if progress.notice and progress.notice not in notices:
                notices.add(progress.notice)
                console.print(progress.notice, markup=False, highlight=False, soft_wrap=True)
            if [task.description for task in display.tasks] != [progress.stage]:
                for task_id in display.task_ids:
                    display.remove_task(task_id)
                display.add_task(progress.stage, total=progress.total)
                if not console.is_terminal:
                    print_note(f"{progress.stage}…")
            display.update(display.task_ids[0], completed=progress.done, total=progress.total)

        return run_task(task, show_progress)
