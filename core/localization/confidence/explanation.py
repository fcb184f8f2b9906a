"""The reasons for a verdict, and what to try next, in sentences for an analyst."""

from collections.abc import Iterator

import numpy as np

from core.common import formatting
from core.database.reader import DatabaseStats
from core.geo.geodesy import EnuFrame, compute_distance_m, compute_heading_difference
from core.imaging.transforms import UPRIGHT, Orientation
from core.localization.confidence.features import depends_on_landmark, get_landmark_share, is_weak_match
from core.localization.reranking import get_ecef_points
from core.localization.result import LocalizationResult, PoseEstimate, Verdict
from core.matching.types import CLUSTER_RADIUS_M

STRONG_MATCH = 0.016  # Verification score per cell of the query.
LONG_RADIUS_M = 50.0  # Beyond it, the distance along the street is called unsure.
MAX_STREET_TURN, MAX_STREET_M = 25.0, 500.0  # Degrees and metres, between two spots of one straight street.


def explain_result(result: LocalizationResult, stats: DatabaseStats) -> list[str]:
    """Return the reasons for the verdict of `result`, the decisive one first."""
    reasons = [*_explain_filter(result), *(_explain_match(result) if result.shortlist else [])]
    if result.orientation != UPRIGHT:
        reasons.append(f"The photo was {format_orientation(result.orientation)}, since it matches better that way.")
    if not stats.is_complete:
        reasons.append("The database is only partly built, so the right place may be missing.")
    return reasons


def suggest_next_step(result: LocalizationResult) -> str:
    if result.better_excluded_cluster or not result.shortlist:
        return "Remove the filter to search the whole database."
    if result.verdict == Verdict.CONFIDENT:
        if result.clusters[0].radius_m > LONG_RADIUS_M:
            return "Step along the street from the first candidate to find where the view lines up."
        return "Check a few permanent details in both images before you quote the position."
    if depends_on_landmark(result, 0):
        return "Ignore the shared landmark, so that the surroundings decide."
    if result.verdict == Verdict.NOT_FOUND:
        return "Add imagery of the area, or crop the photo to its buildings and search again."
    if any(cluster.is_ambiguous for cluster in result.clusters):
        return "Compare the first candidate with its rivals, and look for a detail that only one of them shows."
    return "Compare permanent details with the first candidate, or crop the photo to them and search again."


def format_orientation(orientation: Orientation) -> str:
    return "mirrored" if orientation.mirror else f"turned {orientation.degrees:g}° clockwise"


def _explain_filter(result: LocalizationResult) -> Iterator[str]:
    if not result.shortlist:
        yield "No reference lies within the limits."
    if cluster := result.better_excluded_cluster:
        location_text = (
            f"{_format_separation(result.estimate, cluster.estimate)} away" if result.estimate else "elsewhere"
        )
        probability = formatting.format_probability(cluster.probability)
        yield f"A place outside the filter, {location_text}, matches better ({probability})."


def _explain_match(result: LocalizationResult) -> Iterator[str]:
    best, is_found = result.shortlist[0], result.verdict != Verdict.NOT_FOUND
    assert best.match_stats and result.estimate
    if depends_on_landmark(result, 0):
        share = get_landmark_share(result, 0)
        yield f"{share:.0%} of the evidence is one landmark, which is seen from other places too."
    if not is_found:
        if not result.better_excluded_cluster:
            yield "No picture matches better than unrelated streets do. The place is probably not in this database."
        return
    quality = (
        "weak" if is_weak_match(best) else "strong" if best.match_stats.normalized_score >= STRONG_MATCH else "fair"
    )
    yield f"The best match is {quality}, with {formatting.format_count(best.match_stats.inlier_count, 'inlier')}."
    alternatives = [cluster for cluster in result.clusters if cluster.is_ambiguous]
    for alternative in alternatives:
        separation = _format_separation(result.estimate, alternative.estimate)
        probability = formatting.format_probability(alternative.probability)
        if _is_along_street(result.estimate, alternative.estimate):
            yield f"The distance along the street is unsure: a spot {separation} along it is {probability} likely."
        else:
            yield f"A rival place {separation} away is {probability} likely."
    background = result.background_candidates or result.shortlist
    distances = np.linalg.norm(get_ecef_points(background) - get_ecef_points([best]), axis=1)
    other_score = max(
        (c.verification_score for c, d in zip(background, distances, strict=True) if d > CLUSTER_RADIUS_M), default=0
    )
    if not alternatives and 0 < other_score < best.verification_score:
        yield f"It has {best.verification_score / other_score:.1f} times the evidence of any other place."
    if result.clusters[0].radius_m > LONG_RADIUS_M and not alternatives:
        yield "The distance along the street is unsure: the same view is seen from a long stretch of it."


def _is_along_street(first: PoseEstimate, second: PoseEstimate) -> bool:
    """Return whether two cameras face the same way, with one in front of the other."""
    if first.heading is None or second.heading is None:
        return False
    east, north = EnuFrame(first.lat, first.lon).to_east_north(second.lat, second.lon)
    turns = np.abs(compute_heading_difference([second.heading, np.degrees(np.arctan2(east, north))], first.heading))
    is_aligned = turns[0] < MAX_STREET_TURN and min(turns[1], 180 - turns[1]) < MAX_STREET_TURN
    return bool(is_aligned and np.hypot(east, north) < MAX_STREET_M)


def _format_separation(first: PoseEstimate, second: PoseEstimate) -> str:
    return formatting.format_distance(float(compute_distance_m(first.lat, first.lon, second.lat, second.lon)))
