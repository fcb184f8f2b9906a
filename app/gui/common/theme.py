"""The light and dark themes. resources/window.qss styles each widget by its `role` property."""

from dataclasses import dataclass
from string import Template

from PySide6.QtCore import QDir, QObject, Qt, Signal
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from app.gui.common import settings
from resources import get_resource_path


@dataclass(frozen=True)
class ThemeColors:
    window: str
    base: str
    canvas: str
    border: str
    text: str
    muted: str
    accent: str
    selection: str
    good: str
    warning: str
    bad: str

    def serialize(self) -> dict[str, str]:
        """Return the colors under the names that window.qss, map.js and map shapes use."""
        return {
            "window": self.window,
            "base": self.base,
            "canvas": self.canvas,
            "border": self.border,
            "text": self.text,
            "muted": self.muted,
            "accent": self.accent,
            "selection": self.selection,
            "good": self.good,
            "warning": self.warning,
            "bad": self.bad,
        }


LIGHT = ThemeColors("#f4f5f7", "#ffffff", "#e6e9ee", "#d3d8e0", "#1b2330", "#5d6878", "#1f66e0", "#dce8fd", "#157f45", "#a86200", "#c52f36")  # fmt: skip  # noqa: E501
DARK = ThemeColors("#1d2128", "#262b34", "#14171c", "#3a414d", "#e7eaef", "#9aa4b3", "#4a8cf7", "#27406b", "#45c27f", "#f0ad3d", "#f4737a")  # fmt: skip  # noqa: E501


class _Theme(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.colors = LIGHT

    def set_mode(self, mode: str) -> None:
        """Store and apply `mode`, which is "system", "light" or "dark"."""
        settings.set_setting("theme", mode)
        self.apply_colors()

    def apply_colors(self) -> None:
        """Set the application's palette and style sheet from the stored mode."""
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        mode = settings.get_setting("theme", "system")
        is_system_dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self.colors = DARK if mode == "dark" or (mode == "system" and is_system_dark) else LIGHT
        QDir.setSearchPaths("resources", [str(get_resource_path(""))])
        application.setPalette(_create_palette(self.colors))
        style_sheet = Template(get_resource_path("window.qss").read_text("utf-8"))
        application.setStyleSheet(style_sheet.substitute(self.colors.serialize()))
        self.changed.emit()


theme = _Theme()


def _create_palette(colors: ThemeColors) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(colors.base), QColor(colors.window))
    for color_roles, color in (
        ((role.Base, role.Button, role.ToolTipBase), colors.base),
        ((role.AlternateBase,), colors.window),
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), colors.text),
        ((role.PlaceholderText,), colors.muted),
        ((role.Highlight, role.Link, role.Accent), colors.accent),
        ((role.HighlightedText,), "#ffffff"),
    ):
        for color_role in color_roles:
            palette.setColor(color_role, QColor(color))
    for color_role in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor(colors.muted))
    return palette
