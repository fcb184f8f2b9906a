"""Features of one pair of images. They need no other candidates, so they hold in a database of any size."""

from collections.abc import Sequence

import numpy as np

from core.matching.types import Matches

NEIGHBOUR_COUNT = 8
NEIGHBOUR_TOLERANCE = 0.04  # Of the image's side.
MAX_LOCAL_RESIDUAL = 3.0  # In tolerances. Parallax moves a match this far from where one transform puts it.
MAX_EXPONENT = 30  # Larger ones give denormal numbers, which are slow.


def compute_match_statistics(matches: Sequence[Matches]) -> list[dict[str, float]]:
    """Return the features by name for each candidate's `matches` with one view of a query."""
    weights = np.stack([pairs.weights for pairs in matches])
    residuals = np.stack([pairs.residuals for pairs in matches])
    inlier_weights = weights * _apply_gaussian(residuals)
    inlier_ratios = inlier_weights.sum(1) / (weights.sum(1) + 0.01)
    log_consistencies = np.log(_compute_local_consistency(matches, residuals) + 0.003)
    return [
        {
            "weighted_inlier_ratio": float(inlier_ratios[index]),
            "log_local_consistency": float(log_consistencies[index]),
            "vertical_spread": _compute_vertical_spread(pairs),
        }
        for index, pairs in enumerate(matches)
    ]


def _apply_gaussian(errors: np.ndarray) -> np.ndarray:
    exponents = (errors * errors).clip(max=MAX_EXPONENT)
    return np.exp(-exponents)


def _compute_local_consistency(matches: Sequence[Matches], residuals: np.ndarray) -> np.ndarray:
    """Return for each candidate the share of the query that matches mutually and moves as its neighbours do.

    A look-alike street matches window to window at roughly the right position. Only the same facade does so in order.
    """
    points, attention = matches[0].query_points, np.sqrt(matches[0].attention)
    mutual = np.stack([pairs.mutual for pairs in matches])
    weights: np.ndarray = mutual * attention * (residuals < MAX_LOCAL_RESIDUAL)
    neighbours = _find_neighbours(points, matches[0].levels)
    offsets = _to_complex(np.stack([pairs.reference_points - points @ pairs.transform[:2] for pairs in matches]))
    errors: np.ndarray = abs(offsets[:, neighbours] - offsets[..., None]) / NEIGHBOUR_TOLERANCE
    neighbour_agreement: np.ndarray = (_apply_gaussian(errors) * weights[:, neighbours]).mean(2)
    return (weights * neighbour_agreement).sum(1) / (attention.sum() + 1e-6)


def _find_neighbours(points: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return for each of the (n, 2) `points` the indexes of the nearest others of its own level."""
    separated = _to_complex(points) + 10 * levels.astype(np.float32)
    distances: np.ndarray = abs(separated[:, None] - separated)
    np.fill_diagonal(distances, np.inf)
    count = min(NEIGHBOUR_COUNT, len(points))
    return distances.argpartition(count - 1, axis=1)[:, :count]


def _to_complex(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points, np.float32).view(np.complex64)[..., 0]


def _compute_vertical_spread(matches: Matches) -> float:
    """Return the standard deviation of the matches' y in the query, weighted by score, as a height fraction."""
    shares: np.ndarray = matches.verification_scores / (matches.verification_scores.sum() + 1e-9)
    heights = matches.query_points[:, 1]
    variance = float(shares @ heights**2) - float(shares @ heights) ** 2
    return max(variance, 0.0) ** 0.5
