"""Synchronizing the table `images` with the contents of the sources."""

from collections.abc import Iterable
from itertools import batched
from pathlib import Path
from typing import Any

from sqlalchemy import Row, delete, select, update

from core.common.errors import FileError
from core.common.files import MISSING_FILE_REASON, get_file_fingerprint
from core.common.progress import Progress, Task
from core.database.listings import delete_listings, mark_recorded, transfer_images
from core.database.relocation import delete_superseded_sources, find_owning_sources, merge_moved_images
from core.database.schema import ImageStatus, images, listings, sources
from core.database.writer import DatabaseWriter, StoredImage
from core.sources.dispatch import check_source, read_entries
from core.sources.record import ImageRecord, SkippedImage
from core.sources.services.download import download_images, open_service, search_area
from core.sources.source import SourceConfig

BATCH_SIZE = 500
STAGE = "Scanning the sources"


def get_download_directory(database_path: Path) -> Path:
    """Return the directory for downloaded imagery. It depends on the path alone, since the content is untrusted."""
    return database_path.resolve().with_name(f"{database_path.stem} imagery")


def scan_sources(writer: DatabaseWriter) -> Task[None]:
    """Read every source whose scan is incomplete, and store its new and changed images as pending."""
    _schedule_rescan_for_restored_files(writer)
    require_positions = writer.read_stats().has_positions
    previous_owners = find_owning_sources(writer)
    for source in writer.read_sources(unscanned=True):
        scan = SourceScan(writer, source)
        if source.service:
            is_complete = yield from _scan_service(writer, source, scan)
        else:
            yield from _scan_local_source(source, require_positions, scan)
            is_complete = True
        scan.finalize_source(is_complete=is_complete)
    yield from merge_moved_images(writer)
    delete_superseded_sources(writer, previous_owners)


class SourceScan:
    """The state of one pass over one source. Entries are written in batches of `BATCH_SIZE`."""

    def __init__(self, writer: DatabaseWriter, source: SourceConfig) -> None:
        self._writer, self._source = writer, source
        self.seen_keys: set[tuple[str, float | None]] = set()  # (path, frame) pairs.
        self._batch: list[ImageRecord | SkippedImage] = []
        self._newly_skipped: list[StoredImage] = []  # Indexed images that the source now skips.
        self._has_usable_entry = False

    def add_entry(self, entry: ImageRecord | SkippedImage) -> None:
        self._batch.append(entry)
        self.seen_keys.add((str(entry.image_path), entry.frame if isinstance(entry, ImageRecord) else None))
        self._has_usable_entry |= isinstance(entry, ImageRecord)
        if len(self._batch) >= BATCH_SIZE:
            self.flush_batch()

    def flush_batch(self) -> None:
        batch, self._batch = self._batch, []
        self._newly_skipped += self._writer.enqueue_entries(self._source.location, batch)

    def finalize_source(self, *, is_complete: bool) -> None:
        """Reconcile the images that the source now skips or omits, and set `sources.scanned` to `is_complete`."""
        self.flush_batch()
        self._store_newly_skipped_images()
        with self._writer.begin_transaction(write=True) as connection:
            source_query = select(sources.c.id).where(sources.c.path == self._source.location)
            source_id = connection.execute(source_query).scalar_one()
            query = select(images.c.id, images.c.path, images.c.frame, images.c.status)
            shared_rows = connection.execute(query.join_from(images, listings).where(listings.c.source_id == source_id))
            delete_listings(connection, source_id, (row.id for row in self._filter_unseen(shared_rows)))
            owned_rows = self._filter_unseen(connection.execute(query.where(images.c.source_id == source_id)))
            transferred_ids = transfer_images(connection, (row.id for row in owned_rows), usable_only=True)
            stale_ids = [row.id for row in owned_rows if row.id not in transferred_ids and self._is_stale(row)]
            for batch in batched(stale_ids, BATCH_SIZE, strict=False):
                connection.execute(delete(images).where(images.c.id.in_(batch)))
            connection.execute(update(sources).where(sources.c.id == source_id).values(scanned=is_complete))
            mark_recorded(connection, source_id)

    def _store_newly_skipped_images(self) -> None:
        """Transfer each newly skipped image to another source that lists it, or else mark it as skipped."""
        skipped_images = self._newly_skipped
        if len(skipped_images) > 1 and not self._has_usable_entry:  # The likely cause is a wrong source option.
            cause = f"none of it is usable now, so it is left as it was: {skipped_images[0].skip_reason}"
            raise FileError(self._source.location, cause)
        with self._writer.begin_transaction(write=True) as connection:
            transferred_ids = transfer_images(
                connection, (image.image_id for image in skipped_images), usable_only=True
            )
        self._writer.store_images([image for image in skipped_images if image.image_id not in transferred_ids])

    def _filter_unseen(self, rows: Iterable[Row[*tuple[Any, ...]]]) -> list[Row[*tuple[Any, ...]]]:
        return [row for row in rows if (row.path, row.frame) not in self.seen_keys]

    def _is_stale(self, row: Row[Any]) -> bool:
        """Return whether to delete an image that the source omits. An indexed image is kept if its file is missing."""
        if row.status == ImageStatus.INDEXED:  # With another clock offset or spacing, a track selects other images.
            is_tracked = self._source.track is not None or row.frame is not None
            return is_tracked and get_file_fingerprint(Path(row.path)) is not None
        return row.status != ImageStatus.REMOVED


def _scan_local_source(source: SourceConfig, require_positions: bool, scan: SourceScan) -> Task[None]:
    try:
        check_source(source)
    except FileError as error:
        raise FileError(error.path, f"{error.cause}. Bring it back and resume, or remove it as a source") from None
    for index, entry in enumerate(read_entries(source, require_positions)):
        if entry:
            scan.add_entry(entry)
        if index % 100 == 0:
            yield Progress(STAGE, len(scan.seen_keys))


def _scan_service(writer: DatabaseWriter, source: SourceConfig, scan: SourceScan) -> Task[bool]:
    """Download the images of an imagery service, and return whether no download remains to be retried."""
    with open_service(source) as service:
        search_result = yield from search_area(service, source)
        output_directory = get_download_directory(writer.path) / str(source.service)
        try:
            return not (yield from download_images(service, search_result.images, output_directory, scan.add_entry))
        finally:
            scan.flush_batch()


def _schedule_rescan_for_restored_files(writer: DatabaseWriter) -> None:
    """Mark a source as unscanned if one of its missing files exists again, for example on a reconnected drive."""
    # The schema has no column for the kind of skip, so the value of MISSING_FILE_REASON is part of the file format.
    was_missing = images.c.status == ImageStatus.SKIPPED, images.c.reason == MISSING_FILE_REASON
    with writer.begin_transaction() as connection:
        rows = connection.execute(select(images.c.source_id, images.c.path).where(*was_missing)).all()
    if source_ids := {source_id for source_id, path in rows if get_file_fingerprint(Path(path))}:
        with writer.begin_transaction(write=True) as connection:
            connection.execute(update(sources).where(sources.c.id.in_(source_ids)).values(scanned=False))
