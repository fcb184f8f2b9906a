"""The page that the main window shows until a database is open."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QIcon, QShowEvent
from PySide6.QtWidgets import QFrame, QLabel, QListWidget, QListWidgetItem, QWidget

from app.gui.common import settings
from app.gui.common.widgets import create_button, create_column, create_label, create_row, format_tooltip
from app.gui.state.search_session import SearchSession
from resources import get_resource_path


class WelcomePage(QWidget):
    demo_requested = Signal()
    new_database_requested = Signal()
    open_database_requested = Signal()

    def __init__(self, session: SearchSession) -> None:
        super().__init__()
        icon_label = QLabel(pixmap=QIcon(str(get_resource_path("icon.svg"))).pixmap(64, 64))
        title_label = create_label("Where was this photo taken?", "title")
        description_label = create_label(
            "Sightline compares a street photo with pictures whose positions are known.\n"
            "Open or build a database of the area, then drop a photo on this window.",
            "muted",
        )
        self.demo_button = create_button(
            "Try the demo", self.demo_requested.emit, "primary", "A synthetic town; needs no data"
        )
        self.new_database_button = create_button("Build a database…", self.new_database_requested.emit)
        open_button = create_button("Open a database…", self.open_database_requested.emit)
        button_row = create_row(None, self.demo_button, self.new_database_button, open_button, None)
        self._recent_title = create_label("Recent databases", "muted")
        self.recent_list = QListWidget()
        self.recent_list.setMaximumHeight(120)
        self.recent_list.itemClicked.connect(lambda item: session.open_database(item.data(Qt.ItemDataRole.UserRole)))
        header_labels = icon_label, title_label, description_label
        for label in header_labels:
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        card = QFrame()
        card.setMinimumWidth(620)
        card.setProperty("role", "dropzone")
        recent_layout = create_column(self._recent_title, self.recent_list, spacing=4)
        card.setLayout(create_column(*header_labels, button_row, recent_layout, margin=36, spacing=18))
        self.setLayout(create_column(None, create_row(None, card, None), None))

    def showEvent(self, event: QShowEvent) -> None:
        self.recent_list.clear()
        for path in settings.get_recent_databases():
            item = QListWidgetItem(path.stem, self.recent_list)
            item.setData(Qt.ItemDataRole.UserRole, path)
            item.setToolTip(format_tooltip(str(path)))
        for widget in (self._recent_title, self.recent_list):
            widget.setVisible(self.recent_list.count() > 0)
