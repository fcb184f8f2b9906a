"""PCA projection, whitening and k-means clustering of descriptors.

A projection is a (channels + 1, dimensions) affine map whose last row is the offset.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

SHRINKAGE = 16.0  # Tuned on the tuning splits of London and Gardens Point.
MAX_FULL_RANK = 1024


def sample_rows(tensors: Sequence[Tensor], count: int) -> Tensor:
    """Return a seeded random sample of about `count` rows as float32, with equally many from each of `tensors`."""
    generator = torch.Generator().manual_seed(0)
    rows_per_tensor = -(-count // len(tensors))
    samples = [tensor[torch.randperm(len(tensor), generator=generator)[:rows_per_tensor]] for tensor in tensors]
    return torch.cat(samples).float()


def fit_pca(rows: Tensor, dimensions: int, power: float) -> Tensor:
    """Return the PCA projection of the local descriptors `rows`, of shape (n, channels), to `dimensions`.

    Each axis is scaled by its eigenvalue to `power`: 0 is plain PCA, and -0.5 whitens. Axes beyond the rank of `rows`
    are zero.
    """
    from sklearn.decomposition import PCA  # Slow to import, and only a build needs it.

    data = rows.cpu().double().numpy()
    pca = PCA(min(dimensions, *data.shape), svd_solver="covariance_eigh")
    with np.errstate(invalid="ignore", divide="ignore"):  # Blank images have zero variance.
        pca.fit(data if len(data) > 1 else np.repeat(data, 2, axis=0))
    variance = pca.explained_variance_
    axes = pca.components_.T * np.where(variance > 1e-10, np.maximum(variance, 1e-10) ** power, 0)
    affine = torch.from_numpy(np.vstack([axes, -pca.mean_ @ axes])).float()
    return F.pad(affine, (0, dimensions - affine.shape[1])).to(rows.device)


def fit_whitening(rows: Tensor, dimensions: int, *, power: float = -0.5, shrink: bool = True) -> Tensor:
    """Return the whitening projection of the global descriptors `rows`, of shape (n, channels), to `dimensions`.

    Each axis is scaled by its variance to `power`. Unlike `fit_pca`, this suits n < channels. Whitening n vectors to
    n - 1 dimensions makes them equidistant, and for small n the principal axes are the very differences between the
    locations. So `shrink` adds a constant to the variances, which decreases with n.
    """
    data = rows.cpu().double()  # MPS has no float64.
    count, channels = data.shape
    mean = data.sum(0) / (count + shrink)  # With the exact mean, a single row would be centered to zero.
    _, singular_values, axes = torch.linalg.svd(data - mean, full_matrices=count < channels <= MAX_FULL_RANK)
    variance = F.pad(singular_values.square() / count, (0, len(axes) - len(singular_values)))
    if shrink:
        variance += SHRINKAGE * variance.sum() / count
    scaled_axes = (axes.T * torch.where(variance > 1e-12, variance.clamp(min=1e-12) ** power, 0))[:, :dimensions]
    return torch.vstack([scaled_axes, -mean @ scaled_axes]).float().to(rows.device)


def project_rows(rows: Tensor, projection: Tensor) -> Tensor:
    """Return the (..., channels) `rows` mapped to (..., dimensions) float32."""
    return rows.float() @ projection[:-1] + projection[-1]


def project_and_normalize(rows: Tensor, projection: Tensor) -> Tensor:
    return F.normalize(project_rows(rows, projection), dim=-1)


def fit_vocabulary(rows: Tensor, word_count: int) -> Tensor:
    """Return the (word_count, dimensions) k-means centroids of `rows`.

    With fewer distinct rows than `word_count`, centroids repeat, and `assign_words` never selects the duplicates.
    """
    from sklearn.cluster import KMeans

    data = rows.unique(dim=0).cpu().numpy()
    kmeans = KMeans(min(word_count, len(data)), init="random", n_init=1, max_iter=15, random_state=0).fit(data)
    return torch.from_numpy(np.resize(kmeans.cluster_centers_, (word_count, data.shape[1]))).to(rows)


def assign_words(rows: Tensor, words: Tensor) -> Tensor:
    """Return for each of the (..., dimensions) `rows` the index of the nearest of the (n, dimensions) `words`."""
    return (rows @ words.T - 0.5 * words.square().sum(1)).argmax(-1)
