"""Nearest-neighbor matching of a query's local descriptors against those of a whole shortlist.

An argmax costs several times more than a max. So descriptors are quantized to integers whose dot products are exact in
float32, with the low bits left free for the feature index, and one max yields both the similarity and the index.
Exact arithmetic also makes the result identical on every device.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

EXACT_BITS = 24  # The precision of float32.
CPU_CHUNK_ENTRIES = 1 << 18  # Entries of the score matrix computed at a time, so that they fit in the CPU cache.


class NearestNeighbors(NamedTuple):
    """Tensors of shape (reference views, query features)."""

    similarity: Tensor  # Cosine.
    nearest: Tensor  # Index of the reference feature.
    mutual: Tensor  # Whether the query feature is in turn the nearest neighbor of that reference feature.


class NearestNeighborMatcher:
    """Holds the quantized local descriptors of a shortlist."""

    def __init__(self, descriptors: Tensor) -> None:
        """`descriptors` is (views, features, dimensions). Rows of zeros are padding."""
        view_count, feature_count, dimensions = descriptors.shape
        self._index_range = 1 << (feature_count - 1).bit_length()
        self._norm = 0.9 * (2**EXACT_BITS / self._index_range) ** 0.5  # Rounding may increase a norm slightly.
        self._references = torch.empty(view_count, feature_count, dimensions + 1, device=descriptors.device)
        self._quantize_in_place(self._references[..., :-1].copy_(descriptors))  # Large allocations are slow.
        self._references[..., -1] = torch.arange(feature_count, device=descriptors.device)

    def match_descriptors(self, descriptors: Tensor) -> NearestNeighbors:
        """Return the nearest neighbor in each view of each of the query's (features, dimensions) `descriptors`."""
        query = self._quantize_in_place(descriptors.clone()) * self._index_range
        query = F.pad(query, (0, 1), value=1.0).T.contiguous()
        view_entries = self._references.shape[1] * len(descriptors)
        chunk_size = max(1, CPU_CHUNK_ENTRIES // view_entries) if query.device.type == "cpu" else len(self._references)
        score_chunks = (chunk @ query for chunk in self._references.split(chunk_size))
        maxima = ((scores.amax(1), scores.amax(2)) for scores in score_chunks)
        best, reverse_best = map(torch.cat, zip(*maxima, strict=True))
        nearest = best.remainder(self._index_range)
        similarity = (best - nearest) / (self._index_range * self._norm**2)
        return NearestNeighbors(similarity, nearest.long(), reverse_best.gather(1, nearest.long()) <= best)

    def _quantize_in_place(self, descriptors: Tensor) -> Tensor:
        return descriptors.mul_(self._norm / descriptors.norm(dim=-1, keepdim=True).clamp(min=1e-12)).round_()
