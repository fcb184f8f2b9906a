"""Exact search over global descriptors that are stored as float16."""

from collections.abc import Iterable

import numpy as np
import torch

from core.search.binary_index import DescriptorIndex

CHUNK_VALUES = 1 << 18  # Values converted to float32 at a time, so that the copy fits in the CPU cache.


class FlatIndex(DescriptorIndex):
    """Scores every row by its dot product with the query."""

    def __init__(self, row_count: int, row_bytes: int, chunks: Iterable[bytes]) -> None:
        descriptors = np.zeros((row_count, row_bytes // 2), np.float16)
        start = 0
        for chunk in chunks:
            rows = np.frombuffer(chunk, "<f2").reshape(-1, row_bytes // 2)
            descriptors[start : start + len(rows)] = rows
            start += len(rows)
        self._descriptors = torch.from_numpy(descriptors)  # NumPy has no fast float16 conversion.

    @staticmethod
    def pack_descriptor(descriptor: np.ndarray) -> bytes:
        return descriptor.astype("<f2").tobytes()

    @staticmethod
    def validate_packed(packed: np.ndarray) -> np.ndarray:
        """A reference's descriptor has at most unit length. NaN fails the comparison too."""
        return (torch.tensor(packed.view("<f2")).float().norm(dim=1) <= 1.05).numpy()

    def compute_similarities(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        vector = torch.tensor(query.ravel(), dtype=torch.float32)
        chunks = torch.tensor(rows, dtype=torch.long).split(max(1, CHUNK_VALUES // len(vector)))
        return torch.cat([self._descriptors.index_select(0, chunk).float() @ vector for chunk in chunks]).numpy()

    def _prefilter_rows(self, query: np.ndarray, count: int, rows: np.ndarray) -> np.ndarray:
        return rows
