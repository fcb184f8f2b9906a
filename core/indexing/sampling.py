"""Selecting the reference images that a model is fitted on."""

import numpy as np
from scipy.spatial import KDTree

from core.imaging.perspective import LAYOUTS

GROUP_SIZE = 4


def select_sample_rows(points: np.ndarray, count: int) -> list[int]:
    """Return up to `count` row indexes of `points`, which are (N, 3) ECEF coordinates.

    Random seeds cover the area, and each is followed by its nearest neighbours, so that the sample has matching pairs.
    """
    points = np.nan_to_num(points)
    seeds = np.random.default_rng(0).permutation(len(points))[:count]
    _, neighbours = KDTree(points).query(points[seeds], k=list(range(1, min(GROUP_SIZE, len(points)) + 1)))
    return list(dict.fromkeys(np.column_stack([seeds, neighbours]).ravel().tolist()))[:count]


def sort_video_frames(order: np.ndarray, is_frame: np.ndarray, sample_size: int) -> np.ndarray:
    """Return `order` with the rows that are video frames in ascending runs, so that a video is decoded in few passes.

    A sample of panoramas reaches `sample_size` views early. No run crosses such a point, so the sample is the same.
    """
    stops = sorted({-(-sample_size // (layout.heading_count * len(layout.pitches))) for layout in LAYOUTS.values()})
    runs = np.split(order.copy(), stops)
    for run in runs:
        run[is_frame[run]] = np.sort(run[is_frame[run]])
    return np.concatenate(runs)
