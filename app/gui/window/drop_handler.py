"""Converts dropped or pasted MIME data into file paths."""

from datetime import datetime
from pathlib import Path

from PySide6.QtCore import QMimeData, QTemporaryDir
from PySide6.QtGui import QImage

from core.common.errors import SightlineError

DATABASE_SUFFIXES = (".sightline", ".db", ".sqlite", ".sqlite3")
SQLITE_MAGIC = b"SQLite format 3"


def is_database(path: Path) -> bool:
    """Return whether `path` has a database suffix or an SQLite header."""
    if path.suffix.lower() in DATABASE_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC
    except OSError:
        return False


class DropHandler:
    def __init__(self) -> None:
        self._temporary_directory = QTemporaryDir()  # Readable by its owner only.
        self.pasted_directory = Path(self._temporary_directory.path())

    @staticmethod
    def can_accept(mime_data: QMimeData) -> bool:
        return mime_data.hasImage() or mime_data.hasUrls()

    @staticmethod
    def read_mime_data(mime_data: QMimeData) -> list[Path] | QImage:
        """Return the local paths in `mime_data`, or else its image, which `save_pasted_image` turns into a file."""
        if paths := [Path(url.toLocalFile()) for url in mime_data.urls() if url.isLocalFile()]:
            return paths
        if mime_data.hasImage():
            return QImage(mime_data.imageData())
        if mime_data.hasUrls():
            raise SightlineError("That is a link, and Sightline fetches nothing. Save or copy the picture itself.")
        raise SightlineError("The clipboard holds no picture.")

    def save_pasted_image(self, image: QImage) -> Path:
        """Write `image` to a PNG file in `pasted_directory`, and return its path."""
        path = Path(self._temporary_directory.filePath(f"pasted {datetime.now():%H.%M.%S.%f}"[:-4] + ".png"))
        image.save(str(path), quality=90)  # For PNG, a high quality selects a low, fast compression level.
        return path

    def remove_pasted_images(self) -> None:
        self._temporary_directory.remove()
