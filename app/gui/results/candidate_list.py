"""The ranked candidates, with thumbnails."""

from functools import lru_cache

from PIL import ImageOps
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QImage, QPixmap, QResizeEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from app.gui.common.widgets import format_tooltip, to_qimage
from app.gui.common.worker import Worker
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.search_session import SearchSession
from app.presentation import result_text
from core.common import formatting
from core.database.reader import DatabaseReader
from core.imaging.thumbnail import decode_thumbnail
from core.localization.result import Candidate

THUMBNAIL_SIZE = (84, 58)
GALLERY_THUMBNAIL_SIZE = (168, 120)


class CandidateList(QListWidget):
    def __init__(
        self,
        session: SearchSession,
        annotation_state: AnnotationState,
        thumbnail_size: tuple[int, int] = THUMBNAIL_SIZE,
    ) -> None:
        super().__init__()
        self._session, self._annotation_state = session, annotation_state
        self._worker = Worker(self)
        self._worker.failed.connect(session.failed)
        self.setIconSize(QSize(*thumbnail_size))
        self.setSpacing(2)
        self.setAccessibleName("Candidates")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.currentRowChanged.connect(self._select_row)
        self.verticalScrollBar().valueChanged.connect(self._load_thumbnails)
        session.result_changed.connect(self._rebuild_items)
        session.selection_changed.connect(self._sync_selection)
        annotation_state.changed.connect(self._update_item_texts)

    def step_selection(self, offset: int) -> None:
        """Move the selection by `offset` rows, wrapping around at both ends."""
        if row_count := self.count():
            self.setCurrentRow((self.currentRow() + offset) % row_count)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._load_thumbnails()

    def _get_candidates(self) -> list[Candidate]:
        return result.candidates if (result := self._session.displayed_result) else []

    def _rebuild_items(self) -> None:
        self.blockSignals(True)
        self.clear()
        placeholder = QPixmap(self.iconSize())
        placeholder.fill(Qt.GlobalColor.transparent)
        for candidate in self._get_candidates():
            item = QListWidgetItem(QIcon(placeholder), "", self)
            tooltip_lines = filter(None, (candidate.reference.image_path, candidate.reference.attribution))
            item.setToolTip(format_tooltip("\n".join(tooltip_lines)))
        self.blockSignals(False)
        self._update_item_texts()
        self._load_thumbnails()

    def _load_thumbnails(self) -> None:
        """Decode the thumbnails of the visible rows only, since decoding all would compete with the search for CPU."""
        self._worker.cancel()
        candidates, database, viewport_rect = self._get_candidates(), self._session.database, self.viewport().rect()
        if database and self.count() == len(candidates):
            size = (self.iconSize().width() * 2, self.iconSize().height() * 2)
            view_ids = {
                row: candidate.reference.view_id
                for row, candidate in enumerate(candidates)
                if self.visualItemRect(self.item(row)).intersects(viewport_rect)
            }
            self._worker.call_function(
                lambda: {row: _load_thumbnail(database.reader, view_id, size) for row, view_id in view_ids.items()},
                self._set_icons,
            )

    def _update_item_texts(self) -> None:
        result = self._session.displayed_result
        if not result or self.count() != len(result.candidates):
            return
        landmarks = self._session.result.landmarks if self._session.result else []
        for index, candidate in enumerate(result.candidates):
            reference, inlier_count = candidate.reference, candidate.inlier_count
            status = result_text.format_candidate_status(result, candidate, self._annotation_state.ground_truth)
            landmark_mark = "★" if any(index in landmark.candidate_indexes for landmark in landmarks) else ""
            inlier_text = "not verified" if inlier_count is None else formatting.format_count(inlier_count, "inlier")
            rank_change, decision = self._format_rank_change(index, candidate), self._format_decision(candidate)
            lines = (
                f"{index + 1}.  {status} {landmark_mark}",
                formatting.join_parts(inlier_text, f"score {candidate.score:.2f}", rank_change),
                formatting.join_parts(decision, formatting.format_date(reference.date), reference.attribution),
            )
            self.item(index).setText("\n".join(filter(None, lines)))

    def _format_decision(self, candidate: Candidate) -> str | None:
        if not (annotation := self._annotation_state.annotation):
            return None
        if annotation.accepts_image(candidate.reference):
            return "✓ accepted"
        return "✗ rejected" if annotation.rejects_image(candidate.reference) else None

    def _format_rank_change(self, index: int, candidate: Candidate) -> str | None:
        """Return how the candidate at `index` has moved since the previous result, or None if it has not."""
        if not (previous_result := self._session.previous_result):
            return None
        previous_image_ids = [previous.reference.image_id for previous in previous_result.shortlist]
        if candidate.reference.image_id not in previous_image_ids:
            return "new"
        rank_gain = previous_image_ids.index(candidate.reference.image_id) - index
        return f"{'▲' if rank_gain > 0 else '▼'}{abs(rank_gain)}" if rank_gain else None

    def _set_icons(self, thumbnails_by_row: dict[int, QImage]) -> None:
        for row, thumbnail in thumbnails_by_row.items():
            icon, pixmap = QIcon(), QPixmap.fromImage(thumbnail)
            for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected):  # By default Qt tints the icon of the selected item.
                icon.addPixmap(pixmap, mode)
            self.item(row).setIcon(icon)

    def _select_row(self, row: int) -> None:
        if row >= 0:
            self._session.select_candidate(self._get_candidates()[row])

    def _sync_selection(self) -> None:
        selected = self._session.selected_candidate
        selected_rows = (row for row, candidate in enumerate(self._get_candidates()) if candidate is selected)
        self.blockSignals(True)
        self.setCurrentRow(next(selected_rows, -1))
        self.blockSignals(False)


class CandidateGallery(CandidateList):
    """A grid of candidates that replaces the map for a database without positions."""

    def __init__(self, session: SearchSession, annotation_state: AnnotationState) -> None:
        super().__init__(session, annotation_state, GALLERY_THUMBNAIL_SIZE)
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        width, height = GALLERY_THUMBNAIL_SIZE
        self.setGridSize(QSize(width + 20, height + 3 * self.fontMetrics().height()))

    def _get_candidates(self) -> list[Candidate]:
        database = self._session.database
        return super()._get_candidates() if database and not database.stats.has_positions else []


@lru_cache(maxsize=64)
def _load_thumbnail(reader: DatabaseReader, view_id: int, size: tuple[int, int]) -> QImage:
    return to_qimage(ImageOps.fit(decode_thumbnail(reader.read_thumbnails([view_id])[0]), size))
