"""Indexing the pending images, after fitting the model on a sample of them if the database has no model."""

import time
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import select

from core.common.errors import FileError
from core.common.progress import Progress, Task
from core.database.build_config import read_build_config
from core.database.schema import ImageStatus, images
from core.database.writer import DatabaseWriter, StoredImage
from core.features.tuple_mining import ViewPoses
from core.features.weights import hash_weights
from core.geo.geodesy import geodetic_to_ecef
from core.indexing.extract import EncodedImage, ExtractedImage, Extractor, encode_images
from core.indexing.preprocess import ImageRef
from core.indexing.sampling import select_sample_rows, sort_video_frames
from core.methods.base import RetrievalMethod

PAGE_SIZE = 500
COMMIT_VIEW_COUNT = 256
COMMIT_INTERVAL_S = 5.0
# The factor by which the image count may grow before a refit is recommended. A short sample has fewer views than
# `method.sample_size`.
GROWTH_FROM_SHORT_SAMPLE = 2
GROWTH_FROM_FULL_SAMPLE = 10

_IMAGE_REF_QUERY = select(images.c.id, images.c.path, images.c.frame, images.c.panorama)


def index_pending_images(
    writer: DatabaseWriter, method: RetrievalMethod[Any], extractor: Extractor, image_ids: Collection[int] | None = None
) -> Task[None]:
    """Index the pending images. With `image_ids`, other images stay pending unless they are in the fitting sample."""
    if not method.model:
        sample = yield from _fit_model(writer, method, extractor)
        yield from _store_in_batches(writer, encode_images(method, sample), "Indexing the sample", len(sample))
        del sample
    if image_ids is None:
        total = writer.read_stats().pending_count
    else:
        total = sum(1 for _ in _iterate_pending_images(writer, image_ids))
    image_refs, layout = _iterate_pending_images(writer, image_ids), read_build_config(writer).layout
    encoded_images = extractor.extract_and_encode_images(method, image_refs, layout)
    with closing(_check_reachable(writer, encoded_images)) as checked_images:
        yield from _store_in_batches(writer, checked_images, "Indexing", total)


def _fit_model(
    writer: DatabaseWriter, method: RetrievalMethod[Any], extractor: Extractor
) -> Task[list[ExtractedImage]]:
    """Fit and store the model. Returns the sample, so that its features need not be extracted again."""
    # Ordering by path makes the sample independent of the insertion order, which an interrupted scan changes.
    columns = images.c.id, images.c.lat, images.c.lon, images.c.heading, images.c.frame
    query = select(*columns).order_by(images.c.path, images.c.frame)
    while True:
        with writer.begin_transaction() as connection:
            rows = connection.execute(query.where(images.c.status == ImageStatus.PENDING))
            pending_rows = np.array([tuple(row) for row in rows], float).reshape(-1, len(columns))
        if not len(pending_rows):
            return []
        points = geodetic_to_ecef(pending_rows[:, 1], pending_rows[:, 2])
        order = np.array(select_sample_rows(points, method.sample_size))
        is_frame = ~np.isnan(pending_rows[:, 4])
        sample_rows = pending_rows[sort_video_frames(order, is_frame=is_frame, sample_size=method.sample_size)]
        sample = yield from _extract_sample(writer, method, extractor, sample_rows[:, 0].astype(int).tolist())
        if any(image.views for image in sample):
            break
        writer.store_images(
            [StoredImage(image.image_ref.image_id, (), image.skip_reason or "it has no views") for image in sample]
        )
    views = [view for image in sample for view in image.views]
    view_rows = np.repeat(sample_rows[: len(sample)], [len(image.views) for image in sample], axis=0)
    headings = view_rows[:, 3] + np.array([view.metadata.yaw for view in views])
    poses = ViewPoses(geodetic_to_ecef(view_rows[:, 1], view_rows[:, 2]), headings, view_rows[:, 0])
    method.model = yield from method.fit([view.pyramid for view in views], poses)
    is_short_sample = len(sample) == len(pending_rows) and len(views) < method.sample_size
    writer.set_model(
        {name: array.cpu().numpy() for name, array in method.model.items()},
        backbone=method.backbone,
        weights_sha256=hash_weights(method.weights_path),
        fitted_views=len(views),
        outgrown_at=len(pending_rows) * (GROWTH_FROM_SHORT_SAMPLE if is_short_sample else GROWTH_FROM_FULL_SAMPLE),
    )
    return sample


def _extract_sample(
    writer: DatabaseWriter, method: RetrievalMethod[Any], extractor: Extractor, image_ids: list[int]
) -> Task[list[ExtractedImage]]:
    """Extract the features of `image_ids` in order, until they amount to `method.sample_size` views."""
    with writer.begin_transaction() as connection:
        rows = connection.execute(_IMAGE_REF_QUERY.where(images.c.id.in_(image_ids)))
        refs_by_id = {row.id: _parse_image_ref(row) for row in rows}
    sample: list[ExtractedImage] = []
    view_count = 0
    image_refs = [refs_by_id[image_id] for image_id in image_ids]
    extracted_images = extractor.extract_images(method, image_refs, read_build_config(writer).layout)
    with closing(_check_reachable(writer, extracted_images)) as checked_images:
        for image in checked_images:
            sample.append(image)
            view_count += len(image.views)
            expected_count = round(method.sample_size * len(sample) / max(view_count, 1))
            yield Progress("Studying a sample", len(sample), max(len(sample), min(len(image_ids), expected_count)))
            if view_count >= method.sample_size:
                break
    return sample


def _iterate_pending_images(writer: DatabaseWriter, image_ids: Collection[int] | None) -> Iterator[ImageRef]:
    query = _IMAGE_REF_QUERY.where(images.c.status == ImageStatus.PENDING)
    for page in writer.iterate_image_pages(query, PAGE_SIZE):
        yield from (_parse_image_ref(row) for row in page if image_ids is None or row.id in image_ids)


def _parse_image_ref(row: Any) -> ImageRef:
    return ImageRef(row.id, Path(row.path), row.frame, row.panorama)


def _check_reachable[E: (ExtractedImage, EncodedImage)](writer: DatabaseWriter, results: Generator[E]) -> Generator[E]:
    """Yield `results`, but raise FileError at a failed image whose directory or video has vanished since the scan.

    Its drive may only be disconnected, so the image must not be stored as skipped.
    """
    with closing(results):
        for result in results:
            path = result.image_ref.path
            if result.skip_reason and not (path if result.image_ref.frame is not None else path.parent).exists():
                writer.schedule_rescan(result.image_ref.image_id)  # That scan determines whether it was deleted.
                raise FileError(path, "it can no longer be reached. Nothing is lost: reconnect its drive and resume")
            yield result


def _store_in_batches(
    writer: DatabaseWriter, encoded_images: Iterable[EncodedImage], stage: str, total: int
) -> Task[None]:
    """Store `encoded_images`, with a commit after `COMMIT_VIEW_COUNT` views or `COMMIT_INTERVAL_S` seconds."""
    batch: list[StoredImage] = []
    view_count, last_commit_time = 0, time.monotonic()
    try:
        for done_count, image in enumerate(encoded_images, 1):
            batch.append(StoredImage(image.image_ref.image_id, image.views, image.skip_reason))
            view_count += len(image.views) or 1
            if view_count >= COMMIT_VIEW_COUNT or time.monotonic() - last_commit_time > COMMIT_INTERVAL_S:
                full_batch, batch, view_count, last_commit_time = batch, [], 0, time.monotonic()
                writer.store_images(full_batch)
            yield Progress(stage, done_count, total)
    finally:
        if batch:  # The last batch is also stored after a cancellation or an error.
            writer.store_images(batch)
