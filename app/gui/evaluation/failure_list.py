"""The tree of failed queries, grouped by failure category."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPixmap
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from app.gui.common.widgets import format_tooltip
from core.common import formatting
from core.evaluation.failure_analysis import EXPLANATIONS, FailureCategory, QueryEvaluation

# The Okabe-Ito palette, which colour-blind readers can tell apart.
CATEGORY_COLORS = {
    FailureCategory.NO_COVERAGE: "#8c8c8c",
    FailureCategory.NEAR_MISS: "#e69f00",
    FailureCategory.SHARED_LANDMARK: "#cc79a7",
    FailureCategory.RETRIEVAL_MISS: "#d55e00",
    FailureCategory.RERANKING_LOSS: "#56b4e9",
}
INDEX_ROLE = Qt.ItemDataRole.UserRole


class FailureList(QTreeWidget):
    query_selected = Signal(int)  # An index into `Evaluation.query_evaluations`.

    def __init__(self) -> None:
        super().__init__()
        self.setUniformRowHeights(True)
        self.setIndentation(14)
        self.setHeaderLabels(["Failures by cause", "Off by", "Right at"])
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.groups = {category: _create_group(self, category) for category in FailureCategory}
        self._items: dict[int, QTreeWidgetItem] = {}
        self._processed_count = 0
        self.itemClicked.connect(self._on_item_selected)
        self.currentItemChanged.connect(self._on_item_selected)
        self.clear_failures()

    def clear_failures(self) -> None:
        self.setCurrentItem(None)  # type: ignore[call-overload]
        for group in self.groups.values():
            group.takeChildren()
        self._items, self._processed_count = {}, 0
        self._update_group_titles()

    def append_failures(self, query_evaluations: Sequence[QueryEvaluation], radius_m: float) -> None:
        """Add the failures that are new since the last call, so that a running evaluation keeps the selection."""
        for index, query in enumerate(query_evaluations[self._processed_count :], self._processed_count):
            if category := query.classify_failure(radius_m):
                rank = next(
                    (f"rank {n}" for n, error_m in enumerate(query.verified_errors_m, 1) if error_m <= radius_m), "–"
                )
                texts = [
                    query.query_path.name,
                    formatting.format_distance(query.verified_errors_m[0]) if query.verified_errors_m else "–",
                    rank,
                ]
                self._items[index] = item = QTreeWidgetItem(self.groups[category], texts)
                item.setData(0, INDEX_ROLE, index)
                item.setToolTip(0, format_tooltip(str(query.query_path)))
        self._processed_count = len(query_evaluations)
        self._update_group_titles()

    def select_query(self, index: int) -> None:
        """Select the item of the query at `index`, or clear the selection if that query did not fail."""
        if item := self._items.get(index):
            self.setCurrentItem(item)
        else:
            self.clearSelection()

    def _update_group_titles(self) -> None:
        for category, group in self.groups.items():
            group.setText(0, f"{category.capitalize()} ({group.childCount():,})")

    def _on_item_selected(self, item: QTreeWidgetItem | None) -> None:
        if item and (index := item.data(0, INDEX_ROLE)) is not None:
            self.query_selected.emit(index)


def _create_group(tree: QTreeWidget, category: FailureCategory) -> QTreeWidgetItem:
    swatch = QPixmap(10, 10)
    swatch.fill(QColor(CATEGORY_COLORS[category]))
    group = QTreeWidgetItem(tree)
    group.setFirstColumnSpanned(True)
    group.setIcon(0, QIcon(swatch))
    group.setToolTip(0, format_tooltip(EXPLANATIONS[category]))
    return group
