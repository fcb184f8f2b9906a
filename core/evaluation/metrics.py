"""Retrieval metrics of one ranking, and their means over queries with 95% confidence intervals."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

Z_95 = 1.959964
BOOTSTRAP_RESAMPLE_COUNT = 2000


class MetricInterval(NamedTuple):
    value: float
    low: float
    high: float


def find_first_hit_rank(errors: Iterable[float], radius_m: float) -> float:
    """Return the 1-based rank of the first of `errors` within `radius_m`, or infinity if there is none."""
    return next((rank for rank, error in enumerate(errors, 1) if error <= radius_m), np.inf)


def compute_average_precision(ranking: Iterable[str], positives: Collection[str], junk: Collection[str]) -> float:
    """Return the average precision by the Oxford rule: `junk` is removed, and the area is a sum of trapezoids."""
    area, hit_count = 0.0, 0
    for rank, name in enumerate(name for name in ranking if name not in junk):
        if name in positives:
            area += ((hit_count / rank if rank else 1.0) + (hit_count + 1) / (rank + 1)) / 2
            hit_count += 1
            if hit_count == len(positives):
                break
    return area / len(positives)


def compute_ukb_score(ranking: Sequence[str], group: Collection[str]) -> int:
    """Return how many of the top four of `ranking` are in `group`, the query's four images including itself."""
    return sum(name in group for name in ranking[:4])


def estimate_percentage(hits: Sequence[float] | np.ndarray) -> MetricInterval:
    """Return the percentage of true values in `hits`, with its Wilson score interval."""
    count, proportion = len(hits), np.count_nonzero(hits) / len(hits)
    centre = proportion + Z_95**2 / (2 * count)
    half_width = Z_95 * (proportion * (1 - proportion) / count + Z_95**2 / (4 * count**2)) ** 0.5
    low, high = np.clip(np.array([centre - half_width, centre + half_width]) / (1 + Z_95**2 / count), 0, 1)
    return MetricInterval(
        100 * float(proportion), 100 * float(min(low, proportion)), 100 * float(max(high, proportion))
    )


def estimate_mean(scores: Sequence[float]) -> MetricInterval:
    """Return the mean of `scores`, with a seeded bootstrap interval."""
    values, generator = np.array(scores, float), np.random.default_rng(0)
    means = [generator.choice(values, len(values)).mean() for _ in range(BOOTSTRAP_RESAMPLE_COUNT)]
    return MetricInterval(float(values.mean()), *np.percentile(means, [2.5, 97.5]).tolist())
