"""Re-ranking of verified candidates, their spatial clustering, and position estimation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from core.database.reader import ReferenceView
from core.geo.geodesy import compute_pairwise_distances, ecef_to_geodetic, geodetic_to_ecef
from core.localization.result import Candidate, PoseEstimate
from core.matching.types import CLUSTER_RADIUS_M, RankingMode

GLOBAL_SIMILARITY_WEIGHT = 0.5
SCALE_RATIO_PENALTY = 1.0  # Of two views of one facade, the one at the query's scale is the nearer.
TEMPERATURE = 0.7
MAX_LOGIT = 40.0  # Keeps a weight finite when the background has no variance.
VOTING_SIGMA_M = 10.0  # The standard deviation of the spatial voting kernel.
MAX_BOOST = 4.0  # Limits what a poor match gains from being next to a good one.
SUPPRESSION_FACTOR = 0.1  # The fraction of a weight that remains after its candidate is selected.
AVERAGING_RADIUS_M = 40.0
TYPICAL_FOV = 65.0


def select_best_per_image(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the best view pair of each reference image, with the scores of a panoramic query's views summed."""
    by_image: dict[int, dict[int, Candidate]] = defaultdict(dict)
    for candidate in sorted(candidates, key=lambda c: (c.verification_score, c.similarity), reverse=True):
        by_image[candidate.reference.image_id].setdefault(candidate.query_view_index, candidate)
    groups = [list(pairs.values()) for pairs in by_image.values()]
    return [
        replace(best, verification_score=best.verification_score + sum(pair.verification_score for pair in others))
        if others
        else best
        for best, *others in groups
    ]


def assign_weights(candidates: Sequence[Candidate], background: Sequence[Candidate] = ()) -> list[Candidate]:
    """Return `candidates` with softmax weights, scaled so that those of `background` (default: theirs) sum to 1."""
    if not candidates:
        return []
    background = background or candidates
    scores = np.array(
        [
            (c.verification_score, c.similarity, c.match_stats.scale_ratio if c.match_stats else 1)
            for c in (*background, *candidates)
        ]
    )
    mean, deviation = scores[: len(background), :2].mean(0), scores[: len(background), :2].std(0) + 1e-9
    logits = (scores[:, :2] - mean) / deviation @ [1, GLOBAL_SIMILARITY_WEIGHT]
    logits = (logits - SCALE_RATIO_PENALTY * np.abs(np.log(np.maximum(scores[:, 2], 0.1)))) / TEMPERATURE
    weights = np.exp(np.minimum(logits, MAX_LOGIT))
    weights = weights[len(background) :] / weights[: len(background)].sum()
    return [
        replace(c, weight=weight, single_query_weight=weight)
        for c, weight in zip(candidates, weights.tolist(), strict=True)
    ]


def rank_candidates(candidates: Sequence[Candidate], ranking: RankingMode) -> list[Candidate]:
    """Return `candidates` with their scores, best first. Ties are broken by global descriptor similarity."""
    if ranking == RankingMode.DEFAULT and candidates:
        scores = apply_spatial_voting(
            np.array([c.weight for c in candidates]), compute_distance_matrix(candidates)
        ).tolist()
    else:
        scores = [_get_raw_score(candidate, ranking) for candidate in candidates]
    scored = [replace(candidate, score=score) for candidate, score in zip(candidates, scores, strict=True)]
    return sorted(scored, key=lambda c: (c.score, c.similarity), reverse=True)


def scale_scores(ranked: Sequence[Candidate], first_score: float) -> list[Candidate]:
    """Return `ranked` with its scores scaled so that the first is `first_score`. Negative ones become 0."""
    scale = first_score / max(ranked[0].score, 1e-30)
    return [replace(candidate, score=scale * max(candidate.score, 0.0)) for candidate in ranked]


def estimate_position(candidates: Sequence[Candidate], points: np.ndarray, index: int) -> PoseEstimate:
    """Return the weighted mean of the `points` around candidate `index`, with its heading turned to the query's."""
    near = np.linalg.norm(points - points[index], axis=1) < AVERAGING_RADIUS_M
    weights = np.array([candidate.weight for candidate in candidates])[near] + 1e-30
    lat, lon = ecef_to_geodetic(np.average(points[near], axis=0, weights=weights))
    return PoseEstimate(float(lat), float(lon), candidates[index].query_heading)


def cluster_points(points: np.ndarray, max_count: int) -> list[list[int]]:
    """Return up to `max_count` clusters of indexes into ranked (n, 3) `points`, each centred on its first member."""
    clusters: list[list[int]] = []
    remaining = np.flatnonzero(~np.isnan(points[:, 0]))
    while len(remaining) and len(clusters) < max_count:
        near = np.linalg.norm(points[remaining] - points[remaining[0]], axis=1) <= CLUSTER_RADIUS_M
        clusters.append(remaining[near].tolist())
        remaining = remaining[~near]
    return clusters


def get_ecef_points(candidates: Sequence[Candidate]) -> np.ndarray:
    """Return the (n, 3) ECEF positions of `candidates` in metres, with NaN for a missing position."""
    return geodetic_to_ecef(*np.array([(c.reference.lat, c.reference.lon) for c in candidates], float).reshape(-1, 2).T)


def compute_distance_matrix(candidates: Sequence[Candidate]) -> np.ndarray:
    """Return the (n, n) distances in metres. A candidate without a position is infinitely far from the others."""
    points = get_ecef_points(candidates)
    distances = np.nan_to_num(compute_pairwise_distances(points, points), nan=np.inf)
    np.fill_diagonal(distances, 0)
    return distances


def compute_column_bearing(reference: ReferenceView, x: float) -> float | None:
    """Return the compass bearing in degrees of the column at fraction `x` of a view, or None without a heading."""
    if reference.heading is None:
        return None
    half_width = np.tan(np.radians(reference.fov or TYPICAL_FOV) / 2)
    return float(reference.heading + np.degrees(np.arctan((2 * x - 1) * half_width))) % 360


def _get_raw_score(candidate: Candidate, ranking: RankingMode) -> float:
    if ranking == RankingMode.GLOBAL_DESCRIPTOR or candidate.match_stats is None:
        return candidate.similarity
    return float(
        candidate.match_stats.inlier_count if ranking == RankingMode.INLIERS else candidate.match_stats.inlier_attention
    )


def apply_spatial_voting(weights: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return scores in [0, 1]: each of the (n,) `weights` plus its neighbours', by the (n, n) `distances` in metres.

    Weights near a selected candidate are suppressed, so that the many frames of one street do not outrank every other
    cluster.
    """
    kernel = (np.exp(-0.5 * (distances / VOTING_SIGMA_M) ** 2) + np.eye(len(weights))) / 2
    scores = np.full(len(weights), np.nan)
    for _ in weights:
        totals = np.where(np.isnan(scores), np.minimum(kernel @ weights, MAX_BOOST * weights), -1)
        best_index = totals.argmax()
        scores[best_index] = totals[best_index]
        weights = weights * (1 - (1 - SUPPRESSION_FACTOR) * kernel[best_index])
    return scores
