"""The summary of a result: its verdict, position and reasons."""

from collections.abc import Iterator
from dataclasses import replace

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QGuiApplication, QResizeEvent
from PySide6.QtWidgets import QFrame

from app.gui.common.widgets import create_button, create_column, create_label, create_row, set_role
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.search_session import SearchSession
from app.presentation import result_text
from core.common import formatting
from core.export.record import is_position_rejected
from core.imaging.transforms import UPRIGHT
from core.localization.result import ClaimSource, LocalizationResult

DECISION_ROLE = "accent"  # The style of the verdict label when the user's decision replaces the verdict.


class ResultCard(QFrame):
    landmark_requested = Signal()

    def __init__(self, session: SearchSession, annotation_state: AnnotationState) -> None:
        super().__init__()
        self._session, self._annotation_state = session, annotation_state
        self.setProperty("role", "card")
        self.verdict_label, self.time_label = create_label(), create_label(role="muted")
        self.verdict_label.setContentsMargins(10, 3, 10, 3)
        self.headline_label, self.details_label = create_label(role="heading"), create_label(role="muted", wrap=True)
        self.reasons_label, self.remarks_label = create_label(wrap=True), create_label(role="accent", wrap=True)
        self.claim_labels = {source: create_label(wrap=True) for source in ClaimSource}
        self.next_step_label = create_label(role="muted", wrap=True)
        for label in (self.headline_label, self.reasons_label):
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.copy_button = create_button("Copy", self.copy_coordinates, "small", "Copy the coordinates (Ctrl+Shift+C)")
        self.landmark_button = create_button("★ Inspect the shared landmark", self.landmark_requested.emit, "link")
        self.search_again_button = create_button("Search again", session.repeat_search, "link")
        self.clear_filter_button = create_button("Search the whole database", session.clear_search_filter, "link")
        self.keep_orientation_button = create_button(
            "Search the photo as it is", self._disable_auto_orientation, "link"
        )
        layout = create_column(
            create_row(self.verdict_label, None, self.time_label, self.copy_button),
            self.headline_label,
            self.details_label,
            self.reasons_label,
            *self.claim_labels.values(),
            self.remarks_label,
            self.next_step_label,
            self.search_again_button,
            self.clear_filter_button,
            self.keep_orientation_button,
            self.landmark_button,
            margin=10,
            spacing=5,
        )
        self.setLayout(layout)
        for signal in (session.result_changed, session.options_changed, annotation_state.changed):
            signal.connect(self._update_contents)
        self._update_contents()

    def copy_coordinates(self) -> None:
        if text := self._format_position():
            QGuiApplication.clipboard().setText(text)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_height()

    def _disable_auto_orientation(self) -> None:
        self._session.set_options(replace(self._session.options, auto_orient=False))

    def _format_position(self) -> str:
        """Return the manual position, or else the estimated one unless it was rejected, or an empty string."""
        annotation, result = self._annotation_state.annotation, self._session.result
        estimate = result.position if result and not is_position_rejected(result, annotation) else None
        position = (annotation and annotation.manual_position) or estimate
        return formatting.format_coordinates(position.lat, position.lon) if position else ""

    def _update_contents(self) -> None:
        session, annotation = self._session, self._annotation_state.annotation
        result, query_path, database = session.result, session.query_path, session.database
        verdict = result.verdict if result and database and database.stats.has_positions else None
        verdict_text, role = (verdict.label, result_text.VERDICT_ROLES[verdict]) if verdict else ("", None)
        if result and (manual_position := annotation and annotation.manual_position):
            verdict_text, role = "You accepted" if manual_position.image else "You pinned", DECISION_ROLE
            headline = self._format_position()
            detail_text = result_text.format_overridden_result(result, (manual_position.lat, manual_position.lon))
        elif result and is_position_rejected(result, annotation):
            verdict_text, role, headline, detail_text = "You rejected", DECISION_ROLE, "", ""
        elif result:
            headline = self._format_position()
            detail_text = result_text.format_best_estimate(result) or result_text.format_precision(result)
        elif query_path:
            headline, detail_text = "Not searched" if session.is_interrupted else "Searching…", query_path.name
        else:
            headline, detail_text = "Drop a street photo", "anywhere on this window, paste one, or press Ctrl+O."
        next_step = result.next_step if result and role != DECISION_ROLE else None
        text_by_label = {
            self.verdict_label: verdict_text,
            self.time_label: f"{result.seconds:.2f} s" if result else "",
            self.headline_label: headline,
            self.details_label: detail_text,
            self.reasons_label: " ".join(result.reasons) if result else "",
            self.remarks_label: " ".join(self._format_remarks(result)) if result else "",
            self.next_step_label: f"Next: {next_step}" if next_step else "",
        } | dict.fromkeys(self.claim_labels.values(), "")
        for claim in result.claims if result else []:
            text_by_label[self.claim_labels[claim.source]] = result_text.format_claim(claim)
            set_role(self.claim_labels[claim.source], result_text.CLAIM_ROLES[claim.outcome])
        for label, text in text_by_label.items():
            label.setText(text)
            label.setVisible(bool(text))
        set_role(self.verdict_label, role and f"{role}-pill")
        self.copy_button.setVisible(bool(result and headline))
        self.search_again_button.setVisible(session.is_interrupted)
        self.clear_filter_button.setVisible(
            bool(result and result.background_candidates and (result.better_excluded_cluster or not result.clusters))
        )
        self.keep_orientation_button.setVisible(bool(result and result.orientation != UPRIGHT))
        self.landmark_button.setVisible(bool(result and result.landmarks))
        self._fit_height()

    def _fit_height(self) -> None:
        """Fix the height to that of the wrapped text, because QSplitter ignores height-for-width."""
        if layout := self.layout():
            layout.invalidate()
            self.setFixedHeight(max(layout.totalHeightForWidth(self.width()), layout.totalMinimumSize().height()))

    def _format_remarks(self, result: LocalizationResult) -> Iterator[str]:
        if self._session.is_interrupted:
            yield "The search did not finish, so this result is from before your last change."
        if is_position_rejected(result, self._annotation_state.annotation):
            yield "You rejected the best match, so exports give no position."
        if self._session.previous_result:
            yield result_text.format_result_change(self._session.previous_result, result)
        if report := self._annotation_state.ground_truth_report:
            yield from result_text.format_ground_truth(report)
