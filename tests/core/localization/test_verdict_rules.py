"""The decision rules, on evidence whose single feature is the log odds itself."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.evaluation.calibration_fit import fit_calibration
from core.evaluation.calibration_samples import CalibrationSample
from core.geo.geodesy import EnuFrame
from core.imaging.transforms import MIRRORED, QUARTER_TURNS, UPRIGHT
from core.localization.confidence.model import Calibration, load_shipped_calibration, logit, migrate_calibration
from core.localization.confidence.verdict import assess_evidence, assess_unfiltered, select_orientation
from core.localization.position_claims import classify_claim
from core.localization.result import (
    CandidateCluster,
    ClaimOutcome,
    ClusterEvidence,
    PoseEstimate,
    QueryEvidence,
    Verdict,
)

FRAME = EnuFrame(48, 9)
CALIBRATION = Calibration(
    match_weights={"logit": 1, "bias": 0},
    distance_weights={"log_median": 1, "bias": 0},
    distance_scale=0.4,
    query_count=0,
)
probabilities = st.floats(0.001, 0.999)


def get_position(east_m):
    return tuple(map(float, FRAME.to_geodetic([east_m, 0])))


def make_cluster(probability, east_m=0, median_error_m=10, **fields):
    features = {"logit": logit(probability), "log_median": math.log(median_error_m)}
    return ClusterEvidence(PoseEstimate(*get_position(east_m), None), features, **fields)


def make_evidence(*clusters, unfiltered=None, **fields):
    return QueryEvidence(list(clusters), unfiltered or clusters[0], np.zeros(3), **fields)


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(0.02, Verdict.NOT_FOUND), (0.35, Verdict.UNCERTAIN), (0.85, Verdict.UNCERTAIN), (0.98, Verdict.CONFIDENT)],
)
def test_verdict_follows_match_probability(probability, expected):
    (assessment,) = assess_evidence(make_evidence(make_cluster(probability)), CALIBRATION)
    assert (assessment.verdict, assessment.match_probability) == (expected, pytest.approx(probability))


def test_uncertain_distance_widens_radius_and_keeps_verdict():
    near, far = (assess_evidence(make_evidence(make_cluster(0.98, 0, m)), CALIBRATION)[0] for m in (8, 45))
    assert near.verdict == far.verdict == Verdict.CONFIDENT
    assert near.radius_m < 25 < 70 < far.radius_m < 100
    assert far.confidence < 0.3 < 0.9 < near.confidence


def test_probability_limit_overrides_model():
    (assessment,) = assess_evidence(make_evidence(make_cluster(0.999, max_probability=0.8)), CALIBRATION)
    assert (assessment.verdict, assessment.match_probability) == (Verdict.UNCERTAIN, 0.8)


@given(probabilities, st.lists(probabilities, min_size=1, max_size=5))
def test_filtered_clusters_never_exceed_unfiltered_probability(unfiltered, shown):
    evidence = make_evidence(*map(make_cluster, shown), unfiltered=make_cluster(unfiltered))
    assessed = [assessment.match_probability for assessment in assess_evidence(evidence, CALIBRATION)]
    assert max(assessed) <= assess_unfiltered(evidence, CALIBRATION).match_probability
    assert sum(assessed) <= 1 + 1e-9


def test_cluster_outside_unfiltered_shortlist_can_be_confident():
    evidence = make_evidence(make_cluster(0.98), unfiltered=make_cluster(0.1), exceeds_unfiltered=True)
    assert assess_evidence(evidence, CALIBRATION)[0].verdict == Verdict.CONFIDENT


@pytest.mark.parametrize("orientation", [MIRRORED, *QUARTER_TURNS])
def test_automatic_orientation_needs_more_evidence(orientation):
    verdicts = [
        assess_evidence(make_evidence(make_cluster(0.95), orientation=applied), CALIBRATION)[0].verdict
        for applied in (UPRIGHT, orientation)
    ]
    assert verdicts == [Verdict.CONFIDENT, Verdict.UNCERTAIN]


@pytest.mark.parametrize(
    ("given_probability", "mirrored", "expected"), [(0.97, 0.999, 0), (0.5, 0.52, 0), (0.02, 0.3, 0), (0.5, 0.95, 1)]
)
def test_orientation_changes_only_for_clear_gain(given_probability, mirrored, expected):
    attempts = [
        make_evidence(make_cluster(given_probability)),
        make_evidence(make_cluster(mirrored), orientation=MIRRORED),
    ]
    assert select_orientation(attempts, CALIBRATION) == expected


@pytest.mark.parametrize(
    ("claim_m", "unfiltered_probability", "local_probability", "expected"),
    [
        (30, 0.98, 0.98, ClaimOutcome.SUPPORTED),
        (80, 0.98, 0.98, ClaimOutcome.INCONCLUSIVE),
        (30, 0.8, 0.8, ClaimOutcome.INCONCLUSIVE),
        (500, 0.98, 0.01, ClaimOutcome.CONTRADICTED),
        (500, 0.8, 0.01, ClaimOutcome.INCONCLUSIVE),
        (5000, 0.98, None, ClaimOutcome.CONTRADICTED),
        (5000, 0.3, None, ClaimOutcome.NO_COVERAGE),
    ],
)
def test_claim_outcome(claim_m, unfiltered_probability, local_probability, expected):
    def make_result(east_m, probability):
        return probability and CandidateCluster([], PoseEstimate(*get_position(east_m), None), probability, radius_m=20)

    local = make_result(claim_m if claim_m > 100 else 0, local_probability)
    assert classify_claim(get_position(claim_m), make_result(0, unfiltered_probability), local) == expected


def test_fit_recovers_generating_weights():
    rng, samples = np.random.default_rng(0), []
    for probability, median_m in zip(rng.uniform(0.02, 0.98, 3000), rng.uniform(6, 25, 3000), strict=True):
        error_m = median_m * math.exp(0.4 * rng.logistic()) if rng.random() < probability else 900
        samples.append(
            CalibrationSample([make_evidence(make_cluster(probability, error_m, median_m))], get_position(0))
        )
    zero_weights = {"match_weights": {"logit": 0, "bias": 0}, "distance_weights": {"log_median": 0, "bias": 0}}
    fitted = fit_calibration(samples, [1] * 3000, CALIBRATION.model_copy(update=zero_weights), 0.1, 3000)
    assert fitted.match_weights == pytest.approx(CALIBRATION.match_weights, abs=0.12)
    assert fitted.distance_weights["log_median"] == pytest.approx(1, abs=0.15)
    assert fitted.distance_scale == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize(("bias_change", "expected_shift"), [(0, 0), (-2, -2), (5, 0.5)])
def test_released_calibration_migrates_as_bias_shift(bias_change, expected_shift):
    released = [2.048, 0.591, -0.788, 2.607, -0.292, -3.814, 13.145 + bias_change]  # What version 0.1 shipped.
    migrated = migrate_calibration({"right": released, "nearby": released, "queries": 40}, "dino")
    shipped = load_shipped_calibration().match_weights
    assert migrated.match_weights == pytest.approx(shipped | {"bias": shipped["bias"] + expected_shift}, abs=0.01)
    assert migrated.query_count == 40
