"""Shows the rows of a batch as a sortable table."""

from collections.abc import Callable
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QSortFilterProxyModel, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTableView, QWidget

from app.gui.common.theme import theme
from app.gui.common.widgets import (
    create_button,
    create_checkbox,
    create_column,
    create_label,
    create_row,
    format_tooltip,
)
from app.gui.state.batch_session import BatchSession
from app.presentation import result_text
from core.common import formatting
from core.export.record import ExportRecord
from core.localization.result import Verdict

ModelIndex = QModelIndex | QPersistentModelIndex
ROOT_INDEX = QModelIndex()
SORT_ROLE = Qt.ItemDataRole.UserRole


class _Column(NamedTuple):
    title: str
    format_cell: Callable[[ExportRecord], str]
    get_sort_key: Callable[[ExportRecord], float] | None = None  # None sorts by the cell's text.


NAME_COLUMN, VERDICT_COLUMN = 0, 1  # The name column sorts in input order.
COLUMNS = [
    _Column("Photo", lambda record: record.name),
    _Column(
        "Verdict",
        lambda record: record.verdict.label if record.verdict else "Error",
        lambda record: [*Verdict, None].index(record.verdict),
    ),
    _Column(
        "Likelihood",
        lambda record: "" if record.confidence is None else f"{record.confidence:.0%}",
        lambda record: record.confidence or 0,
    ),
    _Column(
        "Position",
        lambda record: "" if record.lat is None else formatting.format_coordinates(record.lat, record.lon),
        lambda record: record.lat or 0,
    ),
    _Column(
        "Radius",
        lambda record: f"±{record.radius_m:.0f} m" if record.radius_m else "",
        lambda record: record.radius_m or 1e9,
    ),
    _Column("Notes", lambda record: formatting.join_parts(record.decision, record.note, record.error)),
]


class BatchTab(QWidget):
    def __init__(self, batch: BatchSession, on_export: Callable[[], object]) -> None:
        super().__init__()
        self._batch = batch
        self._is_syncing_selection = False
        self.sort_model = QSortFilterProxyModel(self)
        self.sort_model.setSourceModel(_BatchTableModel(batch))
        self.sort_model.setSortRole(SORT_ROLE)
        self.table = QTableView()
        self.table.setModel(self.sort_model)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.table.setShowGrid(False)
        self.table.setWordWrap(False)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        header = self.table.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setSectionResizeMode(len(COLUMNS) - 1, QHeaderView.ResizeMode.Stretch)
        for index, character_count in enumerate((30, 13, 14, 25, 11)):
            header.resizeSection(index, character_count * self.fontMetrics().averageCharWidth())
        self.table.setSortingEnabled(True)
        self.table.sortByColumn(NAME_COLUMN, Qt.SortOrder.AscendingOrder)
        self.table.selectionModel().currentRowChanged.connect(self._open_row)
        self.sequence_checkbox = create_checkbox(
            "One walk: solve as a track", "Each photo is then expected near the one before it"
        )
        self.sequence_checkbox.clicked.connect(batch.set_sequence_mode)
        self.summary_label = create_label(role="muted")
        self.summary_label.setMinimumWidth(1)  # It is clipped, so that it does not add to the window's minimum width.
        buttons = create_button("Export…", on_export), create_button("Close", batch.close)
        controls = create_row(self.sequence_checkbox, None, self.summary_label, *buttons)
        self.setLayout(create_column(self.table, controls, margin=6, spacing=6))
        batch.row_opened.connect(self._select_row)
        for signal in (batch.reset, batch.row_added, batch.row_changed):
            signal.connect(self._update_summary)

    def _open_row(self, index: QModelIndex) -> None:
        if index.isValid() and not self._is_syncing_selection:
            self._batch.open_row(self.sort_model.mapToSource(index).row())

    def _select_row(self, source_row: int) -> None:
        source_index = self.sort_model.sourceModel().index(source_row, 0)
        self._is_syncing_selection = True
        self.table.selectRow(self.sort_model.mapFromSource(source_index).row())
        self._is_syncing_selection = False

    def _update_summary(self) -> None:
        verdicts = [row.record.verdict for row in self._batch.rows]
        verdict_counts = (f"{verdicts.count(verdict):,} {verdict.label.lower()}" for verdict in Verdict)
        error_count = verdicts.count(None)
        error_text = formatting.format_count(error_count, "error") if error_count else None
        self.summary_label.setText(formatting.join_parts(*verdict_counts, error_text))
        self.sequence_checkbox.setChecked(self._batch.is_sequence)


class _BatchTableModel(QAbstractTableModel):
    def __init__(self, batch: BatchSession) -> None:
        super().__init__(batch)
        self._batch, self._row_count = batch, 0
        batch.reset.connect(self._reset_rows)
        batch.row_added.connect(self._append_row)
        batch.row_changed.connect(
            lambda row: self.dataChanged.emit(self.index(row, 0), self.index(row, len(COLUMNS) - 1))
        )

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else self._row_count

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return COLUMNS[section].title
        return None

    def data(self, index: ModelIndex, role: int = 0) -> Any:
        record, column = self._batch.rows[index.row()].record, COLUMNS[index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return column.format_cell(record)
        if role == SORT_ROLE and index.column() == NAME_COLUMN:
            return index.row()
        if role == SORT_ROLE:
            return float(column.get_sort_key(record)) if column.get_sort_key else column.format_cell(record)
        if role == Qt.ItemDataRole.ToolTipRole:
            return format_tooltip(f"{record.query_path}\n{record.error or record.reasons}")
        if role == Qt.ItemDataRole.ForegroundRole and index.column() == VERDICT_COLUMN:
            return QColor(theme.colors.serialize()[result_text.VERDICT_ROLES[record.verdict or Verdict.NOT_FOUND]])
        return None

    def _reset_rows(self) -> None:
        self.beginResetModel()
        self._row_count = len(self._batch.rows)
        self.endResetModel()

    def _append_row(self) -> None:
        self.beginInsertRows(ROOT_INDEX, self._row_count, self._row_count)
        self._row_count += 1
        self.endInsertRows()
