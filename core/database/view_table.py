"""The in-memory part of a database: the positions and the global descriptors, with one row per view."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import multimode

import numpy as np
from sqlalchemy import Connection, LargeBinary, cast, func, select

from core.common.errors import FileError
from core.database.checksums import join_checksums, matches_checksum
from core.database.integrity import DamageByViewId, DamagedPart, find_damaged_metadata
from core.database.reader import DatabaseReader, select_checked_columns
from core.database.schema import images, signatures, views
from core.geo.geodesy import geodetic_to_ecef
from core.search.binary_index import DescriptorIndex

CHUNK_SIZE = 2048  # Rows per fetch. It is small, so that the GIL is released often.
ALL_ROWS = slice(None)
_DESCRIPTOR = cast(signatures.c.signature, LargeBinary)


@dataclass(frozen=True)
class ViewTable:
    """The metadata of N views as (N,) arrays, ordered by view id. Angles are in degrees, and NaN means unknown."""

    view_ids: np.ndarray
    image_ids: np.ndarray
    lat: np.ndarray
    lon: np.ndarray
    heading: np.ndarray
    julian_day: np.ndarray

    @cached_property
    def points(self) -> np.ndarray:
        """The (N, 3) ECEF coordinates in metres."""
        return geodetic_to_ecef(self.lat, self.lon)

    def compute_distances(self, point: tuple[float, float], rows: np.ndarray | slice = ALL_ROWS) -> np.ndarray:
        """Return the distances in metres from `point`, a (lat, lon) pair, to the views at `rows`."""
        return np.linalg.norm(self.points[rows] - geodetic_to_ecef(*point), axis=1)


def read_view_table(connection: Connection) -> ViewTable:
    lat, lon, image_heading, yaw = (
        *select_checked_columns("lat", "lon", "heading"),
        *select_checked_columns("yaw", table=views),
    )
    query = select(views.c.id, images.c.id, lat, lon, image_heading + yaw, func.julianday(images.c.date)).join_from(
        views, images
    )
    chunks = connection.execute(query.order_by(views.c.id)).partitions(CHUNK_SIZE)
    columns = np.concatenate(
        [np.empty((0, 6)), *(np.array(list(map(tuple, chunk)), float) for chunk in chunks)]
    ).T.copy()
    return ViewTable(
        columns[0].astype(int), columns[1].astype(int), columns[2], columns[3], columns[4] % 360, columns[5]
    )


def read_index(
    reader: DatabaseReader, index_type: type[DescriptorIndex]
) -> tuple[ViewTable, DescriptorIndex, DamageByViewId]:
    """Return the view table, the descriptor index and the damaged views, which keep their rows in both.

    They are read in one transaction, so that their rows are consistent during a concurrent build.
    """
    has_positions = reader.read_meta("positions") is not False
    with reader.begin_transaction() as connection:
        view_table = read_view_table(connection)
        if not len(view_table.view_ids):
            raise FileError(reader.path, "nothing is indexed yet. Resume its build first")
        descriptor_size, damage = _read_descriptor_size(connection), DamageByViewId()
        try:
            index = index_type(
                len(view_table.view_ids),
                descriptor_size,
                _read_descriptors(connection, index_type, descriptor_size, damage),
            )
        except ValueError as error:
            raise FileError(reader.path, "all of its global descriptors are damaged. Refit it") from error
        return view_table, index, damage | find_damaged_metadata(connection, has_positions=has_positions)


def _read_descriptor_size(connection: Connection) -> int:
    """Return the most common size in bytes among the first descriptors, as any one of them may be truncated."""
    sizes = connection.scalars(select(func.length(_DESCRIPTOR)).limit(CHUNK_SIZE))
    return max(multimode(filter(None, sizes)), default=0)


def _read_descriptors(
    connection: Connection, index_type: type[DescriptorIndex], descriptor_size: int, damage: DamageByViewId
) -> Iterator[bytes]:
    """Yield chunks of packed descriptors, one per view. A damaged descriptor is zeroed and added to `damage`."""
    query = select(views.c.id, _DESCRIPTOR).join_from(views, images).outerjoin_from(views, signatures)
    checked_query = join_checksums(connection, query, "signature").order_by(views.c.id)
    for rows in connection.execute(checked_query).partitions(CHUNK_SIZE):
        is_intact = np.array(
            [matches_checksum(blob, checksum) and len(blob) == descriptor_size for _, blob, checksum in rows]
        )
        blobs = (row[1] if intact else bytes(descriptor_size) for row, intact in zip(rows, is_intact, strict=True))
        packed = np.frombuffer(bytearray().join(blobs), np.uint8).reshape(-1, descriptor_size)
        damaged_indexes = np.flatnonzero(~(is_intact & index_type.validate_packed(packed)))
        packed[damaged_indexes] = 0
        damage.update((rows[index][0], DamagedPart.GLOBAL_DESCRIPTOR) for index in damaged_indexes.tolist())
        yield packed.tobytes()
