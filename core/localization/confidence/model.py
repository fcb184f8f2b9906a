"""From features to probabilities: a logistic model of a match, and a log-logistic model of the position error."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from core.common.errors import FileError
from core.common.stored_model import StoredModel
from core.database.reader import DatabaseReader
from core.localization.result import MATCH_RADIUS_M
from core.matching.types import CLUSTER_RADIUS_M
from resources import get_resource_path

META_KEY = "calibration"
RADIUS_QUANTILE = 0.9
MIN_RADIUS_M = 10.0  # The references' own GPS is no better.
BIAS = "bias"

Weight = Annotated[float, Field(ge=-1000, le=1000)]


class Calibration(StoredModel):
    """Weights by feature name. A feature without a weight is not used."""

    match_weights: Annotated[dict[str, Weight], Field(alias="match")]  # Give the log odds of being within 100 m.
    distance_weights: Annotated[dict[str, Weight], Field(alias="distance")]  # Give the log of the median error.
    distance_scale: Annotated[float, Field(alias="distance_scale", ge=0.01, le=10)]
    query_count: Annotated[int, Field(alias="queries")]

    def predict_match_logit(self, features: Mapping[str, float]) -> float:
        return _apply_weights(self.match_weights, features)

    def predict_distance(self, features: Mapping[str, float]) -> tuple[float, float]:
        """Return the probability of an error within 25 m and the 90% error radius, given a correct cluster."""
        log_median = min(max(_apply_weights(self.distance_weights, features), 0), math.log(CLUSTER_RADIUS_M))

        def compute_cdf(error_m: float) -> float:
            return expit((math.log(error_m) - log_median) / self.distance_scale)

        quantile = RADIUS_QUANTILE * compute_cdf(CLUSTER_RADIUS_M)  # The distribution is truncated at 100 m.
        radius_m = math.exp(log_median + self.distance_scale * logit(quantile))
        return compute_cdf(MATCH_RADIUS_M) / compute_cdf(CLUSTER_RADIUS_M), max(radius_m, MIN_RADIUS_M)


def expit(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _apply_weights(weights: Mapping[str, float], features: Mapping[str, float]) -> float:
    return weights.get(BIAS, 0.0) + sum(weights.get(name, 0.0) * value for name, value in features.items())


@cache
def load_shipped_calibration() -> Calibration:
    """Return the calibration that serves every method. Its features are ratios, so they transfer between backbones."""
    return Calibration.model_validate_json(get_resource_path("calibration.json").read_bytes())


def load_calibration(reader: DatabaseReader) -> Calibration:
    """Return the database's own calibration, or else the shipped one."""
    stored = reader.read_meta(META_KEY)
    try:
        if isinstance(stored, dict) and "nearby" in stored:
            return migrate_calibration(stored, reader.read_meta("method"))
        return load_shipped_calibration() if stored is None else Calibration.model_validate(stored)
    except ValidationError:
        raise FileError(reader.path, "its calibration is damaged. Run `sightline calibrate --reset` on it") from None


# Version 0.1 stored six weights and a bias. These are its features of a borderline result, and the log odds that its
# shipped weights give them. The first feature is the log of a score that is about 10 times as large for `delf`.
_BORDERLINE_FEATURES_V01, _BORDERLINE_LOGIT_V01 = (-4.6, 2.0, 6.8, 1.2, 2.5, 0.141, 1), 1.408
_DELF_LOG_SCORE_V01 = -2.3
_WEIGHTS_V01: TypeAdapter[list[float]] = TypeAdapter(Annotated[list[Weight], Field(min_length=7, max_length=7)])
MAX_MIGRATED_GAIN = 0.5  # In log odds. The old fit never saw the hard negatives that the shipped weights did.


def migrate_calibration(stored: Mapping[str, Any], method_name: str) -> Calibration:
    """Return the shipped calibration, made as much stricter or more lenient as the user's version 0.1 fit was."""
    shipped, features = load_shipped_calibration(), list(_BORDERLINE_FEATURES_V01)
    if method_name == "delf":
        features[0] = _DELF_LOG_SCORE_V01
    shift = math.sumprod(_WEIGHTS_V01.validate_python(stored["nearby"]), features) - _BORDERLINE_LOGIT_V01
    weights = shipped.match_weights | {BIAS: shipped.match_weights[BIAS] + max(min(shift, MAX_MIGRATED_GAIN), -100)}
    return Calibration.model_validate(shipped.model_dump() | {"match": weights, "queries": stored.get("queries")})
