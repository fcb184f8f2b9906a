"""Detecting sources and images that were renamed or moved, so that they are not indexed twice."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, Select, delete, exists, select, update

from core.common.files import get_file_fingerprint, has_same_size
from core.common.progress import Progress, Task
from core.database.listings import LISTING_COLUMNS, delete_source, make_listing, save_listings
from core.database.schema import ImageStatus, images, listings, sources
from core.database.writer import DatabaseWriter, serialize_source_options
from core.sources.source import SourceConfig

SAMPLE_SIZE = 40  # Images that are compared to decide whether a new source is a stored one that has moved.


def is_source_missing(source: SourceConfig) -> bool:
    return not source.service and not os.path.exists(source.location)  # noqa: PTH110


def relink_source(
    connection: Connection, stored_sources: Sequence[SourceConfig], old_source: SourceConfig, new_path: Path
) -> int:
    """Update the paths of `old_source` and its images to `new_path`, and return the number of images found there.

    Other `stored_sources` that have moved along with it, such as a manifest in its directory, are updated too.
    """
    locations = {source.location for source in stored_sources}
    moved_sources = [old_source]
    for source in stored_sources:
        if source.location != old_source.location and not old_source.service and is_source_missing(source):
            target = _translate_path(source.path, old_source, new_path)
            if str(target) not in locations and target.exists():
                moved_sources.append(source)
    found_count = 0
    for row in connection.execute(_select_images(moved_sources)).all():
        target = _translate_path(Path(row.path), old_source, new_path)
        fingerprint = get_file_fingerprint(target)
        if has_same_size(fingerprint, row.stamp):  # Copying changes a file's modification time.
            statement = update(images).prefix_with("OR IGNORE").where(images.c.id == row.id)
            result = connection.execute(statement.values(path=str(target), stamp=fingerprint))
            found_count += result.rowcount if row.status != ImageStatus.SKIPPED else 0
    for source in [] if old_source.service else moved_sources:
        # Path options are translated too, if the translated path exists.
        option_paths = {"images": source.image_directory, "track": source.track}
        targets = {name: _translate_path(path, old_source, new_path) for name, path in option_paths.items() if path}
        options = serialize_source_options(
            source.with_options(**{name: path for name, path in targets.items() if path.exists()})
        )
        location = str(_translate_path(source.path, old_source, new_path))
        connection.execute(
            update(sources).where(sources.c.path == source.location).values(path=location, options=options)
        )
    return found_count


def relink_moved_sources(writer: DatabaseWriter, added_sources: Sequence[SourceConfig]) -> None:
    """Relink each missing source whose images are found under one of `added_sources`. It keeps its options."""
    for new_source in added_sources:
        stored_sources = writer.read_sources()
        if new_source.service or any(source.location == new_source.location for source in stored_sources):
            continue
        for old_source in filter(is_source_missing, stored_sources):
            with writer.begin_transaction(write=True) as connection:
                if old_source.kind == new_source.kind and _has_moved(connection, old_source, new_source.path):
                    relink_source(connection, stored_sources, old_source, new_source.path)
                    break


def merge_moved_images(writer: DatabaseWriter) -> Task[None]:
    """Merge each pending image with the stored row of the same file at a path that no longer exists."""
    is_processed = images.c.status.in_([ImageStatus.INDEXED, ImageStatus.REMOVED])
    with writer.begin_transaction() as connection:
        if not connection.scalar(select(exists().where(is_processed))):
            return
    pending_paths: dict[tuple[Any, ...], dict[int, str]] = defaultdict(dict)
    for page in _read_pages(writer, images.c.status == ImageStatus.PENDING):
        for row in page:
            for key in _make_identity_keys(row):
                pending_paths[key][row.id] = row.path
        yield Progress("Looking for moved images")
    matches = []
    for page in _read_pages(writer, is_processed) if pending_paths else ():
        for row in page:
            candidates = [pair for key in _make_identity_keys(row) for pair in pending_paths.get(key, {}).items()]
            if candidates and get_file_fingerprint(Path(row.path)) is None:
                matches += [(_measure_common_suffix(row.path, path), row.id, new_id) for new_id, path in candidates]
        yield Progress("Looking for moved images")
    if matches:
        merged_ids: set[int] = set()
        with writer.begin_transaction(write=True) as connection:
            for _, old_id, new_id in sorted(matches, reverse=True):
                if merged_ids.isdisjoint((old_id, new_id)):
                    merged_ids |= {old_id, new_id}
                    _merge_rows(connection, old_id, new_id)


def find_owning_sources(writer: DatabaseWriter) -> set[str]:
    """Return the locations of the sources that own an indexed or pending image."""
    owns_image = exists().where(
        images.c.source_id == sources.c.id, images.c.status.in_([ImageStatus.INDEXED, ImageStatus.PENDING])
    )
    with writer.begin_transaction() as connection:
        return set(connection.scalars(select(sources.c.path).where(owns_image)))


def delete_superseded_sources(writer: DatabaseWriter, previous_owners: set[str]) -> None:
    """Delete each missing source, such as a manifest's former name, whose images have all passed to other sources."""
    for location in previous_owners - find_owning_sources(writer):
        if is_source_missing(SourceConfig(location=location)):
            with writer.begin_transaction(write=True) as connection:
                source_id = connection.execute(select(sources.c.id).where(sources.c.path == location)).scalar_one()
                delete_source(connection, source_id)


def _translate_path(path: Path, old_source: SourceConfig, new_path: Path) -> Path:
    """Return the new location of `path`, assuming that its nearest common ancestor with `old_source` has moved."""
    if old_source.service:
        return new_path / path.name
    pairs = zip([old_source.path, *old_source.path.parents], [new_path, *new_path.parents], strict=False)
    return next(
        (
            new_parent / path.relative_to(old_parent)
            for old_parent, new_parent in pairs
            if path.is_relative_to(old_parent)
        ),
        path,
    )


def _select_images(listing_sources: Sequence[SourceConfig]) -> Select[Any]:
    """Select the images that `listing_sources` own or list."""
    source_ids = select(sources.c.id).where(sources.c.path.in_([source.location for source in listing_sources]))
    shared_ids = select(listings.c.image_id).where(listings.c.source_id.in_(source_ids))
    query = select(images.c.id, images.c.path, images.c.stamp, images.c.status)
    return query.where(images.c.source_id.in_(source_ids) | images.c.id.in_(shared_ids))


def _has_moved(connection: Connection, old_source: SourceConfig, new_path: Path) -> bool:
    """Return whether most of a sample of the images of `old_source` are missing, and are found under `new_path`."""
    query = _select_images([old_source]).where(images.c.stamp.is_not(None), images.c.status != ImageStatus.SKIPPED)
    rows = connection.execute(query).all()
    sample = rows[:: len(rows) // SAMPLE_SIZE + 1]
    fingerprint_pairs = [
        (row.stamp, get_file_fingerprint(_translate_path(Path(row.path), old_source, new_path)))
        for row in sample
        if get_file_fingerprint(Path(row.path)) is None
    ]
    matches = [(stored, current) for stored, current in fingerprint_pairs if has_same_size(stored, current)]
    # Uncompressed images can all have the same size. Their modification times must then match too.
    sizes_differ = any(not has_same_size(stored, matches[0][0]) for stored, _ in matches)
    return len(matches) > len(sample) / 2 and (sizes_differ or all(stored == current for stored, current in matches))


def _read_pages(writer: DatabaseWriter, condition: Any) -> Iterator[Sequence[Any]]:
    query = select(images.c.id, images.c.path, images.c.frame, images.c.stamp, images.c.lat, images.c.lon)
    return writer.iterate_image_pages(query.where(condition, images.c.stamp.is_not(None)))


def _make_identity_keys(row: Row[Any]) -> Iterator[tuple[Any, ...]]:
    """Yield keys that two rows share if they have the same size and two of: name, modification time, position."""
    name = os.path.basename(row.path)  # noqa: PTH119
    yield row.frame, row.stamp, name
    yield row.frame, row.stamp, row.lat, row.lon
    if row.lat is not None:
        yield row.frame, str(row.stamp).partition(":")[0], name, row.lat, row.lon


def _measure_common_suffix(first: str, second: str) -> int:
    """Return the number of trailing components that two paths share."""
    pairs = zip(reversed(Path(first).parts), reversed(Path(second).parts), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _merge_rows(connection: Connection, old_id: int, new_id: int) -> None:
    """Keep the row `old_id` with its views, and give it the path, sources and position of the row `new_id`."""
    old_row, new_row = (
        connection.execute(select(images).where(images.c.id == key)).mappings().one() for key in (old_id, new_id)
    )
    connection.execute(delete(listings).where(listings.c.image_id == old_id))
    connection.execute(update(listings).where(listings.c.image_id == new_id).values(image_id=old_id))
    connection.execute(delete(images).where(images.c.id == new_id))
    values = {name: new_row[name] for name in ("path", "stamp", "source_id")}
    if old_row["status"] == ImageStatus.REMOVED:
        connection.execute(update(listings).where(listings.c.image_id == old_id).values(dict.fromkeys(LISTING_COLUMNS)))
    elif old_row["listed"] and not new_row["listed"] and old_row["source_id"] != new_row["source_id"]:
        del values["source_id"]  # An external position takes precedence over the file's own.
        save_listings(connection, [make_listing(old_id, new_row["source_id"], new_row)])
    elif old_row["panorama"] != new_row["panorama"]:
        values = {name: value for name, value in new_row.items() if name != "id"}  # Pending, since its views differ.
    else:
        values |= {name: new_row[name] for name in LISTING_COLUMNS}
    connection.execute(update(images).where(images.c.id == old_id).values(values))
    owner_id = values.get("source_id", old_row["source_id"])
    connection.execute(delete(listings).where(listings.c.image_id == old_id, listings.c.source_id == owner_id))
