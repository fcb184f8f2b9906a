"""Refitting the model and reindexing all images in a copy. The old database stays usable until the copy replaces it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sqlalchemy import insert, select, text

from core.common.errors import FileError
from core.common.files import get_file_fingerprint, has_same_size
from core.common.progress import Progress, Task
from core.database.build_config import read_build_config, serialize_build_config
from core.database.listings import copy_listings
from core.database.reader import DatabaseStats
from core.database.schema import ImageStatus, images, sources
from core.database.stored_method import load_method
from core.database.writer import DatabaseWriter, acquire_write_lock, create_database, replace_database_atomically
from core.features.device import DeviceConfig
from core.indexing.extract import LOCAL_EXTRACTOR, Extractor
from core.indexing.index_images import PAGE_SIZE, index_pending_images


class MissingOriginalsError(FileError):
    """A refit is impossible, because the files of indexed images are missing or have changed."""


def refit_database(
    path: Path,
    device_config: DeviceConfig,
    method_name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    extractor: Extractor = LOCAL_EXTRACTOR,
) -> Task[DatabaseStats]:
    """Refit the database at `path`. `method_name` and `settings`, if given, override the stored ones."""
    writer = DatabaseWriter(path)
    with acquire_write_lock(path):
        yield from refit_locked(writer, device_config, method_name, settings or {}, extractor)
        return writer.read_stats()


def refit_locked(
    old_writer: DatabaseWriter,
    device_config: DeviceConfig,
    method_name: str | None,
    settings: Mapping[str, Any],
    extractor: Extractor,
) -> Task[None]:
    """Refit the database of `old_writer`. The caller must hold its write lock."""
    meta = serialize_build_config(read_build_config(old_writer).with_overrides(method_name, settings), device_config)
    calibration = old_writer.read_meta("calibration")
    is_same_method = all(meta[key] == old_writer.read_meta(key) for key in ("method", "settings"))
    with replace_database_atomically(old_writer.path, "refit") as temp_path:
        create_database(temp_path, **meta)
        new_writer = DatabaseWriter(temp_path)
        if calibration is not None and is_same_method:
            new_writer.set_meta(calibration=calibration)
        indexed_ids = yield from _copy_sources_and_images(old_writer, new_writer)
        method = yield from load_method(new_writer, device_config)
        yield from index_pending_images(new_writer, method, extractor, indexed_ids)
        query = select(images.c.id, images.c.path, images.c.reason).where(images.c.status == ImageStatus.SKIPPED)
        with new_writer.begin_transaction() as connection:
            failures = [f"{row.path} ({row.reason})" for row in connection.execute(query) if row.id in indexed_ids]
        if failures:
            raise _make_missing_originals_error(old_writer.path, failures)
    if calibration is not None and not is_same_method:
        notice = "Your calibration was for other settings, so the shipped one applies until you calibrate again."
        yield Progress("Finishing", notice=notice)


def _copy_sources_and_images(old_writer: DatabaseWriter, new_writer: DatabaseWriter) -> Task[set[int]]:
    """Copy the source, image and listing rows. Indexed images become pending, and their ids are returned."""
    with old_writer.begin_transaction() as old_connection, new_writer.begin_transaction(write=True) as new_connection:
        for source in old_connection.execute(select(sources)).mappings():
            new_connection.execute(insert(sources), dict(source))
        # New view ids continue the old sequence, so that a reader that is still open detects the change.
        last_view_id = old_connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = 'views'"))
        new_connection.execute(text("INSERT INTO sqlite_sequence VALUES ('views', :seq)"), {"seq": last_view_id or 0})
    indexed_ids: set[int] = set()
    missing_paths: list[str] = []
    for page in old_writer.iterate_image_pages(select(images), PAGE_SIZE):
        rows = [dict(row._mapping) for row in page]
        for row in rows:
            if row["status"] == ImageStatus.INDEXED:
                indexed_ids.add(row["id"])
                row["status"] = ImageStatus.PENDING
                if not has_same_size(get_file_fingerprint(Path(row["path"])), row["stamp"]):
                    missing_paths.append(row["path"])
        with new_writer.begin_transaction(write=True) as connection:
            connection.execute(insert(images), rows)
        yield Progress("Checking the originals", len(indexed_ids))
    if missing_paths:
        raise _make_missing_originals_error(old_writer.path, missing_paths)
    with old_writer.begin_transaction() as old_connection, new_writer.begin_transaction(write=True) as new_connection:
        copy_listings(old_connection, new_connection)
    return indexed_ids


def _make_missing_originals_error(database_path: Path, paths: list[str]) -> MissingOriginalsError:
    return MissingOriginalsError(
        database_path,
        f"a refit needs every original, and {len(paths):,} cannot be found or have changed, such as {paths[0]}. "
        "Relink their source if it has moved, add it again if they changed, or remove it",
    )
