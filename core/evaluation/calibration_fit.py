"""Maximum a posteriori fits of the two models in a calibration."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from core.evaluation.calibration_samples import CalibrationSample
from core.localization.confidence.model import BIAS, MIN_RADIUS_M, Calibration
from core.matching.types import CLUSTER_RADIUS_M

SECOND_CLUSTER_WEIGHT = 0.3  # A sample's second cluster trains the model on clusters that are not ranked first.
MIN_DISTANCE_SAMPLE_PROBABILITY = 0.5  # The radius matters for probable matches, so it is fitted on those.


def fit_calibration(
    samples: Sequence[CalibrationSample],
    sample_weights: Sequence[float],
    prior: Calibration,
    prior_strength: float,
    query_count: int,
) -> Calibration:
    """Return weights for the features that `prior` names, pulled towards its weights by `prior_strength`."""
    rows = [
        (cluster, sample.measure_error(cluster), weight * (SECOND_CLUSTER_WEIGHT if rank else 1))
        for sample, weight in zip(samples, sample_weights, strict=True)
        for rank, cluster in enumerate(sample.attempts[0].clusters[:2])
    ]
    clusters = [row[0] for row in rows]
    errors, weights = np.array([row[1:] for row in rows]).T
    inputs = _stack_features([cluster.features for cluster in clusters], prior.match_weights)
    is_correct = errors <= CLUSTER_RADIUS_M
    match = _fit_match_model(inputs, is_correct, weights, np.array([*prior.match_weights.values()]), prior_strength)
    is_included = is_correct & (expit(inputs @ match) >= MIN_DISTANCE_SAMPLE_PROBABILITY)
    inputs = _stack_features([cluster.features for cluster in clusters], prior.distance_weights)
    start = np.array([*prior.distance_weights.values(), np.log(prior.distance_scale)])
    *distance, log_scale = _fit_distance_model(
        inputs[is_included], errors[is_included], weights[is_included], start, prior_strength
    )
    return Calibration(
        match_weights=dict(zip(prior.match_weights, match.round(3).tolist(), strict=True)),
        distance_weights=dict(zip(prior.distance_weights, np.round(distance, 3).tolist(), strict=True)),
        distance_scale=round(float(np.exp(log_scale)), 3),
        query_count=query_count,
    )


def _stack_features(features: Sequence[Mapping[str, float]], names: Mapping[str, float]) -> np.ndarray:
    return np.array([[1.0 if name == BIAS else values[name] for name in names] for values in features])


def _compute_precision(inputs: np.ndarray, strength: float) -> np.ndarray:
    """Return the prior's precision matrix, which charges for changing the prediction on typical `inputs`."""
    if not len(inputs):
        return np.eye(inputs.shape[1])
    mean = inputs.mean(0)
    return strength * (np.diag(inputs.var(0) + 1e-3) + 0.1 * np.outer(mean, mean))


def _fit_match_model(
    inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, start: np.ndarray, strength: float
) -> np.ndarray:
    precision = _compute_precision(inputs, strength)

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits, prior_gradient = inputs @ coefficients, precision @ (coefficients - start)
        loss = weights @ (np.logaddexp(0, logits) - labels * logits) + 0.5 * prior_gradient @ (coefficients - start)
        return loss, (weights * (expit(logits) - labels)) @ inputs + prior_gradient

    return minimize(compute_loss, start, jac=True).x


def _fit_distance_model(
    inputs: np.ndarray, errors_m: np.ndarray, weights: np.ndarray, start: np.ndarray, strength: float
) -> np.ndarray:
    """Return the weights and the log scale of a log-logistic error, censored below 10 m and truncated at 100 m."""
    precision = _compute_precision(inputs, strength)

    def compute_loss(parameters: np.ndarray) -> float:
        location, scale = inputs @ parameters[:-1], np.exp(parameters[-1])
        standardized = (np.log(np.maximum(errors_m, MIN_RADIUS_M)) - location) / scale
        loss = np.logaddexp(0, -standardized) - np.logaddexp(0, (location - np.log(CLUSTER_RADIUS_M)) / scale)
        loss += np.where(errors_m > MIN_RADIUS_M, np.logaddexp(0, standardized) + parameters[-1], 0)
        change = parameters - start
        return weights @ loss + 0.5 * (change[:-1] @ precision @ change[:-1] + strength * change[-1] ** 2)

    return minimize(compute_loss, start, bounds=[(None, None)] * inputs.shape[1] + [(-2, 0.5)]).x
