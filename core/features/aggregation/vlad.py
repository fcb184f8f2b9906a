"""VLAD: per visual word, the sum of the residuals that are assigned to it."""

import torch.nn.functional as F
from torch import Tensor


def compute_vlad(rows: Tensor, assignments: Tensor, centroids: Tensor) -> Tensor:
    """Return the intra-normalized, L2-normalized (..., words * d) VLAD vector.

    `rows` is (..., n, d), the hard or soft `assignments` are (..., n, words), and `centroids` is (words, d).
    """
    residuals = assignments.mT @ rows - assignments.sum(-2)[..., None] * centroids
    return F.normalize(F.normalize(residuals, dim=-1).flatten(-2), dim=-1)
