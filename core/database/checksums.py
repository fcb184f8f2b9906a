"""CRC-32 checksums of each view's blobs.

The table is optional: a view that was written without a row in it is validated only by the structure of its blobs.
"""

from collections.abc import Iterable, Mapping
from typing import Any
from zlib import crc32

from sqlalchemy import Column, Connection, ForeignKey, Integer, MetaData, Select, Table, insert, inspect, null

from core.database.schema import views

BLOB_NAMES = ("signature", "features", "preview")

checksums = Table(
    "checksums",
    MetaData(),
    Column("view_id", Integer, ForeignKey(views.c.id, ondelete="CASCADE"), primary_key=True),
    *(Column(name, Integer, nullable=False) for name in BLOB_NAMES),
)


def write_checksums(connection: Connection, rows: Iterable[Mapping[str, Any]]) -> None:
    """Insert the checksums of `rows`, each of which maps `view_id` and `BLOB_NAMES` to their values."""
    checksums.create(connection, checkfirst=True)
    values = [{"view_id": row["view_id"]} | {name: crc32(row[name]) for name in BLOB_NAMES} for row in rows]
    connection.execute(insert(checksums), values)


def join_checksums(
    connection: Connection, query: Select[*tuple[Any, ...]], *blob_names: str
) -> Select[*tuple[Any, ...]]:
    """Return `query`, which selects from `views`, with one more column per blob: its checksum, or NULL."""
    if not inspect(connection).has_table(checksums.name):
        return query.add_columns(*(null().label(f"{name}_checksum") for name in blob_names))
    columns = (checksums.c[name].label(f"{name}_checksum") for name in blob_names)
    return query.add_columns(*columns).outerjoin(checksums, checksums.c.view_id == views.c.id)


def matches_checksum(blob: bytes | None, checksum: int | None) -> bool:
    """Return whether `blob` exists and has `checksum`, if one is recorded."""
    return blob is not None and checksum in (None, crc32(blob))
