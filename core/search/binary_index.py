"""The interface of in-memory indexes of global descriptors, and the binary index of the default method."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

    from core.search.binary_index_gpu import GpuBinaryIndex

CHUNK_ROWS = 16384  # Rows scanned at a time, so that the temporary arrays fit in the CPU cache.


class DescriptorIndex(ABC):
    """Maximum inner product search over global descriptors. `search` requires its row indexes in ascending order."""

    excluded_rows = np.empty(0, np.intp)  # `search` never returns these.

    @abstractmethod
    def __init__(self, row_count: int, row_bytes: int, chunks: Iterable[bytes]) -> None:
        """Load `row_count` packed descriptors of `row_bytes` each. Each of `chunks` holds whole descriptors."""

    @staticmethod
    @abstractmethod
    def pack_descriptor(descriptor: np.ndarray) -> bytes:
        """Return the float32 `descriptor` in the form that a database stores."""

    @staticmethod
    @abstractmethod
    def validate_packed(packed: np.ndarray) -> np.ndarray:
        """Return, for each row of a (rows, row_bytes) uint8 array, whether `pack_descriptor` can have written it."""

    @abstractmethod
    def compute_similarities(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the exact similarity of the descriptor `query` to each of `rows`."""

    @abstractmethod
    def _prefilter_rows(self, query: np.ndarray, count: int, rows: np.ndarray) -> np.ndarray:
        """Return the subset of `rows` that may be among the top `count`."""

    def use_device(self, device: torch.device) -> None:
        """Run later searches on `device`, if this index type supports it."""
        return

    def exclude_rows(self, rows: np.ndarray) -> None:
        self.excluded_rows = np.union1d(self.excluded_rows, rows)

    def drop_excluded_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows[~np.isin(rows, self.excluded_rows)] if len(self.excluded_rows) else rows

    def search(self, query: np.ndarray, count: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the `count` of `rows` that are most similar to `query` and their similarities, in descending order."""
        return self._search_rows(query, count, self.drop_excluded_rows(rows))

    def _search_rows(self, query: np.ndarray, count: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self._prefilter_rows(query, count, rows)
        scores = self.compute_similarities(query, rows)
        order = np.argsort(-scores, kind="stable")[:count]
        return rows[order], scores[order]


class BinaryIndex(DescriptorIndex):
    """Stores a (words, 64) descriptor as one 64-bit code of signs per visual word. A zero code is an empty word.

    A Hamming scan over the query's words of highest norm selects rows, which are then rescored with the float query.
    """

    PREFILTER_WORD_COUNT = 64
    MIN_RESCORED_ROWS = 1000

    def __init__(self, row_count: int, row_bytes: int, chunks: Iterable[bytes]) -> None:
        # The layout is word-major, so that a scan reads only the words that it needs.
        self._codes = np.zeros((row_bytes // 8, row_count), np.uint64)
        self._norms = np.ones(row_count, np.float32)
        self._gpu_index: GpuBinaryIndex | None = None
        start = 0
        for chunk in chunks:
            codes = np.frombuffer(chunk, "<u8").reshape(-1, row_bytes // 8)
            self._codes[:, start : start + len(codes)] = codes.T
            self._norms[start : start + len(codes)] = np.sqrt(64 * np.maximum(np.count_nonzero(codes, axis=1), 1))
            start += len(codes)

    @staticmethod
    def pack_descriptor(descriptor: np.ndarray) -> bytes:
        return np.packbits(descriptor > 0).tobytes()

    @staticmethod
    def validate_packed(packed: np.ndarray) -> np.ndarray:
        """A word's 64 signs are those of centered components, so they are never all positive."""
        return (packed.view("<u8") != np.iinfo(np.uint64).max).all(axis=1)

    def use_device(self, device: torch.device) -> None:
        from core.search.binary_index_gpu import create_gpu_index  # Imports torch.

        self._gpu_index = create_gpu_index(device, self._codes, self._norms)

    def _search_rows(self, query: np.ndarray, count: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._gpu_index:
            return self._gpu_index.search_rows(self._build_lookup_tables(query), count, rows)
        return super()._search_rows(query, count, rows)

    def compute_similarities(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        words = np.flatnonzero(query.any(1))
        scores = np.zeros(len(rows), np.float32)
        offsets, ones = np.arange(8, dtype=np.intp) * 256, np.ones(8, np.float32)
        for word, table in zip(words, self._build_lookup_tables(query[words]), strict=True):
            codes = self._codes[word].take(rows)
            scores += table.take(codes.view(np.uint8).reshape(-1, 8) + offsets) @ ones * (codes != 0)
        return scores / self._norms[rows]

    @staticmethod
    def _build_lookup_tables(query: np.ndarray) -> np.ndarray:
        """Return for a (words, 64) `query` the (words, 8, 256) score of each value of each byte of a code."""
        signs = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32) * 2 - 1
        return query.reshape(-1, 8, 8) @ signs.T

    def _prefilter_rows(self, query: np.ndarray, count: int, rows: np.ndarray) -> np.ndarray:
        rescored_count = max(self.MIN_RESCORED_ROWS, 4 * count)
        if len(rows) <= rescored_count:
            return rows
        word_norms = np.linalg.norm(query, axis=1)
        words = np.argsort(-word_norms)[: self.PREFILTER_WORD_COUNT]
        weights = np.round(15 * word_norms[words] / max(word_norms.max(), 1e-12)).astype(np.uint16)
        # A query code has exactly 32 bits set, so its Hamming distance to an empty word is the chance level of 32.
        codes = np.packbits(query[words].argsort(1).argsort(1) >= 32, axis=1).view("<u8")[:, 0]
        distances = np.zeros(len(self._norms), np.uint16)
        for start in range(rows[0], rows[-1] + 1, CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            for word, code, weight in zip(words, codes, weights, strict=True):
                distances[chunk] += np.bitwise_count(self._codes[word, chunk] ^ code) * weight
        normalized_distances = (distances[rows] - np.float32(32 * int(weights.sum()))) / self._norms[rows]
        nearest = normalized_distances.argpartition(rescored_count)[:rescored_count]
        return np.sort(rows[nearest])
