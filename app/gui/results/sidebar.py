"""The left column: the result card, the ranking mode, the candidates and the note."""

from dataclasses import replace

from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from app.gui.common.widgets import create_column, create_label, create_row
from app.gui.results.candidate_list import CandidateList
from app.gui.results.result_card import ResultCard
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.search_session import SearchSession
from app.presentation.result_text import RANKING_LABELS
from core.matching.types import RankingMode


class Sidebar(QWidget):
    def __init__(self, session: SearchSession, annotation_state: AnnotationState) -> None:
        super().__init__()
        self._session, self._annotation_state = session, annotation_state
        self.result_card = ResultCard(session, annotation_state)
        self.candidate_list = CandidateList(session, annotation_state)
        self.ranking_combo_box = QComboBox()
        self.ranking_combo_box.addItems(list(RANKING_LABELS.values()))
        self.ranking_combo_box.setAccessibleName("Rank by")
        self.ranking_combo_box.activated.connect(self._set_ranking_mode)
        self.note_edit = QLineEdit(placeholderText="Add a note on this photo")
        self.note_edit.textEdited.connect(annotation_state.set_note)
        self.setMinimumWidth(320)
        ranking_row = create_row(create_label("Rank by", "muted"), self.ranking_combo_box, None)
        layout = create_column(self.result_card, ranking_row, self.candidate_list, self.note_edit, margin=8, spacing=6)
        layout.setStretch(2, 1)
        self.setLayout(layout)
        annotation_state.changed.connect(self._update_note)
        for signal in (session.result_changed, session.options_changed, session.localizer_ready):
            signal.connect(self._update_ranking_mode)
        self._update_note()
        self._update_ranking_mode()

    def _set_ranking_mode(self, index: int) -> None:
        self._session.set_options(replace(self._session.options, ranking=list(RANKING_LABELS)[index]))

    def _update_note(self) -> None:
        annotation = self._annotation_state.annotation
        self.note_edit.setEnabled(annotation is not None)
        if self.note_edit.text() != (note := annotation.note if annotation else ""):  # `setText` moves the cursor.
            self.note_edit.setText(note)

    def _update_ranking_mode(self) -> None:
        localizer = self._session.localizer
        default_mode = localizer.method.verification_config.ranking if localizer else RankingMode.DEFAULT
        self.ranking_combo_box.setCurrentIndex(
            list(RANKING_LABELS).index(self._session.options.ranking or default_mode)
        )
        self.ranking_combo_box.setEnabled(self._session.displayed_result is not None)
