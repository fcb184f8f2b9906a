"""On-disk checkpoints, which let an experiment resume and keep its intermediate results out of memory."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from core.common.errors import FileError
from core.common.progress import Progress, Task
from core.evaluation.datasets import DatasetImage
from core.sources.record import SkippedImage

type CheckpointEntry = Mapping[str, Sequence[bytes]]  # For each name, one value per view of an image.

SCHEMA = """
CREATE TABLE IF NOT EXISTS done (image INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS entries (name TEXT, image INTEGER, view INTEGER, value BLOB, UNIQUE (name, image, view));
PRAGMA synchronous = OFF;
"""


class CheckpointStore:
    def __init__(self, path: Path) -> None:
        self.path = path

    def compute_missing(
        self,
        images: Sequence[DatasetImage],
        compute: Callable[..., CheckpointEntry],
        stage: str,
        skipped: set[SkippedImage],
    ) -> Task[None]:
        """Store `compute(image)` for each of `images` that has no entry. Unreadable images are added to `skipped`."""
        with self._open_connection() as connection:
            completed_indexes = {index for (index,) in connection.execute("SELECT image FROM done")}
            for index, image in enumerate(images):
                if index in completed_indexes:
                    continue
                yield Progress(stage, index, len(images))
                try:
                    entry = compute(image)
                except FileError as error:
                    if error.path != image.record.image_path:
                        raise
                    skipped.add(SkippedImage(image.record.image_path, error.cause))
                    continue
                rows = [(name, index, *view) for name, values in entry.items() for view in enumerate(values)]
                with connection:
                    connection.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                    connection.execute("INSERT OR REPLACE INTO done VALUES (?)", (index,))

    def list_keys(self, name: str) -> list[tuple[int, int]]:
        """Return the (image index, view index) of each value under `name`, in the order of `iterate_values`."""
        with self._open_connection() as connection:
            return connection.execute(
                "SELECT image, view FROM entries WHERE name = ? ORDER BY 1, 2", (name,)
            ).fetchall()

    def iterate_values(self, name: str) -> Iterator[bytes]:
        with self._open_connection() as connection:
            for (value,) in connection.execute(
                "SELECT value FROM entries WHERE name = ? ORDER BY image, view", (name,)
            ):
                yield value

    def get_values(self, name: str, keys: Sequence[tuple[int, int]]) -> list[bytes]:
        statement = "SELECT value FROM entries WHERE name = ? AND image = ? AND view = ?"
        with self._open_connection() as connection:
            return [connection.execute(statement, (name, *key)).fetchone()[0] for key in keys]

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, check_same_thread=False)) as connection:
                connection.executescript(SCHEMA)
                yield connection
        except sqlite3.Error as error:
            raise FileError(self.path, f"{error}. If the disk is not full, delete this file and run again") from error
