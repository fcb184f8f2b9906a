"""Listing the files that a database was built from."""

from pathlib import Path

from sqlalchemy import Text, cast, func, select

from core.database.reader import DatabaseReader
from core.database.schema import images, sources


def read_input_paths(database_path: Path, *, resembling: Path) -> list[Path]:
    """Return the paths of all sources and tracks, and of the images with the name or the size of `resembling`.

    The filter saves the caller a `stat` call for every image of a large database.
    """
    name_matches = images.c.path.iendswith(resembling.resolve().name.encode(errors="replace").decode(), autoescape=True)
    size_matches = images.c.stamp.startswith(f"{resembling.stat().st_size}:")
    queries = (
        select(cast(sources.c.path, Text)),
        select(cast(func.json_extract(sources.c.options, "$.track"), Text)),
        select(cast(images.c.path, Text)).where(name_matches | size_matches).distinct(),
    )
    with DatabaseReader(database_path).begin_transaction() as connection:
        return [Path(path) for query in queries for path in connection.scalars(query) if path]
