"""The form for the queries, the protocol and the radius of an evaluation."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSizePolicy, QSpinBox, QWidget

from app.gui.common.form_fields import prompt_directory
from app.gui.common.widgets import (
    create_button,
    create_column,
    create_label,
    create_row,
    format_tooltip,
    prompt_open_paths,
)
from core.evaluation.protocols import Protocol, is_tokyo
from core.localization.result import MATCH_RADIUS_M

TABLE_FILE_FILTER = "Tables (*.csv *.tsv *.xlsx *.geojson *.mat);;All files (*)"


class QueriesForm(QWidget):
    changed = Signal()  # An input changed that requires a new evaluation. The radius does not.

    def __init__(self, toggle_evaluation: Callable[[], None]) -> None:
        super().__init__()
        self.queries_path: Path | None = None
        self.run_button = create_button("Run", toggle_evaluation, "primary")
        self.radius_spin_box = QSpinBox(minimum=1, maximum=100_000, value=int(MATCH_RADIUS_M), suffix=" m")
        self.radius_spin_box.setKeyboardTracking(False)
        self.tokyo_checkbox = QCheckBox("Each place once")
        self.tokyo_checkbox.setToolTip("Tokyo 24/7's rule: only a panorama's best image counts")
        self.crs_edit = QLineEdit(placeholderText="CRS, such as EPSG:32617, then Enter")
        self.crs_edit.hide()
        self._name_label = create_label("No queries", role="muted")
        self._name_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        button_row = create_row(
            create_button("Folder…", self._prompt_directory), create_button("Table…", self._prompt_table), spacing=6
        )
        button_row.addWidget(self._name_label, 1)
        button_row.addWidget(self.run_button)
        self.setLayout(
            create_column(
                button_row,
                self.crs_edit,
                create_row(create_label("Right within"), self.radius_spin_box, None, self.tokyo_checkbox),
                spacing=6,
            )
        )
        self.crs_edit.returnPressed.connect(self.changed)
        self.tokyo_checkbox.clicked.connect(self.changed)

    @property
    def protocol(self) -> Protocol:
        return Protocol.TOKYO if self.tokyo_checkbox.isChecked() else Protocol.PITTSBURGH

    def set_queries(self, queries_path: Path) -> None:
        self.queries_path = queries_path
        self._name_label.setText(
            self.fontMetrics().elidedText(queries_path.name, Qt.TextElideMode.ElideMiddle, self._name_label.width())
        )
        self._name_label.setToolTip(format_tooltip(str(queries_path)))
        self.tokyo_checkbox.setChecked(is_tokyo(queries_path))
        self.crs_edit.clear()
        self.crs_edit.hide()
        self.changed.emit()

    def prompt_crs(self) -> None:
        self.crs_edit.show()
        self.crs_edit.setFocus()

    def _prompt_table(self) -> None:
        for path in prompt_open_paths(self, "Choose the queries", TABLE_FILE_FILTER)[:1]:
            self.set_queries(path)

    def _prompt_directory(self) -> None:
        for directory in prompt_directory(self, "Choose the queries"):
            self.set_queries(directory)
