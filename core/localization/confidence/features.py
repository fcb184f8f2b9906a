"""The features that separate a correct cluster from an incorrect one, and predict the position error.

Their names are the keys of stored calibrations, so a feature that changes its meaning needs a new name.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from core.imaging.decode import is_blank
from core.localization.reranking import AVERAGING_RADIUS_M, estimate_position, get_ecef_points
from core.localization.result import Candidate, ClusterEvidence, FinalResult, LocalizationResult, QueryEvidence
from core.matching.types import CLUSTER_RADIUS_M

MIN_NORMALIZED_SCORE, MIN_INLIERS = 0.004, 8  # A match with less is weak.
NORMALIZED_SCORE_FLOOR = 7e-4  # Keeps the ratio of two chance matches near 1.
WEAK_MATCH_LIMIT, LANDMARK_LIMIT = 0.8, 0.5  # The highest probabilities of such results.
MIN_LANDMARK_SHARE = 0.35  # The score share on a shared landmark above which a candidate depends on it.
LANDMARK_LEAD = 1.5
MIN_SAME_CLUSTER_SCORE_RATIO = 0.5  # Of the best background score, to take the unfiltered cluster's features.


def collect_evidence(result: LocalizationResult, leaders: Sequence[int]) -> QueryEvidence:
    """Return the evidence for the clusters whose first candidates have the shortlist indexes `leaders`.

    Each cluster is compared with the unfiltered shortlist, whatever the filter. A first cluster at the position of the
    unfiltered first cluster takes its features, so that filtering or smoothing cannot change its probability.
    """
    background = result.background_candidates or result.shortlist
    points, background_points = get_ecef_points(result.shortlist), get_ecef_points(background)
    clusters = [_measure_cluster(result, index, points, background, background_points) for index in leaders]
    if result.evidence is None:
        assert isinstance(result, FinalResult)  # A result is classified before it is stripped.
        if all(is_blank(view.image) for view in result.views):
            clusters = [replace(cluster, max_probability=0.0) for cluster in clusters]
        return QueryEvidence(clusters, clusters[0], background_points[0], orientation=result.orientation)
    unfiltered, exceeds_unfiltered = result.evidence.unfiltered, False
    if clusters:
        separation_m = np.linalg.norm(points[0] - result.evidence.unfiltered_point)
        first_score = result.shortlist[0].verification_score
        best_background_score = max(candidate.verification_score for candidate in background)
        if separation_m <= AVERAGING_RADIUS_M and first_score >= MIN_SAME_CLUSTER_SCORE_RATIO * best_background_score:
            spread = {"log_vote_spread": clusters[0].features["log_vote_spread"]}
            clusters[0] = replace(clusters[0], features={**unfiltered.features, **spread})
        is_stronger = first_score > best_background_score
        exceeds_unfiltered = bool(is_stronger and separation_m > CLUSTER_RADIUS_M and unfiltered.max_probability)
    return replace(result.evidence, clusters=clusters, exceeds_unfiltered=exceeds_unfiltered)


def is_weak_match(candidate: Candidate) -> bool:
    return (
        not candidate.match_stats
        or candidate.match_stats.normalized_score < MIN_NORMALIZED_SCORE
        or candidate.match_stats.inlier_count < MIN_INLIERS
    )


def get_landmark_share(result: LocalizationResult, index: int) -> float:
    """Return the share of candidate `index`'s verification score that lies on a shared landmark."""
    return max(
        (
            landmark.get_observation(index).score_share
            for landmark in result.landmarks
            if index in landmark.candidate_indexes
        ),
        default=0.0,
    )


def depends_on_landmark(result: LocalizationResult, index: int) -> bool:
    """Return whether candidate `index` owes much of its score, or its lead, to a landmark seen from other streets.

    A landmark without a position is seen along one street, which leaves only the distance along it unsure.
    """
    candidate, share = result.shortlist[index], get_landmark_share(result, index)
    for landmark in result.landmarks:
        if landmark.position:
            others = [result.shortlist[other] for other in landmark.candidate_indexes]
            distances = np.linalg.norm(get_ecef_points(others) - get_ecef_points([candidate]), axis=1)
            scores = [
                other.verification_score for other, d in zip(others, distances, strict=True) if d > CLUSTER_RADIUS_M
            ]
            if share >= MIN_LANDMARK_SHARE or (1 - share) * candidate.verification_score < LANDMARK_LEAD * max(
                scores, default=0
            ):
                return True
    return False


def _measure_cluster(
    result: LocalizationResult,
    index: int,
    points: np.ndarray,
    background: Sequence[Candidate],
    background_points: np.ndarray,
) -> ClusterEvidence:
    leader = result.shortlist[index]
    assert leader.match_stats
    estimate = estimate_position(result.shortlist, points, index)
    is_other = np.array([candidate.reference.image_id != leader.reference.image_id for candidate in background])
    distances = np.append(0, np.linalg.norm(background_points - points[index], axis=1)[is_other])
    pool = [leader, *(candidate for candidate, other in zip(background, is_other, strict=True) if other)]
    near: np.ndarray = distances <= CLUSTER_RADIUS_M
    others = [candidate for candidate, is_near in zip(pool, near, strict=True) if not is_near]
    weights = np.array([candidate.single_query_weight for candidate in pool])
    features = dict(leader.match_stats.statistics) | {
        "has_other_places": float(bool(others)),
        "log_score_ratio": math.log(_get_normalized_score(leader) / max(map(_get_normalized_score, others)))
        if others
        else 0.0,
        "vote_log_odds": math.log((weights[near].sum() + 1e-4) / (weights[~near].sum() + 0.01)) if others else 0.0,
        "inverse_sqrt_count": min(len(pool), 50) ** -0.5,  # Among few candidates, a chance match stands out more.
        "log_vote_spread": math.log(5 + np.average(distances[near] ** 2, weights=weights[near] + 1e-30) ** 0.5),
    }
    limit = LANDMARK_LIMIT if depends_on_landmark(result, index) else WEAK_MATCH_LIMIT if is_weak_match(leader) else 1.0
    return ClusterEvidence(estimate, features, limit)


def _get_normalized_score(candidate: Candidate) -> float:
    """Return the verification score per cell of the query, summed over a panorama's views, and never 0."""
    match_stats = candidate.match_stats
    return NORMALIZED_SCORE_FLOOR + (candidate.verification_score / match_stats.cell_count if match_stats else 0.0)
