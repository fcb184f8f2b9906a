"""Images side by side with independent zoom and pan, in one widget so that match lines can connect them."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from app.gui.common.theme import theme
from app.gui.common.widgets import to_qimage
from core.imaging.transforms import Box

GAP_PX = 8
MAX_ZOOM = 40.0
MIN_PANE_WIDTH_PX = 240
COARSEST_LEVEL_SIDE = 600  # Pixels.


@dataclass(frozen=True)
class ImagePyramid:
    """An image at successively halved sizes, because Qt's smooth scaling aliases at large reductions."""

    levels: list[QImage]  # Full resolution first.
    caption: str

    @classmethod
    def from_image(cls, image: Image.Image, caption: str = "") -> ImagePyramid:
        levels = [image]
        while max(levels[-1].size) > COARSEST_LEVEL_SIDE:
            levels.append(levels[-1].reduce(2))
        return cls([to_qimage(level) for level in levels], caption)

    def get_level(self, width_px: float) -> QImage:
        """Return the smallest level that is at least `width_px` wide, or else the largest."""
        return next((level for level in self.levels[::-1] if level.width() >= width_px), self.levels[0])


class Pane:
    """The viewport of one image. Normalized coordinates run from 0 to 1 across the image."""

    def __init__(self, pyramid: ImagePyramid) -> None:
        self.pyramid = pyramid
        self.frame = QRectF()  # In widget coordinates.
        self.zoom = 1.0
        self.center = QPointF(0.5, 0.5)  # The normalized point that is shown at the center of `frame`.

    def get_image_rect(self) -> QRectF:
        """Return the rectangle of the whole image in widget coordinates. When zoomed, it exceeds `frame`."""
        image_size = QSizeF(self.pyramid.levels[0].size())
        size = image_size.scaled(self.frame.size(), Qt.AspectRatioMode.KeepAspectRatio) * self.zoom
        center_offset = QPointF(self.center.x() * size.width(), self.center.y() * size.height())
        return QRectF(self.frame.center() - center_offset, size)

    def to_screen(self, x: float, y: float) -> QPointF:
        """Convert a normalized point to widget coordinates."""
        image_rect = self.get_image_rect()
        return image_rect.topLeft() + QPointF(x * image_rect.width(), y * image_rect.height())

    def to_screen_rect(self, box: Box) -> QRectF:
        """Convert a normalized (x1, y1, x2, y2) box to widget coordinates."""
        return QRectF(self.to_screen(*box[:2]), self.to_screen(*box[2:]))

    def to_normalized(self, point: QPointF) -> tuple[float, float]:
        image_rect = self.get_image_rect()
        return (point.x() - image_rect.x()) / image_rect.width(), (point.y() - image_rect.y()) / image_rect.height()

    def pan_by(self, offset: QPointF) -> None:
        """Move the image by `offset` pixels, clamped so that it covers as much of `frame` as it can."""
        image_rect = self.get_image_rect()

        def shift_center(center: float, offset_px: float, image_px: float, frame_px: float) -> float:
            margin = min(0.5, frame_px / image_px / 2)
            return min(max(center - offset_px / image_px, margin), 1 - margin)

        self.center = QPointF(
            shift_center(self.center.x(), offset.x(), image_rect.width(), self.frame.width()),
            shift_center(self.center.y(), offset.y(), image_rect.height(), self.frame.height()),
        )

    def zoom_at(self, point: QPointF, factor: float) -> None:
        """Multiply the zoom by `factor`, keeping the pixel under `point` fixed."""
        normalized_point = self.to_normalized(point)
        self.zoom = min(max(self.zoom * factor, 1), MAX_ZOOM)
        self.pan_by(point - self.to_screen(*normalized_point))


class ImageCanvas(QWidget):
    """The wheel zooms, a drag pans and a double click resets. Subclasses paint overlays."""

    caption_line_count = 1

    def __init__(self, placeholder: str = "") -> None:
        super().__init__()
        self.panes: list[Pane] = []
        self.placeholder = placeholder  # Shown while there are no panes.
        self._drag_state: tuple[Pane, QPointF] | None = None  # The dragged pane and the last mouse position.
        self.setMinimumHeight(140)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def set_images(self, pyramids: Sequence[ImagePyramid]) -> None:
        """Show one pane per pyramid. A pyramid that is already shown keeps its zoom and pan."""
        existing_panes = {id(pane.pyramid): pane for pane in self.panes}
        self.panes = [existing_panes.get(id(pyramid)) or Pane(pyramid) for pyramid in pyramids]
        self._lay_out_panes()
        self.update()

    def paint_pane_overlay(self, painter: QPainter, index: int, pane: Pane) -> None:
        """Paint over the image of pane `index`. `painter` is clipped to it."""

    def paint_canvas_overlay(self, painter: QPainter) -> None:
        """Paint over all panes, without clipping."""

    def find_pane(self, point: QPointF) -> Pane | None:
        return next((pane for pane in self.panes if pane.frame.contains(point)), None)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.fillRect(self.rect(), QColor(theme.colors.base))
            painter.setPen(QColor(theme.colors.muted))
            if not self.panes:
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.placeholder)
                return
            self._lay_out_panes()
            for index, pane in enumerate(self.panes):
                image_rect = pane.get_image_rect()
                clip_rect = image_rect.intersected(pane.frame)
                caption_rect = QRectF(
                    pane.frame.x(), clip_rect.bottom(), pane.frame.width(), self._get_caption_height()
                )
                lines = [
                    painter.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, int(caption_rect.width()))
                    for line in pane.pyramid.caption.splitlines()
                ]
                painter.drawText(caption_rect, Qt.AlignmentFlag.AlignCenter, "\n".join(lines))
                painter.save()
                painter.setClipRect(clip_rect)
                painter.drawImage(image_rect, pane.pyramid.get_level(image_rect.width() * self.devicePixelRatio()))
                self.paint_pane_overlay(painter, index, pane)
                painter.restore()
            self.paint_canvas_overlay(painter)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if pane := self.find_pane(event.position()):
            pane.zoom_at(event.position(), 1.002 ** event.angleDelta().y())
            self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        pane = self.find_pane(event.position())
        self._drag_state = (pane, event.position()) if pane else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag_state and event.buttons():
            pane, last_position = self._drag_state
            pane.pan_by(event.position() - last_position)
            self._drag_state = pane, event.position()
            self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.panes = [Pane(pane.pyramid) for pane in self.panes]
        self.update()

    def _get_caption_height(self) -> int:
        return self.caption_line_count * self.fontMetrics().height() + GAP_PX

    def _lay_out_panes(self) -> None:
        """Center frames of equal size, no wider than the widest zoomed image, so that match lines stay short."""
        pane_count, height = max(len(self.panes), 1), max(self.height() - GAP_PX - self._get_caption_height(), 1)
        available_width = max((self.width() - GAP_PX) / pane_count - GAP_PX, 1)
        image_widths = (
            height * pane.zoom * pane.pyramid.levels[0].width() / pane.pyramid.levels[0].height() for pane in self.panes
        )
        width = min(available_width, max([*image_widths, MIN_PANE_WIDTH_PX]))
        left = (self.width() - pane_count * (width + GAP_PX) + GAP_PX) / 2
        for index, pane in enumerate(self.panes):
            pane.frame = QRectF(left + index * (width + GAP_PX), GAP_PX, width, height)
