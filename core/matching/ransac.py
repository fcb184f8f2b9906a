"""Batched RANSAC for a whole shortlist, as tensor operations that run on any device.

Points are in units of the geometric mean of an image's sides. A transform is (3, 2), and applied as [x y 1] @ it.
"""

from functools import cache
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Sampling = Literal["similarity", "affine"]

POOL_SIZES = {"similarity": 48, "affine": 96}  # Hypotheses are sampled from, and scored on, this many top matches.
HYPOTHESIS_COUNTS = {"similarity": 160, "affine": 600}
MAX_SCALE_RATIO = 3.3
MAX_ROTATION = 0.5  # Radians. The descriptors are not invariant to more.


def fit_affine(source: Tensor, target: Tensor, weights: Tensor, tolerance: float, sampling: Sampling) -> Tensor:
    """Return for each candidate the affine transform with the highest inlier weight, as (candidates, 3, 2).

    `source` is (n, 2), `target` (candidates, n, 2) and `weights` (candidates, n). `tolerance` is the inlier threshold.
    A hypothesis is an affine transform from three matches, or a similarity from two, which tolerates far more outliers.
    The best one is refined by least squares.
    """
    pool_weights, pool = weights.topk(min(POOL_SIZES[sampling], len(source)), dim=1)
    pool_source, pool_target = source[pool], target.gather(1, pool[..., None].expand(-1, -1, 2))
    samples = (_get_sample_fractions(HYPOTHESIS_COUNTS[sampling], source.device) * pool.shape[1]).long()
    hypotheses = _generate_hypotheses(pool_source[:, samples], pool_target[:, samples], sampling)
    projected = _to_homogeneous(pool_source) @ hypotheses.permute(0, 2, 3, 1).flatten(2)
    x, y = projected.chunk(2, dim=2)
    squared_errors = (x - pool_target[..., :1]).square_() + (y - pool_target[..., 1:]).square_()
    scores = pool_weights[:, None] @ (1 - squared_errors / tolerance**2).clamp_(min=0)
    transforms = hypotheses[torch.arange(len(weights), device=source.device), scores[:, 0].argmax(1)]
    for _ in range(2):
        transforms = _refine_transforms(transforms, source, target, weights, tolerance)
    return transforms


def compute_residuals(transforms: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Return the (candidates, n) distances between the transformed `source` and `target`."""
    return (_to_homogeneous(source) @ transforms - target).norm(dim=-1)


def compute_scale_ratios(transforms: Tensor) -> Tensor:
    """Return the factor by which each of the (..., 3, 2) `transforms` scales lengths."""
    return _compute_determinant(transforms).abs().sqrt()


@cache
def _get_sample_fractions(count: int, device: torch.device) -> Tensor:
    """Return (count, 3) values in [0, 1), seeded for reproducibility. Squaring favors top matches, as in PROSAC."""
    return torch.rand(count, 3, generator=torch.Generator().manual_seed(0)).square().to(device)


@cache
def _get_damping_matrix(device: torch.device) -> Tensor:
    return torch.diag(torch.tensor([0.012, 0.012, 0.1], device=device))


def _generate_hypotheses(source: Tensor, target: Tensor, sampling: Sampling) -> Tensor:
    """Return the transforms from (..., 3, 2) `source` to `target`, with the identity in place of implausible ones."""
    source_basis, target_basis = _compute_basis(source, sampling), _compute_basis(target, sampling)
    a, b, c, d = source_basis.flatten(-2).unbind(-1)
    adjugate = torch.stack([d, -b, -c, a], -1).unflatten(-1, (2, 2))
    determinant = _compute_determinant(source_basis)
    linear = (adjugate[..., None] * target_basis[..., None, :, :]).sum(-2) / determinant[..., None, None]
    offset = target[..., :1, :] - (source[..., 0, :, None] * linear).sum(-2, keepdim=True)
    area_ratio = _compute_determinant(linear)
    rotation = torch.atan2(linear[..., 0, 1] - linear[..., 1, 0], linear[..., 0, 0] + linear[..., 1, 1])
    anisotropy = linear.square().sum((-1, -2)) / area_ratio
    has_plausible_scale = (area_ratio > MAX_SCALE_RATIO**-2) & (area_ratio < MAX_SCALE_RATIO**2)
    is_plausible = has_plausible_scale & (rotation.abs() < MAX_ROTATION) & (anisotropy < 3)
    return torch.where(is_plausible[..., None, None], torch.cat([linear, offset], -2), torch.eye(3, 2, device=a.device))


def _compute_basis(points: Tensor, sampling: Sampling) -> Tensor:
    """Return two basis vectors from (..., 3, 2) `points`. For a similarity, the second is the first rotated by 90°."""
    first = points[..., 1, :] - points[..., 0, :]
    if sampling == "affine":
        return torch.stack([first, points[..., 2, :] - points[..., 0, :]], -2)
    return torch.stack([first, torch.stack([-first[..., 1], first[..., 0]], -1)], -2)


def _refine_transforms(transforms: Tensor, source: Tensor, target: Tensor, weights: Tensor, tolerance: float) -> Tensor:
    """Return `transforms` after one weighted least-squares step, damped so that clustered inliers cannot skew them."""
    robust_weights = (1 - (compute_residuals(transforms, source, target) / (1.5 * tolerance)).square()).clamp(min=0)
    points = _to_homogeneous(source)
    weighted = points.T * (weights * robust_weights)[:, None]
    # The damped matrix is never singular, so `solve_ex` can skip the check that would synchronize a GPU.
    normal_matrix = weighted @ points + _get_damping_matrix(source.device)
    return transforms + torch.linalg.solve_ex(normal_matrix, weighted @ (target - points @ transforms)).result


def _to_homogeneous(points: Tensor) -> Tensor:
    return F.pad(points, (0, 1), value=1.0)


def _compute_determinant(matrices: Tensor) -> Tensor:
    return matrices[..., 0, 0] * matrices[..., 1, 1] - matrices[..., 0, 1] * matrices[..., 1, 0]
