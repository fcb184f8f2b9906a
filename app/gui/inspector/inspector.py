"""The tab widget below the map."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTabWidget

from app.gui.inspector.batch_tab import BatchTab
from app.gui.inspector.blend_tab import BlendTab
from app.gui.inspector.candidate_bar import CandidateBar
from app.gui.inspector.edit_tab import EditTab
from app.gui.inspector.landmark_tab import LandmarkTab
from app.gui.inspector.match_loader import ComparisonLoader
from app.gui.inspector.matches_tab import MatchesTab
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.batch_session import BatchSession
from app.gui.state.search_session import SearchSession


class Inspector(QTabWidget):
    export_requested = Signal()

    def __init__(self, session: SearchSession, annotation_state: AnnotationState, batch: BatchSession) -> None:
        super().__init__()
        self._session, self._batch = session, batch
        self.matches_tab, self.blend_tab, self.edit_tab = MatchesTab(), BlendTab(), EditTab(session)
        self.landmark_tab = LandmarkTab(session, annotation_state)
        self.batch_tab = BatchTab(batch, self.export_requested.emit)
        self.loader = ComparisonLoader(session)
        self.loader.changed.connect(self.matches_tab.show_comparison)
        self.loader.changed.connect(self.blend_tab.show_comparison)
        self.addTab(self.matches_tab, "Matches")
        self.addTab(self.blend_tab, "Blend")
        self.addTab(self.landmark_tab, "Landmark")
        self.addTab(self.edit_tab, "Edit photo")
        self.addTab(self.batch_tab, "Photos")
        self.setUsesScrollButtons(False)
        self.setElideMode(Qt.TextElideMode.ElideRight)
        self.candidate_bar = CandidateBar(session, annotation_state)
        self.setCornerWidget(self.candidate_bar)
        session.result_changed.connect(self._update_landmark_title)
        batch.reset.connect(self._update_batch_tab)
        self._update_batch_tab()

    def show_landmark_tab(self) -> None:
        self.setCurrentWidget(self.landmark_tab)

    def _update_landmark_title(self) -> None:
        has_landmarks = self._session.result and self._session.result.landmarks
        self.setTabText(self.indexOf(self.landmark_tab), "Landmark ★" if has_landmarks else "Landmark")

    def _update_batch_tab(self) -> None:
        if self._batch.is_active or self.currentWidget() is self.batch_tab:
            self.setCurrentWidget(self.batch_tab if self._batch.is_active else self.matches_tab)
        self.setTabVisible(self.indexOf(self.batch_tab), self._batch.is_active)
