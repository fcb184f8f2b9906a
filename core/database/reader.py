"""Read-only queries on a database."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import (
    Column,
    ColumnElement,
    DateTime,
    Double,
    LargeBinary,
    Table,
    Text,
    case,
    cast,
    func,
    select,
    type_coerce,
)

from core.common.errors import FileError
from core.database import schema
from core.database.connection import DatabaseFile
from core.database.schema import ImageStatus, details, images, sources, views
from core.sources.record import SkippedImage

if TYPE_CHECKING:
    import numpy as np

MAX_MAGNITUDES = {"lat": 90, "lon": 180, "heading": 360, "yaw": 720, "pitch": 90, "fov": 360}  # Degrees.
DEFAULT_PAGE_SIZE = 5000


@dataclass(frozen=True)
class DatabaseStats:
    method: str
    image_count: int  # Indexed images only.
    view_count: int
    skipped_count: int
    pending_count: int
    is_complete: bool
    has_positions: bool = True  # A database without positions supports instance retrieval only.
    needs_refit: bool = False  # The model was fitted on a small fraction of the current images.


@dataclass(frozen=True)
class SourceStats:
    location: str
    image_count: int
    skipped_count: int
    is_complete: bool


@dataclass(frozen=True)
class ReferenceView:
    """One indexed view with the metadata of its image. Angles are in degrees."""

    view_id: int
    image_id: int
    image_path: str  # The original file.
    lat: float | None
    lon: float | None
    heading: float | None  # The compass heading of the view: the image's heading plus `yaw`.
    date: datetime | None
    attribution: str | None
    yaw: float
    pitch: float
    fov: float | None
    file_fingerprint: str | None = None  # The fingerprint of the original when it was indexed.
    frame: float | None = None  # The timestamp in seconds, if `image_path` is a video.


class DatabaseReader(DatabaseFile):
    """A database whose format is checked on opening."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        super().__init__(path, writable=writable)
        self.check_format()

    def read_meta(self, key: str) -> Any:
        """Return the JSON value of `key` in the table `meta`, or None if it is absent."""
        with self.begin_transaction() as connection:
            return connection.scalar(select(schema.meta.c.value).where(schema.meta.c.key == key))

    def read_model(self) -> dict[str, np.ndarray]:
        """Return the fitted model's arrays by name. The result is empty until the first build has fitted them."""
        # safetensors imports NumPy, which `sightline info` does not need.
        from safetensors import SafetensorError
        from safetensors.numpy import load

        with self.begin_transaction() as connection:
            blob = connection.scalar(select(cast(schema.model.c.arrays, LargeBinary)))
        if self.read_meta("model_sha256") not in (None, sha256(blob or b"").hexdigest()):
            raise FileError(self.path, "its fitted model is damaged")
        try:
            return load(blob) if blob else {}
        except (SafetensorError, TypeError, KeyError) as error:
            raise FileError(self.path, "its fitted model is damaged") from error

    def read_blob_sizes(self) -> tuple[int, int]:
        """Return the total bytes of the global descriptors and of the fitted model."""
        with self.begin_transaction() as connection:
            descriptor_bytes, model_bytes = (
                connection.scalar(select(func.sum(func.length(column)))) or 0
                for column in (schema.signatures.c.signature, schema.model.c.arrays)
            )
        return descriptor_bytes, model_bytes

    def read_stats(self) -> DatabaseStats:
        with self.begin_transaction() as connection:
            rows = connection.execute(select(images.c.status, func.count()).group_by(images.c.status))
            counts = dict.fromkeys(ImageStatus, 0) | {row[0]: row[1] for row in rows}
            view_count = connection.execute(select(func.count()).select_from(views)).scalar_one()
            unscanned_id = connection.scalar(select(sources.c.id).where(~sources.c.scanned).limit(1))
            meta: dict[str, Any] = {row.key: row.value for row in connection.execute(select(schema.meta))}
        indexed_count, pending_count = counts[ImageStatus.INDEXED], counts[ImageStatus.PENDING]
        refit_threshold = meta.get("outgrown_at")
        return DatabaseStats(
            method=str(meta.get("method")),
            image_count=indexed_count,
            view_count=view_count,
            skipped_count=counts[ImageStatus.SKIPPED],
            pending_count=pending_count,
            is_complete=indexed_count > 0 and pending_count == 0 and unscanned_id is None,
            has_positions=meta.get("positions") is not False,
            needs_refit=isinstance(refit_threshold, int) and indexed_count + pending_count >= refit_threshold,
        )

    def read_source_stats(self) -> list[SourceStats]:
        statuses = ImageStatus.INDEXED, ImageStatus.SKIPPED
        counts = (func.count().filter(images.c.status == status) for status in statuses)
        is_complete = sources.c.scanned & (func.count().filter(images.c.status == ImageStatus.PENDING) == 0)
        query = select(cast(sources.c.path, Text), *counts, is_complete).outerjoin_from(sources, images)
        with self.begin_transaction() as connection:
            rows: Iterable[Any] = connection.execute(query.group_by(sources.c.id))
            return [SourceStats(*row) for row in rows]

    def iterate_images(self) -> Iterator[dict[str, Any]]:
        """Yield `image`, `lat`, `lon` and `heading` of each indexed image, and `frame` if it is a video frame."""
        columns = select_checked_columns("lat", "lon", "heading", "frame")
        query = select(images.c.id, cast(images.c.path, Text).label("image"), *columns)
        for page in self.iterate_image_pages(query.where(images.c.status == ImageStatus.INDEXED)):
            for row in page:
                values = {"image": row.image, "lat": row.lat, "lon": row.lon, "heading": row.heading}
                yield values if row.frame is None else values | {"frame": row.frame}

    def iterate_image_pages(self, query: Any, page_size: int = DEFAULT_PAGE_SIZE) -> Iterator[Sequence[Any]]:
        """Yield the rows of `query`, which must select `images.c.id`, in pages ordered by that id.

        Each page is read in its own transaction, so that a slow consumer never blocks a writer.
        """
        page_query, last_id = query.order_by(images.c.id).limit(page_size), 0
        while True:
            with self.begin_transaction() as connection:
                page = connection.execute(page_query.where(images.c.id > last_id)).all()
            if not page:
                return
            yield page
            last_id = page[-1].id

    def read_skipped_images(self) -> list[SkippedImage]:
        columns = select_checked_columns("path", "reason", "lat", "lon", "frame")
        query = select(*columns).where(images.c.status == ImageStatus.SKIPPED)
        with self.begin_transaction() as connection:
            return [
                SkippedImage(Path(path), reason if frame is None else f"at {frame:g} s: {reason}", lat, lon)
                for path, reason, lat, lon, frame in connection.execute(query.order_by(images.c.id))
            ]

    def read_references(self, view_ids: Iterable[int]) -> list[ReferenceView]:
        return [_parse_reference(row) for row in self.read_view_rows(_build_reference_query(), view_ids)]

    def read_thumbnails(self, view_ids: Iterable[int]) -> list[bytes]:
        """Return the encoded thumbnail of each view, or b"" where it is missing."""
        query = select(views.c.id, cast(details.c.preview, LargeBinary)).outerjoin_from(views, details)
        return [row[1] or b"" for row in self.read_view_rows(query, view_ids)]

    def read_view_rows(self, query: Any, view_ids: Iterable[int]) -> list[Any]:
        """Return one row of `query` per view id. The first column of `query` must be `views.c.id`."""
        ids = [int(view_id) for view_id in view_ids]
        with self.begin_transaction() as connection:
            rows = {row[0]: row for row in connection.execute(query.where(views.c.id.in_(ids)))}
        if not rows.keys() >= set(ids):
            raise FileError(self.path, "the database has changed since it was opened. Open it again")
        return [rows[view_id] for view_id in ids]


def _parse_reference(row: Any) -> ReferenceView:
    return ReferenceView(
        view_id=row.view_id,
        image_id=row.image_id,
        image_path=row.image,
        lat=row.lat,
        lon=row.lon,
        heading=None if row.heading is None else (row.heading + row.yaw) % 360,
        date=row.date,
        attribution=row.credit,
        yaw=row.yaw,
        pitch=row.pitch,
        fov=row.fov,
        file_fingerprint=row.stamp,
        frame=row.frame,
    )


@cache
def _build_reference_query() -> Any:
    """Return the query for `_parse_reference`. It is cached, because building it takes longer than executing it."""
    columns = (views.c.id.label("view_id"), views.c.image_id, cast(images.c.path, Text).label("image"))
    query = select(*columns, *select_checked_columns("lat", "lon", "heading", "date", "credit", "stamp", "frame"))
    return query.add_columns(*select_checked_columns("yaw", "pitch", "fov", table=views)).join_from(views, images)


def is_in_range(column: Column[Any]) -> ColumnElement[bool]:
    """Return the SQL condition that a numeric column is within its range. It is false for text and blobs."""
    limit = MAX_MAGNITUDES.get(column.name, 1e9)
    return column.between(-limit, limit)


def select_checked_columns(*names: str, table: Table = images) -> list[ColumnElement[Any]]:
    """Return the columns `names` of `table`, coerced to their declared types and ranges.

    SQLite does not enforce column types, so a damaged or malicious file can hold any value in any column.
    """

    def coerce_column(column: Column[Any]) -> ColumnElement[Any]:
        if isinstance(column.type, DateTime):
            return type_coerce(case((column >= "1000", func.datetime(column, "+0 seconds"))), DateTime)
        if isinstance(column.type, Text):
            return cast(column, Text)
        return case((is_in_range(column), cast(column, Double)), else_=None if column.nullable else 0.0)

    return [coerce_column(table.c[name]).label(name) for name in names]
