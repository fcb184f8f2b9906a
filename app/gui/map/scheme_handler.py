"""Serves the maps' sightline:// requests from background threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from itertools import count
from pathlib import Path

import shiboken6
from PySide6.QtCore import QBuffer, QCoreApplication, QFile, Qt, Signal
from PySide6.QtWebEngineCore import (
    QWebEngineProfile,
    QWebEngineUrlRequestJob,
    QWebEngineUrlScheme,
    QWebEngineUrlSchemeHandler,
)

from app.gui.map.page import render_map_page
from core.common.errors import SightlineError
from core.geo.basemap import Basemap
from resources import get_resource_path

SCHEME = b"sightline"
MAX_TILE_CONNECTIONS = 2  # The limit in OpenStreetMap's tile usage policy.
_CONTENT_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


def register_scheme() -> None:
    """Register sightline:// with Qt WebEngine. Call it before creating a QApplication."""
    scheme = QWebEngineUrlScheme(SCHEME)
    scheme.setSyntax(QWebEngineUrlScheme.Syntax.Host)
    flag = QWebEngineUrlScheme.Flag
    scheme.setFlags(flag.SecureScheme | flag.CorsEnabled | flag.FetchApiAllowed)
    QWebEngineUrlScheme.registerScheme(scheme)


class MapSchemeHandler(QWebEngineUrlSchemeHandler):
    basemap_changed = Signal()
    tile_failed = Signal(str)  # The error message.
    _content_loaded = Signal(int, object)  # The request id, and bytes or None.

    def __init__(self) -> None:
        super().__init__(QCoreApplication.instance())
        self.basemap: Basemap | None = None
        self.blobs: dict[str, Callable[[], bytes]] = {}  # Producers of data too large for JSON, by URL path.
        self._jobs: dict[int, QWebEngineUrlRequestJob] = {}  # Pending requests, by id.
        self._request_ids = count()
        # Separate executors, so that a slow tile server never delays the page.
        self._page_executor = ThreadPoolExecutor(1, thread_name_prefix="map")
        self._tile_executor = ThreadPoolExecutor(MAX_TILE_CONNECTIONS, thread_name_prefix="map")
        self._content_loaded.connect(self._send_reply, Qt.ConnectionType.QueuedConnection)
        QWebEngineProfile.defaultProfile().installUrlSchemeHandler(SCHEME, self)

    def set_basemap(self, basemap: Basemap | None) -> None:
        self.basemap = basemap
        self.basemap_changed.emit()

    def discard_requests(self) -> None:
        self._jobs.clear()

    def requestStarted(self, job: QWebEngineUrlRequestJob) -> None:
        request_id, path = next(self._request_ids), job.requestUrl().path()
        self._jobs[request_id] = job
        job.destroyed.connect(lambda: self._jobs.pop(request_id, None))
        executor = self._tile_executor if path.startswith("/tiles/") else self._page_executor
        executor.submit(self._load_content, request_id, path)

    def _load_content(self, request_id: int, path: str) -> None:
        if request_id not in self._jobs:  # The request was cancelled while it was queued.
            return
        try:
            content = self._read_content(path)
        except SightlineError as error:
            content = None
            if request_id in self._jobs:
                self.tile_failed.emit(str(error))
        except OSError, ValueError:
            content = None
        self._content_loaded.emit(request_id, content)

    def _read_content(self, path: str) -> bytes | None:
        if path == "/index.html":
            return render_map_page()
        if path in ("/map.js", "/map.css"):
            return get_resource_path(path[1:]).read_bytes()
        if path == "/qwebchannel.js":
            script = QFile(":/qtwebchannel/qwebchannel.js")
            script.open(QFile.OpenModeFlag.ReadOnly)
            return bytes(script.readAll().data())
        if path in ("/leaflet/leaflet.js", "/leaflet/leaflet.css"):
            return (files("xstatic.pkg.leaflet") / "data" / Path(path).name).read_bytes()
        if path.startswith("/tiles/") and self.basemap:
            return self.basemap.get_tile(*map(int, path.split("/")[2:]))
        return self.blobs.get(path, lambda: None)()

    def _send_reply(self, request_id: int, content: bytes | None) -> None:
        job = self._jobs.pop(request_id, None)
        if job is None or not shiboken6.isValid(job):
            return
        if content is None:
            job.fail(QWebEngineUrlRequestJob.Error.UrlNotFound)
            return
        buffer = QBuffer(job)
        buffer.setData(content)
        content_type = _CONTENT_TYPES.get(Path(job.requestUrl().path()).suffix, "application/octet-stream")
        job.reply(content_type.encode(), buffer)


@cache
def get_scheme_handler() -> MapSchemeHandler:
    """Return the handler that all maps share. The first call installs it, and needs a QApplication."""
    return MapSchemeHandler()
