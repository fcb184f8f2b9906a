"""The dialog that lists a database's sources and skipped images, and removes or relinks a source."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QHeaderView, QMessageBox, QTreeWidget, QTreeWidgetItem, QWidget

from app.gui.common.form_fields import prompt_directory, set_properties
from app.gui.common.widgets import (
    create_button,
    create_column,
    create_label,
    create_row,
    format_tooltip,
    prompt_open_paths,
)
from app.gui.common.worker import Worker
from app.gui.wizard.skipped_table import SkippedTable
from core.common import formatting
from core.database import maintenance
from core.database.reader import DatabaseReader, SourceStats
from core.export.output_files import InputFiles
from core.sources.record import SkippedImage
from core.sources.source import SourceConfig


class SourcesDialog(QDialog):
    edited = Signal(Path)

    def __init__(self, parent: QWidget, database_path: Path) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(f"Sources – {database_path.stem}")
        self._database_path = database_path
        self._sources: list[SourceStats] = []
        self.source_list = set_properties(
            QTreeWidget(), rootIsDecorated=False, textElideMode=Qt.TextElideMode.ElideMiddle
        )
        self.source_list.setHeaderLabels(["Source", "Images", "Skipped", "Complete"])
        self.source_list.header().setStretchLastSection(False)
        self.source_list.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.skipped_table, self.status_label = SkippedTable(), create_label(wrap=True)
        self.relink_button, self.remove_button = (
            create_button("It has moved…", self._prompt_new_location),
            create_button("Remove…", self._confirm_removal),
        )
        self._worker = Worker(self)
        self._worker.failed.connect(self.status_label.setText)
        self._worker.busy_changed.connect(self._update_buttons)
        action_row = create_row(self.status_label, self.relink_button, self.remove_button)
        action_row.setStretch(0, 1)
        skipped_heading, close_button = create_label("Skipped pictures", "heading"), create_button("Close", self.close)
        close_button.setDefault(True)
        self.setLayout(
            create_column(
                self.source_list,
                action_row,
                skipped_heading,
                self.skipped_table,
                create_row(None, close_button),
                margin=14,
            )
        )
        self.resize(820, 560)
        self._load_sources()

    @property
    def _selected_source(self) -> SourceStats:
        return self._sources[self.source_list.currentIndex().row()]

    def _load_sources(self) -> None:
        self._worker.call_function(partial(_read_sources, self._database_path), self._show_sources)

    def _show_sources(self, content: tuple[list[SourceStats], list[SkippedImage]]) -> None:
        self._sources, skipped = content
        self.source_list.clear()
        for source in self._sources:
            cells = [
                source.location,
                f"{source.image_count:,}",
                f"{source.skipped_count:,}",
                "yes" if source.is_complete else "no",
            ]
            QTreeWidgetItem(self.source_list, cells).setToolTip(0, format_tooltip(source.location))
        self.source_list.setCurrentIndex(self.source_list.model().index(0, 0))
        self.skipped_table.set_entries(skipped, InputFiles(self._database_path))
        self._update_buttons()

    def _update_buttons(self) -> None:
        for action_button in (self.relink_button, self.remove_button):
            action_button.setEnabled(bool(self._sources) and not self._worker.is_busy)

    def _confirm_removal(self) -> None:
        source = self._selected_source
        text = (
            f"Remove {source.location} and its {formatting.format_count(source.image_count, 'image')}? "
            "Images that another source lists stay in the database. No original is deleted."
        )
        buttons = QMessageBox.StandardButton.Yes | QMessageBox.StandardButton.Cancel
        message_box = QMessageBox(QMessageBox.Icon.Question, "Remove a source", text, buttons, self)
        message_box.setTextFormat(Qt.TextFormat.PlainText)
        message_box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        message_box.accepted.connect(
            lambda: self._run_edit("Removed", partial(maintenance.remove_source, self._database_path, source.location))
        )
        message_box.open()

    def _prompt_new_location(self) -> None:
        location = self._selected_source.location
        source, title = SourceConfig(location=location), "Where is it now?"
        is_file_source = not source.service and SourceConfig(location=source.path.name).kind != "photos"
        for new_path in (
            prompt_open_paths(self, title, "All files (*)") if is_file_source else prompt_directory(self, title)
        )[:1]:
            self._run_edit("Found", partial(maintenance.relocate_source, self._database_path, location, new_path))

    def _run_edit(self, verb: str, edit: Callable[[], int]) -> None:
        """Run `edit` in the background, and report the image count that it returns after `verb`."""

        def on_edited(image_count: int) -> None:
            self.status_label.setText(f"{verb} {formatting.format_count(image_count, 'image')}.")
            self.edited.emit(self._database_path)
            self._load_sources()

        self._worker.call_function(edit, on_edited)


def _read_sources(database_path: Path) -> tuple[list[SourceStats], list[SkippedImage]]:
    reader = DatabaseReader(database_path)
    return reader.read_source_stats(), reader.read_skipped_images()
