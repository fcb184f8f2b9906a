"""Serialization of a localization result as the JSON values that `locate --json` prints."""

from typing import Any

import numpy as np

from core.localization.result import (
    Candidate,
    CandidateCluster,
    ClaimSource,
    Landmark,
    LocalizationResult,
    PositionClaim,
)


def serialize_result(result: LocalizationResult) -> dict[str, Any]:
    position, listed_count = result.position, len(result.candidates)
    return {
        "photo": str(result.query_path),
        **({} if result.frame is None else {"frame": result.frame}),
        "lat": position and position.lat,
        "lon": position and position.lon,
        "heading": position and position.heading,
        "radius_m": position and result.radius_m,
        "verdict": result.verdict,
        "confidence": result.confidence,
        "match_probability": result.match_probability,
        "reasons": result.reasons,
        "next_step": result.next_step,
        "best_estimate": _serialize_cluster(result.clusters[0], listed_count) if result.clusters else None,
        "rivals": [_serialize_cluster(cluster, listed_count) for cluster in result.clusters if cluster.is_ambiguous],
        "outside_filter": result.better_excluded_cluster and _serialize_cluster(result.better_excluded_cluster, 0),
        "orientation": {"mirrored": result.orientation.mirror, "rotation": result.orientation.degrees},
        "claim": _serialize_claim(result.claims[0]) if result.claims else None,
        "gps_claim": next((_serialize_claim(c) for c in result.claims if c.source == ClaimSource.GPS), None),
        "candidates": list(map(_serialize_candidate, result.candidates)),
        "shared_landmarks": [_serialize_landmark(landmark, listed_count) for landmark in result.landmarks],
        "seconds": result.seconds,
    }


def get_pixel_box(landmark: Landmark) -> list[int]:
    """Return the landmark's [x1, y1, x2, y2] in pixels of the upright original image, before any transform."""
    return np.round(np.array(landmark.region.box) * (landmark.source_size * 2)).astype(int).tolist()


def _serialize_candidate(candidate: Candidate) -> dict[str, Any]:
    return {
        "image": candidate.reference.image_path,
        "frame": candidate.reference.frame,
        "lat": candidate.reference.lat,
        "lon": candidate.reference.lon,
        "heading": candidate.reference.heading,
        "score": candidate.score,
        "similarity": candidate.similarity,
        "inliers": candidate.inlier_count,
    }


def _serialize_cluster(cluster: CandidateCluster, listed_count: int) -> dict[str, Any]:
    return {
        "lat": cluster.estimate.lat,
        "lon": cluster.estimate.lon,
        "heading": cluster.estimate.heading,
        "radius_m": cluster.radius_m,
        "match_probability": cluster.probability,
        "candidates": [index for index in cluster.candidate_indexes if index < listed_count],
    }


def _serialize_claim(claim: PositionClaim) -> dict[str, Any]:
    return {
        "lat": claim.lat,
        "lon": claim.lon,
        "source": claim.source,
        "outcome": claim.outcome,
        "distance_m": claim.distance_m,
        "nearest_reference_m": claim.nearest_reference_m,
        "references": claim.reference_count,
        "match_probability": claim.probability,
        "candidate": claim.candidate and _serialize_candidate(claim.candidate),
    }


def _serialize_landmark(landmark: Landmark, listed_count: int) -> dict[str, Any]:
    lat, lon = landmark.position or (None, None)
    return {
        "box": get_pixel_box(landmark),
        "view": landmark.region.view_index,
        "candidates": sorted(index for index in landmark.candidate_indexes if index < listed_count),
        "lat": lat,
        "lon": lon,
    }
