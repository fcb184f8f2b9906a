"""Loads the images, heatmaps and refined matches of the selected candidate in the background."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from PIL import Image
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from app.gui.common.widgets import to_qimage
from app.gui.common.worker import Worker
from app.gui.inspector.canvas import ImagePyramid
from app.gui.state.search_session import SearchSession
from app.presentation import result_text
from core.common.errors import FileError
from core.database.reader import DatabaseReader
from core.database.reference_images import read_reference_image
from core.imaging.heatmap import colorize_heatmap
from core.imaging.transforms import TransformedView, read_transformed_views
from core.imaging.views import is_panorama_view
from core.localization.result import Candidate, FinalResult

if TYPE_CHECKING:
    from core.matching.subpixel import RefinedMatches

MAX_IMAGE_SIDE = 3200  # A 12-megapixel image is decoded at full size, a 200-megapixel one at a quarter of its width.
PANORAMA_VIEW_SIDE = 1100  # Smaller, because the views of a panorama have to be reprojected.


@dataclass(frozen=True)
class Comparison:
    candidate: Candidate
    pyramids: tuple[ImagePyramid, ...]  # The query, if there is one, then the reference.
    heatmaps: tuple[QImage, ...] = ()  # In the same order.
    matches: RefinedMatches | None = None


class ComparisonLoader(QObject):
    changed = Signal(object)  # A Comparison, or None.

    def __init__(self, session: SearchSession) -> None:
        super().__init__(session)
        self._session = session
        self._query_cache: tuple[TransformedView, ImagePyramid] | None = None  # A searched view, at full resolution.
        self.worker = Worker(self)
        self.worker.failed.connect(session.failed)
        session.selection_changed.connect(self._load_comparison)

    def _load_comparison(self) -> None:
        result, candidate, database = self._session.result, self._session.selected_candidate, self._session.database
        displayed = self._session.displayed_result
        if candidate and database and (candidate.matches or not (displayed and displayed.candidates)):
            self.worker.call_function(
                lambda: self._build_comparison(database.reader, result, candidate), self.changed.emit
            )
        else:
            self.worker.cancel()
            self.changed.emit(None)

    def _build_comparison(self, reader: DatabaseReader, result: FinalResult | None, candidate: Candidate) -> Comparison:
        from core.matching.subpixel import refine_keypoints

        side = PANORAMA_VIEW_SIDE if is_panorama_view(candidate.reference) else MAX_IMAGE_SIDE
        reference_image = read_reference_image(reader, candidate.reference, side)
        reference_pyramid = ImagePyramid.from_image(
            reference_image, result_text.format_attribution(candidate.reference)
        )
        if not result or not candidate.matches or candidate.heatmap is None:
            return Comparison(candidate, (reference_pyramid,))
        query_view = result.views[candidate.query_view_index]
        if not self._query_cache or self._query_cache[0] is not query_view:
            query_image = _read_full_resolution(result, query_view)
            self._query_cache = query_view, ImagePyramid.from_image(query_image, result.query_path.name)
        heatmaps = result.view_features[candidate.query_view_index].local_features.heatmap, candidate.heatmap
        return Comparison(
            candidate,
            (self._query_cache[1], reference_pyramid),
            tuple(to_qimage(colorize_heatmap(heatmap)) for heatmap in heatmaps),
            refine_keypoints(query_view.image, reference_image, candidate.matches),
        )


def _read_full_resolution(result: FinalResult, view: TransformedView) -> Image.Image:
    """Decode `view` again at display resolution, or return the searched image if its file is unreadable."""
    side = PANORAMA_VIEW_SIDE if is_panorama_view(view) else MAX_IMAGE_SIDE
    try:
        return read_transformed_views(result.query_path, side, view.transform, result.frame)[0].image
    except FileError:
        return view.image
