"""Classification of a ranked result: its clusters, probabilities, verdict and explanation."""

from dataclasses import dataclass, replace

from core.database.reader import DatabaseStats
from core.geo.geodesy import compute_distance_m
from core.localization.confidence.explanation import explain_result, suggest_next_step
from core.localization.confidence.features import collect_evidence
from core.localization.confidence.model import Calibration
from core.localization.confidence.verdict import MIN_AMBIGUOUS_PROBABILITY, assess_evidence, assess_unfiltered
from core.localization.reranking import cluster_points, get_ecef_points
from core.localization.result import CandidateCluster, LocalizationResult, Verdict
from core.matching.types import CLUSTER_RADIUS_M

MAX_CLUSTERS = 5


@dataclass(frozen=True)
class VerdictClassifier:
    calibration: Calibration
    stats: DatabaseStats

    def classify_result[ResultT: LocalizationResult](self, result: ResultT) -> ResultT:
        """Return `result` with the clusters, probabilities, verdict and reasons of its ranked shortlist.

        The first call, on the unfiltered search, fixes `evidence.unfiltered`. Later calls are measured against it.
        """
        ranks = {candidate.reference.view_id: index for index, candidate in enumerate(result.shortlist)}
        landmarks = [
            replace(
                landmark,
                candidate_indexes=[ranks[observation.reference.view_id] for observation in landmark.observations],
            )
            for landmark in result.landmarks
        ]
        result = replace(result, landmarks=landmarks)
        if not self.stats.has_positions:
            reason = "This database has no positions, so these are only its most similar pictures."
            return replace(result, verdict=Verdict.NOT_FOUND, reasons=[reason])
        groups = cluster_points(get_ecef_points(result.shortlist), MAX_CLUSTERS)
        evidence = collect_evidence(result, [group[0] for group in groups])
        assessments = assess_evidence(evidence, self.calibration)
        clusters = [
            CandidateCluster(group, cluster.estimate, assessment.match_probability, assessment.radius_m)
            for group, cluster, assessment in zip(groups, evidence.clusters, assessments, strict=True)
        ]
        clusters[1:] = [
            replace(cluster, is_ambiguous=cluster.probability >= MIN_AMBIGUOUS_PROBABILITY) for cluster in clusters[1:]
        ]
        overall = assess_unfiltered(evidence, self.calibration)
        unfiltered = CandidateCluster([], evidence.unfiltered.estimate, overall.match_probability, overall.radius_m)
        result = replace(result, evidence=evidence, clusters=clusters, unfiltered_cluster=unfiltered)
        result = replace(
            result, better_excluded_cluster=unfiltered if _is_better_cluster_excluded(result, overall.verdict) else None
        )
        if clusters:
            first, is_ambiguous = assessments[0], any(cluster.is_ambiguous for cluster in clusters)
            result = replace(
                result,
                estimate=clusters[0].estimate,
                verdict=first.verdict,
                confidence=first.confidence,
                match_probability=first.match_probability,
                radius_m=None if is_ambiguous or result.better_excluded_cluster else first.radius_m,
            )
        else:
            result = replace(result, estimate=None, verdict=Verdict.NOT_FOUND, radius_m=None)
            result = replace(result, confidence=None, match_probability=None)
        return replace(result, reasons=explain_result(result, self.stats), next_step=suggest_next_step(result))


def _is_better_cluster_excluded(result: LocalizationResult, unfiltered_verdict: Verdict) -> bool:
    if not (result.background_candidates and result.unfiltered_cluster) or unfiltered_verdict == Verdict.NOT_FOUND:
        return False
    if not result.clusters:
        return True
    first, best = result.clusters[0], result.unfiltered_cluster
    is_shown = any(c.reference.image_id == result.background_candidates[0].reference.image_id for c in result.shortlist)
    separation_m = compute_distance_m(first.estimate.lat, first.estimate.lon, best.estimate.lat, best.estimate.lon)
    is_elsewhere = bool(separation_m > CLUSTER_RADIUS_M)
    return not is_shown and best.probability > first.probability and (is_elsewhere or first.probability < 0.5)
