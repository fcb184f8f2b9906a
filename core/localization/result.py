"""The results of localizing a query. Image points and boxes are (x, y) fractions of their image's size."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from core.database.reader import ReferenceView
from core.features.types import ImageFeatures
from core.imaging.transforms import UPRIGHT, Box, Orientation, Region, TransformedView
from core.matching.types import Matches

MATCH_RADIUS_M = 25.0  # The standard threshold for a correct result in visual place recognition.


class Verdict(StrEnum):
    CONFIDENT = "confident"
    UNCERTAIN = "uncertain"
    NOT_FOUND = "not_found"

    @property
    def label(self) -> str:
        return self.replace("_", " ").capitalize()


class ClaimOutcome(StrEnum):
    SUPPORTED = "supported"
    CONTRADICTED = "contradicted"
    INCONCLUSIVE = "inconclusive"
    NO_COVERAGE = "no_coverage"


class ClaimSource(StrEnum):
    USER = "user"
    GPS = "gps"  # The query's own metadata.


@dataclass(frozen=True)
class MatchStats:
    """A summary of `Matches` that is small enough to keep for thousands of queries."""

    inlier_count: int
    inlier_attention: float
    normalized_score: float  # The verification score per feature map cell of the query.
    cell_count: int
    scale_ratio: float
    query_heading: float | None  # In degrees, assuming that the query was taken at this candidate.
    statistics: Mapping[str, float] = field(default_factory=dict)  # Inputs of the confidence model, by name.


@dataclass(frozen=True)
class Candidate:
    reference: ReferenceView
    similarity: float  # Of the global descriptors.
    score: float = 0.0  # The sort key of the ranking.
    query_view_index: int = 0  # The query view that it matched; a panorama has several.
    verification_score: float = 0.0
    weight: float = 0.0  # Its softmax weight within the unfiltered shortlist.
    single_query_weight: float = 0.0  # The weight before sequence smoothing.
    match_stats: MatchStats | None = None  # None until verified, as are the next two.
    matches: Matches | None = None
    heatmap: np.ndarray | None = None

    def strip_matches(self) -> Candidate:
        """Return the candidate without its arrays, small enough to keep for thousands of queries."""
        return replace(self, matches=None, heatmap=None)

    @property
    def inlier_count(self) -> int | None:
        return self.match_stats.inlier_count if self.match_stats else None

    @property
    def query_heading(self) -> float | None:
        return self.match_stats.query_heading if self.match_stats else None

    @property
    def position(self) -> tuple[float, float] | None:
        lat, lon = self.reference.lat, self.reference.lon
        return None if lat is None or lon is None else (lat, lon)


@dataclass(frozen=True)
class PoseEstimate:
    lat: float
    lon: float
    heading: float | None


@dataclass(frozen=True)
class CandidateCluster:
    """A group of nearby candidates, with the probability that the query was taken there."""

    candidate_indexes: list[int]  # Into the shortlist, best first.
    estimate: PoseEstimate
    probability: float  # That the query was taken within 100 m of `estimate`.
    radius_m: float  # The 90% error radius, given that this cluster is correct.
    is_ambiguous: bool = False  # It is not the first cluster, but is probable enough to report.


@dataclass(frozen=True)
class ClusterEvidence:
    """The inputs that a calibration needs to assess one cluster."""

    estimate: PoseEstimate
    features: Mapping[str, float]
    max_probability: float = 1.0


@dataclass(frozen=True)
class QueryEvidence:
    """The inputs that a calibration needs to assess one search."""

    clusters: list[ClusterEvidence]  # The reported one first.
    unfiltered: ClusterEvidence  # The first cluster without a filter, smoothing or another ranking.
    unfiltered_point: np.ndarray  # (3,) ECEF position of that cluster's first candidate.
    exceeds_unfiltered: bool = False  # The reported cluster is outside the unfiltered shortlist and scores higher.
    orientation: Orientation = UPRIGHT


@dataclass(frozen=True)
class PositionClaim:
    """A claimed position, tested against the whole database."""

    lat: float
    lon: float
    source: ClaimSource
    outcome: ClaimOutcome
    distance_m: float  # From the best estimate in the whole database.
    nearest_reference_m: float
    reference_count: int  # Of images within 100 m.
    candidate: Candidate | None  # The best candidate within 100 m.
    probability: float | None  # The match probability of that candidate's cluster.


@dataclass(frozen=True)
class LandmarkObservation:
    """The location of a landmark in one candidate's view."""

    reference: ReferenceView
    box: Box
    bearing: float | None
    score_share: float  # The fraction of the candidate's verification score inside `box`.


@dataclass(frozen=True)
class Landmark:
    """A small region of the query that is matched by candidates far from each other."""

    query_view_index: int
    box: Box  # In the view that was searched.
    region: Region  # `box` in the original image.
    source_size: tuple[int, int]  # The width and height of the original image in pixels.
    observations: list[LandmarkObservation]
    position: tuple[float, float] | None  # The triangulated position, if the bearing rays are far from parallel.
    candidate_indexes: list[int] = field(default_factory=list)  # The shortlist index of each observation.

    def get_observation(self, candidate_index: int) -> LandmarkObservation:
        return self.observations[self.candidate_indexes.index(candidate_index)]


@dataclass(frozen=True)
class PartialResult:
    """The candidates of a running search, ranked by global descriptor and not yet verified."""

    query_path: Path
    views: list[TransformedView]
    candidates: list[Candidate]


@dataclass(frozen=True)
class LocalizationResult:
    """The verified ranking and the verdict, which `FinalResult` and `StrippedResult` share."""

    query_path: Path
    candidates: list[Candidate] = field(default_factory=list)  # Best first, one per reference image.
    shortlist: list[Candidate] = field(default_factory=list)  # All verified candidates, in the same order.
    estimate: PoseEstimate | None = None  # Set whatever the verdict. `position` is the one to report.
    clusters: list[CandidateCluster] = field(default_factory=list)
    landmarks: list[Landmark] = field(default_factory=list)
    verdict: Verdict = Verdict.NOT_FOUND
    confidence: float | None = None  # The probability of being within 25 m.
    match_probability: float | None = None  # The probability of being within 100 m.
    radius_m: float | None = None  # The first cluster's, unless another cluster makes the result ambiguous.
    reasons: list[str] = field(default_factory=list)
    next_step: str | None = None
    orientation: Orientation = UPRIGHT  # Applied automatically, after the user's transform.
    unfiltered_cluster: CandidateCluster | None = None  # The first cluster in the whole database.
    # `unfiltered_cluster`, if the filter excludes it and it is more probable than the first of `clusters`.
    better_excluded_cluster: CandidateCluster | None = None
    claims: list[PositionClaim] = field(default_factory=list)  # The user's claim first.
    evidence: QueryEvidence | None = None
    # The unfiltered shortlist, if a filter is active.
    background_candidates: list[Candidate] = field(default_factory=list)
    frame: float | None = None  # Seconds into `query_path`, if that is a video.
    seconds: float = 0.0

    @property
    def position(self) -> PoseEstimate | None:
        return None if self.verdict == Verdict.NOT_FOUND else self.estimate

    def get_shared_fields(self) -> dict[str, Any]:
        """Return the values of the base class's fields by name, for conversion to the other subclass."""
        return {shared.name: getattr(self, shared.name) for shared in fields(LocalizationResult)}


@dataclass(frozen=True, kw_only=True)
class FinalResult(LocalizationResult):
    """A result with the query's images and features, whose verified candidates have their matches."""

    views: list[TransformedView]
    view_features: list[ImageFeatures]  # One per view.
    # View table rows by descending global descriptor similarity: `QueryOptions.retrieval_depth` per query view.
    retrieved_rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))


@dataclass(frozen=True)
class StrippedResult(LocalizationResult):
    """A result without images, features and matches. It can be re-ranked, classified and exported."""
