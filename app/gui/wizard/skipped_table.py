"""A table of skipped images and their reasons. It is model-based, so the number of rows does not slow it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QTableView, QWidget

from app.gui.common.form_fields import set_properties
from app.gui.common.widgets import (
    create_button,
    create_column,
    create_label,
    create_row,
    format_tooltip,
    prompt_save_path,
)
from app.gui.common.worker import JobPool
from core.export.output_files import NO_INPUTS, InputFiles
from core.export.skipped_images import export_skipped
from core.sources.record import SkippedImage

ModelIndex = QModelIndex | QPersistentModelIndex
ROOT_INDEX = QModelIndex()


class _SkippedModel(QAbstractTableModel):
    entries: Sequence[SkippedImage] = ()

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.entries)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 2

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry = self.entries[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return format_tooltip(f"{entry.image_path}\n{entry.reason}")
        return (entry.image_path.name, entry.reason)[index.column()] if role == Qt.ItemDataRole.DisplayRole else None


class SkippedTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.model = _SkippedModel(self)
        table = set_properties(QTableView(), showGrid=False, wordWrap=False)
        table.setModel(self.model)
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(24)
        table.horizontalHeader().hide()
        table.horizontalHeader().setStretchLastSection(True)
        table.setColumnWidth(0, 220)
        self.export_button, self._status_label = (
            create_button("Export…", self._export_entries),
            create_label(role="muted", wrap=True),
        )
        self._jobs = JobPool(self)
        self._jobs.failed.connect(self._status_label.setText)
        footer = create_row(self._status_label, self.export_button)
        footer.setStretch(0, 1)
        self.setLayout(create_column(table, footer, spacing=6))
        self.set_entries([], NO_INPUTS)

    def set_entries(self, entries: Sequence[SkippedImage], inputs: InputFiles) -> None:
        """Show `entries`. An export of them never replaces one of `inputs`."""
        self._inputs = inputs
        self.model.beginResetModel()
        self.model.entries = entries
        self.model.endResetModel()
        self.export_button.setEnabled(bool(entries))
        self._status_label.setText("" if entries else "Nothing is skipped.")

    def _export_entries(self) -> None:
        if path := prompt_save_path(self, "Export the skipped pictures", "skipped.csv", "CSV (*.csv)"):
            job = partial(export_skipped, path, self.model.entries, self._inputs)
            self._jobs.call_function(job, lambda _: self._status_label.setText(f"Saved as {path.name}."))
