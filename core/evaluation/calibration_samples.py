"""The evidence of a labelled search, stored so that any calibration can assess it as `locate` would."""

from dataclasses import dataclass

import numpy as np

from core.common.progress import Task, run_task
from core.geo.geodesy import compute_distance_m
from core.localization.confidence.model import Calibration
from core.localization.confidence.verdict import ClusterAssessment, assess_evidence, select_orientation
from core.localization.localizer import Localizer
from core.localization.query_features import QueryFeatures
from core.localization.result import ClusterEvidence, QueryEvidence


@dataclass(frozen=True)
class CalibrationSample:
    attempts: list[QueryEvidence]  # One per orientation that was searched, the given one first.
    ground_truth: tuple[float, float]

    def measure_error(self, cluster: ClusterEvidence) -> float:
        return float(compute_distance_m(cluster.estimate.lat, cluster.estimate.lon, *self.ground_truth))

    def assess_with(self, calibration: Calibration) -> tuple[ClusterAssessment, float]:
        """Return the assessment of the cluster that `locate` would report, and its error in metres."""
        evidence = self.attempts[select_orientation(self.attempts, calibration)]
        return assess_evidence(evidence, calibration)[0], self.measure_error(evidence.clusters[0])


def collect_sample(
    localizer: Localizer, query: QueryFeatures, ground_truth: tuple[float, float], rows: np.ndarray
) -> CalibrationSample | None:
    """Return the evidence for `query` in a database of only `rows`, or None if there are no intact ones."""

    def search_orientations() -> Task[CalibrationSample | None]:
        if not len(intact_rows := localizer.index.drop_excluded_rows(rows)):
            return None
        results = [(yield from localizer.search_unfiltered(query, 1, intact_rows))]
        results += [result for _, result in (yield from localizer.search_orientations(query, 1, intact_rows))]
        return CalibrationSample([result.evidence for result in results if result.evidence], ground_truth)

    return run_task(localizer.view_store.retry_without_damaged_views(search_orientations))
