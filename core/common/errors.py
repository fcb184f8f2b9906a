"""The exceptions that report a condition which the user can correct. Any other exception is a bug."""

from pathlib import Path


class SightlineError(Exception):
    """An error whose message is displayed to the user unchanged."""


class FileError(SightlineError):
    """An error in the file at `path`. `cause` describes it without repeating the path."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class MissingFileError(FileError):
    """No file exists at `path`."""
