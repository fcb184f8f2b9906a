"""Detecting and describing the damaged views of a database."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, LargeBinary, and_, case, cast, func, select

from core.common.errors import FileError
from core.common.formatting import format_frame_name
from core.database.checksums import join_checksums, matches_checksum
from core.database.reader import DatabaseReader, is_in_range
from core.database.schema import details, images, views
from core.features.types import LocalFeatureSet

MAX_NAMED_VIEWS = 3
REPAIR_ADVICE = "Database > Check and repair, or `sightline build DB`, indexes damaged images again"


class DamagedPart(StrEnum):
    IMAGE_METADATA = "position or other metadata"
    VIEW_METADATA = "view angles"
    GLOBAL_DESCRIPTOR = "global descriptor"
    LOCAL_FEATURES = "local features"
    THUMBNAIL = "thumbnail"


DamageByViewId = dict[int, DamagedPart]


class DamagedViewsError(FileError):
    """The local features of one or more requested views are damaged."""


@dataclass(frozen=True)
class LocalFeatureRows:
    """Both fields are keyed by view id. A view whose only damaged part is its thumbnail is in both."""

    intact: dict[int, LocalFeatureSet]
    damage: DamageByViewId


def read_local_features(reader: DatabaseReader, view_ids: Collection[int]) -> LocalFeatureRows:
    """Read and validate the local features and the thumbnails of `view_ids`."""
    blobs = (cast(details.c[name], LargeBinary) for name in ("features", "preview"))
    query = select(views.c.id, *blobs).outerjoin_from(views, details)
    with reader.begin_transaction() as connection:
        query = join_checksums(connection, query, "features", "preview")
    result = LocalFeatureRows({}, {})
    for view_id, features, thumbnail, features_checksum, thumbnail_checksum in reader.read_view_rows(query, view_ids):
        with suppress(ValueError):
            if matches_checksum(features, features_checksum):
                result.intact[view_id] = LocalFeatureSet.from_bytes(features)
        if view_id not in result.intact:
            result.damage[view_id] = DamagedPart.LOCAL_FEATURES
        elif not (matches_checksum(thumbnail, thumbnail_checksum) and _has_webp_header(thumbnail)):
            result.damage[view_id] = DamagedPart.THUMBNAIL
    return result


def find_damaged_metadata(connection: Connection, *, has_positions: bool) -> DamageByViewId:
    """Return the views of which a column, or a column of their image, has a wrong type or is out of range."""
    position = [images.c.lat, images.c.lon]
    is_image_intact = and_(
        *map(is_in_range, position) if has_positions else map(_is_null_or_in_range, position),
        *map(_is_null_or_in_range, (images.c.heading, images.c.frame)),
        images.c.date.is_(None) | func.julianday(images.c.date).is_not(None),
        func.typeof(images.c.path) == "text",
    )
    is_view_intact = and_(is_in_range(views.c.yaw), is_in_range(views.c.pitch), _is_null_or_in_range(views.c.fov))
    part = case(
        (is_image_intact.is_not(True), DamagedPart.IMAGE_METADATA.value),
        (is_view_intact.is_not(True), DamagedPart.VIEW_METADATA.value),
    )
    query = select(views.c.id, part).join_from(views, images).where(part.is_not(None))
    return {view_id: DamagedPart(name) for view_id, name in connection.execute(query)}


def _is_null_or_in_range(column: Column[Any]) -> ColumnElement[bool]:
    return column.is_(None) | is_in_range(column)


def select_unusable_views(damage: Mapping[int, DamagedPart]) -> list[int]:
    """Return the ids of the views that cannot be searched. A match does not depend on its thumbnail."""
    return [view_id for view_id, part in damage.items() if part != DamagedPart.THUMBNAIL]


def format_damage(reader: DatabaseReader, damage: Mapping[int, DamagedPart]) -> str:
    """Return a list of the first few damaged views, each as its image and its damaged part."""
    names = [
        f"the {damage[view.view_id]} of {format_frame_name(view.image_path, view.frame)}"
        for view in reader.read_references(sorted(damage)[:MAX_NAMED_VIEWS])
    ]
    other_count = len(damage) - len(names)
    return ", ".join(names) + (f" and {other_count:,} more" if other_count else "")


def _has_webp_header(data: bytes) -> bool:
    return data[:15] == b"RIFF" + max(len(data) - 8, 0).to_bytes(4, "little") + b"WEBPVP8"
