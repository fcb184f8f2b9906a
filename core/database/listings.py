"""Images that several sources list.

One source owns each image and supplies its position. The metadata from every other source is kept in the
table `listings`, so that one of them becomes the owner when the owner is removed or stops listing it.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import Any

from sqlalchemy import Connection, bindparam, delete, inspect, select, update
from sqlalchemy.dialects.sqlite import insert

from core.database.schema import ImageStatus, images, listings, optional_metadata, recorded_sources, sources, views

LISTING_COLUMNS = ("listed", "lat", "lon", "heading", "date", "credit", "reason")
_BATCH_SIZE = 500


def create_listing_tables(connection: Connection) -> None:
    """Add the optional tables to a database that lacks them."""
    optional_metadata.create_all(connection)


def make_listing(image_id: int, source_id: int, image_row: Mapping[Any, Any]) -> dict[str, Any]:
    """Return a row of `listings` with the values in `image_row`, which is keyed by the columns of `images`."""
    return {"image_id": image_id, "source_id": source_id} | {name: image_row.get(name) for name in LISTING_COLUMNS}


def save_listings(connection: Connection, rows: Sequence[Mapping[Any, Any]]) -> None:
    if rows:
        connection.execute(insert(listings).prefix_with("OR REPLACE"), rows)


def delete_listings(connection: Connection, source_id: int, image_ids: Iterable[int]) -> None:
    if parameters := [{"key": image_id} for image_id in image_ids]:
        matches = listings.c.source_id == source_id, listings.c.image_id == bindparam("key")
        connection.execute(delete(listings).where(*matches), parameters)


def copy_listings(old_connection: Connection, new_connection: Connection) -> None:
    """Copy the optional tables into a database that has the same source and image ids."""
    for table in optional_metadata.tables.values():
        if inspect(old_connection).has_table(table.name):
            for rows in old_connection.execute(select(table)).mappings().partitions(_BATCH_SIZE):
                new_connection.execute(insert(table), [dict(row) for row in rows])


def mark_recorded(connection: Connection, source_id: int) -> None:
    """Record that the table `listings` is complete for `source_id`."""
    connection.execute(insert(recorded_sources).values(source_id=source_id).on_conflict_do_nothing())


def transfer_images(connection: Connection, image_ids: Iterable[int], *, usable_only: bool = False) -> set[int]:
    """Transfer each image to another source that lists it, and return the ids of the images that have such a source.

    The image takes that source's position. If that source skips the image, it becomes skipped; with `usable_only`,
    such a source is not considered.
    """
    query = select(listings, images.c.status).join_from(listings, images)
    query = query.where(listings.c.reason.is_(None)) if usable_only else query
    # The last row per image is used. The priority is a usable listing, an external position, and the newest source.
    query = query.order_by(listings.c.reason.is_(None), listings.c.listed, listings.c.source_id)
    transferred_ids: set[int] = set()
    for batch in batched(image_ids, _BATCH_SIZE, strict=False):
        successors = {row.image_id: row for row in connection.execute(query.where(listings.c.image_id.in_(batch)))}
        for image_id, listing in successors.items():
            values: dict[str, Any] = {"source_id": listing.source_id}
            if listing.status != ImageStatus.REMOVED:
                values |= {name: getattr(listing, name) for name in LISTING_COLUMNS if name != "reason"}
                if listing.reason:
                    values |= {"status": ImageStatus.SKIPPED, "reason": listing.reason}
                    connection.execute(delete(views).where(views.c.image_id == image_id))
            connection.execute(update(images).where(images.c.id == image_id).values(values))
            delete_listings(connection, listing.source_id, [image_id])
        transferred_ids.update(successors)
    return transferred_ids


def delete_source(connection: Connection, source_id: int) -> None:
    """Delete a source and the images that no other source lists."""
    shared_ids = select(images.c.id).join_from(images, listings).where(images.c.source_id == source_id).distinct()
    transfer_images(connection, connection.scalars(shared_ids).all())
    connection.execute(delete(sources).where(sources.c.id == source_id))
