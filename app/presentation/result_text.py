"""Text about a localization result, shared by the window, the terminal and the HTML report."""

from collections.abc import Iterator
from pathlib import Path

from core.common import formatting
from core.database.reader import ReferenceView
from core.geo.geodesy import compute_distance_m
from core.localization.navigation import GroundTruthReport
from core.localization.query_options import QueryOptions, SearchFilter
from core.localization.result import (
    Candidate,
    CandidateCluster,
    ClaimOutcome,
    ClaimSource,
    Landmark,
    LandmarkObservation,
    LocalizationResult,
    PartialResult,
    PositionClaim,
    Verdict,
)
from core.matching.types import RankingMode

Point = tuple[float, float]

VERDICT_ROLES = {Verdict.CONFIDENT: "good", Verdict.UNCERTAIN: "warning", Verdict.NOT_FOUND: "bad"}
CLAIM_ROLES = {
    ClaimOutcome.SUPPORTED: "good",
    ClaimOutcome.CONTRADICTED: "bad",
    ClaimOutcome.INCONCLUSIVE: "warning",
    ClaimOutcome.NO_COVERAGE: "muted",
}
RANKING_LABELS = {
    RankingMode.DEFAULT: "All the evidence",
    RankingMode.GLOBAL_DESCRIPTOR: "Signature",
    RankingMode.INLIERS: "Inlier count",
    RankingMode.ATTENTION: "Inlier attention",
}


def format_precision(result: LocalizationResult) -> str:
    """Return the match probability, the position's uncertainty radius and the heading, where each is known."""
    position, probability = result.position, result.match_probability
    return formatting.join_parts(
        None if probability is None else f"{formatting.format_probability(probability)} likely the place",
        f"camera within {result.radius_m:.0f} m" if position and result.radius_m else None,
        f"facing {formatting.format_heading(position.heading)}" if position and position.heading is not None else None,
    )


def format_best_estimate(result: LocalizationResult) -> str | None:
    """Return a sentence with the best estimate of a result that is not found, or None for any other result."""
    if result.position or not (estimate := result.estimate) or result.match_probability is None:
        return None
    probability = formatting.format_probability(result.match_probability)
    return f"The best guess, {formatting.format_coordinates(estimate.lat, estimate.lon)}, is {probability} likely."


def format_claim(claim: PositionClaim) -> str:
    """Return the outcome of a claim test with its evidence, in one or two sentences."""
    subject = "The photo's own GPS" if claim.source == ClaimSource.GPS else "The claimed position"
    distance = formatting.format_distance(claim.distance_m)
    if claim.candidate and claim.probability is not None:
        evidence = (
            f"The best of {formatting.format_count(claim.reference_count, 'reference')} there has "
            f"{formatting.format_count(claim.candidate.inlier_count or 0, 'inlier')} and is "
            f"{formatting.format_probability(claim.probability)} likely the place."
        )
    else:
        evidence = f"The nearest reference is {formatting.format_distance(claim.nearest_reference_m)} from it."
    return {
        ClaimOutcome.SUPPORTED: f"{subject} is supported. {evidence}",
        ClaimOutcome.CONTRADICTED: f"{subject} is contradicted: the photo matches a place {distance} away. {evidence}",
        ClaimOutcome.INCONCLUSIVE: f"{subject} is neither supported nor contradicted. {evidence}",
        ClaimOutcome.NO_COVERAGE: f"{subject} cannot be tested, as the database has no coverage there. {evidence}",
    }[claim.outcome]


def format_overridden_result(result: LocalizationResult, manual_position: Point) -> str:
    """Return a sentence on the position of `result`, for display beside the analyst's `manual_position`."""
    if not (position := result.position):
        return "The search did not find the place."
    distance = format_distance_between(manual_position, (position.lat, position.lon))
    return f"The search is {result.verdict.label.lower()} of a spot {distance} away: {format_precision(result)}"


def format_distance_between(first: Point, second: Point) -> str:
    return formatting.format_distance(float(compute_distance_m(*first, *second)))


def format_candidate_status(
    result: LocalizationResult | PartialResult, candidate: Candidate, ground_truth: Point | None
) -> str:
    """Return the distance of `candidate` from `ground_truth`, or its relation to the first candidate without one."""
    best = result.candidates[0]
    if not (candidate.position and best.position):
        return format_reference_name(candidate.reference)
    if ground_truth:
        return f"{format_distance_between(candidate.position, ground_truth)} from the truth"
    if candidate is best:
        is_not_found = isinstance(result, LocalizationResult) and result.verdict == Verdict.NOT_FOUND
        return "Most similar" if is_not_found else "Best match"
    distance = format_distance_between(candidate.position, best.position)
    if isinstance(result, PartialResult):
        return f"{distance} away"
    if cluster := get_ambiguous_cluster(result, candidate):
        return f"Rival ({formatting.format_probability(cluster.probability)}), {distance} away"
    is_same_cluster = result.clusters and any(
        result.shortlist[index] is candidate for index in result.clusters[0].candidate_indexes
    )
    return f"Same place, {distance} away" if is_same_cluster else f"{distance} away"


def get_ambiguous_cluster(result: LocalizationResult | PartialResult, candidate: Candidate) -> CandidateCluster | None:
    """Return the ambiguous cluster whose best member is `candidate`, if any."""
    if isinstance(result, PartialResult):
        return None
    ambiguous_clusters = (
        cluster for cluster in result.clusters if cluster.is_ambiguous and result.verdict != Verdict.NOT_FOUND
    )
    return next(
        (cluster for cluster in ambiguous_clusters if result.shortlist[cluster.candidate_indexes[0]] is candidate), None
    )


def format_reference_name(reference: ReferenceView) -> str:
    return formatting.format_frame_name(Path(reference.image_path).name, reference.frame)


def format_attribution(reference: ReferenceView) -> str:
    """Return the capture date, attribution and name of `reference`."""
    return formatting.join_parts(
        formatting.format_date(reference.date), reference.attribution, format_reference_name(reference)
    )


def format_landmark(landmark: Landmark) -> str:
    text = f"{len(landmark.observations)} candidates, some far apart, show one landmark."
    if landmark.position:
        text += f" Their sight lines cross at {formatting.format_coordinates(*landmark.position)}."
    return text


def format_observation(
    result: LocalizationResult, observation: LandmarkObservation, index: int, ground_truth: Point | None
) -> str:
    """Return a two-line caption for `observation`, whose candidate is at `index` in the shortlist."""
    origin, position = ground_truth or result.shortlist[0].position, result.shortlist[index].position
    assert origin and position
    distance = (
        f"{format_distance_between(position, origin)} from {'the truth' if ground_truth else '#1'}"
        if index or ground_truth
        else ""
    )
    return f"#{index + 1}  {distance}\n{observation.score_share:.0%} of its score"


def format_ground_truth(report: GroundTruthReport) -> list[str]:
    """Return sentences on the position error and on the rank of the first correct reference."""
    lines = (
        []
        if report.error_m is None
        else [f"The best guess is {formatting.format_distance(report.error_m)} from the truth."]
    )
    if report.retrieval_rank is None:
        nearest = (
            ""
            if report.nearest_reference_m is None
            else f"; the nearest is {formatting.format_distance(report.nearest_reference_m)} away"
        )
        return [*lines, f"No reference lies within 25 m of it{nearest}."]
    verified_rank = f"ranks {report.rank}" if report.rank else "missed the shortlist"
    retrieval_rank = f" ({report.retrieval_rank:,} by signature)" if report.retrieval_rank else ""
    return [*lines, f"The right reference {verified_rank}{retrieval_rank}."]


def format_result_change(before: LocalizationResult, after: LocalizationResult) -> str:
    """Return a sentence on how the position and the verdict differ between `before` and `after`."""
    old, new = before.estimate, after.estimate
    movement = "changed"
    if old and new:
        distance_m = float(compute_distance_m(old.lat, old.lon, new.lat, new.lon))
        movement = f"moved {formatting.format_distance(distance_m)}" if distance_m > 0.5 else "stayed put"
    verdicts = [result.verdict.label.lower() for result in (before, after)]
    verdict = f"is still {verdicts[0]}" if len(set(verdicts)) == 1 else f"went from {' to '.join(verdicts)}"
    return f"The answer {movement} and {verdict}."


def format_search_filter(search_filter: SearchFilter) -> Iterator[str]:
    """Yield a phrase for each constraint of `search_filter`."""
    if search_filter.bbox:
        yield f"an area of {search_filter.bbox.area_km2:,.2f} km²"
    if search_filter.near:
        radius = formatting.format_distance(search_filter.radius_m)
        yield f"within {radius} of {formatting.format_coordinates(*search_filter.near)}"
    if search_filter.since:
        yield f"since {search_filter.since:%Y-%m-%d}"
    if search_filter.until:
        yield f"until {search_filter.until:%Y-%m-%d}"


def format_transform(options: QueryOptions) -> list[str]:
    """Return a phrase for each modification of the query image in `options`."""
    transform = options.transform
    phrases = {
        "cropped": transform.crop,
        "parts painted out": transform.strokes or transform.masked_regions,
        "mirrored": transform.mirror,
        f"turned {transform.degrees % 360:g}°": transform.degrees % 360,
        "shared landmarks ignored": options.ignore_landmarks,
    }
    return [phrase for phrase, is_applied in phrases.items() if is_applied]
