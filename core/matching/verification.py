"""Geometric verification: matching a query's local features to each shortlisted view under one affine transform."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from core.features.types import LocalFeatures, LocalFeatureSet
from core.geo.geodesy import compute_pairwise_distances
from core.matching.nearest_neighbors import NearestNeighborMatcher
from core.matching.ransac import Sampling, compute_residuals, compute_scale_ratios, fit_affine
from core.matching.types import CLUSTER_RADIUS_M, Matches, RankingMode

MIN_BACKGROUND_CANDIDATES = 15
PADDING_SIMILARITY = 0.45  # The chance-level similarity that pads a shortlist to MIN_BACKGROUND_CANDIDATES.
BACKGROUND_RANK = 25  # A feature's background similarity is that at this rank among the candidates, or their median.
LEVEL_WEIGHT = 0.8
MARGIN_SATURATION = 0.1  # A match's weight saturates at this margin, so that one object cannot outweigh the scene.
NON_MUTUAL_WEIGHT = 0.3  # Repetitive structures such as windows are rarely mutual neighbors, but are still informative.
MIN_INLIER_MARGIN = 0.04
MIN_INLIER_ATTENTION = 0.8
# A match is fixed in the frame if it is this similar and this close to the query feature's own position.
MIN_FIXED_SIMILARITY, MAX_FIXED_OFFSET = 0.75, 0.03
MAX_FIXED_FRACTION = 0.4  # Of the features. A candidate with more is a copy of the query, not a shared overlay.
# On the image's border, any match that has not moved is taken for part of the camera: a mount, a logo, vignetting.
BORDER_WIDTH, MAX_BORDER_OFFSET = 0.06, 0.06


@dataclass(frozen=True)
class VerificationConfig:
    """How a retrieval method's shortlist is verified and ranked."""

    shortlist_size: int = 50
    tolerance: float = 0.068  # The inlier threshold, in geometric mean sides of the image: 20 px at 440 patches.
    sampling: Sampling = "similarity"
    weight_by_distinctiveness: bool = True  # False is standard RANSAC, in which all mutual matches weigh the same.
    ranking: RankingMode = RankingMode.DEFAULT
    finds_landmarks: bool = False


class _LevelMatches(NamedTuple):
    """The matches of one query level. Unless noted, tensors are (candidates, features, ...)."""

    target: Tensor
    similarity: Tensor
    verification_scores: Tensor
    tentative: Tensor
    mutual: Tensor
    residuals: Tensor
    weights: Tensor
    transforms: Tensor  # (candidates, 3, 2)
    background_similarity: Tensor  # (features,)


@torch.no_grad()
def verify_candidates(
    query: LocalFeatureSet,
    references: Sequence[LocalFeatureSet],
    config: VerificationConfig,
    device: torch.device,
    *,
    positions: np.ndarray | None = None,
    background: Matches | None = None,
) -> list[Matches]:
    """Return the matches between `query` and each of `references`, whose (n, 3) ECEF `positions` are optional.

    A match is weighted by its margin over the same feature's background similarity. The background is `references`, or
    else the views that `background` was verified with, which makes each result independent of the other `references`.
    """

    def stack_field(field: str) -> Tensor:
        arrays = [torch.from_numpy(getattr(reference.levels[0], field)) for reference in references]
        return pad_sequence(arrays, batch_first=True).to(device)

    sides = torch.tensor([_compute_normalized_sides(view.aspect) for view in references], device=device)[:, None]
    centered_points = (stack_field("points").float() - 0.5) * sides
    shortlist = NearestNeighborMatcher(stack_field("descriptors")), centered_points, stack_field("attention").float()
    is_distant = None
    if positions is not None:
        is_distant = torch.from_numpy(compute_pairwise_distances(positions, positions) > CLUSTER_RADIUS_M)
    levels = [
        _verify_level(
            features,
            query.aspect,
            *shortlist,
            config,
            is_distant,
            torch.from_numpy(background.background_similarity[background.levels == index]) if background else None,
        )
        for index, features in enumerate(query.levels)
    ]

    # The best level is the one that matches the scale ratio. The factor offsets the fewer features of coarser levels.
    level_scores = [level.verification_scores.sum(1) * 1.3**index for index, level in enumerate(levels)]
    best_levels = torch.stack(level_scores).argmax(0).cpu()
    level_indexes = np.concatenate([np.full(len(level.points), index) for index, level in enumerate(query.levels)])
    target, similarities, scores, tentative, mutual, residuals, weights = (
        torch.cat([level[field] for level in levels], 1).cpu().numpy() for field in range(7)
    )
    background_similarity = torch.cat([level.background_similarity for level in levels]).cpu().numpy()
    tentative &= level_indexes == best_levels.numpy()[:, None]
    inliers, outliers = tentative & (residuals < 1), tentative & (residuals >= 1)
    reference_points = target / sides.cpu().numpy() + 0.5
    scores *= np.float32(LEVEL_WEIGHT) ** level_indexes.astype(np.float32)
    transforms = torch.stack([level.transforms for level in levels]).cpu()[best_levels, torch.arange(len(references))]
    scale_ratios = compute_scale_ratios(transforms).tolist()
    fractional_transforms = _to_fractional_transforms(transforms.numpy(), query.aspect, sides.cpu().numpy())
    query_points = np.concatenate([features.points for features in query.levels])
    attention = np.concatenate([features.attention for features in query.levels])
    return [
        Matches(
            query_points,
            reference_points[i],
            attention,
            similarities[i],
            scores[i],
            inliers[i],
            outliers[i],
            fractional_transforms[i],
            scale_ratios[i],
            background_similarity,
            mutual[i],
            residuals[i],
            weights[i],
            level_indexes,
        )
        for i in range(len(references))
    ]


def _verify_level(
    features: LocalFeatures,
    aspect: float,
    matcher: NearestNeighborMatcher,
    reference_points: Tensor,
    reference_attention: Tensor,
    config: VerificationConfig,
    is_distant: Tensor | None,
    background_similarity: Tensor | None,
) -> _LevelMatches:
    """Match the `features` of one level of a query, whose aspect ratio is `aspect`, against all candidates."""
    centered_points = (features.points - 0.5) * np.array(_compute_normalized_sides(aspect), np.float32)
    arrays = features.descriptors, centered_points, features.attention
    query_descriptors, source, query_attention = (torch.from_numpy(array).to(reference_points) for array in arrays)
    similarity, nearest, mutual = matcher.match_descriptors(query_descriptors)
    target = reference_points.gather(1, nearest[..., None].expand(-1, -1, 2))

    if background_similarity is None:
        background_similarity = _compute_background_similarity(similarity, target - source, is_distant)
    if config.weight_by_distinctiveness:
        center_distances: np.ndarray = abs(features.points - 0.5).max(1)
        is_border = torch.from_numpy(center_distances > 0.5 - BORDER_WIDTH).to(source.device)
        is_scene = ~is_border | ((target - source).norm(dim=-1) > MAX_BORDER_OFFSET)
        similarity_margin = (similarity - background_similarity.to(similarity)).clamp(min=0) * is_scene
        mutual = mutual & is_scene
        weights = MARGIN_SATURATION * torch.tanh(similarity_margin / MARGIN_SATURATION) * query_attention.sqrt()
        weights = weights * torch.where(mutual, 1.0, NON_MUTUAL_WEIGHT)
        is_attended = torch.minimum(query_attention, reference_attention.gather(1, nearest)) > MIN_INLIER_ATTENTION
        tentative = mutual & is_attended & (similarity_margin > MIN_INLIER_MARGIN)
    else:
        weights, tentative = mutual * (1 + 0.01 * similarity), mutual  # Similarity only orders the RANSAC pool.

    transforms = fit_affine(source, target, weights, config.tolerance, config.sampling)
    residuals = compute_residuals(transforms, source, target) / config.tolerance
    scores = weights * torch.exp(-residuals.square())
    return _LevelMatches(
        target, similarity, scores, tentative, mutual, residuals, weights, transforms, background_similarity
    )


def _compute_background_similarity(similarity: Tensor, offsets: Tensor, is_distant: Tensor | None) -> Tensor:
    """Return for each query feature the similarity up to which a match carries no information about the location.

    `similarity` is (candidates, features), `offsets` (candidates, features, 2), and `is_distant` (candidates,
    candidates) marks pairs at different locations. What most candidates share (asphalt, sky) sets the level. So does
    what is fixed in the frame at two different locations (a car's hood, a logo), however few candidates show it.
    """
    padding = max(0, MIN_BACKGROUND_CANDIDATES - len(similarity))
    padded = F.pad(similarity, (0, 0, 0, padding), value=PADDING_SIMILARITY)
    common = padded.topk(min(BACKGROUND_RANK, len(padded) // 2 + 1), dim=0).values[-1]
    if is_distant is None:
        return common
    is_fixed = (similarity > MIN_FIXED_SIMILARITY) & (offsets.norm(dim=-1) < MAX_FIXED_OFFSET)
    fixed = similarity * (is_fixed & (is_fixed.float().mean(1, keepdim=True) < MAX_FIXED_FRACTION))
    best, best_candidate = fixed.max(0)
    is_repeated = (fixed * is_distant.to(fixed.device)[best_candidate].T).amax(0) > 0
    return torch.where(is_repeated, torch.maximum(common, best), common)


def _compute_normalized_sides(aspect: float) -> tuple[float, float]:
    """Return the width and the height of an image of `aspect`, in units of their geometric mean."""
    return aspect**0.5, aspect**-0.5


def _to_fractional_transforms(transforms: np.ndarray, query_aspect: float, reference_sides: np.ndarray) -> np.ndarray:
    """Convert (n, 3, 2) `transforms` between centered, normalized points into transforms between x, y fractions."""
    linear = np.array(_compute_normalized_sides(query_aspect))[:, None] * transforms[:, :2] / reference_sides
    return np.concatenate([linear, transforms[:, 2:] / reference_sides + 0.5 - 0.5 * linear.sum(1, keepdims=True)], 1)
