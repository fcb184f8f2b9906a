"""Buttons that step from the selected candidate to an adjacent view, accept it or reject it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QToolButton, QWidget

from app.gui.common.widgets import create_row
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.search_session import SearchSession
from core.localization.navigation import StepDirection

STEP_BUTTONS = {  # Text, tooltip and shortcut.
    StepDirection.LEFT: ("↶", "Turn left", "Alt+Left"),
    StepDirection.BACK: ("↓", "Step back along the street", "Alt+Down"),
    StepDirection.FORWARD: ("↑", "Step forward along the street", "Alt+Up"),
    StepDirection.RIGHT: ("↷", "Turn right", "Alt+Right"),
}


class CandidateBar(QWidget):
    def __init__(self, session: SearchSession, annotation_state: AnnotationState) -> None:
        super().__init__()
        self._session, self._annotation_state = session, annotation_state
        self.step_buttons = {
            direction: _create_tool_button(text, tooltip, shortcut, partial(session.step_to_neighbor, direction))
            for direction, (text, tooltip, shortcut) in STEP_BUTTONS.items()
        }
        for button in self.step_buttons.values():
            button.setFixedWidth(2 * self.fontMetrics().height())
        self.accept_button = _create_tool_button(
            "✓ Accept", "This is where the photo was taken", "Ctrl+Return", annotation_state.toggle_accepted
        )
        self.reject_button = _create_tool_button(
            "✗ Reject", "This is not the place", "Ctrl+Delete", annotation_state.toggle_rejected
        )
        self.accept_button.setCheckable(True)
        self.reject_button.setCheckable(True)
        buttons = *self.step_buttons.values(), self.accept_button, self.reject_button
        self.setLayout(create_row(*buttons, margin=1, spacing=2))
        session.selection_changed.connect(self._update_step_buttons)
        session.selection_changed.connect(self._update_decision_buttons)
        annotation_state.changed.connect(self._update_decision_buttons)
        self._update_step_buttons()
        self._update_decision_buttons()

    def _update_step_buttons(self) -> None:
        for direction, button in self.step_buttons.items():
            button.setEnabled(self._session.find_step_target(direction) is not None)

    def _update_decision_buttons(self) -> None:
        annotation, candidate = self._annotation_state.annotation, self._session.selected_candidate
        self.accept_button.setEnabled(bool(annotation and candidate and candidate.position))
        self.reject_button.setEnabled(bool(annotation and candidate))
        self.accept_button.setChecked(bool(annotation and candidate and annotation.accepts_image(candidate.reference)))
        self.reject_button.setChecked(bool(annotation and candidate and annotation.rejects_image(candidate.reference)))


def _create_tool_button(text: str, tooltip: str, shortcut: str, on_click: Callable[[], None]) -> QToolButton:
    button = QToolButton()
    button.setText(text)
    button.setToolTip(f"{tooltip} ({shortcut})")
    button.setAccessibleName(tooltip)
    button.setShortcut(shortcut)
    button.clicked.connect(lambda: on_click())
    return button
