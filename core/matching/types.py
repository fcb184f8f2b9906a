"""The types that geometric verification shares with the retrieval methods and the localization results."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

CLUSTER_RADIUS_M = 100.0  # Positions within this distance count as one location, as in `match_probability`.


class RankingMode(StrEnum):
    """What orders the verified candidates. The values are those of `--ranking`."""

    DEFAULT = "default"
    GLOBAL_DESCRIPTOR = "signature"
    INLIERS = "inliers"
    ATTENTION = "attention"


@dataclass(frozen=True)
class Matches:
    """The n local features of a query, from all levels, each with its nearest neighbor in one reference view."""

    query_points: np.ndarray  # (n, 2) x, y fractions of the query view.
    reference_points: np.ndarray  # (n, 2) x, y fractions of the reference view.
    attention: np.ndarray  # (n,) of the query feature.
    similarity: np.ndarray  # (n,) cosine.
    verification_scores: np.ndarray  # (n,) each match's term of the verification score.
    inliers: np.ndarray  # (n,) bool
    outliers: np.ndarray  # (n,) bool: a tentative match that is inconsistent with `transform`.
    transform: np.ndarray  # (3, 2): a query point's [x y 1] @ transform is the reference point.
    scale_ratio: float  # An object's size in the reference divided by its size in the query.
    background_similarity: np.ndarray  # (n,) the similarity that a match must exceed, equal for all candidates.
    mutual: np.ndarray  # (n,) bool: the two features are each other's nearest neighbors.
    residuals: np.ndarray  # (n,) reprojection error under the level's transform, in units of the tolerance.
    weights: np.ndarray  # (n,) `verification_scores` for a residual of 0, before the weighting of levels.
    levels: np.ndarray  # (n,) index of the query level.
