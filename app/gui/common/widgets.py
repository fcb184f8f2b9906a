"""Factories for widgets, layouts and actions, and the file dialogs."""

from collections.abc import Callable
from html import escape
from pathlib import Path

from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QImage, QKeySequence
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QProgressBar,
    QPushButton,
    QSlider,
    QVBoxLayout,
    QWidget,
)

from app.gui.common import settings
from core.common.progress import Progress

LayoutItem = QWidget | QLayout | None  # None adds a stretch.


def create_label(text: str = "", role: str | None = None, *, wrap: bool = False) -> QLabel:
    """Return a plain-text label. Qt's default format would interpret a file name as markup."""
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    label.setProperty("role", role)
    return label


def set_role(widget: QWidget, role: str | None) -> None:
    """Set the `role` property that the style sheet selects on, and restyle `widget`."""
    widget.setProperty("role", role)
    widget.style().polish(widget)


def format_tooltip(text: str) -> str:
    """Return `text` escaped as markup, because Qt's tooltips have no plain-text mode."""
    return f"<p style='white-space:pre-wrap'>{escape(text)}</p>"


def create_button(text: str, on_click: Callable[[], object], role: str | None = None, tooltip: str = "") -> QPushButton:
    button = QPushButton(text)
    button.setProperty("role", role)
    button.setToolTip(tooltip)
    button.clicked.connect(lambda: on_click())
    return button


def create_checkbox(text: str, tooltip: str) -> QCheckBox:
    checkbox = QCheckBox(text)
    checkbox.setToolTip(tooltip)
    return checkbox


def create_slider(minimum: int, maximum: int, value: int, name: str, width: int = 100) -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setRange(minimum, maximum)
    slider.setValue(value)
    slider.setFixedWidth(width)
    slider.setToolTip(name)
    slider.setAccessibleName(name)
    return slider


def add_action(menu: QMenu, text: str, on_trigger: Callable[[], object], shortcut: str = "") -> QAction:
    action = menu.addAction(text)
    action.setShortcut(QKeySequence(shortcut))
    action.triggered.connect(lambda: on_trigger())
    return action


def update_progress_bar(progress_bar: QProgressBar, progress: Progress) -> None:
    """Show `progress`. Without a total the bar is empty, as Qt's busy animation would repaint the map at 60 Hz."""
    progress_bar.setMaximum(progress.total or 1)
    progress_bar.setValue(progress.done if progress.total else 0)


def create_row(*items: LayoutItem, margin: int = 0, spacing: int = 8) -> QHBoxLayout:
    return _populate_layout(QHBoxLayout(), items, margin, spacing)


def create_column(*items: LayoutItem, margin: int = 0, spacing: int = 8) -> QVBoxLayout:
    return _populate_layout(QVBoxLayout(), items, margin, spacing)


def to_qimage(image: Image.Image) -> QImage:
    """Return an RGBA copy of `image`. Unlike a conversion to QPixmap, this is safe on any thread."""
    return QImage(image.convert("RGBA").tobytes(), *image.size, QImage.Format.Format_RGBA8888).copy()


def prompt_open_paths(parent: QWidget, title: str, file_filter: str) -> list[Path]:
    """Return the files that the user selects, or an empty list if the dialog is cancelled."""
    file_names, _ = QFileDialog.getOpenFileNames(parent, title, settings.get_setting("folder", ""), file_filter)
    return _store_last_directory(file_names)


def prompt_save_path(parent: QWidget, title: str, default_name: str, file_filter: str) -> Path | None:
    """Return the output path that the user selects, or None if the dialog is cancelled."""
    dialog = QFileDialog(parent, title, str(Path(settings.get_setting("folder", ""), default_name)), file_filter)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(Path(default_name).suffix)
    path = _store_last_directory(dialog.selectedFiles())[0] if dialog.exec() else None
    dialog.deleteLater()
    return path


def _store_last_directory(file_names: list[str]) -> list[Path]:
    """Store the directory in which the next dialog opens, and return `file_names` as paths."""
    if file_names:
        settings.set_setting("folder", str(Path(file_names[0]).parent))
    return [Path(file_name) for file_name in file_names]


def _populate_layout[Layout: QBoxLayout](
    layout: Layout, items: tuple[LayoutItem, ...], margin: int, spacing: int
) -> Layout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout
