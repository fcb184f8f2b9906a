"""The options of a query: its image transform, search filter and ranking mode."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from core.database.view_table import ViewTable
from core.geo.bbox import BoundingBox
from core.imaging.transforms import ImageTransform
from core.localization.result import Landmark
from core.matching.types import RankingMode

JULIAN_OFFSET = 1721424.5  # From Python's ordinal of a day to the Julian day at its start.


@dataclass(frozen=True)
class SearchFilter:
    """Restricts the references in a result. One without a date or a position fails any condition on it."""

    bbox: BoundingBox | None = None
    near: tuple[float, float] | None = None
    radius_m: float = 500.0
    since: date | None = None  # Both days are included.
    until: date | None = None

    @property
    def is_active(self) -> bool:
        return bool(self.bbox or self.near or self.since or self.until)

    def select_rows(self, view_table: ViewTable) -> np.ndarray:
        allowed = np.ones(len(view_table.view_ids), bool)
        if self.bbox:
            allowed &= self.bbox.contains(view_table.lat, view_table.lon)
        if self.near:
            allowed &= view_table.compute_distances(self.near) <= self.radius_m
        if self.since:
            allowed &= view_table.julian_day >= self.since.toordinal() + JULIAN_OFFSET
        if self.until:
            allowed &= view_table.julian_day < self.until.toordinal() + JULIAN_OFFSET + 1
        return np.flatnonzero(allowed)


@dataclass(frozen=True)
class QueryOptions:
    transform: ImageTransform = field(default_factory=ImageTransform)
    search_filter: SearchFilter = field(default_factory=SearchFilter)
    ranking: RankingMode | None = None  # None selects the method's default.
    frame: float | None = None  # Seconds into a video.
    ignore_landmarks: bool = False  # Mask a detected landmark and search again.
    auto_orient: bool = True  # Try other orientations unless the result is confident or `transform` sets one.
    claimed_position: tuple[float, float] | None = (
        None  # A position to test against the result, which it never influences.
    )
    retrieval_depth: int = 0  # Rows per query view to return in `FinalResult.retrieved_rows`, for evaluation.

    def mask_landmarks(self, landmarks: Sequence[Landmark]) -> QueryOptions:
        """Return these options with the regions of `landmarks` masked."""
        if not landmarks:
            return self
        transform = self.transform.normalize_boxes(landmarks[0].source_size)
        return replace(
            self,
            transform=replace(
                transform, masked_regions=(*transform.masked_regions, *(landmark.region for landmark in landmarks))
            ),
        )


DEFAULT_OPTIONS = QueryOptions()
