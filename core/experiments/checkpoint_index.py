"""Search over the global descriptors in an ablation's checkpoint, which avoids a database per variant."""

from collections.abc import Iterable, Sequence

import numpy as np

from core.common.errors import SightlineError
from core.experiments.checkpoint import CheckpointStore
from core.search.flat_index import FlatIndex
from core.sources.record import ImageRecord


class CheckpointIndex:
    def __init__(self, records: Sequence[ImageRecord], checkpoint: CheckpointStore, name: str) -> None:
        self.keys = checkpoint.list_keys(name)
        if not self.keys:
            raise SightlineError(f"No reference could be read, {records[0].image_path} for one.")
        self._records = records
        self._image_indexes, views = np.array(self.keys).T
        self._views_per_image = int(views.max()) + 1

    def build_index(self, descriptors: Iterable[bytes]) -> FlatIndex:
        remaining = iter(descriptors)
        first = next(remaining)
        return FlatIndex(len(self.keys), len(first), (chunk for chunks in ([first], remaining) for chunk in chunks))

    def search_rows(self, index: FlatIndex, query: np.ndarray, depth: int | None) -> np.ndarray:
        """Return the rows of enough views, best first, to cover `depth` images. A `depth` of None returns all rows."""
        count = len(self.keys) if depth is None else depth * self._views_per_image
        return index.search(query, count, np.arange(len(self.keys)))[0]

    def get_records(self, rows: np.ndarray) -> list[ImageRecord]:
        """Return the records of the views in `rows`, in order and without duplicates."""
        return [self._records[image_index] for image_index in dict.fromkeys(self._image_indexes[rows].tolist())]
