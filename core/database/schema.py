"""The tables of a database file. Table and column names are part of the format, which docs/database.md describes."""

from enum import StrEnum

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

APPLICATION_ID = 0x53474C4E  # "SGLN"
FORMAT_VERSION = 1


class ImageStatus(StrEnum):
    PENDING = "pending"
    INDEXED = "indexed"
    SKIPPED = "skipped"
    REMOVED = "removed"  # Removed by the user. Its path is kept, so that a rescan does not add it again.


metadata = MetaData()

meta = Table("meta", metadata, Column("key", Text, primary_key=True), Column("value", JSON))

model = Table("model", metadata, Column("id", Integer, primary_key=True), Column("arrays", LargeBinary, nullable=False))

sources = Table(
    "sources",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("path", Text, nullable=False, unique=True),  # A path, or a service name with a bounding box.
    Column("options", JSON),
    Column("scanned", Boolean, nullable=False, server_default=text("1")),  # False until a scan completes.
)

images = Table(
    "images",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("source_id", ForeignKey("sources.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("path", Text, nullable=False),
    Column("frame", Double),  # The timestamp in seconds, if `path` is a video.
    Column("panorama", Boolean),  # With NULL, it is detected from the image.
    Column("listed", Boolean),  # The position is external (from a manifest or a track), and overrides the file's own.
    Column("stamp", Text),  # The file fingerprint: its size and modification time.
    Column("lat", Double),
    Column("lon", Double),
    Column("heading", Double),
    Column("date", DateTime),
    Column("credit", Text),
    Column("status", Text, nullable=False, index=True),
    Column("reason", Text),  # The skip reason.
    Index("ix_images_picture", "path", text("ifnull(frame, -1)"), unique=True),
)

views = Table(
    "views",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("image_id", ForeignKey("images.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("yaw", Double, nullable=False),
    Column("pitch", Double, nullable=False),
    Column("fov", Double),
    sqlite_autoincrement=True,  # Ids are never reused, because an open reader may still hold them.
)

# The packed global descriptors. They have their own table, so that opening a database reads no local features.
signatures = Table(
    "signatures",
    metadata,
    Column("view_id", ForeignKey("views.id", ondelete="CASCADE"), primary_key=True),
    Column("signature", LargeBinary, nullable=False),
)

# The serialized local features and the WebP thumbnails.
details = Table(
    "details",
    metadata,
    Column("view_id", ForeignKey("views.id", ondelete="CASCADE"), primary_key=True),
    Column("features", LargeBinary, nullable=False),
    Column("preview", LargeBinary, nullable=False),
)

# Format 1 does not require these tables. A writer adds them to a database that lacks them, and readers ignore them.
optional_metadata = MetaData()

# A source's metadata for an image that another source owns. The columns have the same meaning as in `images`.
listings = Table(
    "listings",
    optional_metadata,
    Column("image_id", ForeignKey(images.c.id, ondelete="CASCADE"), primary_key=True),
    Column("source_id", ForeignKey(sources.c.id, ondelete="CASCADE"), primary_key=True, index=True),
    Column("listed", Boolean),
    Column("lat", Double),
    Column("lon", Double),
    Column("heading", Double),
    Column("date", DateTime),
    Column("credit", Text),
    Column("reason", Text),
)

# The sources whose listings are complete. Any other source was last scanned before `listings` existed.
recorded_sources = Table(
    "recorded_sources",
    optional_metadata,
    Column("source_id", ForeignKey(sources.c.id, ondelete="CASCADE"), primary_key=True),
)

# The horizontal field of view in degrees that a source states for a flat image. It is copied to `views.fov`.
fields_of_view = Table(
    "fields_of_view",
    optional_metadata,
    Column("image_id", ForeignKey(images.c.id, ondelete="CASCADE"), primary_key=True),
    Column("fov", Double, nullable=False),
)
