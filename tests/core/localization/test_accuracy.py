"""Lower bounds on the default method's recall and verdict precision, on held-out queries."""

from itertools import compress

import numpy as np
import pytest

from core.common.progress import run_task
from core.geo.geodesy import compute_distance_m, compute_pairwise_distances, geodetic_to_ecef
from core.imaging.transforms import ImageTransform, read_transformed_views
from core.indexing.build import build_database
from core.localization.batch import smooth_batch, strip_images
from core.localization.localizer import load_localizer
from core.localization.query_features import QueryFeatures
from core.localization.query_options import QueryOptions
from core.localization.result import Verdict
from tests.support.real_datasets import (
    list_gardens_point_rows,
    read_manifest_rows,
    split_gardens_point_queries,
    split_london_queries,
    write_manifest,
)


@pytest.fixture(scope="module")
def london(shared_data, device_config, tmp_path_factory):
    """Only the references of the held-out streets, which halves the time."""
    path = tmp_path_factory.mktemp("london") / "london.sightline"
    rows = read_manifest_rows(shared_data / "london/database.csv")
    points = [
        geodetic_to_ecef(*np.array([row[1:3] for row in split_rows]).T)
        for split_rows in (rows, split_london_queries()["held-out"])
    ]
    nearby_rows = compress(rows, compute_pairwise_distances(*points).min(1) < 100)
    run_task(build_database(path, [write_manifest(path.with_suffix(".csv"), nearby_rows)], device_config))
    return run_task(load_localizer(path, device_config))


@pytest.fixture(scope="module")
def searches(london):
    """Return for each query its position, its result, and its verdicts without its street: unfiltered and filtered."""
    searches_by_query = []
    for file, lat, lon, _ in split_london_queries()["held-out"][::3]:
        query = QueryFeatures(
            london.method, file, read_transformed_views(file, london.method.min_side, ImageTransform())
        )
        result = run_task(london.localize_query(query, 10, QueryOptions(auto_orient=False)))
        distant_rows = np.flatnonzero(
            np.linalg.norm(london.view_table.points - geodetic_to_ecef(lat, lon), axis=1) > 300
        )
        absent = run_task(london.search_unfiltered(query, 1, distant_rows))
        nearby_rows = distant_rows[
            london.view_table.compute_distances(absent.shortlist[0].position, distant_rows) <= 40
        ]
        filtered = run_task(london.filter_result(query, absent, 1, nearby_rows))
        assert filtered.match_probability <= absent.match_probability
        searches_by_query.append(((lat, lon), strip_images(result), (absent.verdict, filtered.verdict)))
    return searches_by_query


def compute_recall(results, ground_truths):
    return 100 * np.mean(
        [
            compute_distance_m(*result.candidates[0].position, *ground_truth) <= 25
            for result, ground_truth in zip(results, ground_truths, strict=True)
        ]
    )


def test_london_recall_with_and_without_sequence_smoothing(london, searches):
    ground_truths, results, _ = zip(*searches, strict=True)
    assert compute_recall(results, ground_truths) >= 54
    assert (
        compute_recall(run_task(smooth_batch(london, results)), ground_truths)
        >= compute_recall(results, ground_truths) + 3
    )


def test_confident_results_are_correct_and_absent_streets_are_not_confident(searches):
    confident = [
        (result.position, ground_truth) for ground_truth, result, _ in searches if result.verdict == Verdict.CONFIDENT
    ]
    errors = np.array(
        [compute_distance_m(position.lat, position.lon, *ground_truth) for position, ground_truth in confident]
    )
    assert len(errors) >= 0.2 * len(searches)
    assert np.mean(errors <= 25) >= 0.9
    assert errors.max() <= 100
    assert np.mean([Verdict.CONFIDENT in verdicts for *_, verdicts in searches]) <= 0.02


def test_indoor_queries_are_not_found(london, shared_data):
    files = sorted((shared_data / "ukbench").glob("*.jpg"))[::20]
    assert {run_task(london.localize_image(file)).verdict for file in files} == {Verdict.NOT_FOUND}


def test_gardens_point_recall_of_night_queries_on_day_references(shared_data, device_config, tmp_path):
    manifest = write_manifest(tmp_path / "day.csv", list_gardens_point_rows("day_left")[95:])
    run_task(build_database(tmp_path / "day.db", [manifest], device_config))
    localizer = run_task(load_localizer(tmp_path / "day.db", device_config))
    rows = split_gardens_point_queries()["held-out"][::2]
    assert (
        compute_recall([run_task(localizer.localize_image(row[0])) for row in rows], [row[1:3] for row in rows]) >= 82
    )
