"""Basemap tiles from a tile server or an MBTiles file. This module downloads them; the map page never does."""

import sqlite3
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path
from typing import Protocol

from PIL import Image

from core.common.errors import FileError, SightlineError
from core.common.sqlite_uri import format_sqlite_uri
from core.common.user_agent import get_user_agent
from core.geo.tile_cache import TileCache

OPENSTREETMAP_URL = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
TILE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
MAX_TILE_SIDE = 2048


class Basemap(Protocol):
    attribution: str
    zoom_range: tuple[int, int]

    def get_tile(self, z: int, x: int, y: int) -> bytes | None: ...


class TileServer:
    def __init__(self, template: str) -> None:
        import httpx

        if not template.startswith(("http://", "https://")) or not all(f"{{{part}}}" in template for part in "zxy"):
            raise SightlineError("A tile URL starts with https:// or http:// and contains {z}, {x} and {y}.")
        self._template = template.replace("{s}", "a").replace("{r}", "")
        self._client = httpx.Client(headers={"User-Agent": get_user_agent()}, timeout=5)
        self._cache = TileCache(template)
        self._host = template.split("/")[2].rpartition("@")[2]
        self.attribution = "© OpenStreetMap contributors" if template == OPENSTREETMAP_URL else self._host
        self.zoom_range = (0, 19)

    def get_tile(self, z: int, x: int, y: int) -> bytes | None:
        """Return the encoded tile. If the download fails, return a cached tile of any age, or else raise the error."""
        name = f"{z}-{x}-{y}"
        cached, is_fresh = self._cache.read_tile(name)
        is_usable = _is_tile_image(cached)
        if is_usable and is_fresh:
            return cached
        try:
            content = self._download_tile(z, x, y)
        except SightlineError:
            if is_usable:
                return cached
            raise
        self._cache.write_tile(name, content)
        return content

    def _download_tile(self, z: int, x: int, y: int) -> bytes:
        """Return the encoded tile. Errors name only the host, because the rest of the URL may contain an API key."""
        import httpx

        url = self._template.replace("{z}", str(z)).replace("{x}", str(x)).replace("{y}", str(y))
        try:
            response = self._client.get(url, follow_redirects=True)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise SightlineError(f"{self._host} cannot be reached.") from error
        if not response.is_success:
            raise SightlineError(f"{self._host} returned HTTP status {response.status_code}.")
        if not _is_tile_image(response.content):
            raise SightlineError(f"{self._host} sent something that is not an image, such as a sign-in page.")
        return response.content


def _is_tile_image(content: bytes) -> bool:
    with (
        suppress(OSError, ValueError, Image.DecompressionBombError),
        Image.open(BytesIO(content), formats=TILE_FORMATS) as image,
    ):
        return max(image.size) <= MAX_TILE_SIDE and image.load() is not None
    return False


class MBTiles:
    def __init__(self, path: Path) -> None:
        self._path = path
        metadata = dict(self._execute_query("SELECT name, value FROM metadata"))
        if metadata.get("format") == "pbf":
            raise FileError(path, "it holds vector tiles. Choose an MBTiles file of PNG, JPEG or WebP tiles")
        zoom_range = [
            self._execute_query(f"SELECT {aggregate}(zoom_level) FROM tiles")[0][0] for aggregate in ("min", "max")
        ]
        if None in zoom_range:
            raise FileError(path, "it holds no tiles")
        self.attribution = str(metadata.get("attribution", ""))
        self.zoom_range = (int(zoom_range[0]), int(zoom_range[1]))

    def get_tile(self, z: int, x: int, y: int) -> bytes | None:
        query = "SELECT tile_data FROM tiles WHERE zoom_level = ? AND tile_column = ? AND tile_row = ?"
        rows = self._execute_query(query, z, x, 2**z - 1 - y)  # MBTiles numbers its rows from the south.
        return rows[0][0] if rows else None

    def _execute_query(self, sql: str, *values: int) -> list[tuple]:
        try:
            with closing(sqlite3.connect(format_sqlite_uri(self._path.absolute(), "mode=ro"), uri=True)) as connection:
                return connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise FileError(self._path, f"not a readable MBTiles file ({error})") from None


def open_basemap(location: str) -> Basemap | None:
    """Return the basemap for `location`, a tile URL template or an MBTiles path, or None if `location` is empty."""
    if not location:
        return None
    return TileServer(location) if "://" in location else MBTiles(Path(location))
