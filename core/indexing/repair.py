"""Checking every view of a database, and queueing the damaged images for indexing again."""

from itertools import batched
from pathlib import Path

from sqlalchemy import Text, cast, delete, select, update

from core.common.errors import FileError
from core.common.files import get_file_fingerprint, has_same_size
from core.common.progress import Progress, Task
from core.database.integrity import DamageByViewId, DamagedPart, format_damage, read_local_features
from core.database.reader import DatabaseReader, select_checked_columns
from core.database.schema import ImageStatus, images, sources, views
from core.database.stored_method import load_method
from core.database.view_table import read_index
from core.database.writer import DatabaseWriter
from core.features.device import DeviceConfig
from core.search.binary_index import DescriptorIndex
from core.sources.source import SourceConfig

STAGE = "Checking the database"
PAGE_SIZE = 200
CLEARED_IMAGE_ROW = dict.fromkeys(("lat", "lon", "heading", "date")) | {
    "status": ImageStatus.SKIPPED,
    "reason": "its row was damaged",
}


def prepare_repairs(writer: DatabaseWriter, device_config: DeviceConfig) -> Task[FileError | None]:
    """Check every view and queue the damaged images. Returns an error that names those which cannot be repaired."""
    yield Progress("Loading the model")
    method = yield from load_method(writer, device_config)  # Mismatched weights fail before any write.
    damage = yield from _find_damaged_views(writer, method.index_type)
    if not damage:
        yield Progress(STAGE, notice="No damaged data was found.")
        return None
    notice = f"Damaged data is replaced from the originals: {format_damage(writer, damage)}."
    if unrepairable := _queue_repairs(writer, damage):
        return FileError(
            writer.path,
            f"damaged data remains, because its original or its source is missing or has changed: "
            f"{format_damage(writer, unrepairable)}. Restore or relink the source, and try again",
        )
    yield Progress(STAGE, notice=notice)
    return None


def _find_damaged_views(reader: DatabaseReader, index_type: type[DescriptorIndex]) -> Task[DamageByViewId]:
    """Read and validate the metadata and the blobs of every view."""
    view_table, _, damage = read_index(reader, index_type)
    view_ids = view_table.view_ids.tolist()
    for start in range(0, len(view_ids), PAGE_SIZE):
        yield Progress(STAGE, start, len(view_ids))
        for view_id, part in read_local_features(reader, view_ids[start : start + PAGE_SIZE]).damage.items():
            damage.setdefault(view_id, part)
    return damage


def _queue_repairs(writer: DatabaseWriter, damage: DamageByViewId) -> DamageByViewId:
    """Mark as pending each damaged image whose original is available. Returns the damage of the others.

    An image whose own row is damaged is cleared instead, and its source is marked for another scan.
    """
    columns = views.c.id, views.c.image_id, images.c.source_id, cast(sources.c.path, Text).label("location")
    query = select(*columns, *select_checked_columns("path", "stamp")).join_from(views, images).join(sources)
    rows = [
        row for view_ids in batched(damage, PAGE_SIZE, strict=False) for row in writer.read_view_rows(query, view_ids)
    ]
    unrepairable = DamageByViewId()
    with writer.begin_transaction(write=True) as connection:
        for row in rows:
            source, needs_scan = SourceConfig(location=row.location), damage[row.id] == DamagedPart.IMAGE_METADATA
            if needs_scan and (source.service or source.path.exists()):
                connection.execute(delete(views).where(views.c.image_id == row.image_id))
                connection.execute(update(images).where(images.c.id == row.image_id).values(CLEARED_IMAGE_ROW))
                connection.execute(update(sources).where(sources.c.id == row.source_id).values(scanned=False))
            elif not needs_scan and has_same_size(get_file_fingerprint(Path(row.path)), row.stamp):
                connection.execute(update(images).where(images.c.id == row.image_id).values(status=ImageStatus.PENDING))
            else:
                unrepairable[row.id] = damage[row.id]
    return unrepairable
