"""Recall@N, position error and failure categories over queries with ground-truth positions."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from core.common.errors import FileError, SightlineError
from core.common.progress import Progress, Task
from core.evaluation.datasets import PlaceDataset, Query
from core.evaluation.failure_analysis import FailureCategory, QueryEvaluation
from core.evaluation.metrics import MetricInterval, estimate_percentage, find_first_hit_rank
from core.evaluation.protocols import CURVE_RANKS
from core.evaluation.rankings import Ranker
from core.geo.geodesy import compute_distance_m
from core.localization.localizer import Localizer
from core.localization.result import Verdict
from core.sources.record import SkippedImage


class VerdictAccuracy(NamedTuple):
    query_count: int
    correct_count: int  # The queries whose estimated position is within the radius.


@dataclass(frozen=True)
class Evaluation:
    query_evaluations: list[QueryEvaluation]
    skipped: list[SkippedImage]

    def compute_recall_curve(self, radius_m: float, *, verified: bool = True) -> list[MetricInterval]:
        """Return Recall@N within `radius_m` for each N in `CURVE_RANKS`, after or before verification."""
        ranks = np.array(
            [
                find_first_hit_rank(query.verified_errors_m if verified else query.retrieval_errors_m, radius_m)
                for query in self.query_evaluations
            ]
        )
        return [estimate_percentage(ranks <= rank) for rank in CURVE_RANKS]

    def group_failures(self, radius_m: float) -> dict[FailureCategory, list[QueryEvaluation]]:
        return {
            cause: [query for query in self.query_evaluations if query.classify_failure(radius_m) == cause]
            for cause in FailureCategory
        }

    def count_verdicts(self, radius_m: float) -> dict[Verdict, VerdictAccuracy]:
        errors = {
            verdict: [query.error_m for query in self.query_evaluations if query.verdict == verdict]
            for verdict in Verdict
        }
        return {
            verdict: VerdictAccuracy(len(errors_m), sum(error_m <= radius_m for error_m in errors_m))
            for verdict, errors_m in errors.items()
        }

    @property
    def median_error_m(self) -> float | None:
        """The median position error, or None if most queries have no estimate."""
        median = float(np.median([query.error_m for query in self.query_evaluations]))
        return median if np.isfinite(median) else None

    @property
    def indexed_query_count(self) -> int:
        """The number of queries that retrieved their own file, which inflates recall."""
        return sum(query.is_indexed for query in self.query_evaluations)

    @property
    def median_seconds(self) -> float:
        return float(np.median([query.seconds for query in self.query_evaluations]))


def evaluate_recall(localizer: Localizer, dataset: PlaceDataset) -> Task[Evaluation]:
    """Return the evaluation of all queries. After the first query, each progress report has the partial evaluation."""
    if np.isnan(localizer.view_table.lat).all():
        raise FileError(localizer.reader.path, "it has no positions, so recall within a radius cannot be measured")
    ranker = Ranker(localizer, dataset.depth)
    query_evaluations: list[QueryEvaluation] = []
    skipped = list(dataset.skipped)
    for done, query in enumerate(dataset.queries):
        partial_evaluation = Evaluation(query_evaluations.copy(), skipped.copy()) if query_evaluations else None
        yield Progress("Locating the queries", done, len(dataset.queries), partial_evaluation)
        try:
            query_evaluations.append(_evaluate_query(localizer, ranker, dataset, query))
        except FileError as error:
            if error.path != query.record.image_path:
                raise
            skipped.append(SkippedImage(query.record.image_path, error.cause))
    if not query_evaluations:
        raise SightlineError(f"No query could be read. {skipped[-1].image_path}: {skipped[-1].reason}")
    return Evaluation(query_evaluations, skipped)


def _evaluate_query(localizer: Localizer, ranker: Ranker, dataset: PlaceDataset, query: Query) -> QueryEvaluation:
    start = time.perf_counter()
    result, retrieved, verified = ranker.rank_references(query)
    seconds = time.perf_counter() - start
    lat, lon = np.array([query.record.lat, query.record.lon], float).tolist()
    estimated_position = (result.estimate.lat, result.estimate.lon) if result.estimate else None
    shortlist = np.array([(c.reference.lat, c.reference.lon) for c in result.shortlist], float)
    shortlist_lat, shortlist_lon = shortlist.reshape(-1, 2).T
    return QueryEvaluation(
        query_path=query.record.image_path,
        frame=query.record.frame,
        ground_truth=(lat, lon),
        estimated_position=estimated_position,
        error_m=dataset.measure_position_error(query, result),
        verdict=result.verdict,
        verified_errors_m=dataset.measure_ranking_errors(query, verified).tolist(),
        retrieval_errors_m=dataset.measure_ranking_errors(query, retrieved).tolist(),
        nearest_reference_m=float(np.nanmin(localizer.view_table.compute_distances((lat, lon)))),
        nearest_verified_m=float(
            np.fmin.reduce(compute_distance_m(shortlist_lat, shortlist_lon, lat, lon), initial=np.inf)
        ),
        on_landmark=any(0 in landmark.candidate_indexes for landmark in result.landmarks),
        is_indexed=any(
            Path(candidate.reference.image_path) == query.record.image_path for candidate in result.candidates
        ),
        seconds=seconds,
    )
