"""Calibration of the verdict on queries with ground-truth positions.

The verdict must also be correct for queries that the database does not cover, so each query is searched again in
subsets of the database. Held-out reference frames are no substitute for queries, because their neighbouring frames make
them far easier than real queries.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from core.common.errors import FileError, SightlineError
from core.common.progress import Progress, Task
from core.database.writer import DatabaseWriter, acquire_write_lock
from core.evaluation.calibration_fit import fit_calibration
from core.evaluation.calibration_samples import CalibrationSample, collect_sample
from core.geo.geodesy import geodetic_to_ecef
from core.imaging.transforms import ImageTransform, read_transformed_views
from core.localization.confidence.model import META_KEY, Calibration, load_shipped_calibration
from core.localization.localizer import Localizer
from core.localization.query_features import QueryFeatures
from core.localization.result import MATCH_RADIUS_M, Verdict
from core.matching.types import CLUSTER_RADIUS_M
from core.sources.record import ImageRecord

MIN_QUERY_COUNT = 30
HOLE_RADIUS_M, STREET_RADIUS_M = 50.0, 300.0
SMALL_DATABASE_SIZES = (3, 10, 29, 29, 80)
FOLD_COUNT = 3
PRIOR_STRENGTH = 10.0  # A few dozen queries cannot show a 1% error rate, so they move the shipped weights little.


class Scenario(StrEnum):
    COVERED = "covered"
    HOLE = "references within 50 m removed"
    ABSENT = "street removed"
    SMALL = "small database"
    SMALL_ABSENT = "small database of another street"


# The assumed frequency of each scenario, which the probabilities are calibrated for. The mean is 1.
SCENARIO_WEIGHTS = {
    Scenario.COVERED: 2.0,
    Scenario.HOLE: 0.5,
    Scenario.ABSENT: 1.25,
    Scenario.SMALL: 0.5,
    Scenario.SMALL_ABSENT: 0.75,
}


@dataclass
class VerdictCounts:
    query_count: int = 0
    confident_count: int = 0
    within_25_m_count: int = 0  # This count and the next include only confident results.
    within_100_m_count: int = 0
    not_found_count: int = 0

    def add_result(self, verdict: Verdict, error_m: float) -> None:
        is_confident = verdict == Verdict.CONFIDENT
        self.query_count += 1
        self.confident_count += is_confident
        self.within_25_m_count += is_confident and error_m <= MATCH_RADIUS_M
        self.within_100_m_count += is_confident and error_m <= CLUSTER_RADIUS_M
        self.not_found_count += verdict == Verdict.NOT_FOUND

    def to_json(self) -> dict[str, int]:
        return {
            "queries": self.query_count,
            "confident": self.confident_count,
            "within_25_m": self.within_25_m_count,
            "within_100_m": self.within_100_m_count,
            "not_found": self.not_found_count,
        }


def calibrate_database(localizer: Localizer, queries: Sequence[ImageRecord]) -> Task[dict[Scenario, VerdictCounts]]:
    """Store a calibration in the database, and return its cross-validated results."""
    prior = load_shipped_calibration()
    with acquire_write_lock(localizer.reader.path):
        samples = yield from _collect_samples(localizer, queries)
        if len(samples) < MIN_QUERY_COUNT:
            raise SightlineError(
                f"Calibration needs {MIN_QUERY_COUNT} readable queries with positions that are not in the database "
                f"themselves, and there are {len(samples)}."
            )
        store_calibration(localizer.reader.path, _fit_queries(samples, prior))
    counts = {scenario: VerdictCounts() for scenario in Scenario}
    for fold in np.array_split(np.arange(len(samples)), FOLD_COUNT):
        calibration = _fit_queries([*samples[: fold[0]], *samples[fold[-1] + 1 :]], prior)
        for index in fold:
            for scenario, sample in samples[index].items():
                assessment, error_m = sample.assess_with(calibration)
                counts[scenario].add_result(assessment.verdict, error_m)
    return {scenario: count for scenario, count in counts.items() if count.query_count}


def store_calibration(database: Path, calibration: Calibration | None) -> None:
    """Store `calibration`, or restore the shipped one if it is None. The caller must hold the write lock."""
    DatabaseWriter(database).set_meta(**{META_KEY: calibration and calibration.model_dump()})


def _fit_queries(queries: Sequence[dict[Scenario, CalibrationSample]], prior: Calibration) -> Calibration:
    samples = [sample for query in queries for sample in query.values()]
    weights = [SCENARIO_WEIGHTS[scenario] for query in queries for scenario in query]
    return fit_calibration(samples, weights, prior, PRIOR_STRENGTH, len(queries))


def _collect_samples(
    localizer: Localizer, queries: Sequence[ImageRecord]
) -> Task[list[dict[Scenario, CalibrationSample]]]:
    """Return each query's samples. Queries that cannot be read, or that are references themselves, are left out."""
    if not localizer.stats.has_positions:
        raise FileError(localizer.reader.path, "it has no positions, so there is no verdict to calibrate")
    indexed_keys = {(Path(row["image"]), row.get("frame")) for row in localizer.reader.iterate_images()}
    samples, rng = [], np.random.default_rng(0)
    for done, record in enumerate(queries):
        yield Progress("Searching with and without the right street", done, len(queries))
        if (record.image_path, record.frame) in indexed_keys or record.lat is None or record.lon is None:
            continue
        try:
            views = read_transformed_views(record.image_path, localizer.method.min_side, ImageTransform(), record.frame)
        except FileError:
            continue
        query, ground_truth = QueryFeatures(localizer.method, record.image_path, views), (record.lat, record.lon)
        subsets = _generate_subsets(localizer.view_table.points, geodetic_to_ecef(*ground_truth), rng)
        by_scenario = {scenario: collect_sample(localizer, query, ground_truth, rows) for scenario, rows in subsets}
        samples.append({scenario: sample for scenario, sample in by_scenario.items() if sample})
    return samples


def _generate_subsets(
    points: np.ndarray, true_point: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[Scenario, np.ndarray]]:
    """Yield for each scenario the rows of the (n, 3) `points` that stand for its database."""
    distances, size = np.linalg.norm(points - true_point, axis=1), rng.choice(SMALL_DATABASE_SIZES)
    distant_rows = np.flatnonzero(distances > STREET_RADIUS_M)
    yield Scenario.COVERED, np.arange(len(points))
    yield Scenario.HOLE, np.flatnonzero(distances > HOLE_RADIUS_M)
    yield Scenario.SMALL, np.sort(np.argsort(distances)[:size])
    if len(distant_rows):
        yield Scenario.ABSENT, distant_rows
        centre_distances = np.linalg.norm(points[distant_rows] - points[rng.choice(distant_rows)], axis=1)
        yield Scenario.SMALL_ABSENT, np.sort(distant_rows[np.argsort(centre_distances)[:size]])
