"""Shows the query beside a candidate, with RANSAC inliers and outliers as lines and attention as heatmaps."""

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QFrame, QWidget

from app.gui.common.widgets import create_checkbox, create_column, create_label, create_row, create_slider
from app.gui.inspector.canvas import ImageCanvas, Pane
from app.gui.inspector.match_loader import Comparison
from core.imaging.heatmap import COLOR_STOPS, MAX_ATTENTION

INLIER_COLOR, OUTLIER_COLOR = "#2fe88a", "#ff4d5a"


class MatchesTab(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.comparison: Comparison | None = None
        self.inliers_checkbox = create_checkbox("Inliers", "Matches that agree on one geometry (I)")
        self.outliers_checkbox = create_checkbox("Outliers", "Matches that RANSAC rejected (O)")
        self.attention_checkbox = create_checkbox("Attention", "What the model relies on in each picture (A)")
        self.opacity_slider = create_slider(0, 100, 60, "Heatmap opacity")
        self.canvas = _PairCanvas(self)
        self.legend = _create_legend()
        self._shortcuts = {self.inliers_checkbox: "I", self.outliers_checkbox: "O", self.attention_checkbox: "A"}
        self._set_shortcuts()
        for checkbox in self._shortcuts:
            checkbox.toggled.connect(self._update_overlays)
        self.opacity_slider.valueChanged.connect(lambda: self.attention_checkbox.setChecked(True))
        self.opacity_slider.valueChanged.connect(self._update_overlays)
        self.inliers_checkbox.setChecked(True)
        checkboxes = self.inliers_checkbox, self.outliers_checkbox, self.attention_checkbox
        controls = create_row(*checkboxes, self.opacity_slider, self.legend, None, margin=6, spacing=12)
        hint_label = create_label("Scroll to zoom, drag to pan", "muted")
        hint_label.setMinimumWidth(1)  # It is clipped, so that it does not add to the window's minimum width.
        controls.addWidget(hint_label)
        self.setLayout(create_column(self.canvas, controls, spacing=0))

    def show_comparison(self, comparison: Comparison | None) -> None:
        self.comparison = comparison
        matches = comparison and comparison.matches
        self.inliers_checkbox.setText(f"Inliers ({len(matches.inliers)})" if matches else "Inliers")
        self.outliers_checkbox.setText(f"Outliers ({len(matches.outliers)})" if matches else "Outliers")
        self._set_shortcuts()  # `setText` clears a button's shortcut.
        self.canvas.set_images(comparison.pyramids if comparison else [])

    def _set_shortcuts(self) -> None:
        for checkbox, key in self._shortcuts.items():
            checkbox.setShortcut(key)

    def _update_overlays(self) -> None:
        self.legend.setVisible(self.attention_checkbox.isChecked())
        self.canvas.update()


class _PairCanvas(ImageCanvas):
    def __init__(self, tab: MatchesTab) -> None:
        super().__init__("Drop a photo to see its matches here, or click the coverage on the map to browse.")
        self._tab = tab

    def paint_pane_overlay(self, painter: QPainter, index: int, pane: Pane) -> None:
        if self._tab.comparison and self._tab.comparison.heatmaps and self._tab.attention_checkbox.isChecked():
            painter.setOpacity(self._tab.opacity_slider.value() / 100)
            painter.drawImage(pane.get_image_rect(), self._tab.comparison.heatmaps[index])

    def paint_canvas_overlay(self, painter: QPainter) -> None:
        if (comparison := self._tab.comparison) and comparison.matches:
            if self._tab.outliers_checkbox.isChecked():
                self._paint_lines(painter, comparison.matches.outliers, OUTLIER_COLOR)
            if self._tab.inliers_checkbox.isChecked():
                self._paint_lines(painter, comparison.matches.inliers, INLIER_COLOR)

    def _paint_lines(self, painter: QPainter, pairs: np.ndarray, color: str) -> None:
        """Paint `pairs`, which is (n, 2, 2): the normalized x, y of each match in the query and in the reference."""
        screen_pairs = [
            [pane.to_screen(*point) for pane, point in zip(self.panes, pair, strict=True)] for pair in pairs.tolist()
        ]
        visible_endpoints = [
            [point for pane, point in zip(self.panes, pair, strict=True) if pane.frame.contains(point)]
            for pair in screen_pairs
        ]
        line_color = QColor(color)
        line_color.setAlphaF(min(0.85, max(0.3, 5 / (len(pairs) + 1) ** 0.55)))  # Many lines must not hide the images.
        painter.setPen(QPen(line_color, 1))
        for endpoints in visible_endpoints:
            if len(endpoints) == 2:
                painter.drawLine(*endpoints)
        painter.setPen(QPen(QColor(0, 0, 0, 170), 1))
        painter.setBrush(QColor(color))
        for point in (point for endpoints in visible_endpoints for point in endpoints):
            painter.drawEllipse(QPointF(point), 2.6, 2.6)


def _create_legend() -> QWidget:
    stops = ", ".join(f"stop:{index / (len(COLOR_STOPS) - 1)} rgb{stop}" for index, stop in enumerate(COLOR_STOPS))
    color_bar = QFrame()
    color_bar.setStyleSheet(f"background: qlineargradient(x1:0, x2:1, {stops}); border-radius: 3px")
    color_bar.setFixedSize(90, 10)
    min_label, max_label = create_label("ignored", "muted"), create_label(f"{MAX_ATTENTION:g}× the mean", "muted")
    legend = QWidget()
    legend.setLayout(create_row(min_label, color_bar, max_label, spacing=5))
    return legend
