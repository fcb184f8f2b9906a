"""Dialogs in which the user draws a bounding box, to download its images or to remove them from a database."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QLayout, QLineEdit, QPushButton, QWidget

from app.gui.common.form_fields import create_combo_box
from app.gui.common.widgets import create_button, create_column, create_label, create_row
from app.gui.common.worker import Worker
from app.gui.map import shapes
from app.gui.map.basemap_dialog import BasemapDialog
from app.gui.map.view import MapView
from core.common import formatting
from core.common.errors import SightlineError
from core.database import maintenance
from core.database.view_table import ViewTable
from core.geo.bbox import BoundingBox

if TYPE_CHECKING:
    from core.geo.gazetteer import Town

TOWN_HALF_HEIGHT_DEG = 0.005  # Degrees of latitude from a town's centre to the edge of its initial box.
TOKEN_NOT_SAVED = (
    "The token could not be saved, because no system keyring took it. It works until Sightline closes. "
    "To keep it, set the environment variable MAPILLARY_TOKEN."
)


class _BoundingBoxDialog(QDialog):
    def __init__(self, parent: QWidget, title: str, confirm_text: str) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(title)
        self.bbox: BoundingBox | None = None
        self.map_view, self.status_label = MapView(), create_label(wrap=True)
        self.draw_button = create_button("Draw the area", self._start_drawing)
        self.bbox_edit = QLineEdit(placeholderText="or type west, south, east, north")
        self.confirm_button = create_button(confirm_text, self._on_confirmed, "primary")
        self.confirm_button.setEnabled(False)
        self._worker = Worker(self)
        self._worker.failed.connect(self.status_label.setText)
        self.map_view.area_drawn.connect(lambda bbox: self.bbox_edit.setText(str(bbox)))
        self.bbox_edit.textChanged.connect(self._parse_bbox)
        self.resize(900, 600)

    def _create_layout(self, *header_layouts: QLayout) -> None:
        footer = create_row(self.status_label, create_button("Cancel", self.reject), self.confirm_button)
        footer.setStretch(0, 1)
        layout = create_column(
            *header_layouts, create_row(self.draw_button, self.bbox_edit), self.map_view, footer, margin=14
        )
        layout.setStretch(len(header_layouts) + 1, 1)
        self.setLayout(layout)
        for push_button in self.findChildren(QPushButton):
            push_button.setAutoDefault(False)  # Enter in a field must not confirm.

    def _start_drawing(self) -> None:
        self.map_view.set_tool("area")
        self.status_label.setText("Drag across the map.")

    def _parse_bbox(self, text: str) -> None:
        self._worker.cancel()
        self.confirm_button.setEnabled(False)
        try:
            self.bbox = bbox = BoundingBox.parse(text)
        except SightlineError as error:
            self.bbox = None
            self.status_label.setText(str(error))
            self.map_view.set_layer("area", [])
            return
        self.map_view.set_layer("area", [shapes.Rectangle(bbox)])
        if self.bbox_edit.isModified():
            self.map_view.fit_points([(bbox.south, bbox.west), (bbox.north, bbox.east)])
        self._on_bbox_changed(bbox)

    def _on_bbox_changed(self, bbox: BoundingBox) -> None:
        raise NotImplementedError

    def _on_confirmed(self) -> None:
        raise NotImplementedError


class ServiceDialog(_BoundingBoxDialog):
    location_selected = Signal(str)  # A value for `SourceConfig.location`.

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Fetch an area", "Add this area")
        self.service_combo_box = create_combo_box(
            {"Panoramax (no account)": "panoramax", "Mapillary (needs a token)": "mapillary"}
        )
        self.service_combo_box.setMinimumContentsLength(20)
        self.token_edit = QLineEdit(
            placeholderText="Client token, unless it is saved", echoMode=QLineEdit.EchoMode.Password
        )
        self.token_edit.setToolTip("From mapillary.com/dashboard/developers. It is kept in the system keyring.")
        self.town_edit = QLineEdit(placeholderText="Go to a town: Lund, or Cambridge, US")
        self.town_edit.returnPressed.connect(self._search_town)
        self.service_combo_box.currentIndexChanged.connect(lambda index: self.token_edit.setVisible(index == 1))
        basemap_button = create_button("Basemap…", lambda: BasemapDialog(self).open())
        self._create_layout(
            create_row(
                self.town_edit,
                create_button("Go", self._search_town),
                basemap_button,
                self.service_combo_box,
                self.token_edit,
            )
        )
        self.token_edit.hide()
        self.status_label.setText("The service will learn which area you ask for.")

    def _search_town(self) -> None:
        self._worker.call_function(partial(_find_town, self.town_edit.text()), self._show_town)

    def _show_town(self, town: Town | None) -> None:
        if town is None:
            self.status_label.setText("No town of that name is known. Try its English or its local name.")
            return
        half_width_deg = TOWN_HALF_HEIGHT_DEG / math.cos(math.radians(town.lat))
        west, east = ((town.lon + offset + 180) % 360 - 180 for offset in (-half_width_deg, half_width_deg))
        self.bbox_edit.setText(
            str(BoundingBox(west, town.lat - TOWN_HALF_HEIGHT_DEG, east, town.lat + TOWN_HALF_HEIGHT_DEG))
        )
        self.town_edit.setText(town.name)
        self.map_view.fit_points(
            [(town.lat - 2 * TOWN_HALF_HEIGHT_DEG, west), (town.lat + 2 * TOWN_HALF_HEIGHT_DEG, east)]
        )

    def _on_bbox_changed(self, bbox: BoundingBox) -> None:
        self.status_label.setText(f"{bbox.area_km2:,.2f} km². The service will learn which area you ask for.")
        self.confirm_button.setEnabled(True)

    def _on_confirmed(self) -> None:
        if self.service_combo_box.currentData() == "mapillary":
            self._worker.call_function(partial(_store_token, self.token_edit.text().strip()), self._on_token_stored)
        else:
            self._accept_location()

    def _on_token_stored(self, is_persistent: bool) -> None:
        if is_persistent:
            self._accept_location()
        else:
            self.token_edit.clear()
            self.status_label.setText(TOKEN_NOT_SAVED)
            self.confirm_button.setText("Add it anyway")

    def _accept_location(self) -> None:
        self.location_selected.emit(f"{self.service_combo_box.currentData()}:{self.bbox}")
        self.accept()


class RemoveAreaDialog(_BoundingBoxDialog):
    edited = Signal(Path)

    def __init__(self, parent: QWidget, database_path: Path, view_table: ViewTable) -> None:
        super().__init__(parent, f"Remove an area – {database_path.stem}", "Remove")
        self._database_path = database_path
        self._create_layout()
        self.map_view.set_coverage(view_table.lat, view_table.lon)
        self.map_view.fit_arrays(view_table.lat, view_table.lon)

    def _on_bbox_changed(self, bbox: BoundingBox) -> None:
        self._worker.call_function(
            partial(maintenance.count_images_in_area, self._database_path, bbox), self._show_count
        )

    def _show_count(self, image_count: int) -> None:
        self.status_label.setText(
            "They leave the database for good. No original is deleted." if image_count else "It is empty."
        )
        self.confirm_button.setText(f"Remove {formatting.format_count(image_count, 'image')}")
        self.confirm_button.setEnabled(image_count > 0)

    def _on_confirmed(self) -> None:
        assert self.bbox
        self._worker.busy_changed.connect(self.setDisabled)
        self._worker.call_function(partial(maintenance.remove_area, self._database_path, self.bbox), self._on_removed)

    def _on_removed(self, _: int) -> None:
        self.edited.emit(self._database_path)
        self.accept()


def _find_town(name: str) -> Town | None:
    from core.geo.gazetteer import find_town

    return find_town(name)


def _store_token(token: str) -> bool:
    """Store `token`, or check for a saved one if it is empty. Return False if no keyring stored `token`."""
    from core.sources.services.mapillary import find_token, save_token

    if token:
        return save_token(token)
    if not find_token():
        raise SightlineError("Enter a client token from mapillary.com/dashboard/developers.")
    return True
