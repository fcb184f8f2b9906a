"""Cancellable tasks: generators that yield `Progress` and return a result. Closing the generator cancels the task."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Progress:
    """A task's state: `done` of `total` units of `stage` are complete. `total` is None if it is unknown."""

    stage: str
    done: int = 0
    total: int | None = None
    partial_result: Any = None  # An intermediate result that the caller can display.
    notice: str = ""  # A message that stays visible after the task has ended.


type Task[T] = Generator[Progress, None, T]


def run_task[T](task: Task[T], on_progress: Callable[[Progress], object] = lambda _: None) -> T:
    """Run `task` to completion and return its result. An exception raised by `on_progress` cancels it."""
    with closing(task):
        while True:
            try:
                progress = next(task)
            except StopIteration as stop:
                return stop.value
            on_progress(progress)


def map_progress[T](task: Task[T], transform: Callable[[Progress], Progress | None]) -> Task[T]:
    """Return `task` with `transform` applied to each `Progress`. Those that it maps to None are dropped."""
    with closing(task):
        while True:
            try:
                progress = next(task)
            except StopIteration as stop:
                return stop.value
            if transformed := transform(progress):
                yield transformed
