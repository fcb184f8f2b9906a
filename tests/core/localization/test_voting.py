"""Spatial voting and sequence smoothing, on candidates along a line."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from core.common.progress import run_task
from core.database.reader import ReferenceView
from core.geo.geodesy import EnuFrame, geodetic_to_ecef
from core.imaging.views import View
from core.localization.confidence.classifier import VerdictClassifier
from core.localization.confidence.model import Calibration
from core.localization.localizer import Localizer
from core.localization.reranking import assign_weights, cluster_points, get_ecef_points, rank_candidates
from core.localization.result import Candidate, FinalResult, MatchStats, Verdict
from core.localization.sequence import smooth_sequence
from core.matching.types import RankingMode

FRAME = EnuFrame(48, 9)
VIEWS = [View(Image.effect_noise((64, 64), 60).convert("RGB"))]


def make_candidate(east_m, verification_score=1.0, weight=0.0):
    reference = ReferenceView(
        east_m, east_m, str(east_m), *map(float, FRAME.to_geodetic([east_m, 0])), None, None, None, 0, 0, None
    )
    match_stats = MatchStats(50, 50, verification_score / 100, 100, 1.0, None, {"logit": verification_score})
    return Candidate(
        reference,
        0.1,
        verification_score=verification_score,
        weight=float(weight),
        single_query_weight=float(weight),
        match_stats=match_stats,
    )


def get_eastings(candidates):
    return [candidate.reference.view_id for candidate in candidates]


def test_neighbours_outvote_isolated_candidate():
    weights = {0: 0.28, 5: 0.25, 900: 0.32, 2000: 0.15}
    ranked = rank_candidates(
        [make_candidate(east_m, weight=weight) for east_m, weight in weights.items()], RankingMode.DEFAULT
    )
    assert get_eastings(ranked)[:2] == [0, 900]  # The second cluster precedes the first one's neighbour.


def test_weights_do_not_depend_on_other_filtered_candidates():
    background = [
        make_candidate(100 * index, verification_score) for index, verification_score in enumerate((1, 2, 3, 9))
    ]
    unfiltered = assign_weights(background)
    assert sum(candidate.weight for candidate in unfiltered) == pytest.approx(1)
    assert assign_weights(background[1:2], background)[0].weight == pytest.approx(unfiltered[1].weight)
    assert unfiltered[1].weight < 0.05


def test_clusters_group_candidates_within_100_m_of_leader():
    points = get_ecef_points([make_candidate(east_m) for east_m in (0, 150, 90, 180, 900)])
    assert cluster_points(points, 2) == [[0, 2], [1, 3]]


@pytest.fixture
def localizer():
    """Return a localizer without a database, whose match log odds are a candidate's verification score minus 4."""
    calibration = Calibration(
        match_weights={"logit": 1, "bias": -4}, distance_weights={"bias": 2}, distance_scale=0.4, query_count=0
    )
    stub = Localizer.__new__(Localizer)
    stub.classifier = VerdictClassifier(calibration, SimpleNamespace(has_positions=True, is_complete=True))
    stub.view_table = SimpleNamespace(
        points=geodetic_to_ecef(*FRAME.to_geodetic([[east_m, 0] for east_m in range(0, 9000, 30)]))
    )
    return stub


def smooth_shortlists(localizer, *shortlists):
    """Return the unsmoothed and smoothed results. A shortlist maps eastings to (verification score, weight)."""
    candidates = [[make_candidate(east_m, *values) for east_m, values in shortlist.items()] for shortlist in shortlists]
    unsmoothed = [
        localizer.rerank_result(
            FinalResult(Path(), shortlist=shortlist, views=VIEWS, view_features=[]), RankingMode.DEFAULT, [], 5
        )
        for shortlist in candidates
    ]
    return unsmoothed, run_task(smooth_sequence(localizer, unsmoothed))


def test_smoothing_corrects_outlier_without_making_it_confident(localizer):
    unsmoothed, smoothed = smooth_shortlists(localizer, {0: (9, 1)}, {5000: (4, 0.7), 12: (9, 0.3)}, {24: (9, 1)})
    assert [get_eastings(results[1].candidates)[0] for results in (unsmoothed, smoothed)] == [5000, 12]
    assert [result.verdict for result in smoothed] == [Verdict.CONFIDENT, Verdict.UNCERTAIN, Verdict.CONFIDENT]


def test_smoothing_keeps_position_of_confident_result(localizer):
    _, smoothed = smooth_shortlists(
        localizer, {0: (9, 1)}, {10: (9, 1)}, {5000: (9, 0.9), 20: (3, 0.1)}, {30: (9, 1)}, {40: (9, 1)}
    )
    assert (get_eastings(smoothed[2].candidates)[0], smoothed[2].verdict) == (5000, Verdict.CONFIDENT)


def test_smoothing_of_sparse_sequence_keeps_order_within_cluster(localizer):
    _, smoothed = smooth_shortlists(
        localizer, {120: (9, 1)}, {200: (9, 1)}, {330: (5, 0.52), 290: (5, 0.48)}, {270: (9, 1)}
    )
    assert get_eastings(smoothed[2].candidates)[0] == 330


def test_smoothing_leaves_unrelated_queries_unchanged(localizer):
    unsmoothed, smoothed = smooth_shortlists(
        localizer, {0: (5, 1)}, {3000: (5, 0.6), 7000: (5, 0.4)}, {5000: (5, 1)}, {8500: (5, 1)}
    )
    assert all(
        smoothed_result is unsmoothed_result
        for smoothed_result, unsmoothed_result in zip(smoothed, unsmoothed, strict=True)
    )
