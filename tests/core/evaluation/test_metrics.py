"""Tests of the metrics against manually computed values."""

import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.evaluation.datasets import PlaceDataset
from core.evaluation.failure_analysis import FailureCategory, QueryEvaluation
from core.evaluation.metrics import (
    compute_average_precision,
    compute_ukb_score,
    estimate_mean,
    estimate_percentage,
    find_first_hit_rank,
)
from core.evaluation.protocols import Protocol
from core.geo.geodesy import EnuFrame
from core.sources.record import ImageRecord

FRAME = EnuFrame(35.66, 139.70)


def make_record_at_easting(metres):
    return ImageRecord(Path(f"{metres}.jpg"), *map(float, FRAME.to_geodetic([metres, 0])))


@pytest.mark.parametrize(
    ("ranking", "positives", "junk", "expected"),
    [
        ("axb", "ab", "", (1 + (1 / 2 + 2 / 3) / 2) / 2),  # 0.79167; the step rule gives 0.83333.
        ("ajxjb", "ab", "j", 0.79167),
        ("ab", "ab", "", 1),
        ("xa", "a", "", (0 + 1 / 2) / 2),
        ("xyab", "ab", "", ((0 + 1 / 3) / 2 + (1 / 3 + 2 / 4) / 2) / 2),
        ("ax", "ab", "", 1 / 2),  # A positive that is not retrieved still counts.
        ("xy", "a", "", 0),
    ],
)
def test_average_precision(ranking, positives, junk, expected):
    assert compute_average_precision(ranking, set(positives), set(junk)) == pytest.approx(expected, abs=1e-5)


@given(st.permutations("abcjkwxyz"))
def test_junk_never_changes_average_precision(ranking):
    without_junk = [name for name in ranking if name not in "jk"]
    assert (
        0
        < compute_average_precision(ranking, set("abc"), set("jk"))
        == compute_average_precision(without_junk, set("abc"), ())
        <= 1
    )


@pytest.mark.parametrize(("ranking", "expected"), [("abcd", 4), ("axbyc", 2), ("wxyza", 0), ("ab", 2)])
def test_ukb_score(ranking, expected):
    assert compute_ukb_score(ranking, set("abcd")) == expected


def test_first_hit_rank_includes_radius_boundary():
    assert [find_first_hit_rank([90, 25, 3], radius) for radius in (100, 25, 24.9, 2)] == [1, 2, 3, math.inf]


@pytest.mark.parametrize(("radius", "expected"), [(25, [25, 50, 75]), (50, [50, 75, 75]), (5, [0, 0, 25])])
def test_recall_at_any_radius(radius, expected):
    rankings = [[10], [40, 20], [*[300] * 4, 45, 300, 4], [300] * 20 + [0]]
    dataset = PlaceDataset([make_record_at_easting(0)], radius, Protocol.PITTSBURGH)
    scores = [
        dataset.score_ranking(dataset.queries[0], list(map(make_record_at_easting, ranking))) for ranking in rankings
    ]
    assert [dataset.summarize_metric(scores, metric).value for metric in ("R@1", "R@5", "R@20")] == expected


def test_tokyo_counts_each_panorama_once():
    ranking = [make_record_at_easting(100)] * 12 + [make_record_at_easting(200)] * 12 + [make_record_at_easting(10)]
    tokyo, pittsburgh = (
        PlaceDataset([make_record_at_easting(0)], 25, protocol) for protocol in (Protocol.TOKYO, Protocol.PITTSBURGH)
    )
    score = tokyo.score_ranking(tokyo.queries[0], ranking)
    assert (score["R@2"], score["R@3"]) == (False, True)
    assert not pittsburgh.score_ranking(pittsburgh.queries[0], ranking)["R@20"]


def test_wilson_intervals():
    assert estimate_percentage([1] * 8 + [0] * 2) == pytest.approx((80, 49.02, 94.33), abs=0.01)
    assert estimate_percentage([0] * 10) == pytest.approx((0, 0, 27.75), abs=0.01)


def test_bootstrap_interval_matches_standard_error():
    assert estimate_mean([0, 2] * 200) == pytest.approx((1, 1 - 1.96 / 20, 1 + 1.96 / 20), abs=0.01)


@pytest.mark.parametrize(
    ("first", "nearest", "nearest_verified", "on_landmark", "cause"),
    [
        (25, 5, 5, True, None),
        (30, 30, 30, False, FailureCategory.NO_COVERAGE),
        (50, 5, 5, False, FailureCategory.NEAR_MISS),
        (300, 5, 5, True, FailureCategory.SHARED_LANDMARK),
        (300, 5, 200, False, FailureCategory.RETRIEVAL_MISS),
        (300, 5, 5, False, FailureCategory.RERANKING_LOSS),
    ],
)
def test_classify_failure_returns_first_matching_category(first, nearest, nearest_verified, on_landmark, cause):
    outcome = QueryEvaluation(
        query_path=Path(),
        ground_truth=(1, 1),
        frame=None,
        verdict=None,
        estimated_position=None,
        error_m=first,
        verified_errors_m=[first],
        retrieval_errors_m=[first],
        nearest_reference_m=nearest,
        nearest_verified_m=nearest_verified,
        on_landmark=on_landmark,
        is_indexed=False,
        seconds=0,
    )
    assert outcome.classify_failure(25) == cause
