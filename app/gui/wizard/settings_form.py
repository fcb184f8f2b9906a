"""A form for the settings of any retrieval method, generated from their JSON schema."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QGridLayout, QSpinBox, QWidget

from app.gui.common.form_fields import PathField, create_combo_box, set_properties
from app.gui.common.widgets import create_label, prompt_open_paths


class SettingsForm(QWidget):
    edited = Signal()

    def __init__(self, schema: Mapping[str, Any], values: Mapping[str, Any]) -> None:
        super().__init__()
        self.fields: dict[str, QWidget] = {}
        self._getters: dict[str, Callable[[], Any]] = {}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        for row_index, (name, field_schema) in enumerate(schema["properties"].items()):
            self.fields[name], self._getters[name] = self._create_field(
                field_schema, values.get(name, field_schema.get("default"))
            )
            self.fields[name].setMinimumWidth(150)
            grid.addWidget(create_label(name.replace("_", " ").capitalize()), row_index, 0)
            grid.addWidget(self.fields[name], row_index, 1)
            grid.addWidget(create_label(field_schema.get("description", ""), "muted", wrap=True), row_index, 2)
        grid.setColumnStretch(2, 1)
        grid.setRowStretch(grid.rowCount(), 1)

    def get_values(self) -> dict[str, Any]:
        return {name: getter() for name, getter in self._getters.items()}

    def _create_field(self, field_schema: Mapping[str, Any], value: Any) -> tuple[QWidget, Callable[[], Any]]:
        """Return a widget for the property `field_schema`, set to `value`, and a function that reads it."""
        if "enum" in field_schema:
            combo_box = create_combo_box({str(option): option for option in field_schema["enum"]})
            combo_box.setCurrentText(str(value))
            combo_box.currentIndexChanged.connect(self.edited)
            return combo_box, combo_box.currentData
        if field_schema.get("type") == "boolean":
            checkbox = set_properties(QCheckBox(), checked=bool(value))
            checkbox.toggled.connect(self.edited)
            return checkbox, checkbox.isChecked
        if field_schema.get("type") in ("integer", "number"):
            spin_box: Any = QSpinBox() if field_schema["type"] == "integer" else QDoubleSpinBox(decimals=3)
            spin_box.setRange(field_schema.get("minimum", 0), field_schema.get("maximum", 10**6))
            spin_box.setValue(value)
            spin_box.setKeyboardTracking(False)
            spin_box.valueChanged.connect(self.edited)
            return spin_box, spin_box.value
        path_field = PathField(partial(prompt_open_paths, self, field_schema.get("description", ""), "All files (*)"))
        path_field.line_edit.setText(str(value or ""))
        path_field.line_edit.textChanged.connect(self.edited)
        return path_field, path_field.line_edit.text
