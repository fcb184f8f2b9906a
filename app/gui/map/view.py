"""The map widget: named layers of shapes, over a database's coverage and the basemap."""

import json
from collections.abc import Iterable
from typing import Any, Literal
from uuid import uuid4

import numpy as np
from PySide6.QtCore import QObject, Qt, QUrl, Signal, Slot
from PySide6.QtGui import QColor
from PySide6.QtWebChannel import QWebChannel
from PySide6.QtWebEngineCore import QWebEngineNavigationRequest
from PySide6.QtWebEngineWidgets import QWebEngineView
from PySide6.QtWidgets import QWidget

from app.gui.common.theme import DARK, theme
from app.gui.map.scheme_handler import get_scheme_handler
from app.gui.map.shapes import Point, Shape, serialize_shape
from core.geo.bbox import BoundingBox

PAGE_URL = QUrl("sightline://map/index.html")

type MapTool = Literal["pan", "point", "area"]


class _Bridge(QObject):
    """The only object that is exposed to the page's JavaScript."""

    received = Signal(str, list)

    @Slot(str, str)
    def send(self, event: str, arguments_json: str) -> None:
        self.received.emit(event, json.loads(arguments_json))


class MapView(QWebEngineView):
    clicked = Signal(float, float, float)  # Latitude, longitude, and metres per pixel.
    shape_clicked = Signal(str, int)  # The layer's name and the shape's key.
    area_drawn = Signal(object)  # A BoundingBox.

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.is_ready = False
        self._latest_scripts: dict[str, str] = {}  # By function and layer. They are replayed when the page loads.
        self._coverage_path = coverage_path = f"/coverage/{uuid4().hex}"
        scheme_handler = get_scheme_handler()
        self.destroyed.connect(lambda: scheme_handler.blobs.pop(coverage_path, None))
        self.setAcceptDrops(False)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        bridge, channel = _Bridge(self), QWebChannel(self)
        bridge.received.connect(self._on_page_event)
        channel.registerObject("bridge", bridge)
        self.page().setWebChannel(channel)
        self.page().navigationRequested.connect(_reject_external_navigation)
        scheme_handler.basemap_changed.connect(self._push_basemap)
        scheme_handler.tile_failed.connect(self._show_tile_error, Qt.ConnectionType.QueuedConnection)
        theme.changed.connect(self._push_theme)
        self._push_basemap()
        self._push_theme()
        self.load(PAGE_URL)

    def set_layer(self, name: str, shapes: Iterable[Shape]) -> None:
        """Replace the contents of the layer `name` with `shapes`."""
        self._call_javascript("setLayer", name, [serialize_shape(shape) for shape in shapes], layer_name=name)

    def set_coverage(self, lat: np.ndarray, lon: np.ndarray) -> None:
        """Draw any number of positions into tiles. `lat` and `lon` are (n,) degrees, and NaN entries are skipped."""
        get_scheme_handler().blobs[self._coverage_path] = lambda: _project_to_mercator(lat, lon).tobytes()
        self._call_javascript("setCoverage", self._coverage_path)

    def fit_points(self, points: Iterable[Point]) -> None:
        coordinates = np.array(list(points), float).reshape(-1, 2)
        self.fit_arrays(coordinates[:, 0], coordinates[:, 1])

    def fit_arrays(self, lat: np.ndarray, lon: np.ndarray) -> None:
        """Fit the viewport to the positions. `lat` and `lon` are (n,) degrees, and NaN entries are skipped."""
        is_finite = np.isfinite(lat)
        if is_finite.any():
            lat, first_lon = lat[is_finite], lon[is_finite][0]
            lon = (lon[is_finite] - first_lon + 180) % 360 - 180 + first_lon  # Unwrapped across the antimeridian.
            self._call_javascript("fit", [[lat.min(), lon.min()], [lat.max(), lon.max()]])

    def reveal_point(self, point: Point) -> None:
        """Pan to `point` only if it is outside the viewport."""
        self._call_javascript("reveal", point)

    def set_tool(self, tool: MapTool) -> None:
        """Set the mouse mode. "point" shows a crosshair, and in "area" one drag emits `area_drawn`."""
        self._call_javascript("setTool", tool)

    def _push_basemap(self) -> None:
        basemap = get_scheme_handler().basemap
        config = basemap and {"attribution": basemap.attribution, "zooms": basemap.zoom_range, "id": uuid4().hex}
        self._call_javascript("setBasemap", config)

    def _show_tile_error(self, cause: str) -> None:
        if self.is_ready:
            self._call_javascript("showTileError", f"The basemap could not be loaded: {cause}")

    def _push_theme(self) -> None:
        self.page().setBackgroundColor(QColor(theme.colors.canvas))
        self._call_javascript("setTheme", theme.colors.serialize(), theme.colors is DARK)

    def _call_javascript(self, function_name: str, *arguments: Any, layer_name: str = "") -> None:
        script, key = f"sightline.{function_name}(...{json.dumps(arguments)})", function_name + layer_name
        self._latest_scripts.pop(key, None)  # Reinserted last, so that the replay keeps the order of the calls.
        self._latest_scripts[key] = script
        if self.is_ready:
            self.page().runJavaScript(script)

    def _on_page_event(self, event: str, arguments: list[Any]) -> None:
        match event:
            case "ready":
                self.is_ready = True
                self.page().runJavaScript(";".join(self._latest_scripts.values()))
            case "click":
                self.clicked.emit(*arguments)
            case "shape":
                self.shape_clicked.emit(*arguments)
            case "area":
                south, west, north, east = map(float, arguments)
                self.area_drawn.emit(BoundingBox(west, south, east, north))


def _reject_external_navigation(request: QWebEngineNavigationRequest) -> None:
    if request.url() != PAGE_URL:
        request.reject()


def _project_to_mercator(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Return distinct Web Mercator points in [0, 1] as interleaved x, y values, sorted by x for binary search."""
    is_finite = np.isfinite(lat)
    phi = np.radians(lat[is_finite].clip(-85, 85))
    slope = np.tan(phi)
    y = 0.5 - np.arcsinh(slope) / (2 * np.pi)
    return np.unique((lon[is_finite] + 180) / 360 + 1j * y).view(float)
