"""Creating and modifying a database. Each method is one transaction, so a killed process leaves a consistent file."""

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from safetensors.numpy import save
from sqlalchemy import Connection, Row, bindparam, delete, select, update
from sqlalchemy.dialects.sqlite import insert

from core.common.errors import FileError
from core.common.files import atomic_replace, get_file_fingerprint
from core.database import schema
from core.database.checksums import write_checksums
from core.database.connection import DAMAGED_CAUSE, DatabaseFile, convert_sqlite_error
from core.database.fields_of_view import apply_fields_of_view, save_fields_of_view
from core.database.listings import create_listing_tables, delete_listings, make_listing, save_listings
from core.database.reader import DatabaseReader
from core.database.schema import ImageStatus, images, sources, views
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import SourceConfig


@dataclass(frozen=True)
class StoredView:
    """One view in its stored form: angles in degrees, and serialized blobs."""

    yaw: float
    pitch: float
    fov: float | None
    global_descriptor: bytes
    local_features: bytes
    thumbnail: bytes


@dataclass(frozen=True)
class StoredImage:
    """The result of indexing one image: either its views or the reason for skipping it."""

    image_id: int
    views: Sequence[StoredView] = ()
    skip_reason: str | None = None


class DatabaseWriter(DatabaseReader):
    """A writable database. Hold `acquire_write_lock` around changes that span several transactions."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, writable=True)

    def set_meta(self, **values: Any) -> None:
        with self.begin_transaction(write=True) as connection:
            _set_meta(connection, values)

    def set_model(self, arrays: Mapping[str, np.ndarray], **meta: Any) -> None:
        """Store the fitted model's `arrays` with their hash, and the `meta` values that describe the fit."""
        blob = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        with self.begin_transaction(write=True) as connection:
            connection.execute(insert(schema.model).prefix_with("OR REPLACE").values(id=1, arrays=blob))
            _set_meta(connection, meta | {"model_sha256": sha256(blob).hexdigest()})

    def add_sources(self, added_sources: Iterable[SourceConfig]) -> None:
        with self.begin_transaction(write=True) as connection:
            _add_sources(connection, added_sources)

    def read_sources(self, *, unscanned: bool = False) -> list[SourceConfig]:
        """Return the sources in insertion order. With `unscanned`, return only those whose scan is incomplete."""
        query = select(sources.c.path, sources.c.options).order_by(sources.c.id)
        with self.begin_transaction() as connection:
            rows = connection.execute(query.where(~sources.c.scanned) if unscanned else query).all()
        try:
            return [SourceConfig(**options or {}, location=location) for location, options in rows]
        except (ValueError, TypeError) as error:
            raise FileError(self.path, DAMAGED_CAUSE) from error

    def schedule_rescan(self, image_id: int) -> None:
        """Mark the source that owns `image_id` as unscanned, so that the next build reads it again."""
        owner_id = select(images.c.source_id).where(images.c.id == image_id).scalar_subquery()
        with self.begin_transaction(write=True) as connection:
            connection.execute(update(sources).where(sources.c.id == owner_id).values(scanned=False))

    def delete_empty_sources(self, locations: Collection[str]) -> None:
        """Delete those sources at `locations` that own no image."""
        is_empty = ~select(images.c.id).where(images.c.source_id == sources.c.id).exists()
        with self.begin_transaction(write=True) as connection:
            connection.execute(delete(sources).where(sources.c.path.in_(locations), is_empty))

    def enqueue_entries(self, location: Path | str, entries: Iterable[ImageRecord | SkippedImage]) -> list[StoredImage]:
        """Store the `entries` of the source at `location`. New and changed images become pending.

        An indexed image whose file is unchanged only has its metadata updated. Returns the indexed images that the
        source now skips. They are left unchanged, and the caller decides whether to pass them to `store_images`.
        """
        entries = list(entries)
        rows = {(row["path"], row["frame"]): row for row in map(make_image_row, entries)}
        new_rows, newly_skipped, listing_rows, acquired_ids = [], [], [], []
        with self.begin_transaction(write=True) as connection:
            connection.execute(insert(sources).values(path=str(location)).on_conflict_do_nothing())
            source_id = connection.execute(select(sources.c.id).where(sources.c.path == str(location))).scalar_one()
            query = select(images).where(images.c.path.in_({path for path, _ in rows}))
            stored_rows = {(stored.path, stored.frame): stored for stored in connection.execute(query)}
            for key, row in rows.items():
                stored = stored_rows.get(key)
                if stored is None:
                    new_rows.append(row | {"source_id": source_id})
                    continue
                is_owner = stored.source_id == source_id
                if changes := _compute_row_changes(stored, row | {"source_id": source_id}):
                    connection.execute(update(images).where(images.c.id == stored.id).values(changes))
                elif is_owner and stored.status == ImageStatus.INDEXED and row["reason"] and row["stamp"]:
                    newly_skipped.append(StoredImage(stored.id, skip_reason=row["reason"]))
                if "source_id" in changes:
                    listing_rows.append(make_listing(stored.id, stored.source_id, stored._mapping))
                    acquired_ids.append(stored.id)
                elif not is_owner:
                    is_removed = stored.status == ImageStatus.REMOVED
                    listing_rows.append(make_listing(stored.id, source_id, {} if is_removed else row))
            save_listings(connection, listing_rows)
            delete_listings(connection, source_id, acquired_ids)
            if new_rows:
                connection.execute(insert(images), new_rows)
            save_fields_of_view(connection, entries)
        return newly_skipped

    def store_images(self, stored_images: Sequence[StoredImage]) -> None:
        """Replace the views of each image, and mark it as indexed or, if it has a `skip_reason`, as skipped."""
        if not stored_images:
            return
        status_rows = [
            {
                "key": image.image_id,
                "status": ImageStatus.SKIPPED if image.skip_reason else ImageStatus.INDEXED,
                "reason": image.skip_reason,
            }
            for image in stored_images
        ]
        new_views = [(image.image_id, view) for image in stored_images for view in image.views]
        with self.begin_transaction(write=True) as connection:
            connection.execute(delete(views).where(views.c.image_id == bindparam("key")), status_rows)
            connection.execute(update(images).where(images.c.id == bindparam("key")), status_rows)
            if new_views:
                _add_views(connection, new_views)
                apply_fields_of_view(connection, {image_id for image_id, _ in new_views})


@contextmanager
def acquire_write_lock(path: Path) -> Iterator[None]:
    """Hold the exclusive lock of the database at `path`. The operating system releases it if the process dies."""
    target = path.resolve()
    if target.exists():
        DatabaseFile(path).check_format()  # No lock file is created beside another program's file.
        if not os.access(target, os.W_OK):
            raise FileError(path, "the database is read-only")
    lock = FileLock(target.with_name(f".{target.name}.lock"), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise FileError(path, "another build is writing to this database. Wait for it to end") from None
    except OSError as error:
        raise FileError(path, f"cannot write there ({error.strerror})") from None
    try:
        yield
    finally:
        lock.release()


def create_database(path: Path, *, first_sources: Iterable[SourceConfig] = (), **meta: Any) -> None:
    """Atomically create a database at `path` with the `meta` values, the unscanned `first_sources` and no images."""
    with replace_database_atomically(path, "new") as temp_path:
        try:
            with closing(sqlite3.connect(temp_path)) as raw_connection:
                raw_connection.execute("PRAGMA page_size = 8192")
                raw_connection.execute("PRAGMA auto_vacuum = FULL")  # Deleted data leaves the file on commit.
                raw_connection.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
        except sqlite3.Error as error:
            raise convert_sqlite_error(path, error) from error
        with DatabaseFile(temp_path, writable=True).begin_transaction(write=True) as connection:
            connection.exec_driver_sql(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
            schema.metadata.create_all(connection)
            create_listing_tables(connection)
            _set_meta(connection, meta)
            _add_sources(connection, first_sources)


@contextmanager
def replace_database_atomically(path: Path, temp_suffix: str) -> Iterator[Path]:
    """Yield a temporary path, and rename the database there to `path` if the block raises no exception."""
    target = path.resolve()
    temp_path = target.with_name(f".{target.name}.{temp_suffix}")
    delete_database(temp_path)
    try:
        with atomic_replace(target, temp_name=temp_path.name):
            yield temp_path
            if not target.exists():
                delete_database(target)  # SQLite would apply an orphaned journal to the new database.
    except FileError as error:
        raise FileError(path, error.cause) if error.path == temp_path else error from None
    except OSError as error:
        raise FileError(path, f"it cannot be replaced ({error.strerror})") from None
    finally:
        delete_database(temp_path)


def delete_database(path: Path) -> None:
    """Delete the database at `path` and its journal, if they exist."""
    for file in (path, Path(f"{path}-journal")):
        file.unlink(missing_ok=True)


def _add_views(connection: Connection, new_views: Sequence[tuple[int, StoredView]]) -> None:
    """Insert `new_views`, which are (image id, view) pairs, with their blobs and checksums."""
    view_rows = [
        {"image_id": image_id, "yaw": view.yaw, "pitch": view.pitch, "fov": view.fov} for image_id, view in new_views
    ]
    connection.execute(insert(views), view_rows)
    newest_ids = connection.scalars(select(views.c.id).order_by(views.c.id.desc()).limit(len(new_views))).all()
    blob_rows = [
        {
            "view_id": view_id,
            "signature": view.global_descriptor,
            "features": view.local_features,
            "preview": view.thumbnail,
        }
        for view_id, (_, view) in zip(reversed(newest_ids), new_views, strict=True)
    ]
    connection.execute(insert(schema.signatures), blob_rows)
    connection.execute(insert(schema.details), blob_rows)
    write_checksums(connection, blob_rows)


def _set_meta(connection: Connection, values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        connection.execute(insert(schema.meta).prefix_with("OR REPLACE").values(key=key, value=value))


def serialize_source_options(source: SourceConfig) -> dict[str, Any]:
    """Return the value of the column `sources.options`."""
    return source.model_dump(mode="json", exclude_defaults=True, exclude={"location"})


def _add_sources(connection: Connection, added_sources: Iterable[SourceConfig]) -> None:
    """Upsert `added_sources` as unscanned, so that a build that is killed during its scan counts as incomplete."""
    for source in added_sources:
        row = {"options": serialize_source_options(source), "scanned": False}
        statement = insert(sources).values(path=source.location, **row)
        connection.execute(statement.on_conflict_do_update([sources.c.path], set_=row))


def make_image_row(entry: ImageRecord | SkippedImage) -> dict[str, Any]:
    """Return the entry's values by column of the table `images`."""
    record = entry if isinstance(entry, ImageRecord) else None
    return {
        "path": str(entry.image_path),
        "stamp": get_file_fingerprint(entry.image_path),
        "status": ImageStatus.PENDING if record else ImageStatus.SKIPPED,
        "reason": entry.reason if isinstance(entry, SkippedImage) else None,
        "lat": entry.lat,
        "lon": entry.lon,
        "frame": record and record.frame,
        "panorama": record and record.panorama,
        "listed": record and record.has_external_position,
        "heading": record and record.heading,
        "date": record and record.date and record.date.replace(tzinfo=None),
        "credit": record and record.attribution,
    }


def _compute_row_changes(stored: Row[Any], row: dict[str, Any]) -> dict[str, Any]:
    """Return the column values of the newly scanned `row` that replace those of the `stored` row."""
    is_owner = stored.source_id == row["source_id"]
    if stored.status == ImageStatus.REMOVED:
        return {}
    if stored.status != ImageStatus.SKIPPED:
        if row["status"] == ImageStatus.SKIPPED and (stored.status == ImageStatus.INDEXED or not is_owner):
            return {}
        if not is_owner and not row["listed"]:
            # The image keeps its owner, and an external position takes precedence over the file's own.
            row = {name: row[name] for name in ("stamp", "status")} if stored.listed else row
            row = row | {"source_id": stored.source_id}
        if row["stamp"] in (None, stored.stamp) and row.get("panorama", stored.panorama) == stored.panorama:
            row = row | {"stamp": stored.stamp, "status": row["status"] if row.get("reason") else stored.status}
    return {name: value for name, value in row.items() if getattr(stored, name) != value}
