"""The searchable views of a database. Views that are detected as damaged are excluded."""

from collections.abc import Callable, Sequence

import numpy as np

from core.common.progress import Task
from core.database.integrity import (
    REPAIR_ADVICE,
    DamageByViewId,
    DamagedViewsError,
    format_damage,
    read_local_features,
    select_unusable_views,
)
from core.database.reader import DatabaseReader
from core.database.view_table import read_index
from core.features.types import LocalFeatureSet
from core.search.binary_index import DescriptorIndex


class ViewStore:
    """Metadata and global descriptors are validated on opening, and local features whenever they are read."""

    def __init__(self, reader: DatabaseReader, index_type: type[DescriptorIndex]) -> None:
        self._reader = reader
        self.view_table, self.index, damage = read_index(reader, index_type)
        self.damage: DamageByViewId = {}
        self._record_damage(damage)

    def read_local_features(self, view_ids: Sequence[int]) -> list[LocalFeatureSet]:
        """Return one feature set per view id, or exclude the damaged views from `index` and raise an error."""
        rows = read_local_features(self._reader, view_ids)
        self._record_damage(rows.damage)
        if missing := {view_id: rows.damage[view_id] for view_id in view_ids if view_id not in rows.intact}:
            cause = f"damaged data: {format_damage(self._reader, missing)}. {REPAIR_ADVICE}"
            raise DamagedViewsError(self._reader.path, cause)
        return [rows.intact[view_id] for view_id in view_ids]

    def retry_without_damaged_views[T](self, start_search: Callable[[], Task[T]]) -> Task[T]:
        """Repeat a search until it reads no damaged view, so that it gives the result of a database without them."""
        while True:
            excluded_count = len(self.index.excluded_rows)
            try:
                return (yield from start_search())
            except DamagedViewsError:
                if len(self.index.excluded_rows) == excluded_count:
                    raise

    def get_damage_warnings(self) -> list[str]:
        """Return a sentence that names the damage found so far, or no sentence."""
        if not self.damage:
            return []
        return [f"Damaged data was left out: {format_damage(self._reader, self.damage)}. {REPAIR_ADVICE}."]

    def _record_damage(self, damage: DamageByViewId) -> None:
        if damage:
            self.damage = self.damage | damage
            rows = np.flatnonzero(np.isin(self.view_table.view_ids, select_unusable_views(damage)))
            self.index.exclude_rows(rows)
