"""Sequence smoothing of consecutive queries, by a hidden Markov model over each query's shortlist."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from core.common import formatting
from core.common.progress import Progress, Task
from core.geo.geodesy import compute_pairwise_distances
from core.localization.localizer import Localizer
from core.localization.reranking import AVERAGING_RADIUS_M, get_ecef_points
from core.localization.result import LocalizationResult, Verdict
from core.matching.types import CLUSTER_RADIUS_M, RankingMode

STEP_LENGTHS_M = (12.0, 30.0, 80.0, 200.0)  # Typical distances between queries; the most likely one is used.
JUMP_PROBABILITY = 0.03  # The probability that the next query is at an unrelated position.
EMISSION_EXPONENT = 0.8  # Tempers the weights, because the errors of consecutive queries are correlated.
OUTLIER_PROBABILITY = 0.02  # The probability that a query's weights are uninformative.
REFERENCE_SAMPLE_SIZE = 300
MAX_DENSE_STEP_M = 30.0  # With longer steps, neighbours determine the cluster but not the position within it.
MAX_STEP_M = 80.0  # With longer steps, smoothing adds more errors than it corrects.
MIN_LOG_LIKELIHOOD_RATIO = 0.2  # Per step, against independent queries. Below it, nothing is smoothed.


def smooth_sequence(localizer: Localizer, results: Sequence[LocalizationResult]) -> Task[list[LocalizationResult]]:
    """Return `results`, which must be in capture order, re-ranked by their posteriors.

    Smoothing selects among each query's own candidates. It never makes a result confident, because consecutive queries
    may share an error.
    """
    usable_indexes = [index for index, result in enumerate(results) if _is_localizable(result)]
    points = [get_ecef_points(results[index].shortlist) for index in usable_indexes]
    emissions = [
        _compute_emissions(results[index], candidates) for index, candidates in zip(usable_indexes, points, strict=True)
    ]
    smoothed = list(results)
    if len(usable_indexes) < 2:
        return smoothed
    sample = localizer.view_table.points[:: max(1, len(localizer.view_table.points) // REFERENCE_SAMPLE_SIZE)]
    solutions: list[tuple[float, list[np.ndarray], float]] = []
    for step_m in STEP_LENGTHS_M:
        yield Progress("Solving the track", len(solutions), len(STEP_LENGTHS_M))
        solutions.append(
            (
                *_run_forward_backward(
                    points, emissions, step_m, np.nanmean(_compute_proximity(sample, sample, step_m))
                ),
                step_m,
            )
        )
    log_likelihood, posteriors, step_m = max(solutions, key=lambda solution: solution[0])
    if step_m > MAX_STEP_M or log_likelihood < MIN_LOG_LIKELIHOOD_RATIO * (len(usable_indexes) - 1):
        return smoothed
    for done, (index, posterior) in enumerate(zip(usable_indexes, posteriors, strict=True)):
        yield Progress("Ranking by the track", done, len(usable_indexes))
        if step_m > MAX_DENSE_STEP_M:
            posterior = _reweight_clusters(results[index], points[done], emissions[done], posterior)
        smoothed[index] = _rerank_by_posterior(localizer, results[index], posterior)
    return _explain_smoothing(results, smoothed, usable_indexes, step_m)


def _is_localizable(result: LocalizationResult) -> bool:
    return bool(result.clusters and result.evidence and result.evidence.unfiltered.max_probability > 0)


def _compute_emissions(result: LocalizationResult, points: np.ndarray) -> np.ndarray:
    """Return a probability for each candidate at the (n, 3) `points`. A confident result keeps its position."""
    weights = np.array([candidate.weight for candidate in result.shortlist]) ** EMISSION_EXPONENT
    emissions = (1 - OUTLIER_PROBABILITY) * weights / weights.sum() + OUTLIER_PROBABILITY / len(weights)
    if result.verdict == Verdict.CONFIDENT:
        emissions *= np.linalg.norm(points - points[0], axis=1) < AVERAGING_RADIUS_M
    return emissions / emissions.sum()


def _reweight_clusters(
    result: LocalizationResult, points: np.ndarray, emissions: np.ndarray, posteriors: np.ndarray
) -> np.ndarray:
    """Return the query's own weights, scaled by the posterior-to-emission ratio around each candidate."""
    near = compute_pairwise_distances(points, points) <= CLUSTER_RADIUS_M
    weights = np.array([candidate.weight for candidate in result.shortlist]) * (emissions > 0)
    weights *= (near @ posteriors) / (near @ emissions + 1e-30)
    return weights / weights.sum()


def _rerank_by_posterior(
    localizer: Localizer, result: LocalizationResult, posteriors: np.ndarray
) -> LocalizationResult:
    shortlist = [replace(c, weight=weight) for c, weight in zip(result.shortlist, posteriors.tolist(), strict=True)]
    candidates = result.candidates
    return localizer.rerank_result(
        replace(result, shortlist=shortlist), RankingMode.DEFAULT, candidates, len(candidates)
    )


def _compute_proximity(points: np.ndarray, others: np.ndarray, step_m: float) -> np.ndarray:
    return np.exp(-compute_pairwise_distances(points, others) / step_m)


def _run_forward_backward(
    points: list[np.ndarray], emissions: list[np.ndarray], step_m: float, mean_proximity: float
) -> tuple[float, list[np.ndarray]]:
    """Return the log-likelihood ratio against independent queries, and the posteriors of each query's candidates."""

    def compute_transitions(index: int) -> np.ndarray:
        return (
            JUMP_PROBABILITY
            + (1 - JUMP_PROBABILITY) * _compute_proximity(points[index], points[index + 1], step_m) / mean_proximity
        )

    forward, log_likelihood = [emissions[0]], 0.0
    for index in range(len(points) - 1):
        posterior = forward[-1] @ compute_transitions(index) * emissions[index + 1]
        log_likelihood += np.log(posterior.sum())
        forward.append(posterior / posterior.sum())
    backward = np.ones(len(emissions[-1]))
    for index in reversed(range(len(points) - 1)):
        backward = compute_transitions(index) @ (backward * emissions[index + 1])
        backward /= backward.sum()
        forward[index] = forward[index] * backward / (forward[index] @ backward)
    return log_likelihood, forward


def _explain_smoothing(
    unsmoothed: Sequence[LocalizationResult],
    smoothed: list[LocalizationResult],
    usable_indexes: list[int],
    step_m: float,
) -> list[LocalizationResult]:
    """Add the reasons, and raise a not-found result to uncertain if its contiguous segment has a confident one."""
    top_points = get_ecef_points([smoothed[index].shortlist[0] for index in usable_indexes])
    segments = np.cumsum([0, *(np.linalg.norm(a - b) > 4 * step_m for a, b in pairwise(top_points))])
    anchored = {
        segment
        for segment, index in zip(segments, usable_indexes, strict=True)
        if smoothed[index].verdict == Verdict.CONFIDENT
    }
    for segment, index in zip(segments, usable_indexes, strict=True):
        result, pair = smoothed[index], get_ecef_points([smoothed[index].shortlist[0], unsmoothed[index].shortlist[0]])
        if result.verdict == Verdict.NOT_FOUND and segment in anchored:
            reasons = ["The photo alone matches too weakly. It is placed by the photos before and after it."]
            smoothed[index] = replace(result, verdict=Verdict.UNCERTAIN, reasons=reasons)
        elif (shift_m := float(np.linalg.norm(pair[0] - pair[1]))) > 4 * step_m:
            reason = f"The track moved it {formatting.format_distance(shift_m)} from where the photo alone points."
            smoothed[index] = replace(result, reasons=[reason, *result.reasons])
    return smoothed
