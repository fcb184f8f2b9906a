"""The plot of Recall@N, with and without geometric verification."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QToolTip, QWidget

from app.gui.common.theme import theme
from core.evaluation.metrics import MetricInterval
from core.evaluation.protocols import CURVE_RANKS, RECALL_RANKS

Align = Qt.AlignmentFlag


class RecallPlot(QWidget):
    """A plot that follows the theme and has tooltips. It uses QPainter, so the GUI does not import matplotlib."""

    def __init__(self) -> None:
        super().__init__(minimumHeight=150, mouseTracking=True, accessibleName="Recall curves")
        self.verified: Sequence[MetricInterval] = []
        self.unverified: Sequence[MetricInterval] = []

    def set_curves(self, verified: Sequence[MetricInterval], unverified: Sequence[MetricInterval]) -> None:
        """Plot two curves, each with the recall in percent and its interval for every rank from 1."""
        self.verified, self.unverified = verified, unverified
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colors = theme.colors
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._draw_axes(painter)
            left = self._get_plot_rect().left()
            for title, curve, color, style in (
                ("Verified", self.verified, colors.accent, Qt.PenStyle.SolidLine),
                ("Signature alone", self.unverified, colors.muted, Qt.PenStyle.DashLine),
            ):
                band_color = QColor(color)
                band_color.setAlpha(32)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(band_color)
                lows = [self._to_pixel(rank, interval.low) for rank, interval in enumerate(curve, 1)]
                highs = [self._to_pixel(rank, interval.high) for rank, interval in enumerate(curve, 1)]
                painter.drawPolygon(lows + highs[::-1])
                painter.setPen(QPen(QColor(color), 2, style))
                painter.drawPolyline([self._to_pixel(rank, interval.value) for rank, interval in enumerate(curve, 1)])
                painter.drawLine(QPointF(left, 10), QPointF(left + 22, 10))
                painter.setPen(QColor(colors.text))
                painter.drawText(QRectF(left + 28, 0, 300, 20), Align.AlignVCenter, title)
                left += 50 + self.fontMetrics().horizontalAdvance(title)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.verified:
            rank = min(CURVE_RANKS, key=lambda n: abs(self._to_pixel(n, 0).x() - event.position().x()))
            verified, unverified = self.verified[rank - 1].value, self.unverified[rank - 1].value
            text = f"Recall@{rank}: {verified:.1f}%, and {unverified:.1f}% from the signature alone"
            QToolTip.showText(event.globalPosition().toPoint(), text, self)

    def _draw_axes(self, painter: QPainter) -> None:
        plot = self._get_plot_rect()
        for percent in range(0, 101, 25):
            y = self._to_pixel(1, percent).y()
            painter.setPen(QColor(theme.colors.border))
            painter.drawLine(QPointF(plot.left(), y), QPointF(plot.right(), y))
            painter.setPen(QColor(theme.colors.muted))
            painter.drawText(
                QRectF(0, y - 10, plot.left() - 6, 20), Align.AlignRight | Align.AlignVCenter, f"{percent}%"
            )
        for rank in RECALL_RANKS:
            box = QRectF(self._to_pixel(rank, 0).x() - 30, plot.bottom() + 3, 60, 20)
            painter.drawText(box, Align.AlignCenter, f"Top {rank}")

    def _get_plot_rect(self) -> QRectF:
        return QRectF(self.rect()).adjusted(46, 30, -24, -24)

    def _to_pixel(self, rank: int, percent: float) -> QPointF:
        """Return the widget coordinates of the recall `percent` at `rank`."""
        plot = self._get_plot_rect()
        return QPointF(
            plot.left() + plot.width() * (rank - 1) / (len(CURVE_RANKS) - 1),
            plot.bottom() - plot.height() * percent / 100,
        )
