"""The decision rules: from the evidence of a search to probabilities and a verdict.

`locate`, `calibrate`, `evaluate` and sequence smoothing all use `assess_evidence` and `select_orientation`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from core.imaging.transforms import UPRIGHT, Orientation
from core.localization.confidence.model import Calibration, expit
from core.localization.result import ClusterEvidence, QueryEvidence, Verdict

MIN_CONFIDENT_PROBABILITY = 0.94
MIN_FOUND_PROBABILITY = 0.3
MIN_AMBIGUOUS_PROBABILITY = 0.1  # Exceeds the probability that remains after a confident cluster.
MAX_PROBABILITY = 0.99  # A calibration on a few thousand queries cannot validate higher probabilities.
# Log odds subtracted for an automatic orientation, so that extra attempts add no false confidence.
ORIENTATION_PENALTY = 1.0
MIRROR_SELECTION_MARGIN = 0.5  # Log odds by which the mirror image must beat the given orientation.


@dataclass(frozen=True)
class ClusterAssessment:
    match_probability: float  # Of being within 100 m.
    confidence: float  # Of being within 25 m.
    radius_m: float

    @property
    def verdict(self) -> Verdict:
        return classify_probability(self.match_probability)


def classify_probability(match_probability: float) -> Verdict:
    if match_probability >= MIN_CONFIDENT_PROBABILITY:
        return Verdict.CONFIDENT
    return Verdict.UNCERTAIN if match_probability >= MIN_FOUND_PROBABILITY else Verdict.NOT_FOUND


def assess_unfiltered(evidence: QueryEvidence, calibration: Calibration) -> ClusterAssessment:
    """Return the assessment of the first cluster in the whole database."""
    return _assess_cluster(evidence.unfiltered, evidence.orientation, calibration, MAX_PROBABILITY)


def assess_evidence(evidence: QueryEvidence, calibration: Calibration) -> list[ClusterAssessment]:
    """Return an assessment for each of `evidence.clusters`. Their probabilities sum to at most 1.

    Filtering, smoothing or another ranking cannot make a cluster more probable than the unfiltered first cluster,
    unless it adds a reference from outside the shortlist that scores higher than all of the shortlist.
    """
    unfiltered = assess_unfiltered(evidence, calibration).match_probability
    assessments, remainder = [], 1.0
    limit = MAX_PROBABILITY if evidence.exceeds_unfiltered else unfiltered
    for cluster in evidence.clusters:
        assessments.append(_assess_cluster(cluster, evidence.orientation, calibration, min(limit, remainder)))
        remainder -= assessments[-1].match_probability
    return assessments


def select_orientation(attempts: Sequence[QueryEvidence], calibration: Calibration) -> int:
    """Return the index of the attempt to report.

    The first attempt is the given orientation. It is kept if it is confident, or if all others are not found.
    """
    verdicts = [assess_unfiltered(attempt, calibration).verdict for attempt in attempts]
    if verdicts[0] == Verdict.CONFIDENT:
        return 0

    def compute_logit(index: int) -> float:
        margin = MIRROR_SELECTION_MARGIN * attempts[index].orientation.mirror
        return calibration.predict_match_logit(attempts[index].unfiltered.features) - margin

    located_indexes = [index for index, verdict in enumerate(verdicts) if verdict != Verdict.NOT_FOUND]
    return max([0, *located_indexes], key=compute_logit)


def _assess_cluster(
    cluster: ClusterEvidence, orientation: Orientation, calibration: Calibration, limit: float
) -> ClusterAssessment:
    penalty = 0 if orientation == UPRIGHT else ORIENTATION_PENALTY
    probability = min(
        expit(calibration.predict_match_logit(cluster.features) - penalty), cluster.max_probability, limit
    )
    within_25_m, radius_m = calibration.predict_distance(cluster.features)
    return ClusterAssessment(probability, probability * within_25_m, radius_m)
