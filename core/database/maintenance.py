"""Removing sources and areas from a database, and relocating a source. Each change is one transaction."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, delete, func, inspect, select, update

from core.common.errors import FileError
from core.common.files import MISSING_FILE_REASON
from core.database.listings import LISTING_COLUMNS, create_listing_tables, delete_source, make_listing, save_listings
from core.database.reader import DatabaseReader
from core.database.relocation import relink_source
from core.database.schema import ImageStatus, images, listings, recorded_sources, sources, views
from core.database.writer import DatabaseWriter, acquire_write_lock, make_image_row
from core.geo.bbox import BoundingBox
from core.sources.source import SourceConfig

_INDEXED_COUNT_QUERY = select(func.count()).where(images.c.status == ImageStatus.INDEXED)


def count_images_in_area(path: Path, bbox: BoundingBox) -> int:
    """Return the number of indexed images within `bbox`."""
    with DatabaseReader(path).begin_transaction() as connection:
        return connection.execute(_INDEXED_COUNT_QUERY.where(bbox.contains(images.c.lat, images.c.lon))).scalar_one()


def remove_source(path: Path, location: str) -> int:
    """Remove the source at `location`, and return the number of indexed images that were removed.

    Images that another source lists are kept. No original file is deleted.
    """
    writer = DatabaseWriter(path)
    with acquire_write_lock(path):
        recovered_listings = _read_unrecorded_listings(writer, location)
        with writer.begin_transaction(write=True) as connection:
            create_listing_tables(connection)
            save_listings(connection, recovered_listings)
            previous_count = connection.execute(_INDEXED_COUNT_QUERY).scalar_one()
            delete_source(connection, _find_source_id(connection, path, location))
            return previous_count - connection.execute(_INDEXED_COUNT_QUERY).scalar_one()


def remove_area(path: Path, bbox: BoundingBox) -> int:
    """Mark the images within `bbox` as removed, which a rescan does not undo. Returns the number that were indexed."""
    is_inside = bbox.contains(images.c.lat, images.c.lon)
    cleared_values = dict.fromkeys(("lat", "lon", "heading", "date", "credit", "reason"))
    writer = DatabaseWriter(path)
    with acquire_write_lock(path), writer.begin_transaction(write=True) as connection:
        removed_count = connection.execute(_INDEXED_COUNT_QUERY.where(is_inside)).scalar_one()
        image_ids = select(images.c.id).where(is_inside)
        create_listing_tables(connection)
        connection.execute(delete(views).where(views.c.image_id.in_(image_ids)))
        connection.execute(
            update(listings).where(listings.c.image_id.in_(image_ids)).values(dict.fromkeys(LISTING_COLUMNS))
        )
        connection.execute(update(images).where(is_inside).values(status=ImageStatus.REMOVED, **cleared_values))
    return removed_count


def relocate_source(path: Path, location: str, new_path: Path) -> int:
    """Update the paths of the source at `location` and its images to `new_path`. Returns the number of images found."""
    writer = DatabaseWriter(path)
    with acquire_write_lock(path):
        stored_sources, new_source = writer.read_sources(), SourceConfig.from_location(new_path)
        with writer.begin_transaction(write=True) as connection:
            create_listing_tables(connection)
            query = select(sources.c.path).where(sources.c.id == _find_source_id(connection, path, location))
            sources_by_location = {source.location: source for source in stored_sources}
            old_source = sources_by_location[connection.execute(query).scalar_one()]
            other_locations = sources_by_location.keys() - {old_source.location}
            if not old_source.service and new_source.location in other_locations:
                raise FileError(new_source.path, "it is a source of its own already. Remove one of the two")
            if not (found_count := relink_source(connection, stored_sources, old_source, new_source.path)):
                raise FileError(new_source.path, f"none of the images of {old_source.name} is there")
            return found_count


def _read_unrecorded_listings(writer: DatabaseWriter, location: str) -> list[dict[str, Any]]:
    """Return the listings that sources without recorded listings have for the images of the source at `location`."""
    with writer.begin_transaction() as connection:
        owner_id = _find_source_id(connection, writer.path, location)
        query = select(sources.c.path, sources.c.id).where(sources.c.id != owner_id)
        if inspect(connection).has_table(recorded_sources.name):
            query = query.where(sources.c.id.not_in(select(recorded_sources)))
        if not (source_ids := {row.path: row.id for row in connection.execute(query)}):
            return []
        rows = connection.execute(select(images).where(images.c.source_id == owner_id)).all()
    from core.sources.dispatch import read_entries  # Its decoders are slow to import, and rarely needed here.

    owned_rows = {(row.path, row.frame): row for row in rows}
    listing_rows = []
    for source in writer.read_sources():
        if source.service or not (source_id := source_ids.get(source.location)):
            continue
        if source.kind in ("photos", "video"):
            contained_rows = [row for row in rows if Path(row.path).is_relative_to(source.path)]
            if not contained_rows or not source.path.exists():  # The rows of an offline directory are kept.
                listing_rows += [make_listing(row.id, source_id, row._mapping) for row in contained_rows]
                continue
        with suppress(FileError):
            for image_row in map(make_image_row, filter(None, read_entries(source, writer.read_stats().has_positions))):
                if row := owned_rows.get((image_row["path"], image_row["frame"])):
                    # A missing file keeps its stored values, and a removed image keeps its cleared position.
                    keep_values = image_row["reason"] == MISSING_FILE_REASON or row.status == ImageStatus.REMOVED
                    listing_rows.append(make_listing(row.id, source_id, row._mapping if keep_values else image_row))
    return listing_rows


def _find_source_id(connection: Connection, path: Path, location: str) -> int:
    ids_by_location = {str(row.path): row.id for row in connection.execute(select(sources.c.path, sources.c.id))}
    source_id = ids_by_location.get(location) or ids_by_location.get(SourceConfig.from_location(location).location)
    if source_id is None:
        raise FileError(path, f"{location} is not one of its sources: {', '.join(ids_by_location) or 'it has none'}")
    return source_id
