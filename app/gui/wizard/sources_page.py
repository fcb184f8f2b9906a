"""The wizard page on which the user adds and configures sources."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QListWidget, QListWidgetItem, QWidget

from app.gui.common.form_fields import create_scroll_area, prompt_directory, set_properties
from app.gui.common.widgets import (
    create_button,
    create_column,
    create_label,
    create_row,
    format_tooltip,
    prompt_open_paths,
)
from app.gui.wizard.bbox_dialogs import ServiceDialog
from app.gui.wizard.page import WizardPage, WizardState
from app.gui.wizard.source_form import SourceForm
from core.common.errors import SightlineError
from core.imaging.decode import IMAGE_SUFFIXES
from core.imaging.perspective import LAYOUTS
from core.imaging.video import VIDEO_SUFFIXES
from core.sources.source import GEOJSON_SUFFIXES, GIS_SUFFIXES, TABLE_SUFFIXES, MissingOptionError, SourceConfig

SOURCE_SUFFIXES = TABLE_SUFFIXES | GEOJSON_SUFFIXES | GIS_SUFFIXES | VIDEO_SUFFIXES | IMAGE_SUFFIXES | {".mat"}
INTRODUCTION = (
    "Add pictures whose positions are known, or drop them here. Sources can be mixed.\n\n"
    "A folder: photos or 360° panoramas with GPS in them, photos that go with a GPX track, or a research dataset.\n\n"
    "A file: a table (CSV, Excel) or a GIS layer (GeoJSON, KML, KMZ, GeoPackage, Shapefile) that lists pictures with "
    "their positions, or a video with GPS in it or with a GPX track.\n\n"
    "No pictures of your own? Choose an area, and Sightline fetches it from Panoramax or Mapillary."
)


class SourcesPage(WizardPage):
    step_name, title = "Sources", "Choose the pictures"

    def __init__(self, state: WizardState) -> None:
        super().__init__(state)
        self.setAcceptDrops(True)
        self.forms: list[SourceForm] = []
        self.source_list = set_properties(QListWidget(), maximumWidth=300, spacing=2)
        self.source_list.currentRowChanged.connect(self._show_form)
        self.add_directory_button = create_button(
            "Add a folder…", lambda: self.add_sources(prompt_directory(self, "Choose a folder of pictures"))
        )
        self.add_file_button = create_button("Add a table or video…", self._prompt_files)
        self.add_area_button = create_button("Fetch an area online…", self._prompt_area)
        self.remove_button = create_button("Remove", self._remove_source)
        self.error_label = create_label(role="warning", wrap=True)
        self._introduction_label = create_label(INTRODUCTION, "muted", wrap=True)
        container, self._form_layout = QWidget(), create_column(self._introduction_label, None, margin=4)
        container.setLayout(self._form_layout)
        self._scroll_area = create_scroll_area()
        self._scroll_area.setWidget(container)

        self.layout_combo_box = QComboBox()
        for name, layout in LAYOUTS.items():
            self.layout_combo_box.addItem(layout.summary, name)
        self.layout_combo_box.setCurrentIndex(self.layout_combo_box.findData(state.build_config.layout))
        self.no_positions_checkbox = set_properties(
            QCheckBox("No positions: only find similar pictures"), checked=not state.build_config.has_positions
        )
        for widget in (self.layout_combo_box, self.no_positions_checkbox):
            widget.setEnabled(state.mode == "new")
        source_row = create_row(
            create_column(self.source_list, self.remove_button),
            create_column(self.error_label, self._scroll_area),
            spacing=18,
        )
        source_row.setStretch(1, 1)
        add_button_row = create_row(self.add_directory_button, self.add_file_button, self.add_area_button, None)
        option_row = create_row(
            create_label("Cut panoramas into"), self.layout_combo_box, None, self.no_positions_checkbox
        )
        self.setLayout(create_column(add_button_row, source_row, option_row, spacing=12))
        self._show_form()

    @property
    def is_ready(self) -> bool:
        return bool(self.forms)

    def on_enter(self) -> None:
        for form, source in zip(self.forms, self.state.sources, strict=False):
            form.apply_corrections(source)

    def commit_input(self) -> bool:
        sources = []
        for index, form in enumerate(self.forms):
            try:
                sources.append(form.get_source())
            except MissingOptionError as error:
                self.show_source_error(index, error)
                return False
        self.error_label.hide()
        self.state.sources = sources
        overrides = {
            "layout": self.layout_combo_box.currentData(),
            "has_positions": not self.no_positions_checkbox.isChecked(),
        }
        self.state.build_config = replace(self.state.build_config, **overrides)
        return True

    def add_sources(self, locations: Iterable[Path | str]) -> None:
        """Add a form for each new one of `locations`. A GPX file becomes the track of the selected source."""
        for location in locations:
            try:
                source = SourceConfig.from_location(location)
            except SightlineError as error:
                self._show_error(str(error))
                continue
            if source.path.suffix.lower() == ".gpx" and self.forms:
                self.forms[self.source_list.currentRow()].set_track(source.path)
            elif all(form.location != source.location for form in self.forms):
                self.forms.append(SourceForm(source))
                self._form_layout.insertWidget(0, self.forms[-1])
                QListWidgetItem(source.name, self.source_list).setToolTip(format_tooltip(source.location))
                self.source_list.setCurrentRow(len(self.forms) - 1)
        self.changed.emit()

    def show_source_error(self, index: int, error: MissingOptionError) -> None:
        """Select the source at `index`, display `error`, and focus the field that it names."""
        self.source_list.setCurrentRow(index)
        self._show_error(f"{Path(error.path).name}: {error.cause}.")
        if field := self.forms[index].fields.get(error.option):
            self._scroll_area.ensureWidgetVisible(field)
            field.setFocus()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            _accept_as_copy(event)

    def dropEvent(self, event: QDropEvent) -> None:
        _accept_as_copy(event)
        paths = (Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile())
        self.add_sources(sorted(paths, key=lambda path: path.suffix.lower() == ".gpx"))

    def _show_error(self, message: str) -> None:
        self.error_label.setText(message)
        self.error_label.show()

    def _prompt_files(self) -> None:
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in sorted(SOURCE_SUFFIXES))
        self.add_sources(
            prompt_open_paths(self, "Choose tables, videos or photos", f"Sources ({patterns});;All files (*)")
        )

    def _prompt_area(self) -> None:
        dialog = ServiceDialog(self)
        dialog.location_selected.connect(lambda location: self.add_sources([location]))
        dialog.open()

    def _remove_source(self) -> None:
        index = self.source_list.currentRow()
        self.source_list.takeItem(index)
        form = self.forms.pop(index)
        form.hide()
        form.deleteLater()
        self._show_form()
        self.changed.emit()

    def _show_form(self) -> None:
        self.error_label.hide()
        self.remove_button.setEnabled(bool(self.forms))
        self._introduction_label.setVisible(not self.forms)
        for index, form in enumerate(self.forms):
            form.setVisible(index == self.source_list.currentRow())


def _accept_as_copy(event: QDropEvent) -> None:
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()
