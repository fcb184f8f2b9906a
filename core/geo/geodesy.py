"""WGS 84 geodesy in metres and compass degrees, continuous across the antimeridian and UTM zone borders."""

import numpy as np
from numpy.typing import ArrayLike

SEMI_MAJOR_AXIS_M = 6378137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3


def geodetic_to_ecef(lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
    """Return (..., 3) ECEF coordinates in metres for `lat` and `lon` in degrees, on the WGS 84 ellipsoid.

    At city scale, Euclidean distance between these points equals ground distance.
    """
    phi, lam = np.radians(np.asarray(lat, float)), np.radians(np.asarray(lon, float))
    radius = SEMI_MAJOR_AXIS_M / np.sqrt(1 - ECCENTRICITY_SQUARED * np.sin(phi) ** 2)
    parallel_radius = radius * np.cos(phi)
    z = radius * (1 - ECCENTRICITY_SQUARED) * np.sin(phi)
    return np.stack([parallel_radius * np.cos(lam), parallel_radius * np.sin(lam), z], -1)


def ecef_to_geodetic(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return latitude and longitude in degrees for (..., 3) ECEF `points` in metres at or near the surface."""
    x, y, z = np.moveaxis(points, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y) * (1 - ECCENTRICITY_SQUARED))), np.degrees(np.arctan2(y, x))


def compute_distance_m(lat1: ArrayLike, lon1: ArrayLike, lat2: ArrayLike, lon2: ArrayLike) -> np.ndarray:
    """Return the ground distance in metres between positions in degrees, with broadcasting.

    The error is below a millimetre at city scale, and below 0.5% across the globe.
    """
    chord = np.linalg.norm(geodetic_to_ecef(lat1, lon1) - geodetic_to_ecef(lat2, lon2), axis=-1)
    return 2 * SEMI_MAJOR_AXIS_M * np.arcsin(np.minimum(chord / (2 * SEMI_MAJOR_AXIS_M), 1))


def compute_pairwise_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the (n, m) Euclidean distances in metres between (n, 3) `points` and (m, 3) `others` in ECEF."""
    squared_differences = (
        np.subtract.outer(coordinates, other_coordinates) ** 2
        for coordinates, other_coordinates in zip(points.T, others.T, strict=True)
    )
    return np.sqrt(sum(squared_differences, np.zeros((len(points), len(others)))))


def compute_heading_difference(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the signed rotation in degrees from heading `second` to heading `first`, in [-180, 180)."""
    return (np.asarray(first, float) - np.asarray(second, float) + 180) % 360 - 180


class EnuFrame:
    """A local east-north-up frame, without its up axis, whose origin is at `lat`, `lon`."""

    def __init__(self, lat: float, lon: float) -> None:
        phi, lam = np.radians([lat, lon])
        self._origin = geodetic_to_ecef(lat, lon)
        self._axes = np.array(
            [[-np.sin(lam), np.cos(lam), 0], [-np.sin(phi) * np.cos(lam), -np.sin(phi) * np.sin(lam), np.cos(phi)]]
        )

    def to_east_north(self, lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
        """Return (..., 2) east and north offsets in metres for `lat` and `lon` in degrees."""
        return (geodetic_to_ecef(lat, lon) - self._origin) @ self._axes.T

    def to_geodetic(self, east_north: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return latitude and longitude in degrees for (..., 2) `east_north` offsets in metres."""
        return ecef_to_geodetic(self._origin + np.asarray(east_north, float) @ self._axes)
