import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from core.common.sqlite_uri import format_sqlite_uri
from core.database.reader import DatabaseReader
from core.database.writer import create_database
from core.geo.basemap import MBTiles


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"\\server\share\city.sightline", "file:////server/share/city.sightline"),
        (r"\\?\UNC\server\share\city.sightline", "file:////server/share/city.sightline"),
        (r"C:\My maps\Zürich #1 100%.sightline", "file:///C:/My%20maps/Z%C3%BCrich%20%231%20100%25.sightline"),
        (r"\\?\C:\city.sightline", "file:///C:/city.sightline"),
    ],
)
def test_windows_path_gets_empty_authority(path, expected):
    assert format_sqlite_uri(PureWindowsPath(path), "mode=ro") == f"{expected}?mode=ro"


def test_database_and_mbtiles_open_by_unc_path(tmp_path, monkeypatch):
    """On POSIX, //tmp/a is /tmp/a, so SQLite opens the UNC path \\\\tmp\\a if its URI is well formed."""
    directory = tmp_path / "a #1 ö%20"
    directory.mkdir()
    create_database(directory / "city.sightline", method="dino")
    with closing(sqlite3.connect(directory / "city.mbtiles")) as connection:
        connection.executescript("CREATE TABLE metadata (name, value); CREATE TABLE tiles AS SELECT 7 AS zoom_level")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "absolute", lambda path: PureWindowsPath(f"/{path}"))
        assert DatabaseReader(directory / "city.sightline").read_meta("method") == "dino"
        assert MBTiles(directory / "city.mbtiles").zoom_range == (7, 7)
