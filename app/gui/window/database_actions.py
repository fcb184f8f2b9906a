"""The actions that build and modify a database. Their dialogs are imported on first use, to keep start-up fast."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu, QStatusBar, QWidget

from app.gui.common.widgets import add_action, create_button
from app.gui.common.worker import Worker
from app.gui.state.search_session import SearchSession
from app.gui.window.status_bar import Banner
from app.presentation.build_text import NEEDS_REFIT_MESSAGE
from core.common.errors import SightlineError
from core.database.build_config import read_build_config

if TYPE_CHECKING:
    from app.gui.wizard.page import WizardMode
    from app.gui.wizard.wizard import Wizard


class DatabaseActions(QObject):
    """Adds the actions to `menu`, and buttons to `status_bar` for a database that is incomplete or needs a refit."""

    def __init__(
        self, parent: QWidget, session: SearchSession, menu: QMenu, status_bar: QStatusBar, banner: Banner
    ) -> None:
        super().__init__(parent)
        self._dialog_parent, self._session, self._banner = parent, session, banner
        self.wizard: Wizard | None = None
        # All wizards share it, so that a cancelled build releases the database before the next one starts.
        self._build_worker = Worker(self)
        self.new_action = add_action(menu, "&New database…", partial(self.open_wizard, "new"), "Ctrl+N")
        self.add_sources_action = add_action(menu, "&Add sources…", partial(self.open_wizard, "add"))
        self.resume_action = add_action(menu, "Resume the &build", partial(self.open_wizard, "resume"))
        self.repair_action = add_action(menu, "&Check and repair", partial(self.open_wizard, "repair"))
        self.refit_action = add_action(menu, "Re&fit the model…", partial(self.open_wizard, "refit"))
        self.sources_action = add_action(menu, "&Sources and skipped pictures…", self._open_sources_dialog)
        self.remove_area_action = add_action(menu, "Remove an ar&ea…", self._open_remove_area_dialog)
        self.resume_button = create_button("Resume the build", self.resume_action.trigger)
        self.refit_button = create_button("Refit…", self.refit_action.trigger, tooltip=NEEDS_REFIT_MESSAGE)
        for button in (self.resume_button, self.refit_button):
            button.setStyleSheet("padding: 1px 10px")
            status_bar.addPermanentWidget(button)
        session.database_changed.connect(self._update_actions)
        self._update_actions()

    def open_wizard(self, mode: WizardMode) -> None:
        """Open a wizard in `mode`, or raise the one that is already open."""
        from app.gui.wizard.page import WizardState
        from app.gui.wizard.wizard import Wizard

        if self.wizard is None:
            state, database = WizardState(mode), self._session.database
            if mode != "new" and database:
                try:
                    state.database_path, state.build_config = database.reader.path, read_build_config(database.reader)
                except SightlineError as error:
                    self._banner.show_message(str(error))
                    return
            self.wizard = Wizard(self._dialog_parent, state, self._build_worker)
            self.wizard.finished.connect(self._on_wizard_finished)
        self.wizard.show()
        self.wizard.raise_()

    def _on_wizard_finished(self, dialog_code: int) -> None:
        """Open the built database, unless the wizard was cancelled while a different one is open."""
        assert self.wizard
        state, self.wizard = self.wizard.state, None
        path, database = state.database_path, self._session.database
        if state.is_build_started and path and (dialog_code or not database or database.reader.path == path):
            # The build worker runs this only after a cancelled build has ended.
            self._build_worker.call_function(
                path.exists, lambda exists: self._reopen_database(path) if exists else None
            )

    def _reopen_database(self, path: Path) -> None:
        self._banner.hide()
        self._session.open_database(path)

    def _open_sources_dialog(self) -> None:
        from app.gui.wizard.sources_dialog import SourcesDialog

        if database := self._session.database:
            dialog = SourcesDialog(self._dialog_parent, database.reader.path)
            dialog.edited.connect(self._reopen_database)
            dialog.open()

    def _open_remove_area_dialog(self) -> None:
        from app.gui.wizard.bbox_dialogs import RemoveAreaDialog

        if database := self._session.database:
            dialog = RemoveAreaDialog(self._dialog_parent, database.reader.path, database.view_table)
            dialog.edited.connect(self._reopen_database)
            dialog.open()

    def _update_actions(self) -> None:
        stats = database.stats if (database := self._session.database) else None
        for action in (self.add_sources_action, self.refit_action, self.sources_action):
            action.setEnabled(stats is not None)
        self.remove_area_action.setEnabled(stats is not None and stats.has_positions)
        self.resume_action.setEnabled(stats is not None and not stats.is_complete)
        self.repair_action.setEnabled(stats is not None and stats.is_complete)
        self.resume_button.setVisible(self.resume_action.isEnabled())
        self.refit_button.setVisible(stats is not None and stats.is_complete and stats.needs_refit)
