"""Opening the SQLite file, checking its format, and converting SQLite errors to FileError."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from json import JSONDecodeError
from pathlib import Path

from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from core.common.errors import FileError
from core.common.sqlite_uri import format_sqlite_uri
from core.database.schema import APPLICATION_ID, FORMAT_VERSION, metadata

DAMAGED_CAUSE = "the database is damaged. Restore it from a copy, or build it again"
_CAUSE_BY_ERROR_CODE = {
    sqlite3.SQLITE_NOTADB: "not a Sightline database",
    sqlite3.SQLITE_CORRUPT: DAMAGED_CAUSE,
    sqlite3.SQLITE_FULL: "the disk is full. Nothing is lost: free some space and resume",
    sqlite3.SQLITE_IOERR: "reading or writing failed. Check that the disk is connected and has free space, and resume",
    sqlite3.SQLITE_READONLY: "the database or its directory is read-only",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened. Check the path and its permissions",
    sqlite3.SQLITE_BUSY: "another program is keeping the database locked",
}


class DatabaseFile:
    """A SQLite file. Each transaction opens its own connection, so it is thread-safe and holds no file handle."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self.path = path
        self._writable = writable
        self._engine = create_engine("sqlite://", creator=self._connect, poolclass=NullPool)

    def _connect(self) -> sqlite3.Connection:
        # Readers also use mode=rw, to roll back a killed writer's journal. SQLite falls back to read-only if needed.
        # The journal mode is SQLite's default: WAL fails on network shares and leaves data outside the main file.
        uri = format_sqlite_uri(self.path.absolute(), "mode=rw")
        connection = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None, check_same_thread=False)
        connection.text_factory = partial(str, encoding="utf-8", errors="replace")  # Invalid UTF-8 fails no query.
        connection.execute("PRAGMA trusted_schema = OFF")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"PRAGMA query_only = {int(not self._writable)}")
        return connection

    @contextmanager
    def begin_transaction(self, *, write: bool = False) -> Iterator[Connection]:
        """Yield a connection that commits when the block succeeds. With `write`, it takes SQLite's write lock first."""
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except DBAPIError as error:
            raise convert_sqlite_error(self.path, error.orig) from error
        except (JSONDecodeError, UnicodeDecodeError) as error:
            raise FileError(self.path, DAMAGED_CAUSE) from error

    def check_format(self) -> None:
        """Raise FileError unless the file is a Sightline database of a supported format, without executable schema."""
        if not self.path.is_file():
            raise FileError(self.path, "no such database. `sightline build` makes one")
        if not self._has_application_id():
            raise FileError(self.path, _CAUSE_BY_ERROR_CODE[sqlite3.SQLITE_NOTADB])
        with self.begin_transaction() as connection:
            version = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
            objects = connection.exec_driver_sql("SELECT type, name, rootpage FROM sqlite_master").all()
            if version > FORMAT_VERSION:
                raise FileError(self.path, f"written by a newer Sightline (format {version}). Upgrade to open it")
            # Triggers, views and virtual tables have no root page, and would run untrusted SQL.
            if code_object := next((f"{kind} {name!r}" for kind, name, root_page in objects if not root_page), None):
                raise FileError(self.path, f"it holds code that Sightline did not put there ({code_object})")
            for name, table in metadata.tables.items():
                # Generated columns also run SQL. This pragma omits them, so they count as missing.
                column_names = {column.name for column in connection.exec_driver_sql(f"PRAGMA table_info({name})")}
                if not column_names >= set(table.columns.keys()):
                    raise FileError(self.path, DAMAGED_CAUSE)

    def _has_application_id(self) -> bool:
        """Check the id with immutable=1, or SQLite would apply another program's journal to that program's file."""
        uri = format_sqlite_uri(self.path.absolute(), "immutable=1")
        try:
            with closing(sqlite3.connect(uri, uri=True)) as connection:
                return connection.execute("PRAGMA application_id").fetchone() == (APPLICATION_ID,)
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:  # A write may be in progress.
                return True
            raise convert_sqlite_error(self.path, error) from error


def convert_sqlite_error(path: Path, error: BaseException | None) -> FileError:
    """Return a FileError for `path` with the cause that corresponds to the primary result code of `error`."""
    error_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return FileError(path, _CAUSE_BY_ERROR_CODE.get(error_code, f"the database cannot be used ({error})"))
