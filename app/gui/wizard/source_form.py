"""The form for the options of one source. It shows only those that apply to the source's kind."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QGridLayout,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from app.gui.common.form_fields import PathField, create_combo_box, prompt_directory, set_properties
from app.gui.common.widgets import create_label, prompt_open_paths
from app.gui.common.worker import Worker
from core.common.errors import SightlineError
from core.common.parsing import parse_offset
from core.sources.source import POSITION_ROLES, ColumnRole, MissingOptionError, SourceConfig, SourceKind

ROLE_LABELS: dict[ColumnRole, str] = {
    "file": "Picture's file",
    "directory": "Its directory",
    "lat": "Latitude",
    "lon": "Longitude",
    "lat_ref": "North or south",
    "lon_ref": "East or west",
    "x": "X (east)",
    "y": "Y (north)",
    "position": "Both, or WKT",
    "crs": "Row's system",
    "heading": "Heading",
    "heading_ref": "True or magnetic",
    "fov": "Field of view",
    "date": "Date",
    "credit": "Credit",
    "licence": "Licence",
    "panorama": "Is a panorama",
    "datum": "Map datum",
}
OPTIONS_BY_KIND: dict[SourceKind, tuple[str, ...]] = {
    "photos": ("panorama", "swap", "track", "track_number", "track_offset", "clock_offset", "facing", "spacing", "crs"),
    "table": ("crs", "swap", "images", "panorama", "columns"),
    "geojson": ("crs", "swap", "images", "panorama", "columns"),
    "gis": ("crs", "swap", "images", "panorama", "columns"),
    "dbstruct": ("crs", "images"),
    "video": (
        "track",
        "track_number",
        "track_offset",
        "video_start",
        "clock_offset",
        "speedup",
        "facing",
        "spacing",
        "panorama",
    ),
    "service": ("spacing",),
}
EXPLANATIONS: dict[SourceKind, str] = {
    "photos": "Positions come from the photos themselves. Most folders need none of these options.",
    "table": "Usual column names are recognised. Sightline asks if anything is unclear.",
    "geojson": "Positions come from the points, and the rest from their properties.",
    "gis": "Positions come from the points, in the file's own coordinate system, and the rest from their attributes.",
    "dbstruct": "A research dataset's list of pictures.",
    "video": "Positions come from the GPS data in the video. A video without any needs its GPX track.",
    "service": "The next step counts the pictures, before they are downloaded.",
}


class SourceForm(QWidget):
    def __init__(self, source: SourceConfig) -> None:
        super().__init__()
        self.location = source.location
        self._source = source
        self.fields: dict[str, QWidget] = {}
        self.columns: dict[ColumnRole, QComboBox] = {}
        self._getters: dict[str, Callable[[], Any]] = {}
        self._form_layout = QFormLayout(self, verticalSpacing=9)
        self._form_layout.addRow(create_label(source.name, "heading", wrap=True))
        self._form_layout.addRow(create_label(EXPLANATIONS[source.kind], "muted", wrap=True))
        for option in OPTIONS_BY_KIND[source.kind]:
            title, field, getter = self._create_field(option)
            self.fields[option], self._getters[option] = field, getter
            self._form_layout.addRow(title, field)
        self._within_checkbox = set_properties(
            QCheckBox("Leave out the pictures that lie far from the rest"), checked=True
        )
        self._form_layout.addRow("", self._within_checkbox)
        self._form_layout.setRowVisible(self._within_checkbox, False)
        if self.columns:
            Worker(self).call_function(partial(_read_header, source), self._populate_columns)

    def get_source(self) -> SourceConfig:
        """Return the configuration that the fields describe. Raise `MissingOptionError` for an invalid field."""
        source = SourceConfig(location=self.location)
        for option, getter in self._getters.items():
            try:
                if (value := getter()) is not None:
                    source = source.with_options(**{option: value})
            except ValidationError as error:
                raise MissingOptionError(self.location, error.errors()[0]["msg"], option) from None
            except SightlineError as error:
                raise MissingOptionError(self.location, str(error).rstrip("."), option) from None
        return (
            source.with_options(bbox_filter=self._source.bbox_filter)
            if self._source.bbox_filter and self._within_checkbox.isChecked()
            else source
        )

    def apply_corrections(self, source: SourceConfig) -> None:
        """Display the coordinate swap and the bounding box that the user applied to `source` on the preview page."""
        self._source = source
        self._form_layout.setRowVisible(self._within_checkbox, source.bbox_filter is not None)
        self._within_checkbox.setChecked(True)
        if isinstance(swap_checkbox := self.fields.get("swap"), QCheckBox):
            swap_checkbox.setChecked(source.swap_axes)

    def set_track(self, path: Path) -> None:
        if isinstance(field := self.fields.get("track"), PathField):
            field.set_path(path)

    def _create_field(self, option: str) -> tuple[str, QWidget, Callable[[], Any]]:
        """Return the title, the widget and the getter for `option`. The getter returns None for the default."""
        match option:
            case "crs":
                line_edit = QLineEdit(placeholderText="Only for positions in metres: EPSG:28992, UTM 31N, …")
                return "Coordinate system", line_edit, lambda: line_edit.text().strip() or None
            case "swap":
                checkbox = QCheckBox("Latitude and longitude are the wrong way round")
                return "", checkbox, lambda: checkbox.isChecked() or None
            case "images":
                directory_field = PathField(
                    partial(prompt_directory, self, "Where are the pictures?"), "Beside the list"
                )
                return "Pictures are in", directory_field, directory_field.get_path
            case "panorama":
                panorama_box = create_combo_box(
                    {"Tell them from photos": None, "All pictures are 360°": True, "None is": False}
                )
                return "Panoramas", panorama_box, panorama_box.currentData
            case "track":
                track_field = PathField(
                    partial(prompt_open_paths, self, "Choose the track", "Tracks (*.gpx *.GPX)"), "None"
                )
                return "GPX track", track_field, track_field.get_path
            case "track_number":
                number_box = QSpinBox(maximum=9999)
                number_box.setSpecialValueText("All tracks in the file")
                return "Track number", number_box, lambda: number_box.value() or None
            case "speedup":
                line_edit = QLineEdit(placeholderText="Such as 10, or 1 for real time")
                return "Time-lapse speedup", line_edit, lambda: line_edit.text().strip().replace(",", ".") or None
            case "clock_offset" | "track_offset":
                line_edit = QLineEdit(placeholderText="How far it was ahead of UTC: +2:00, or +2:00:35")
                title = "Camera's clock" if option == "clock_offset" else "Track's clock"
                return title, line_edit, lambda: parse_offset(line_edit.text()) if line_edit.text().strip() else None
            case "video_start":
                start_box = create_combo_box({"As the video says": None, "Together with the track": "track"})
                start_box.setEditable(True)
                start_box.setToolTip("Or type the time: 2024-05-17 14:03:20")
                return "Recording began", start_box, lambda: _get_selected_or_typed(start_box)
            case "facing":
                yaw_box = create_combo_box({"Not stated": None, "Ahead": 0, "Right": 90, "Backwards": 180, "Left": 270})
                return "On the track, it faced", yaw_box, yaw_box.currentData
            case "spacing":
                spacing_box = QDoubleSpinBox(minimum=-1, maximum=1000, value=-1, decimals=0, suffix=" m")
                spacing_box.setSpecialValueText("Automatic")
                return (
                    "One picture every",
                    spacing_box,
                    lambda: spacing_box.value() if spacing_box.value() >= 0 else None,
                )
        return "Columns", self._create_column_grid(), self._get_selected_columns

    def _create_column_grid(self) -> QWidget:
        container = QWidget()
        grid = QGridLayout(container)
        grid.setContentsMargins(0, 0, 0, 0)
        roles = [role for role in ROLE_LABELS if self._source.kind == "table" or role not in POSITION_ROLES]
        for index, role in enumerate(roles):
            self.columns[role] = create_combo_box({"Automatic": None, "None": ""})
            grid.addWidget(create_label(ROLE_LABELS[role], "muted"), index, 0)
            grid.addWidget(self.columns[role], index, 1)
        grid.setColumnStretch(1, 1)
        container.setFocusProxy(self.columns["file"])
        return container

    def _get_selected_columns(self) -> dict[ColumnRole, str] | None:
        return {
            role: combo_box.currentData() for role, combo_box in self.columns.items() if combo_box.currentIndex() > 0
        } or None

    def _populate_columns(self, table_header: tuple[list[str], dict[ColumnRole, int]]) -> None:
        header, detected_columns = table_header
        for role, combo_box in self.columns.items():
            combo_box.setItemText(
                0, f"Automatic: {header[detected_columns[role]]}" if role in detected_columns else "Automatic: none"
            )
            for name in filter(None, header):
                combo_box.addItem(name, name)


def _get_selected_or_typed(combo_box: QComboBox) -> Any:
    """Return the data of one of the two preset items of `combo_box`, or else the typed text, or None if empty."""
    index = combo_box.findText(combo_box.currentText())
    return combo_box.itemData(index) if 0 <= index < 2 else combo_box.currentText().strip() or None


def _read_header(source: SourceConfig) -> tuple[list[str], dict[ColumnRole, int]]:
    """Return the column names of `source` and the detected column index of each role."""
    from core.sources.table import map_columns, open_table

    with suppress(SightlineError):  # The preview page reports the error.
        table = open_table(source)
        return table.header, map_columns(table, {})
    return [], {}
