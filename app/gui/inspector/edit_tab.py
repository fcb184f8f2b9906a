"""Crops, masks, rotates and mirrors the query. The original is on the left, and the searched view on the right."""

from pathlib import Path

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPen, QShowEvent
from PySide6.QtWidgets import QButtonGroup, QWidget

from app.gui.common.widgets import create_button, create_column, create_label, create_row, create_slider
from app.gui.common.worker import Worker
from app.gui.inspector.canvas import ImageCanvas, ImagePyramid, Pane
from app.gui.state.search_session import SearchSession
from core.imaging.transforms import Box, MaskStroke, Region
from core.imaging.views import read_views
from core.localization.query_options import DEFAULT_OPTIONS

DISPLAY_SIDE = 900  # Pixels.
MIN_CROP_FRACTION = 0.04  # Of the width and the height. A smaller drag is ignored.
MASK_COLOR = QColor(255, 60, 70, 150)


class EditTab(QWidget):
    def __init__(self, session: SearchSession) -> None:
        super().__init__()
        self._session = session
        self._originals: list[ImagePyramid] = []  # One per view of the query, without the transform.
        self.canvas = _EditCanvas(self, session)
        self.crop_button = create_button("Crop", self.canvas.update, "small", "Drag a box on the original")
        self.brush_button = create_button("Brush", self.canvas.update, "small", "Paint out people, cars or captions")
        self.brush_size_slider = create_slider(10, 120, 40, "Brush size", 70)
        tool_group = QButtonGroup(self)
        for button in (self.crop_button, self.brush_button):
            button.setCheckable(True)
            tool_group.addButton(button)
        self.crop_button.setChecked(True)
        self.rotate_left_button = create_button("⟲ 90°", lambda: self._rotate_by(-90), "small", "Turn anticlockwise")
        self.rotate_right_button = create_button("⟳ 90°", lambda: self._rotate_by(90), "small", "Turn clockwise")
        self.tilt_slider = create_slider(-44, 44, 0, "Straighten", 90)
        self.tilt_slider.setTracking(False)
        self.tilt_slider.valueChanged.connect(lambda tilt: self._rotate_by(tilt - self._get_tilt()))
        self.mirror_button = create_button("Mirror", self._toggle_mirror, "small")
        self.mirror_button.setCheckable(True)
        self.undo_button = create_button("Undo", session.undo, "small", "Ctrl+Z")
        self.reset_button = create_button("Reset", session.clear_transform, "small")
        tool_controls = self.crop_button, self.brush_button, self.brush_size_slider
        orientation_controls = (
            self.rotate_left_button,
            self.rotate_right_button,
            create_label("Tilt", "muted"),
            self.tilt_slider,
            self.mirror_button,
        )
        controls = create_row(
            *tool_controls, None, *orientation_controls, None, self.undo_button, self.reset_button, margin=6, spacing=4
        )
        self.setLayout(create_column(self.canvas, controls, spacing=0))
        self._worker = Worker(self)
        self._worker.failed.connect(session.failed)
        session.options_changed.connect(self._update_controls)
        session.query_changed.connect(self._clear_originals)
        session.selection_changed.connect(self._update_images)
        self._update_controls()

    def showEvent(self, event: QShowEvent) -> None:
        self._update_images()

    def _get_tilt(self) -> float:
        """Return the rotation relative to the nearest multiple of 90, in degrees from -45 to 45."""
        return (self._session.options.transform.degrees + 45) % 90 - 45

    def _rotate_by(self, degrees: float) -> None:
        self._session.update_transform(degrees=(self._session.options.transform.degrees + degrees) % 360)

    def _toggle_mirror(self) -> None:
        self._session.update_transform(mirror=not self._session.options.transform.mirror)

    def _update_controls(self) -> None:
        transform = self._session.options.transform
        self.setEnabled(self._session.query_path is not None)
        self.mirror_button.setChecked(transform.mirror)
        self.tilt_slider.setValue(round(self._get_tilt()))
        self.undo_button.setEnabled(bool(self._session.undo_stack))
        self.reset_button.setEnabled(transform != DEFAULT_OPTIONS.transform)
        if self._session.is_interrupted:
            self._update_images()
        self.canvas.update()

    def _update_images(self) -> None:
        session = self._session
        query_path, frame, result = session.query_path, session.options.frame, session.displayed_result
        if not (query_path and (result or session.is_interrupted) and self.isVisible()):
            self.canvas.set_images([])
        elif not self._originals:
            self._worker.call_function(lambda: _read_originals(query_path, frame), self._on_loaded)
        elif not result:
            self.canvas.view_index = 0
            self.canvas.set_images(self._originals[:1])
        else:
            view = result.views[session.selected_candidate.query_view_index if session.selected_candidate else 0]
            self.canvas.view_index = view.source_index
            searched_pyramid = ImagePyramid.from_image(view.image, "What was searched")
            self.canvas.set_images([self._originals[view.source_index], searched_pyramid])

    def _on_loaded(self, originals: list[ImagePyramid]) -> None:
        self._originals = originals
        self._update_images()

    def _clear_originals(self) -> None:
        self._worker.cancel()
        self._originals = []


class _EditCanvas(ImageCanvas):
    """A left-button drag on the original applies the selected tool. Any other drag pans."""

    def __init__(self, tab: EditTab, session: SearchSession) -> None:
        super().__init__("Drop a photo, then crop it or paint parts out here. Each change searches again.")
        self._tab, self._session = tab, session
        self._drag_points: list[tuple[float, float]] = []  # Normalized. Empty outside a drag.
        self.view_index = 0  # Of the query view in the first pane.
        self.setCursor(Qt.CursorShape.CrossCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_on_original = bool(self.panes) and self.find_pane(event.position()) is self.panes[0]
        if event.button() == Qt.MouseButton.LeftButton and is_on_original:
            self._drag_points = [self._get_normalized_point(event)]
        else:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag_points and self.panes:
            self._drag_points.append(self._get_normalized_point(event))
            self.update()
        else:
            super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if not self._drag_points:
            return
        stroke, box, self._drag_points = self._get_drag_stroke(), self._get_drag_box(), []
        if self._tab.brush_button.isChecked():
            self._session.update_transform(strokes=(*self._session.options.transform.strokes, stroke))
        elif min(box[2] - box[0], box[3] - box[1]) >= MIN_CROP_FRACTION:
            self._session.update_transform(crop=Region(box, self.view_index))
        self.update()

    def paint_pane_overlay(self, painter: QPainter, index: int, pane: Pane) -> None:
        if index:
            return
        transform, is_brush = self._session.options.transform, self._tab.brush_button.isChecked()
        pending_strokes = [self._get_drag_stroke()] if self._drag_points and is_brush else []
        for stroke in (*transform.strokes, *pending_strokes):
            if stroke.view_index == self.view_index:
                width = 2 * stroke.radius * pane.get_image_rect().width()
                points = [pane.to_screen(*point) for point in stroke.points]
                painter.setPen(QPen(MASK_COLOR, width, c=Qt.PenCapStyle.RoundCap, j=Qt.PenJoinStyle.RoundJoin))
                painter.drawPolyline([*points, points[-1] + QPointF(0.1, 0)])  # The extra point makes a click visible.
        for region in transform.masked_regions:
            if region.view_index == self.view_index:
                painter.fillRect(pane.to_screen_rect(region.box), MASK_COLOR)
        crop_box = self._get_drag_box() if self._drag_points and not is_brush else transform.crop and transform.crop.box
        if crop_box:
            crop_rect, outside_path = pane.to_screen_rect(crop_box), QPainterPath()
            outside_path.addRect(pane.get_image_rect())
            outside_path.addRect(crop_rect)
            painter.fillPath(outside_path, QColor(0, 0, 0, 140))
            painter.setPen(QPen(QColor("white"), 1.5))
            painter.drawRect(crop_rect)

    def _get_normalized_point(self, event: QMouseEvent) -> tuple[float, float]:
        x, y = self.panes[0].to_normalized(event.position())
        return min(max(x, 0), 1), min(max(y, 0), 1)

    def _get_drag_stroke(self) -> MaskStroke:
        return MaskStroke(tuple(self._drag_points), self._tab.brush_size_slider.value() / 1000, self.view_index)

    def _get_drag_box(self) -> Box:
        (x1, x2), (y1, y2) = map(sorted, zip(self._drag_points[0], self._drag_points[-1], strict=True))
        return x1, y1, x2, y2


def _read_originals(query_path: Path, frame: float | None) -> list[ImagePyramid]:
    views = read_views(query_path, DISPLAY_SIDE, frame=frame)
    return [ImagePyramid.from_image(view.image, "Original") for view in views]
