"""The toolbar above the map, which sets the search filter and the claimed, true and pinned positions."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

from PySide6.QtCore import QDate
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QDateEdit, QDialog, QDialogButtonBox, QLineEdit, QToolBar, QWidget

from app.gui.common.widgets import create_button, create_column, create_label, create_row
from app.gui.map.shapes import Point
from app.gui.results.results_map import ResultsMap
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.search_session import SearchSession
from app.presentation import result_text
from core.common import formatting
from core.common.errors import SightlineError
from core.geo.coordinates import parse_position


class MapToolbar(QToolBar):
    def __init__(self, session: SearchSession, annotation_state: AnnotationState, map_view: ResultsMap) -> None:
        super().__init__()
        self._session, self._annotation_state, self._map_view = session, annotation_state, map_view
        self.area_action = self._add_action(
            "Limit to an area", "Drag a box on the map, and only candidates there are shown", self._toggle_area_tool
        )
        self.dates_action = self._add_action(
            "Limit by date…", "Search only references from a period", self._prompt_dates
        )
        self.addSeparator()
        self.claim_action = self._add_action(
            "Test a claim…", "Check whether the photo was taken at a given spot", self._prompt_claim
        )
        self.ground_truth_action = self._add_action(
            "True position…", "See how far off each candidate is", self._prompt_ground_truth
        )
        self.pin_action = self._add_action(
            "Pin my position", "Click the map where you say the photo was taken", self._toggle_pin_tool
        )
        self.area_action.setCheckable(True)
        self.pin_action.setCheckable(True)
        self.addSeparator()
        self.clear_filter_action = self._add_action("", "Search the whole database again", session.clear_search_filter)
        self.widgetForAction(self.clear_filter_action).setProperty("role", "chip")
        for signal in (map_view.picking_ended, session.options_changed, annotation_state.changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _add_action(self, text: str, tooltip: str, on_trigger: Callable[[], None]) -> QAction:
        action = self.addAction(text)
        action.setToolTip(tooltip)
        action.triggered.connect(lambda: on_trigger())
        return action

    def _is_pinned(self) -> bool:
        annotation = self._annotation_state.annotation
        return bool(annotation and annotation.manual_position and not annotation.manual_position.image)

    def _update_actions(self) -> None:
        filter_text = ", ".join(result_text.format_search_filter(self._session.options.search_filter))
        self.clear_filter_action.setText(f"Only {filter_text}  ✕")
        self.clear_filter_action.setVisible(bool(filter_text))
        for action in (self.claim_action, self.ground_truth_action):
            action.setEnabled(self._session.query_path is not None)
        self.pin_action.setEnabled(self._annotation_state.annotation is not None)
        self.pin_action.setText("Remove my pin" if self._is_pinned() else "Pin my position")
        self.area_action.setChecked(False)
        self.pin_action.setChecked(False)

    def _toggle_area_tool(self) -> None:
        self.pin_action.setChecked(False)
        self._map_view.start_picking(None, "area" if self.area_action.isChecked() else "pan")

    def _toggle_pin_tool(self) -> None:
        self.area_action.setChecked(False)
        if self._is_pinned():
            self._annotation_state.set_pinned_position(None)
        elif self.pin_action.isChecked():
            self._map_view.start_picking(self._annotation_state.set_pinned_position)
        else:
            self._map_view.stop_picking()

    def _prompt_dates(self) -> None:
        DateRangeDialog(self, self._session).open()

    def _prompt_ground_truth(self) -> None:
        note, state = "It is only compared with, and never influences the search.", self._annotation_state
        self._prompt_position("The true position", note, state.ground_truth, state.set_ground_truth)

    def _prompt_claim(self) -> None:
        def set_claim(position: Point | None) -> None:
            self._session.set_options(replace(self._session.options, claimed_position=position))

        note = "It is judged against the whole database, and never influences the result."
        self._prompt_position("Test a claimed position", note, self._session.options.claimed_position, set_claim)

    def _prompt_position(
        self, title: str, note: str, initial_position: Point | None, set_position: Callable[[Point | None], None]
    ) -> None:
        exif_position = self._annotation_state.exif_position
        PositionDialog(self, title, note, initial_position, exif_position, set_position, self._map_view).open()


class _InputDialog(QDialog):
    """A dialog with an error label, OK and Cancel. `on_ok` must accept the dialog if the input is valid."""

    def __init__(self, parent: QWidget, title: str, on_ok: Callable[[], None]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setMinimumWidth(400)
        self.error_label = create_label(role="bad", wrap=True)
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        self.buttons.accepted.connect(on_ok)
        self.buttons.rejected.connect(self.reject)
        self.finished.connect(self.deleteLater)


class DateRangeDialog(_InputDialog):
    def __init__(self, parent: QWidget, session: SearchSession) -> None:
        super().__init__(parent, "Limit by capture date", self._apply_input)
        self._session, search_filter = session, session.options.search_filter
        self.since_widgets = _create_date_widgets("From", search_filter.since)
        self.until_widgets = _create_date_widgets("Until", search_filter.until)
        note_label = create_label("Both days are included. References without a date are left out.", "muted")
        date_rows = create_row(*self.since_widgets), create_row(*self.until_widgets)
        self.setLayout(create_column(*date_rows, note_label, self.error_label, self.buttons, margin=16))

    def _apply_input(self) -> None:
        since, until = (
            date(*date_edit.date().getDate()) if checkbox.isChecked() else None
            for checkbox, date_edit in (self.since_widgets, self.until_widgets)
        )
        if since and until and since > until:
            self.error_label.setText("The first day is after the last.")
            return
        self._session.update_search_filter(since=since, until=until)
        self.accept()


class PositionDialog(_InputDialog):
    """Passes a typed, clicked or EXIF position to `set_position`, or None if the field is empty."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        note: str,
        initial_position: Point | None,
        exif_position: Point | None,
        set_position: Callable[[Point | None], None],
        map_view: ResultsMap,
    ) -> None:
        super().__init__(parent, title, self._apply_input)
        self._set_position, self._map_view = set_position, map_view
        initial_text = formatting.format_coordinates(*initial_position) if initial_position else ""
        self.position_edit = QLineEdit(initial_text, placeholderText="Latitude, longitude")
        self.use_gps_button = create_button("Use the photo's GPS", lambda: self._accept_position(exif_position))
        self.use_gps_button.setEnabled(exif_position is not None)
        button_row = create_row(create_button("Click on the map", self._pick_on_map), self.use_gps_button, None)
        note_label = create_label(note, "muted")
        self.setLayout(
            create_column(self.position_edit, button_row, note_label, self.error_label, self.buttons, margin=16)
        )

    def _accept_position(self, position: Point | None) -> None:
        self._set_position(position)
        self.accept()

    def _pick_on_map(self) -> None:
        self._map_view.start_picking(self._set_position)
        self.accept()

    def _apply_input(self) -> None:
        try:
            self._accept_position(parse_position(text) if (text := self.position_edit.text().strip()) else None)
        except SightlineError as error:
            self.error_label.setText(str(error))


def _create_date_widgets(title: str, initial_date: date | None) -> tuple[QCheckBox, QDateEdit]:
    """Return a date editor, and a checkbox that says whether its date applies."""
    checkbox, date_edit = QCheckBox(title), QDateEdit(QDate(*(initial_date or date.today()).timetuple()[:3]))
    date_edit.setDisplayFormat("yyyy-MM-dd")
    date_edit.setCalendarPopup(True)
    date_edit.dateChanged.connect(lambda: checkbox.setChecked(True))
    checkbox.setChecked(initial_date is not None)
    return checkbox, date_edit
