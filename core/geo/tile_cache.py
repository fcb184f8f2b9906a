"""A disk cache of downloaded map tiles, with one size limit for all tile servers."""

import hashlib
import time
from contextlib import suppress
from itertools import count

from core.common.files import atomic_replace
from core.common.paths import get_cache_directory

MAX_AGE_SECONDS = 14 * 86400  # OpenStreetMap's policy asks for at least seven days.
MAX_CACHE_BYTES = 500 * 10**6
WRITES_PER_EVICTION = 500


class TileCache:
    """The cached tiles of one `url_template`. A cache that cannot be read or written behaves as an empty one."""

    def __init__(self, url_template: str) -> None:
        self._directory = get_cache_directory() / "tiles" / hashlib.sha256(url_template.encode()).hexdigest()[:16]
        self._write_counter = count()

    def read_tile(self, name: str) -> tuple[bytes, bool]:
        """Return the tile's content, which is empty if it is not cached, and whether it is within its maximum age."""
        path = self._directory / name
        with suppress(OSError):
            return path.read_bytes(), time.time() - path.stat().st_mtime <= MAX_AGE_SECONDS
        return b"", False

    def write_tile(self, name: str, content: bytes) -> None:
        with suppress(OSError):
            self._directory.mkdir(parents=True, exist_ok=True)
            with atomic_replace(self._directory / name, durable=False) as temp_path:
                temp_path.write_bytes(content)
            if next(self._write_counter) % WRITES_PER_EVICTION == 0:
                self._evict_oldest_tiles()

    def _evict_oldest_tiles(self) -> None:
        statuses = {}
        for path in self._directory.parent.glob("*/*"):
            with suppress(FileNotFoundError):  # Another thread has renamed or evicted it.
                statuses[path] = path.stat()
        total_bytes = 0
        for path in sorted(statuses, key=lambda path: -statuses[path].st_mtime_ns):
            total_bytes += statuses[path].st_size
            if total_bytes > MAX_CACHE_BYTES:
                path.unlink(missing_ok=True)
