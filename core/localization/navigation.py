"""Manual inspection of a result: navigation to adjacent reference views, and comparison with the ground truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any

import numpy as np

from core.database.reader import ReferenceView
from core.database.view_table import ViewTable
from core.geo.geodesy import EnuFrame, compute_distance_m, compute_heading_difference
from core.localization.result import MATCH_RADIUS_M, Candidate, FinalResult, Landmark

if TYPE_CHECKING:
    from core.localization.localizer import Localizer

MAX_STEP_M = 80.0
MIN_STEP_M = 1.0
BEARING_RAY_LENGTH_M = 250.0
MIN_METRES_PER_DEGREE = 110_000  # Of latitude.


class StepDirection(Enum):
    BACK = "back"
    FORWARD = "forward"
    LEFT = "left"
    RIGHT = "right"


@dataclass(frozen=True)
class GroundTruthReport:
    position: tuple[float, float]
    error_m: float | None  # Of the estimated position.
    rank: int | None  # Of the first verified candidate within 25 m, counting from 1.
    retrieval_rank: int | None  # The rank of the first such view by global descriptor, before verification.
    nearest_reference_m: float | None  # To any reference.

    def to_json(self) -> dict[str, Any]:
        return {
            "position": self.position,
            "error_m": self.error_m,
            "rank": self.rank,
            "signature_rank": self.retrieval_rank,
            "nearest_m": self.nearest_reference_m,
        }


def find_adjacent_row(view_table: ViewTable, reference: ReferenceView, direction: StepDirection) -> int | None:
    """Return the row of `view_table` that is one step from `reference`, or None if there is none.

    Forward and back move along the street to a view with a similar heading. Left and right rotate at the same position.
    """
    if reference.lat is None or reference.lon is None:
        return None
    rows = find_rows_near(view_table, (reference.lat, reference.lon), MAX_STEP_M)
    rows = rows[view_table.view_ids[rows] != reference.view_id]
    offsets = EnuFrame(reference.lat, reference.lon).to_east_north(view_table.lat[rows], view_table.lon[rows])
    distances = np.linalg.norm(offsets, axis=1)
    sign = 1 if direction in (StepDirection.FORWARD, StepDirection.RIGHT) else -1
    id_offsets = view_table.view_ids[rows] - reference.view_id  # Views are stored in the order of their source.
    heading_offsets = compute_heading_difference(
        view_table.heading[rows], np.nan if reference.heading is None else reference.heading
    )
    if direction in (StepDirection.LEFT, StepDirection.RIGHT):
        is_same_image = view_table.image_ids[rows] == reference.image_id
        if reference.heading is None:
            costs = np.where(is_same_image, (sign * id_offsets) % 1000, np.inf)
        else:
            rotations = np.round(sign * heading_offsets) % 360
            allowed = (is_same_image if is_same_image.any() else distances < 10) & (rotations > 10) & (rotations < 350)
            costs = np.where(allowed, rotations + distances + 1e-3 * np.abs(id_offsets), np.inf)
    else:
        is_aligned = (distances > MIN_STEP_M) & ~(np.abs(heading_offsets) > 60)
        forward_m = (
            sign * offsets @ _estimate_street_direction(offsets[is_aligned], id_offsets[is_aligned], reference.heading)
        )
        allowed = is_aligned & (forward_m > 0.3 * distances)
        costs = np.where(allowed, 2 * distances - forward_m + 0.1 * np.nan_to_num(np.abs(heading_offsets)), np.inf)
    return int(rows[costs.argmin()]) if np.isfinite(costs).any() else None


def verify_row(localizer: Localizer, result: FinalResult, row: int, query_view_index: int) -> Candidate:
    """Return the view at `row` as a candidate, verified against the same background as the candidates of `result`."""
    view_id = localizer.view_table.view_ids[row]
    if verified := next((c for c in result.shortlist if c.reference.view_id == view_id), None):
        return verified
    similarity = localizer.index.compute_similarities(
        result.view_features[query_view_index].global_descriptor, np.array([row])
    )[0]
    candidate = Candidate(
        localizer.reader.read_references([view_id])[0], float(similarity), query_view_index=query_view_index
    )
    view, features = result.views[query_view_index], result.view_features[query_view_index]
    return localizer.candidate_search.verify_candidates(
        view, features, [candidate], result.background_candidates or result.shortlist
    )[0]


def compare_with_ground_truth(
    localizer: Localizer, result: FinalResult, ground_truth: tuple[float, float]
) -> GroundTruthReport:
    """Return the position error and the ranks of `result` for the (latitude, longitude) `ground_truth`."""
    distances = np.nan_to_num(localizer.view_table.compute_distances(ground_truth), nan=np.inf)
    correct_rows, estimate = np.flatnonzero(distances <= MATCH_RADIUS_M), result.estimate
    hits = (c.position and compute_distance_m(*c.position, *ground_truth) <= MATCH_RADIUS_M for c in result.shortlist)
    retrieval_rank = None
    if len(correct_rows):
        all_rows = np.arange(len(distances))
        scores = np.max(
            [
                localizer.index.compute_similarities(features.global_descriptor, all_rows)
                for features in result.view_features
            ],
            axis=0,
        )
        retrieval_rank = 1 + int((scores > scores[correct_rows].max()).sum())
    return GroundTruthReport(
        position=ground_truth,
        error_m=float(compute_distance_m(estimate.lat, estimate.lon, *ground_truth)) if estimate else None,
        rank=next((rank for rank, hit in enumerate(hits, 1) if hit), None),
        retrieval_rank=retrieval_rank,
        nearest_reference_m=float(distances.min()) if np.isfinite(distances.min()) else None,
    )


def iterate_bearing_rays(landmark: Landmark) -> Iterator[list[tuple[float, float]]]:
    """Yield a (latitude, longitude) segment from each observing candidate to slightly beyond `landmark`."""
    for observation in landmark.observations:
        lat, lon, bearing = observation.reference.lat, observation.reference.lon, observation.bearing
        if lat is not None and lon is not None and bearing is not None:
            length_m = (
                25 + float(compute_distance_m(lat, lon, *landmark.position))
                if landmark.position
                else BEARING_RAY_LENGTH_M
            )
            angle = np.radians(bearing)
            end = EnuFrame(lat, lon).to_geodetic([length_m * np.sin(angle), length_m * np.cos(angle)])
            yield [(lat, lon), (float(end[0]), float(end[1]))]


def find_rows_near(view_table: ViewTable, point: tuple[float, float], radius_m: float) -> np.ndarray:
    """Return the rows within `radius_m` of `point`, nearest first.

    Distances are computed only within a latitude band, which is fast enough for the GUI thread in a city-sized
    database.
    """
    rows = np.flatnonzero(np.abs(view_table.lat - point[0]) * MIN_METRES_PER_DEGREE <= radius_m)
    distances = view_table.compute_distances(point, rows)
    return rows[np.argsort(distances, kind="stable")][: np.count_nonzero(distances <= radius_m)]


def _estimate_street_direction(offsets: np.ndarray, id_offsets: np.ndarray, heading: float | None) -> np.ndarray:
    """Return the principal axis of the (n, 2) east/north `offsets` in metres, as a unit vector.

    It points along `heading`, or in the direction of travel if `heading` is None or nearly perpendicular to it.
    """
    if not len(offsets):
        return np.zeros(2)
    weighted = offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 5) ** 1.5
    axis = np.linalg.svd(weighted, full_matrices=False)[2][0]
    alignment = 0 if heading is None else axis @ [np.sin(np.radians(heading)), np.cos(np.radians(heading))]
    return axis * np.sign(alignment if abs(alignment) > 0.3 else np.sign(id_offsets) @ weighted @ axis)
