"""Matching of small query patches against each candidate, with a separate translation and scale per patch.

A candidate's global transform may fit another part of the image, so its inliers cannot be used for this.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.matching.types import Matches

PATCH_FEATURE_COUNT = 16  # Features around a seed, from all levels.
SEED_COUNT = 24
COMMON_QUANTILE = 0.15  # A landmark may be in most of the shortlist. Sky and road are in all of it.
TOLERANCE = 0.045
GROWTH_SHARE, GROWTH_STEPS, ADJACENCY_DISTANCE = 0.6, 8, 0.055


@dataclass(frozen=True)
class PatchMatches:
    points: np.ndarray  # (features, 2) in the query.
    similarity_margin: np.ndarray  # (candidates, features) similarity above the background's.
    feature_indexes: np.ndarray  # (seeds, PATCH_FEATURE_COUNT)
    agreement: np.ndarray  # (candidates, seeds, PATCH_FEATURE_COUNT)
    quality: np.ndarray  # (candidates, seeds)
    scale_ratio: np.ndarray  # (candidates, seeds)
    centres: np.ndarray  # (candidates, seeds, 2) x, y fractions of each candidate's view.

    def grow_region(self, seed: int, supporting: list[int]) -> np.ndarray:
        """Return the features connected to patch `seed` that the `supporting` candidates match nearly as well as it."""
        consensus = np.median(self.agreement[supporting, seed], axis=0)
        core = self.feature_indexes[seed][consensus >= 0.5 * consensus.max()]
        median_margins = np.median(self.similarity_margin[supporting], axis=0)
        similar = np.union1d(core, np.flatnonzero(median_margins > GROWTH_SHARE * np.median(median_margins[core])))
        is_adjacent = np.linalg.norm(self.points[similar, None] - self.points[similar], axis=2) < ADJACENCY_DISTANCE
        inside = np.isin(similar, core)
        for _ in range(GROWTH_STEPS):
            inside = is_adjacent[inside].any(0)
        return similar[inside]


def match_patches(matches: Sequence[Matches], background: Sequence[Matches], aspect: float) -> PatchMatches:
    """Return the patch matches of each of `matches`, for a query view whose width / height is `aspect`.

    `background` has every verified view, whereas `matches` has only the best view of each panorama.
    """
    sides = np.array([aspect**0.5, aspect**-0.5], np.float32)
    source, attention = matches[0].query_points * sides, matches[0].attention
    similarity = np.stack([view_matches.similarity for view_matches in matches])
    ordered = np.sort([view_matches.similarity for view_matches in background], axis=0)
    baseline = ordered[int(COMMON_QUANTILE * len(background))]
    margins = np.maximum(similarity - baseline, 0) * np.minimum(attention, 1)
    seeds = np.argsort((baseline - ordered[-8:].mean(0)) * np.minimum(attention, 1) * attention**0.5)[:SEED_COUNT]
    features = np.argsort(np.linalg.norm(source[seeds, None] - source, axis=2), axis=1)[:, :PATCH_FEATURE_COUNT]

    # Points are complex numbers from here on.
    query_points = source[features].view(np.complex64)[..., 0]
    reference_points = (np.stack([view_matches.reference_points for view_matches in matches]) * sides).view(
        np.complex64
    )[..., 0][:, features]
    median_point = (
        np.sort(reference_points.real)[..., PATCH_FEATURE_COUNT // 2, None]
        + 1j * np.sort(reference_points.imag)[..., PATCH_FEATURE_COUNT // 2, None]
    )
    patch_margins, agreement = margins[:, features], _compute_gaussian_weights((reference_points - median_point) / 4)
    for _ in range(3):
        weights = patch_margins * agreement + 1e-9
        weights /= weights.sum(2, keepdims=True)
        query_centroid, reference_centroid = (
            (weights * points).sum(2, keepdims=True) for points in (query_points, reference_points)
        )
        query_offsets, reference_offsets = query_points - query_centroid, reference_points - reference_centroid
        scale_ratio = (weights * (reference_offsets * query_offsets.conj()).real).sum(2) / (
            (weights * np.abs(query_offsets) ** 2).sum(2) + 1e-9
        )
        scale_ratio = scale_ratio.clip(0.5, 2.5)
        agreement = _compute_gaussian_weights(reference_offsets - scale_ratio[..., None] * query_offsets)
    centres = np.concatenate([reference_centroid.real, reference_centroid.imag], 2) / sides
    return PatchMatches(
        source, margins, features, patch_margins * agreement, (patch_margins * agreement).mean(2), scale_ratio, centres
    )


def _compute_gaussian_weights(errors: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum((errors.real**2 + errors.imag**2) / TOLERANCE**2, 30))
