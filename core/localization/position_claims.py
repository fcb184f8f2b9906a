"""Testing a claimed position against the result of an unfiltered search."""

from contextlib import suppress
from pathlib import Path

from core.common.errors import FileError
from core.geo.coordinates import get_position_error
from core.geo.geodesy import compute_distance_m
from core.localization.confidence.verdict import classify_probability
from core.localization.result import CandidateCluster, ClaimOutcome, Verdict
from core.matching.types import CLUSTER_RADIUS_M
from core.sources.exif import read_metadata

CLAIM_TOLERANCE_M = 25.0  # The claim's own error: a phone's GPS between buildings, or a click on a map.


def classify_claim(
    position: tuple[float, float], unfiltered: CandidateCluster, local: CandidateCluster | None
) -> ClaimOutcome:
    """Return the outcome for a claimed (latitude, longitude) `position`.

    `unfiltered` is the first cluster in the whole database. `local` is the first cluster among the references within
    100 m of `position`, also assessed against the whole database, or None if there are no such references.
    """
    for cluster in filter(None, (unfiltered, local)):
        is_near = measure_claim_distance(position, cluster) <= min(
            cluster.radius_m + CLAIM_TOLERANCE_M, CLUSTER_RADIUS_M
        )
        if is_near and classify_probability(cluster.probability) == Verdict.CONFIDENT:
            return ClaimOutcome.SUPPORTED
    is_far = measure_claim_distance(position, unfiltered) > CLUSTER_RADIUS_M + CLAIM_TOLERANCE_M
    is_local_found = local is not None and local.probability > 0.5
    if classify_probability(unfiltered.probability) == Verdict.CONFIDENT and is_far and not is_local_found:
        return ClaimOutcome.CONTRADICTED
    return ClaimOutcome.INCONCLUSIVE if local else ClaimOutcome.NO_COVERAGE


def measure_claim_distance(position: tuple[float, float], cluster: CandidateCluster) -> float:
    return float(compute_distance_m(*position, cluster.estimate.lat, cluster.estimate.lon))


def read_gps_position(path: Path) -> tuple[float, float] | None:
    """Return the position that an image's own metadata states, if any."""
    with suppress(FileError):
        record = read_metadata(path)
        if record.lat is not None and record.lon is not None and not get_position_error(record.lat, record.lon):
            return record.lat, record.lon
    return None
