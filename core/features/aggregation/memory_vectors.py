"""Memory vectors (Iscen et al.), as in equation 1 of Imbriaco et al. (2019)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from core.features.aggregation.pca import assign_words


def compute_p_inv_vectors(rows: Tensor, groups: Tensor, group_count: int, ridge: float, targets: Tensor) -> Tensor:
    """Return per group the unit vector along X (XᵀX + λI)⁻¹ t, where the columns of X are the group's `rows`.

    `rows` is (..., n, d), the group indexes `groups` and `targets` t are (..., n), and the result is
    (..., group_count, d). With t all ones the vector is equally similar to every member, so a burst of repeated
    descriptors counts once. An empty group gives zeros, and `ridge` λ keeps the system solvable for n > d.
    """
    gram = (rows @ rows.mT) * (groups[..., None] == groups[..., None, :])
    gram.diagonal(dim1=-2, dim2=-1).add_(ridge)
    coefficients = torch.cholesky_solve(targets[..., None], torch.linalg.cholesky_ex(gram).L)
    group_coefficients = F.one_hot(groups, group_count) * coefficients
    return F.normalize(group_coefficients.mT @ rows, dim=-1)


def aggregate_by_word(rows: Tensor, words: Tensor, attention: Tensor) -> Tensor:
    """Return (..., words, d): per visual word, the p-inv vector of the unit residuals of the (..., n, d) `rows`."""
    assignments = assign_words(rows, words)
    residuals = F.normalize(rows - words[assignments], dim=-1)
    return compute_p_inv_vectors(residuals, assignments, len(words), 1.0, attention)


def compute_p_inv_vector(rows: Tensor, ridge: float) -> Tensor:
    """Return equation 1 for the (n, d) `rows` as a unit vector, or zeros if n is 0.

    For n > d no vector is equally similar to all rows, and the result is the least-squares solution. Of the two
    equivalent systems X (XᵀX + λI)⁻¹ 1 = (XXᵀ + λI)⁻¹ X 1, the smaller is solved.
    """
    is_underdetermined = len(rows) <= rows.shape[1]
    gram = rows @ rows.T if is_underdetermined else rows.T @ rows
    gram.diagonal().add_(ridge)
    solution = torch.linalg.solve(gram, rows.new_ones(len(rows)) if is_underdetermined else rows.sum(0))
    return F.normalize(solution @ rows if is_underdetermined else solution, dim=0)


def compute_sum_vector(rows: Tensor) -> Tensor:
    """Return the L2-normalized sum of the (n, d) `rows`."""
    return F.normalize(rows.sum(0), dim=0)
