"""The menus and their shortcuts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMenu, QMenuBar, QMessageBox, QWidget

from app.gui.common import settings
from app.gui.common.form_fields import prompt_directory
from app.gui.common.theme import theme
from app.gui.common.widgets import add_action
from app.gui.state.batch_session import BatchSession
from app.gui.state.search_session import SearchSession
from app.gui.window.export_actions import EXPORT_FORMATS, ExportActions

THEME_TITLES = {"system": "Follow the system", "light": "Light", "dark": "Dark"}
DEVICE_TITLES = {"auto": "Automatic", "cpu": "CPU", "cuda": "NVIDIA GPU", "mps": "Apple GPU"}

type Callback = Callable[[], object]


@dataclass(frozen=True, kw_only=True)
class MenuCallbacks:
    """The handlers of the menu items that act on other widgets."""

    prompt_query_files: Callback
    prompt_query_directory: Callback
    open_annotations_dialog: Callback
    close_window: Callback
    paste_clipboard: Callback
    copy_coordinates: Callback
    cancel_activity: Callback
    prompt_database: Callback
    run_demo: Callback
    step_selection: Callable[[int], object]
    fit_map: Callback
    reset_layout: Callback
    prompt_calibration: Callback
    open_evaluation_panel: Callback
    prompt_basemap: Callback


class Menus:
    def __init__(
        self,
        menu_bar: QMenuBar,
        dialog_parent: QWidget,
        session: SearchSession,
        batch: BatchSession,
        export_actions: ExportActions,
        callbacks: MenuCallbacks,
    ) -> None:
        self._dialog_parent, self._session, self._batch = dialog_parent, session, batch
        self.file_menu = menu_bar.addMenu("&File")
        self.edit_menu = menu_bar.addMenu("&Edit")
        self.database_menu = menu_bar.addMenu("&Database")
        self.view_menu = menu_bar.addMenu("&View")
        self.tools_menu = menu_bar.addMenu("&Tools")
        self.settings_menu = menu_bar.addMenu("&Settings")
        self.help_menu = menu_bar.addMenu("&Help")

        self.open_query_action = add_action(self.file_menu, "&Open photos…", callbacks.prompt_query_files, "Ctrl+O")
        add_action(self.file_menu, "Open a &folder of photos…", callbacks.prompt_query_directory)
        add_action(self.file_menu, "&Decisions and notes…", callbacks.open_annotations_dialog, "Ctrl+D")
        self.export_menu = menu = self.file_menu.addMenu("&Export")
        menu.aboutToShow.connect(self._update_export_actions)
        self.position_actions = {
            suffix: add_action(menu, f"Positions as {name}…", partial(export_actions.export_positions, suffix))
            for suffix, name in EXPORT_FORMATS.items()
        }
        menu.addSeparator()
        self.geotag_action = add_action(menu, "&Geotagged copy of this photo…", export_actions.export_geotagged_copy)
        self.report_action = add_action(menu, "&Report on this photo…", export_actions.export_query_report, "Ctrl+R")
        self.batch_report_action = add_action(menu, "Report on &all photos…", export_actions.export_batch_report)
        self.file_menu.addSeparator()
        self.quit_action = add_action(self.file_menu, "&Quit", callbacks.close_window, "Ctrl+Q")

        self.undo_action = add_action(self.edit_menu, "&Undo", session.undo, "Ctrl+Z")
        self.redo_action = add_action(self.edit_menu, "&Redo", session.redo, "Ctrl+Shift+Z")
        self.edit_menu.addSeparator()
        self.paste_action = add_action(self.edit_menu, "&Paste photo", callbacks.paste_clipboard, "Ctrl+V")
        self.copy_action = add_action(self.edit_menu, "&Copy coordinates", callbacks.copy_coordinates, "Ctrl+Shift+C")
        add_action(self.edit_menu, "Cancel the search", callbacks.cancel_activity, "Esc")

        add_action(self.database_menu, "&Open database…", callbacks.prompt_database, "Ctrl+Shift+O")
        self.recent_menu = self.database_menu.addMenu("&Recent databases")
        self.recent_menu.aboutToShow.connect(self._update_recent_menu)
        add_action(self.database_menu, "Open the &demo town", callbacks.run_demo)
        self.database_menu.addSeparator()

        add_action(self.view_menu, "&Next candidate", partial(callbacks.step_selection, 1), "Ctrl+Down")
        add_action(self.view_menu, "&Previous candidate", partial(callbacks.step_selection, -1), "Ctrl+Up")
        add_action(self.view_menu, "&Fit the map to everything", callbacks.fit_map, "Ctrl+0")
        add_action(self.view_menu, "&Reset the layout", callbacks.reset_layout)

        self.calibrate_action = add_action(self.tools_menu, "&Calibrate the verdict…", callbacks.prompt_calibration)
        add_action(self.tools_menu, "&Evaluation lab", callbacks.open_evaluation_panel, "Ctrl+Shift+E")

        add_action(self.settings_menu, "&Basemap…", callbacks.prompt_basemap)
        theme_mode, device = settings.get_setting("theme", "system"), settings.get_setting("device", "auto")
        theme_menu, device_menu = self.settings_menu.addMenu("&Theme"), self.settings_menu.addMenu("&Device")
        self.theme_actions = _add_exclusive_actions(theme_menu, THEME_TITLES, theme_mode, theme.set_mode)
        _add_exclusive_actions(device_menu, DEVICE_TITLES, device, partial(self._set_model_setting, "device"))
        weights_menu = self.settings_menu.addMenu("Model &weights")
        add_action(weights_menu, "Download when needed", partial(self._set_model_setting, "weights", ""))
        add_action(weights_menu, "Load from a folder…", self._prompt_weights_directory)

        add_action(self.help_menu, "&About Sightline", self._show_about)

        session.result_changed.connect(self._update_export_actions)
        session.options_changed.connect(self._update_undo_actions)
        self._update_export_actions()
        self._update_undo_actions()

    def _update_export_actions(self) -> None:
        result, rows = self._session.result, self._batch.rows
        for action in self.position_actions.values():
            action.setEnabled(bool(result or rows))
        for action in (self.geotag_action, self.report_action):
            action.setEnabled(result is not None)
        self.batch_report_action.setEnabled(bool(rows))

    def _update_undo_actions(self) -> None:
        self.undo_action.setEnabled(bool(self._session.undo_stack))
        self.redo_action.setEnabled(bool(self._session.redo_stack))

    def _update_recent_menu(self) -> None:
        self.recent_menu.clear()
        for path in settings.get_recent_databases():
            add_action(self.recent_menu, str(path).replace("&", "&&"), partial(self._session.open_database, path))
        if self.recent_menu.isEmpty():
            self.recent_menu.addAction("None yet").setEnabled(False)

    def _prompt_weights_directory(self) -> None:
        if directories := prompt_directory(self._dialog_parent, "Choose the folder with the model's weights"):
            self._set_model_setting("weights", str(directories[0]))

    def _set_model_setting(self, key: str, value: str) -> None:
        """Store a setting that the model is loaded with, and reopen the database to apply it."""
        settings.set_setting(key, value)
        if database := self._session.database:
            self._session.open_database(database.reader.path)

    def _show_about(self) -> None:
        text = "Finds where a street photo was taken. Photos never leave this machine."
        QMessageBox.about(self._dialog_parent, "About Sightline", f"Sightline {version('sightline')}\n\n{text}")


def _add_exclusive_actions(
    menu: QMenu, title_by_value: Mapping[str, str], current_value: str, on_select: Callable[[str], None]
) -> dict[str, QAction]:
    """Add one radio action per value to `menu`, and return the actions by value."""
    group = QActionGroup(menu)
    actions = {value: add_action(menu, title, partial(on_select, value)) for value, title in title_by_value.items()}
    for value, action in actions.items():
        action.setCheckable(True)
        action.setChecked(value == current_value)
        group.addAction(action)
    return actions
