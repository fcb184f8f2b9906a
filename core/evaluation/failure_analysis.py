"""Classification of the queries whose first candidate is incorrect."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from core.localization.result import Verdict

NEAR_MISS_FACTOR = 2.0  # A multiple of the radius.


class FailureCategory(StrEnum):
    """The categories, in the order in which they are tested."""

    NO_COVERAGE = "no coverage"
    NEAR_MISS = "near miss"
    SHARED_LANDMARK = "shared landmark"
    RETRIEVAL_MISS = "missed by the search"
    RERANKING_LOSS = "lost in re-ranking"


EXPLANATIONS = {
    FailureCategory.NO_COVERAGE: "No reference is within the radius, so no answer could be right. Add imagery there.",
    FailureCategory.NEAR_MISS: "The first candidate is outside the radius, but within twice that.",
    FailureCategory.SHARED_LANDMARK: "The first candidate matched a landmark that is seen from several places.",
    FailureCategory.RETRIEVAL_MISS: "No reference within the radius reached the shortlist, so none was verified.",
    FailureCategory.RERANKING_LOSS: "A right reference was on the shortlist, and verification put a wrong one first.",
}


@dataclass(frozen=True)
class QueryEvaluation:
    """The result of one query. Distances are metres from the ground truth, so any radius can be applied later."""

    query_path: Path
    frame: float | None
    ground_truth: tuple[float, float]  # Latitude, longitude.
    estimated_position: tuple[float, float] | None
    error_m: float  # Of the estimated position.
    verdict: Verdict | None
    verified_errors_m: list[float]  # Of the candidates, best first.
    retrieval_errors_m: list[float]  # Of the ranking by global descriptor, before verification.
    nearest_reference_m: float  # The nearest reference in the database.
    nearest_verified_m: float
    on_landmark: bool
    is_indexed: bool  # The query file is also a reference.
    seconds: float

    def classify_failure(self, radius_m: float) -> FailureCategory | None:
        """Return the failure category, or None if the first candidate is within `radius_m`."""
        top1_error_m = self.verified_errors_m[0] if self.verified_errors_m else float("inf")
        if top1_error_m <= radius_m:
            return None
        if self.nearest_reference_m > radius_m:
            return FailureCategory.NO_COVERAGE
        if top1_error_m <= NEAR_MISS_FACTOR * radius_m:
            return FailureCategory.NEAR_MISS
        if self.on_landmark:
            return FailureCategory.SHARED_LANDMARK
        return FailureCategory.RETRIEVAL_MISS if self.nearest_verified_m > radius_m else FailureCategory.RERANKING_LOSS
