"""The dialog that selects the basemap. No tile is requested before the user has selected one."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit, QRadioButton, QWidget

from app.gui.common import settings
from app.gui.common.widgets import create_button, create_column, create_label, create_row, prompt_open_paths
from app.gui.common.worker import Worker
from app.gui.map.scheme_handler import get_scheme_handler
from core.geo.basemap import OPENSTREETMAP_URL, Basemap, open_basemap


class BasemapDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Choose a basemap")
        self.setMinimumWidth(520)
        self.none_option = QRadioButton("No basemap")
        self.openstreetmap_option = QRadioButton("OpenStreetMap")
        self.file_option = QRadioButton("An MBTiles file")
        self.file_edit = QLineEdit(placeholderText="city.mbtiles")
        self.url_option = QRadioButton("A tile URL")
        self.url_edit = QLineEdit(placeholderText="https://…/{z}/{x}/{y}.png")
        self.error_label = create_label(role="bad", wrap=True)
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        self.buttons.accepted.connect(self._apply_selection)
        self.buttons.rejected.connect(self.reject)
        self.file_edit.textChanged.connect(lambda: self.file_option.setChecked(True))
        self.url_edit.textChanged.connect(lambda: self.url_option.setChecked(True))
        self._worker = Worker(self)
        self._worker.failed.connect(self.error_label.setText)
        self.rejected.connect(self._worker.cancel)

        layout = create_column(
            create_label("What should the map be drawn on?", "heading"),
            create_label("Your photos never leave this machine, whichever you choose.", "muted"),
            margin=20,
            spacing=12,
        )
        browse_button = create_button("Browse…", self._prompt_file)
        for option, note, fields in (
            (self.openstreetmap_option, "Needs the internet. Its server sees which area you are viewing.", ()),
            (self.file_option, "Works offline. Raster tiles only.", (self.file_edit, browse_button)),
            (
                self.url_option,
                "Your own tile server, or another. It sees which area you are viewing.",
                (self.url_edit,),
            ),
            (self.none_option, "Works offline. The database's own coverage draws the streets.", ()),
        ):
            option_layout = create_column(create_label(note, "muted"), create_row(*fields), spacing=4)
            option_layout.setContentsMargins(22, 0, 0, 0)
            layout.addLayout(create_column(option, option_layout, spacing=2))
        layout.addLayout(create_column(self.error_label, self.buttons))
        self.setLayout(layout)

        location = settings.get_setting("basemap", "")
        if location in ("", OPENSTREETMAP_URL):
            (self.openstreetmap_option if location else self.none_option).setChecked(True)
        else:
            (self.url_edit if "://" in location else self.file_edit).setText(location)

    def _prompt_file(self) -> None:
        if paths := prompt_open_paths(self, "Choose an MBTiles file", "MBTiles (*.mbtiles)"):
            self.file_edit.setText(str(paths[0]))

    def _apply_selection(self) -> None:
        locations = {
            self.openstreetmap_option: OPENSTREETMAP_URL,
            self.file_option: self.file_edit.text(),
            self.url_option: self.url_edit.text(),
        }
        location = next((text.strip() for option, text in locations.items() if option.isChecked()), "")
        if not location and not self.none_option.isChecked():
            self.error_label.setText("Fill in the field under your choice.")
            return

        def apply_basemap(basemap: Basemap | None) -> None:
            settings.set_setting("basemap", location)
            get_scheme_handler().set_basemap(basemap)
            self.accept()

        self._worker.call_function(lambda: open_basemap(location), apply_basemap)
