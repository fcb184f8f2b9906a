"""Detection of valid but implausible positions: swapped coordinates and distant outliers."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from core.geo.bbox import BoundingBox
from core.geo.gazetteer import find_nearest_town
from core.geo.geodesy import compute_distance_m, geodetic_to_ecef

CELL_SIZE_M = 2_000
MAX_CLUSTER_GAP_M = 10_000  # Positions form one cluster while no wider gap separates them.
BBOX_MARGIN_DEGREES = 0.04  # Added around the bounding box of the inliers.
MAX_TOWN_DISTANCE_M = 25_000  # A position farther than this from every town is remote.


@dataclass(frozen=True)
class CoordinateWarning:
    message: str
    indexes: np.ndarray
    inlier_bbox: BoundingBox | None = None  # Contains the positions that are not in `indexes`.


def get_location_label(lat: np.ndarray, lon: np.ndarray) -> str:
    """Return a description of the central position, such as "near Lund, SE", for (n,) `lat` and `lon` in degrees."""
    return _format_location(*_find_central_position(lat, lon))


def find_coordinate_warnings(lat: np.ndarray, lon: np.ndarray) -> list[CoordinateWarning]:
    """Return the warnings for (n,) `lat` and `lon` in degrees. There are none if any latitude is NaN."""
    if not len(lat) or np.isnan(lat).any():
        return []
    labels = _cluster_points(geodetic_to_ecef(lat, lon))
    cluster_sizes = np.bincount(labels)
    in_main_cluster = labels == cluster_sizes.argmax()
    main_tree = KDTree(
        geodetic_to_ecef(lat[in_main_cluster], lon[in_main_cluster])[:: in_main_cluster.sum() // 5000 + 1]
    )
    is_swapped = (
        main_tree.query(geodetic_to_ecef(lon, lat), distance_upper_bound=MAX_CLUSTER_GAP_M)[0] < MAX_CLUSTER_GAP_M
    )
    is_swapped &= ~in_main_cluster & (np.abs(lon) <= 90)
    center = _find_central_position(lat[in_main_cluster], lon[in_main_cluster])
    warnings = []
    if _is_probably_swapped(*center):
        message = (
            f"Latitude and longitude may be swapped: the images lie {_format_location(*center)}, "
            f"and the other way round they would be {_format_location(*center[::-1])}."
        )
        warnings.append(CoordinateWarning(message, np.flatnonzero(in_main_cluster)))
    is_small_cluster = (cluster_sizes <= max(3, 0.02 * len(lat))) & (3 * cluster_sizes <= cluster_sizes.max())
    is_outlier = is_small_cluster[labels] & ~is_swapped
    inlier_bbox = _compute_bbox(lat[~is_outlier & ~is_swapped], lon[~is_outlier & ~is_swapped])
    if is_swapped.any():
        message = f"{is_swapped.sum():,} of the positions would lie among the rest with latitude and longitude swapped."
        warnings.append(CoordinateWarning(message, np.flatnonzero(is_swapped), inlier_bbox))
    if is_outlier.any():
        max_distance_km = compute_distance_m(*center, lat[is_outlier], lon[is_outlier]).max() / 1000
        message = f"Far from the rest: {is_outlier.sum():,} of the positions, up to {max_distance_km:,.0f} km away."
        warnings.append(CoordinateWarning(message, np.flatnonzero(is_outlier), inlier_bbox))
    return warnings


def _cluster_points(points: np.ndarray) -> np.ndarray:
    """Return an (n,) cluster label for (n, 3) ECEF `points`, by single linkage between occupied grid cells."""
    cells = (points // CELL_SIZE_M).astype(np.int64) + 2**15
    _, first_indexes, cell_indexes = np.unique(cells @ [2**32, 2**16, 1], return_index=True, return_inverse=True)
    pairs = KDTree(points[first_indexes]).query_pairs(MAX_CLUSTER_GAP_M, output_type="ndarray")
    adjacency = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(first_indexes),) * 2)
    return connected_components(adjacency, directed=False)[1][cell_indexes]


def _find_central_position(lat: np.ndarray, lon: np.ndarray) -> tuple[float, float]:
    points = geodetic_to_ecef(lat, lon)
    nearest_index = np.linalg.norm(points - np.median(points, axis=0), axis=1).argmin()
    return float(lat[nearest_index]), float(lon[nearest_index])


def _is_probably_swapped(lat: float, lon: float) -> bool:
    return abs(lon) <= 90 and find_nearest_town(lat, lon)[1] > MAX_TOWN_DISTANCE_M > 2 * find_nearest_town(lon, lat)[1]


def _format_location(lat: float, lon: float) -> str:
    town, distance = find_nearest_town(lat, lon)
    return (
        f"near {town.name}"
        if distance < MAX_TOWN_DISTANCE_M
        else f"{distance / 1000:,.0f} km from the nearest town, {town.name}"
    )


def _compute_bbox(lat: np.ndarray, lon: np.ndarray) -> BoundingBox:
    sorted_lon = np.sort(lon)
    # The box excludes the widest longitude gap, and so may cross the antimeridian.
    gap_index = np.diff(sorted_lon, append=sorted_lon[0] + 360).argmax()
    west, east = (
        (edge + 180) % 360 - 180
        for edge in (
            sorted_lon[(gap_index + 1) % len(sorted_lon)] - BBOX_MARGIN_DEGREES,
            sorted_lon[gap_index] + BBOX_MARGIN_DEGREES,
        )
    )
    return BoundingBox(
        *map(float, (west, max(lat.min() - BBOX_MARGIN_DEGREES, -90), east, min(lat.max() + BBOX_MARGIN_DEGREES, 90)))
    )
