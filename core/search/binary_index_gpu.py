"""Exhaustive search over binary descriptors on a GPU, where scoring every row is faster than prefiltering."""

import numpy as np
import torch

CHUNK_ROWS = 65536  # The table lookups of one chunk take 0.6 GB.


class GpuBinaryIndex:
    """A copy of a `BinaryIndex` in device memory."""

    def __init__(self, device: torch.device, codes: np.ndarray, norms: np.ndarray) -> None:
        """`codes` is (words, rows) uint64, and `norms` holds the (rows,) L2 norms of the sign vectors."""
        self._codes = torch.from_numpy(codes.view(np.int64)).to(device)
        self._norms = torch.from_numpy(norms).to(device)
        self._offsets = 256 * torch.arange(8 * len(codes), dtype=torch.int32, device=device).view(-1, 8, 1)

    def search_rows(self, tables: np.ndarray, count: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the top `count` of `rows` and their scores. `tables` is (words, 8, 256): each byte value's score."""
        device, scores = self._codes.device, []
        values = torch.from_numpy(tables).to(device).flatten()
        for codes in self._codes.split(CHUNK_ROWS, 1):
            entries = codes.view(torch.uint8).unflatten(1, (-1, 8)).mT.contiguous() + self._offsets
            word_scores = values.index_select(0, entries.flatten()).view_as(entries).sum(1)
            scores.append((word_scores * (codes != 0)).sum(0))
        row_scores = (torch.cat(scores) / self._norms)[torch.from_numpy(rows).to(device)]
        sorted_scores, order = row_scores.sort(descending=True, stable=True)
        return rows[order[:count].cpu().numpy()], sorted_scores[:count].cpu().numpy()


def create_gpu_index(device: torch.device, codes: np.ndarray, norms: np.ndarray) -> GpuBinaryIndex | None:
    """Return an index on `device`, or None if `codes` would leave less than 2 GB of its memory for the model."""
    if device.type == "cuda" and torch.cuda.mem_get_info(device)[0] < codes.nbytes + 2 * 10**9:
        return None
    return GpuBinaryIndex(device, codes, norms)
