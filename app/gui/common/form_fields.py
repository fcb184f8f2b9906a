"""Input widgets for forms."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QComboBox, QFileDialog, QLineEdit, QScrollArea, QWidget

from app.gui.common import settings
from app.gui.common.widgets import create_button, create_row


class PathField(QWidget):
    """A line edit for a path, with a button that fills it from the dialog that `prompt_paths` opens."""

    def __init__(self, prompt_paths: Callable[[], list[Path]], placeholder: str = "") -> None:
        super().__init__()
        self.line_edit = QLineEdit(placeholderText=placeholder)
        self.setFocusProxy(self.line_edit)
        browse_button = create_button("Choose…", lambda: self._set_first_path(prompt_paths()))
        self.setLayout(create_row(self.line_edit, browse_button))

    def get_path(self) -> Path | None:
        """Return the entered path as an absolute one, or None if the field is empty."""
        text = self.line_edit.text().strip()
        return Path(text).expanduser().absolute() if text else None

    def set_path(self, path: Path) -> None:
        self.line_edit.setText(str(path))

    def _set_first_path(self, paths: list[Path]) -> None:
        if paths:
            self.set_path(paths[0])


def set_properties[W: QWidget](widget: W, **properties: Any) -> W:
    """Set Qt properties and return `widget`. The type stubs of the constructors omit inherited properties."""
    for name, value in properties.items():
        widget.setProperty(name, value)
    return widget


def create_scroll_area() -> QScrollArea:
    scroll_area = QScrollArea(widgetResizable=True)
    scroll_area.setFrameShape(QScrollArea.Shape.NoFrame)
    return scroll_area


def create_combo_box(values_by_title: Mapping[str, Any]) -> QComboBox:
    combo_box = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    for title, value in values_by_title.items():
        combo_box.addItem(title, value)
    return combo_box


def prompt_directory(parent: QWidget, title: str) -> list[Path]:
    """Return the directory that the user selects as a list of one, or an empty list if the dialog is cancelled."""
    if directory := QFileDialog.getExistingDirectory(parent, title, settings.get_setting("folder", "")):
        settings.set_setting("folder", str(Path(directory).parent))
    return [Path(directory)] if directory else []
