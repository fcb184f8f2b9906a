"""Overlays the candidate on the query with the estimated affine transform. For a correct match, edges align."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QTransform
from PySide6.QtWidgets import QWidget

from app.gui.common.widgets import create_column, create_label, create_row, create_slider
from app.gui.inspector.canvas import ImageCanvas, Pane
from app.gui.inspector.match_loader import Comparison


class BlendTab(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.comparison: Comparison | None = None
        self.opacity_slider = create_slider(0, 100, 50, "From the photo to the candidate", 260)
        self.canvas = _BlendCanvas(self)
        self.opacity_slider.valueChanged.connect(lambda: self.canvas.update())
        controls = create_row(
            None, create_label("Photo"), self.opacity_slider, create_label("Candidate"), None, margin=6
        )
        self.setLayout(create_column(self.canvas, controls, spacing=0))

    def show_comparison(self, comparison: Comparison | None) -> None:
        self.comparison = comparison if comparison and comparison.matches else None
        self.canvas.set_images(self.comparison.pyramids[:1] if self.comparison else [])


class _BlendCanvas(ImageCanvas):
    def __init__(self, tab: BlendTab) -> None:
        super().__init__("The selected candidate is laid over the photo here.")
        self._tab = tab

    def paint_pane_overlay(self, painter: QPainter, index: int, pane: Pane) -> None:
        if not (comparison := self._tab.comparison) or not (matches := comparison.candidate.matches):
            return
        image_rect = pane.get_image_rect()
        reference_to_query, _ = QTransform(*matches.transform.ravel().tolist()).inverted()
        query_to_screen = QTransform(image_rect.width(), 0, 0, image_rect.height(), image_rect.x(), image_rect.y())
        painter.setTransform(reference_to_query * query_to_screen, True)
        painter.setOpacity(self._tab.opacity_slider.value() / 100)
        width_px = image_rect.width() * self.devicePixelRatio() / max(matches.scale_ratio, 0.2)
        painter.drawImage(QRectF(0, 0, 1, 1), comparison.pyramids[1].get_level(width_px))
