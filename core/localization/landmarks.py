"""Detection of shared landmarks: small regions of the query that candidates far from each other all show.

This is the failure mode in Figure 3 of the multiscale aggregation paper. Visual similarity is not sufficient, since
buses, trees and road markings are similar everywhere. The candidates' bearing rays must also converge on one position,
the apparent size must decrease with the distance from it, and their matches must be clearly better than those of any
candidate that faces elsewhere.
"""

from collections.abc import Sequence

import numpy as np

from core.geo.geodesy import EnuFrame, compute_heading_difference
from core.imaging.transforms import Box, TransformedView
from core.localization.landmark_patches import PATCH_FEATURE_COUNT, PatchMatches, match_patches
from core.localization.reranking import compute_column_bearing, compute_distance_matrix
from core.localization.result import Candidate, Landmark, LandmarkObservation
from core.matching.types import Matches

MIN_QUALITY = 0.15
MIN_CONTRAST = 1.25  # The third supporting match's quality over that of the best candidate that faces elsewhere.
MIN_SEPARATION_M = 40.0
MIN_SUPPORTING_CANDIDATES = 3
MAX_OBSERVATIONS = 6
MIN_SCORE_SHARE = 0.25  # A landmark without a position needs this share of some candidate's score to be reported.
MAX_AREA = 0.2
MAX_CENTRE_Y = 0.58  # Of a view's height. Distant objects are near the horizon; the road and vehicles are below.
RANGES_M = np.geomspace(30, 800, 48)
MAX_BEARING_ERROR = 10.0
MAX_SIZE_ERROR = 1.5
MIN_INTERSECTION_ANGLE = 25.0  # Degrees. Below it, a small heading error moves the intersection far.
MAX_TESTED_PATCHES = 6
BOX_MARGIN = 0.025


def find_landmarks(
    shortlist: Sequence[Candidate], verified: Sequence[Candidate], views: Sequence[TransformedView]
) -> list[Landmark]:
    """Return at most one landmark per query view. `shortlist` has the best of `verified` for each reference image."""
    landmarks = (
        _find_landmark(
            [candidate for candidate in shortlist if candidate.query_view_index == index and candidate.position],
            [candidate.matches for candidate in verified if candidate.query_view_index == index and candidate.matches],
            view,
        )
        for index, view in enumerate(views)
    )
    return [landmark for landmark in landmarks if landmark]


def triangulate_bearings(observations: Sequence[LandmarkObservation]) -> tuple[float, float] | None:
    """Return the least-squares intersection of the bearing rays, or None if they are nearly parallel."""
    rays = np.array(
        [(observation.reference.lat, observation.reference.lon, observation.bearing) for observation in observations],
        float,
    )
    lat, lon, bearings = rays[~np.isnan(rays).any(1)].T
    if np.abs(np.sin(np.radians(bearings[:, None] - bearings))).max(initial=0) < np.sin(
        np.radians(MIN_INTERSECTION_ANGLE)
    ):
        return None
    frame, normals = EnuFrame(lat[0], lon[0]), _to_unit_vectors(bearings + 90)
    landmark_lat, landmark_lon = frame.to_geodetic(
        np.linalg.lstsq(normals, (normals * frame.to_east_north(lat, lon)).sum(1))[0]
    )
    return float(landmark_lat), float(landmark_lon)


def _find_landmark(candidates: list[Candidate], background: list[Matches], view: TransformedView) -> Landmark | None:
    matches = [candidate.matches for candidate in candidates if candidate.matches]
    if len(matches) < MIN_SUPPORTING_CANDIDATES or len(matches[0].attention) < 4 * PATCH_FEATURE_COUNT:
        return None
    patches = match_patches(matches, background, view.image.width / view.image.height)
    distances = compute_distance_matrix(candidates)
    seed_scores = [
        quality[_select_separated(np.argsort(-quality), distances, MIN_SUPPORTING_CANDIDATES)[-1]]
        for quality in patches.quality.T
    ]
    tested_seeds = [
        seed for seed in np.argsort(seed_scores)[::-1][:MAX_TESTED_PATCHES] if seed_scores[seed] > MIN_QUALITY
    ]
    hypotheses = ((seed, _select_supporting_candidates(candidates, patches, seed, distances)) for seed in tested_seeds)
    seed, supporting = next((hypothesis for hypothesis in hypotheses if hypothesis[1]), (0, []))
    if not supporting:
        return None
    box = _compute_bounding_box(matches[0].query_points[patches.grow_region(seed, supporting)], BOX_MARGIN)

    def build_observation(index: int) -> LandmarkObservation:
        points, weights = matches[index].query_points, patches.agreement[index, seed] + 1e-12
        patch_points = points[patches.feature_indexes[seed]]
        centroid = np.average(patch_points, axis=0, weights=weights)
        reference_box = _compute_bounding_box(
            (np.reshape(box, (2, 2)) - centroid) * patches.scale_ratio[index, seed] + patches.centres[index, seed], 0
        )
        inside, scores = ((points >= box[:2]) & (points <= box[2:])).all(1), matches[index].verification_scores
        reference, score_share = candidates[index].reference, float(scores[inside].sum() / max(scores.sum(), 1e-9))
        return LandmarkObservation(
            reference,
            reference_box,
            compute_column_bearing(reference, (reference_box[0] + reference_box[2]) / 2),
            score_share,
        )

    observations = list(map(build_observation, supporting))
    position = triangulate_bearings(observations)
    is_small = (box[2] - box[0]) * (box[3] - box[1]) <= MAX_AREA
    if position is None and not (
        is_small and max(observation.score_share for observation in observations) >= MIN_SCORE_SHARE
    ):
        return None
    # The top candidates are always listed, because the verdict needs their score share on the landmark.
    top_indexes = np.argsort([-candidate.weight for candidate in candidates])[:MAX_OBSERVATIONS].tolist()
    others = [
        build_observation(i) for i in top_indexes if i not in supporting and patches.quality[i, seed] > MIN_QUALITY
    ]
    return Landmark(
        candidates[0].query_view_index,
        box,
        view.map_box_to_source(box),
        view.source_size,
        observations + others,
        position,
    )


def _select_supporting_candidates(
    candidates: Sequence[Candidate], patches: PatchMatches, seed: int, distances: np.ndarray
) -> list[int]:
    """Return the indexes of separated candidates that match patch `seed` and agree on its position.

    The list is empty if there are fewer than `MIN_SUPPORTING_CANDIDATES`. `distances` is (n, n), in metres.
    """
    quality, centres = patches.quality[:, seed], patches.centres[:, seed]
    order = np.argsort(-quality)
    order = order[: max(np.count_nonzero(quality > MIN_QUALITY / MIN_CONTRAST), 1)]
    bearings = np.array([compute_column_bearing(candidates[i].reference, centres[i, 0]) for i in order], float)
    positions = np.array([candidates[index].position for index in order])
    origins = EnuFrame(*positions[0]).to_east_north(*positions.T)
    if np.isnan(bearings[0]):  # Without headings, only the distance can be tested.
        is_facing = is_consistent = np.linalg.norm(origins, axis=1)[None] < RANGES_M[-1] / 2
    else:
        rays = _to_unit_vectors(bearings[0]) * RANGES_M[:, None, None] - origins
        errors = np.abs(compute_heading_difference(np.degrees(np.arctan2(rays[..., 0], rays[..., 1])), bearings))
        ranges = np.linalg.norm(rays, axis=2)
        sizes = np.log(ranges * patches.scale_ratio[order, seed] + 1e-9)
        is_facing = (errors < 2 * MAX_BEARING_ERROR) & (ranges < RANGES_M[-1])
        is_consistent = (
            is_facing & (errors < MAX_BEARING_ERROR) & (np.abs(sizes - sizes[:, :1]) < np.log(MAX_SIZE_ERROR))
        )
    min_quality = np.maximum(MIN_QUALITY, MIN_CONTRAST * (quality[order] * ~is_facing).max(1, keepdims=True))
    is_supporting = is_consistent & (quality[order] > min_quality) & (centres[order, 1] < MAX_CENTRE_Y)
    groups = (
        _select_separated(order[row], distances, MAX_OBSERVATIONS)
        for row in is_supporting
        if row.sum() >= MIN_SUPPORTING_CANDIDATES
    )
    best = max(groups, key=lambda group: quality[group].sum(), default=[])
    return best if len(best) >= MIN_SUPPORTING_CANDIDATES else []


def _select_separated(order: np.ndarray, distances: np.ndarray, max_count: int) -> list[int]:
    """Greedily select up to `max_count` indexes of `order` that are more than `MIN_SEPARATION_M` apart."""
    selected: list[int] = []
    while len(order) and len(selected) < max_count:
        selected.append(int(order[0]))
        order = order[distances[order[0], order] > MIN_SEPARATION_M]
    return selected


def _compute_bounding_box(points: np.ndarray, margin: float) -> Box:
    (x1, y1), (x2, y2) = (points.min(0) - margin).clip(0, 1).tolist(), (points.max(0) + margin).clip(0, 1).tolist()
    return x1, y1, x2, y2


def _to_unit_vectors(bearings: np.ndarray) -> np.ndarray:
    return np.stack([np.sin(np.radians(bearings)), np.cos(np.radians(bearings))], -1)
