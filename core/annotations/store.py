"""The store of the analyst's decisions and notes. It is a local file, separate from the databases, which get shared."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError
from sqlalchemy import (
    URL,
    Column,
    Connection,
    Engine,
    MetaData,
    NullPool,
    Table,
    Text,
    create_engine,
    delete,
    insert,
    select,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateTable

from core.common.errors import FileError
from core.common.files import atomic_replace
from core.common.formatting import format_frame_name
from core.common.paths import get_data_directory
from core.common.stored_model import StoredModel
from core.database.reader import ReferenceView

HASHED_BYTE_COUNT = 1 << 24  # A key hashes this prefix and adds the file size, so that a video is not read in full.

_annotation_table = Table(
    "cases", MetaData(), Column("key", Text, primary_key=True), Column("entry", Text, nullable=False)
)


class ManualPosition(StoredModel):
    """A position that the analyst set, by accepting a candidate or by placing a pin. Angles are in degrees."""

    lat: Annotated[float, Field(alias="lat")]
    lon: Annotated[float, Field(alias="lon")]
    heading: Annotated[float | None, Field(alias="heading")] = None
    image: Annotated[str | None, Field(alias="image")] = None  # The accepted reference's name, or None for a pin.
    view: Annotated[tuple[float, float] | None, Field(alias="view")] = None  # The accepted view's yaw and pitch.
    attribution: Annotated[str | None, Field(alias="credit")] = None


class Annotation(StoredModel):
    """The decisions and the note for one query image. References are named by `format_reference_name`."""

    key: Annotated[str, Field(alias="key")]  # A content hash, which is invariant to moving or renaming the file.
    query_path: Annotated[Path, Field(alias="photo")]
    frame: Annotated[float | None, Field(alias="frame")] = None
    database_path: Annotated[Path | None, Field(alias="database")] = None
    manual_position: Annotated[ManualPosition | None, Field(alias="chosen")] = None
    rejected_images: Annotated[frozenset[str], Field(alias="rejected")] = frozenset()
    note: Annotated[str, Field(alias="note")] = ""
    # The serialized QueryOptions of the search that returned the decided candidates. Release 0.1.0 stored none.
    stored_options: Annotated[dict[str, Any] | None, Field(alias="search")] = None
    modified_at: Annotated[datetime | None, Field(alias="changed")] = None

    @property
    def is_empty(self) -> bool:
        return not (self.manual_position or self.rejected_images or self.note)

    def accepts_image(self, reference: ReferenceView) -> bool:
        return self.manual_position is not None and self.manual_position.image == format_reference_name(reference)

    def accepts_view(self, reference: ReferenceView) -> bool:
        """Return `accepts_image(reference)`, except that it is false for the other views of an accepted panorama."""
        view = self.manual_position and self.manual_position.view
        return self.accepts_image(reference) and view in (None, (reference.yaw, reference.pitch))

    def rejects_image(self, reference: ReferenceView) -> bool:
        return format_reference_name(reference) in self.rejected_images


def format_reference_name(reference: ReferenceView) -> str:
    """Return the stored identity of a reference image: its path, with the timestamp if it is a video frame."""
    return format_frame_name(reference.image_path, reference.frame)


def read_annotation(query_path: Path, frame: float | None = None) -> Annotation:
    """Return the annotation of `query_path` at `frame` seconds, or an empty one if none is stored."""
    try:
        with query_path.open("rb") as file:
            key = f"{hashlib.sha256(file.read(HASHED_BYTE_COUNT)).hexdigest()} {query_path.stat().st_size} {frame}"
    except OSError as error:
        raise FileError(query_path, error.strerror or "it cannot be read") from None
    with _begin_transaction() as connection:
        entry = connection.scalar(select(_annotation_table.c.entry).where(_annotation_table.c.key == key))
    annotation = _parse_annotation(entry) if entry else Annotation(key=key, query_path=query_path, frame=frame)
    return annotation.model_copy(update={"query_path": query_path.absolute()})


def save_annotation(annotation: Annotation) -> None:
    """Store `annotation` with the current time, or delete its entry if it is empty."""
    with _begin_transaction() as connection:
        connection.execute(delete(_annotation_table).where(_annotation_table.c.key == annotation.key))
        if not annotation.is_empty:
            changes = {
                "modified_at": datetime.now(),
                "query_path": _replace_surrogates(annotation.query_path),
                "database_path": annotation.database_path and _replace_surrogates(annotation.database_path),
            }
            entry = annotation.model_copy(update=changes).model_dump_json()
            connection.execute(insert(_annotation_table).values(key=annotation.key, entry=entry))


def list_annotations() -> list[Annotation]:
    """Return all annotations, the most recently modified first."""
    with _begin_transaction() as connection:
        annotations = map(_parse_annotation, connection.scalars(select(_annotation_table.c.entry)).all())
    return sorted(annotations, key=lambda annotation: str(annotation.modified_at), reverse=True)


def store_pasted_image(annotation: Annotation) -> Annotation:
    """Copy the temporary file `annotation.query_path` to the data directory, and return an annotation of the copy."""
    path = _get_pasted_path(annotation)
    path.parent.mkdir(exist_ok=True)
    with atomic_replace(path) as temp_path:
        shutil.copyfile(annotation.query_path, temp_path)
    return annotation.model_copy(update={"query_path": path})


def delete_annotation(annotation: Annotation) -> Annotation:
    """Delete the entry and any stored copy of its pasted image, never an original. Returns the empty annotation."""
    empty_annotation = Annotation(key=annotation.key, query_path=annotation.query_path, frame=annotation.frame)
    save_annotation(empty_annotation)
    delete_pasted_image(annotation)
    return empty_annotation


def delete_pasted_image(annotation: Annotation) -> None:
    path = _get_pasted_path(annotation)
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(path, f"it cannot be deleted ({error.strerror})") from None


def _get_pasted_path(annotation: Annotation) -> Path:
    return get_data_directory().absolute() / "pasted" / f"{annotation.key[:12]}.png"


def _get_store_path() -> Path:
    return get_data_directory() / "casebook.sqlite"


def _parse_annotation(entry: str) -> Annotation:
    try:
        return Annotation.model_validate_json(entry)
    except ValidationError as error:
        raise FileError(_get_store_path(), f"an entry is damaged ({error.errors()[0]['msg']})") from None


def _replace_surrogates(path: Path) -> Path:
    """Return `path` with "?" for each undecodable byte, which JSON cannot represent."""
    return Path(str(path).encode(errors="replace").decode())


@lru_cache(1)
def _get_engine(path: Path) -> Engine:
    """Return a cached engine, because the GUI saves a note on every keystroke. It keeps no connection open."""
    return create_engine(URL.create("sqlite", database=str(path)), poolclass=NullPool)


@contextmanager
def _begin_transaction() -> Iterator[Connection]:
    path = _get_store_path()
    try:
        with _get_engine(path.absolute()).begin() as connection:
            connection.exec_driver_sql("PRAGMA secure_delete = ON")  # A deleted note is overwritten in the file.
            connection.execute(CreateTable(_annotation_table, if_not_exists=True))
            yield connection
    except DBAPIError as error:
        raise FileError(path, f"the casebook cannot be used ({error.orig})") from error
