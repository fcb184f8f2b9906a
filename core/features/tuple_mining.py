"""Mining weakly supervised training tuples from the positions and headings of reference views."""

from dataclasses import dataclass

import numpy as np

from core.geo.geodesy import compute_heading_difference, compute_pairwise_distances

MAX_POSITIVE_DISTANCE_M = 35.0
MAX_POSITIVE_HEADING_DEGREES = 40.0
MIN_NEGATIVE_DISTANCE_M = 80.0


@dataclass(frozen=True)
class ViewPoses:
    """The position and heading of each view of a sample. NaN means unknown."""

    points: np.ndarray  # (n, 3) ECEF, in meters.
    headings: np.ndarray  # (n,) in degrees.
    image_ids: np.ndarray  # (n,) equal for the views of one panorama.


def mine_training_tuples(poses: ViewPoses, similarity: np.ndarray, negative_count: int) -> np.ndarray:
    """Return rows of view indexes: an anchor, two positives, and its `negative_count` hardest negatives.

    `similarity` is (n, n). With headings, the positives are the least similar one and the median one, since an easy
    pair gives no gradient. Without headings, a neighbor may face away, so the most similar one serves as both.
    """
    distances = compute_pairwise_distances(poses.points, poses.points)
    angles = np.abs(compute_heading_difference(poses.headings[:, None], poses.headings))
    is_near = (distances < MAX_POSITIVE_DISTANCE_M) & (poses.image_ids[:, None] != poses.image_ids)
    tuples = []
    for anchor, order in enumerate(np.argsort(-similarity, axis=1, kind="stable")):
        negatives = order[distances[anchor, order] > MIN_NEGATIVE_DISTANCE_M][:negative_count]
        aligned = order[is_near[anchor, order] & (angles[anchor, order] < MAX_POSITIVE_HEADING_DEGREES)]
        positives = aligned if len(aligned) else order[is_near[anchor, order] & np.isnan(angles[anchor, order])][:1]
        if len(positives) and len(negatives) == negative_count:
            tuples.append([anchor, positives[-1], positives[(len(positives) - 1) // 2], *negatives])
    return np.array(tuples, int).reshape(-1, 3 + negative_count)
