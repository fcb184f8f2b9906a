"""File helpers: atomic replacement, change detection and size limits."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from uuid import uuid4

from core.common.errors import FileError

MAX_BYTES = 500_000_000  # Unpacked. Several million rows.
MISSING_FILE_REASON = "no such file"


@contextmanager
def atomic_replace(path: Path, *, temp_name: str | None = None, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block raises no exception.

    Readers see the old file or the new one, never a part. A symbolic link is followed, and an existing file's
    permissions are kept. A fixed `temp_name`, for a caller that holds a lock, reuses what a killed process left.
    With `durable`, the content reaches the disk before the rename; a cache can do without that.
    """
    target = path.resolve()
    temp_path = target.with_name(temp_name or f".{uuid4().hex}.part")
    try:
        yield temp_path
        if durable:
            with temp_path.open("rb+") as file:
                os.fsync(file.fileno())
        with suppress(OSError):  # There is no old file, or the file system has no permissions.
            shutil.copymode(target, temp_path)
        temp_path.replace(target)
    finally:
        temp_path.unlink(missing_ok=True)


def get_file_fingerprint(path: Path) -> str | None:
    """Return "SIZE:MTIME_NS" for change detection, or None if `path` is not a regular file."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}" if S_ISREG(status.st_mode) else None


def has_same_size(fingerprint: str | None, other: str | None) -> bool:
    """Return whether two results of `get_file_fingerprint` state the same file size."""
    return fingerprint is not None and other is not None and fingerprint.partition(":")[0] == other.partition(":")[0]


def check_size(path: Path, size: int, limit: int) -> None:
    """Raise FileError for `path` if `size` exceeds `limit`, both in bytes."""
    if size > limit:
        raise FileError(path, f"{-(-size // 10**6):,} MB is over the limit of {limit // 10**6} MB. Split it")
