"""Shows a shared landmark, circled in the query and in each candidate that observes it."""

from dataclasses import dataclass, field
from itertools import batched

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QWidget

from app.gui.common.widgets import create_button, create_column, create_label, create_row
from app.gui.common.worker import Worker
from app.gui.inspector.canvas import ImageCanvas, ImagePyramid, Pane
from app.gui.state.annotation_state import AnnotationState, Point
from app.gui.state.search_session import SearchSession
from app.presentation import result_text
from core.database.reader import DatabaseReader
from core.database.reference_images import read_reference_image
from core.imaging.transforms import Box
from core.localization.reranking import compute_distance_matrix
from core.localization.result import Candidate, FinalResult, Landmark

PAGE_SIZE = 5  # Candidates that are shown at a time.
REFERENCE_SIDE = 500  # Pixels.
CIRCLE_COLOR = "#ffd400"


@dataclass(frozen=True)
class LandmarkPage:
    pyramids: list[ImagePyramid] = field(default_factory=list)  # The query, then one per candidate.
    boxes: list[Box] = field(default_factory=list)  # The landmark in each of them.
    candidates: list[Candidate] = field(default_factory=list)


class LandmarkTab(QWidget):
    def __init__(self, session: SearchSession, annotation_state: AnnotationState) -> None:
        super().__init__()
        self._session, self._annotation_state = session, annotation_state
        self._displayed_inputs: tuple[FinalResult | None, Point | None] = None, None  # With the ground truth.
        self._page_index = 0
        self.canvas = _LandmarkCanvas(session)
        self.summary_label = create_label(role="muted", wrap=True)
        self.ignore_button = create_button(
            "Ignore this landmark", self._ignore_landmarks, "primary", "Paint it out and rank again"
        )
        self.undo_button = create_button("Undo", session.undo, tooltip="Ctrl+Z")
        self.next_page_button = create_button(
            "Show others", self._show_next_page, tooltip="The next candidates that show it"
        )
        controls = create_row(self.summary_label, self.next_page_button, self.undo_button, self.ignore_button, margin=6)
        controls.setStretch(0, 1)
        self.setLayout(create_column(self.canvas, controls, spacing=0))
        self._worker = Worker(self)
        self._worker.failed.connect(session.failed)
        session.result_changed.connect(self._update_contents)
        annotation_state.changed.connect(self._update_contents)
        self._update_contents()

    def _get_landmark(self) -> Landmark | None:
        return next(iter(self._session.result.landmarks), None) if self._session.result else None

    def _ignore_landmarks(self) -> None:
        if self._session.result:
            self._session.set_options(self._session.options.mask_landmarks(self._session.result.landmarks))

    def _update_contents(self) -> None:
        session, ground_truth, landmark = self._session, self._annotation_state.ground_truth, self._get_landmark()
        result, previous = session.result, session.previous_result
        is_ignored = bool(result and previous and previous.landmarks and session.options.transform.masked_regions)
        self.ignore_button.setVisible(landmark is not None)
        self.next_page_button.setVisible(bool(landmark and len(landmark.observations) > PAGE_SIZE))
        self.undo_button.setVisible(is_ignored)
        if result is self._displayed_inputs[0] and ground_truth == self._displayed_inputs[1]:
            return
        self._displayed_inputs, self._page_index = (result, ground_truth), 0
        self._worker.cancel()
        self.canvas.show_page(LandmarkPage())
        self.summary_label.setText(result_text.format_landmark(landmark) if landmark else "")
        self.canvas.placeholder = "Nothing here is seen from several distant places at once."
        if result and previous and is_ignored:
            change = result_text.format_result_change(previous, result)
            self.canvas.placeholder = f"The landmark is ignored. {change}\nArrows in the list show what moved."
        self._load_page()

    def _show_next_page(self) -> None:
        self._page_index += 1
        self._load_page()

    def _load_page(self) -> None:
        result, database = self._session.result, self._session.database
        ground_truth = self._annotation_state.ground_truth
        if result and database and (landmark := self._get_landmark()):
            pages = list(batched(_order_by_farthest_point(result, landmark), PAGE_SIZE, strict=False))
            indexes = sorted(pages[self._page_index % len(pages)])
            self._worker.call_function(
                lambda: _read_page(database.reader, result, landmark, indexes, ground_truth), self.canvas.show_page
            )


class _LandmarkCanvas(ImageCanvas):
    caption_line_count = 2

    def __init__(self, session: SearchSession) -> None:
        super().__init__()
        self._session = session
        self.page = LandmarkPage()
        session.selection_changed.connect(self.update)

    def show_page(self, page: LandmarkPage) -> None:
        self.page = page
        self.set_images(page.pyramids)

    def paint_pane_overlay(self, painter: QPainter, index: int, pane: Pane) -> None:
        rect = pane.to_screen_rect(self.page.boxes[index])
        for color, width in (("#99000000", 5), (CIRCLE_COLOR, 2.5)):
            painter.setPen(QPen(QColor(color), width))
            painter.drawEllipse(QPointF(rect.center()), 0.65 * rect.width(), 0.65 * rect.height())
        if index and self.page.candidates[index - 1] is self._session.selected_candidate:
            painter.setPen(QPen(self.palette().highlight(), 6))
            painter.drawRect(pane.get_image_rect().intersected(pane.frame))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        pane = self.find_pane(event.position())
        if pane and pane is not self.panes[0] and event.button() == Qt.MouseButton.LeftButton:
            self._session.select_candidate(self.page.candidates[self.panes.index(pane) - 1])


def _order_by_farthest_point(result: FinalResult, landmark: Landmark) -> list[int]:
    """Return the shortlist indexes of the landmark's candidates, in farthest-point order from the best one.

    The first page then shows as many different streets as possible.
    """
    indexes = sorted(landmark.candidate_indexes)
    distances, order = compute_distance_matrix([result.shortlist[index] for index in indexes]), [0]
    while remaining_rows := [row for row in range(len(indexes)) if row not in order]:
        order.append(max(remaining_rows, key=lambda row: distances[row, order].min()))
    return [indexes[row] for row in order]


def _read_page(
    reader: DatabaseReader,
    result: FinalResult,
    landmark: Landmark,
    shortlist_indexes: list[int],
    ground_truth: Point | None,
) -> LandmarkPage:
    pyramids = [ImagePyramid.from_image(result.views[landmark.query_view_index].image, "The photo")]
    boxes = [landmark.box]
    for index in shortlist_indexes:
        observation = landmark.get_observation(index)
        image = read_reference_image(reader, observation.reference, REFERENCE_SIDE)
        caption = result_text.format_observation(result, observation, index, ground_truth)
        pyramids.append(ImagePyramid.from_image(image, caption))
        boxes.append(observation.box)
    return LandmarkPage(pyramids, boxes, [result.shortlist[index] for index in shortlist_indexes])
