"""Writing a file that the user named, without replacing a database, a source or a query.

Two checks apply to an existing file. Its identity is compared with the known inputs, which covers links, relative
paths and letter case. Its content is inspected too, which covers other databases' sources and sources that have moved.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from core.common.errors import FileError
from core.common.files import atomic_replace
from core.database.input_paths import read_input_paths
from core.imaging.decode import IMAGE_SUFFIXES
from core.imaging.video import VIDEO_SUFFIXES

INSPECTED_BYTES = 1 << 16
DOCUMENT_SUFFIXES = frozenset({".html", ".htm", ".md"})
DATA_SUFFIXES = frozenset({".csv", ".geojson", ".kml", ".gpx"})
IMAGE_OUTPUT_SUFFIXES = frozenset({".jpg", ".jpeg", ".png"})

# The markers in the output of every release: the CSV headers, with any delimiter; GeoJSON; KML; and GPX.
_TEXT_OUTPUT = re.compile(
    rb"\A\W*(photo\W+frame\W+lat\W+lon\W+heading\W+radius_m|file\W+reason\W+lat\W+lon)"
    rb'|"radius_m":[^{}]*"verdict":|"FeatureCollection",\s*"features": \[\]|<Style id="plain">|creator="Sightline"'
)
# A geotagged copy's GPSProcessingMethod, and the PNG text chunk of a screenshot or a chart.
_IMAGE_OUTPUT = re.compile(rb"ASCII\0\0\0Sightline, |Software\0(Sightline|Matplotlib)")
_MEDIA_NAME = "|".join(map(re.escape, sorted({*IMAGE_SUFFIXES, *VIDEO_SUFFIXES}))).encode()
# Binary data, a track, geographic features, or a table that lists images.
_SOURCE_CONTENT = re.compile(rb"\0|<gpx\b|<kml\b|FeatureCollection|(%b)\b" % _MEDIA_NAME, re.IGNORECASE)


@dataclass(frozen=True)
class InputFiles:
    """The files that an output must not replace: `paths`, and `database_path` with its sources, tracks and images."""

    database_path: Path | None = None
    paths: Sequence[Path] = ()

    def with_paths(self, *paths: Path) -> InputFiles:
        return replace(self, paths=(*self.paths, *paths))


NO_INPUTS = InputFiles()


def write_output(path: Path, content: bytes, inputs: InputFiles = NO_INPUTS) -> None:
    """Create `path` or replace an earlier output there, atomically. Raises FileError and changes nothing otherwise."""
    check_output_path(path, inputs)
    try:
        if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout.
            path.write_bytes(content)
            return
        with atomic_replace(path) as temp_path:
            temp_path.write_bytes(content)
    except OSError as error:
        raise FileError(path, f"it cannot be written ({error.strerror})") from None


def check_output_path(path: Path, inputs: InputFiles) -> None:
    """Raise the FileError that `write_output` would, so that a command can fail before it computes anything."""
    try:
        if not path.resolve().parent.is_dir() and not path.exists():
            raise FileError(path, "its directory does not exist")
        if path.is_dir():
            raise FileError(path, "it is a directory. Name a file")
        if not path.is_file():
            return
        if cause := _find_input_role(path, inputs) or _find_content_conflict(path):
            raise FileError(path, f"{cause}, so it is not replaced. Choose another name")
        if not os.access(path, os.W_OK):
            raise FileError(path, "it is read-only")
    except OSError as error:
        raise FileError(path, f"it cannot be written ({error.strerror})") from None


def _find_input_role(path: Path, inputs: InputFiles) -> str | None:
    output_stat = path.stat()
    for input_path, role in _list_inputs(path, inputs):
        with suppress(OSError, ValueError):
            if os.path.samestat(output_stat, input_path.stat()):
                return f"it is {role}"
    return None


def _list_inputs(path: Path, inputs: InputFiles) -> Iterator[tuple[Path, str]]:
    for input_path in inputs.paths:
        yield input_path, f"the original {input_path.name}, one of the inputs"
    if inputs.database_path and inputs.database_path.is_file():
        yield inputs.database_path, "the database"
        for input_path in read_input_paths(inputs.database_path, resembling=path):
            yield input_path, f"a source of {inputs.database_path.name}"


def _find_content_conflict(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(INSPECTED_BYTES)
    if head.startswith(b"SQLite format 3\0"):
        return "it is a database"
    suffix = path.resolve().suffix.lower()
    if b"\0" in head and suffix not in DATA_SUFFIXES:
        is_replaceable = path.suffix.lower() in IMAGE_OUTPUT_SUFFIXES and bool(_IMAGE_OUTPUT.search(head))
    else:
        is_plain_data = suffix in DATA_SUFFIXES and not _SOURCE_CONTENT.search(head)
        is_replaceable = not head or suffix in DOCUMENT_SUFFIXES or is_plain_data or bool(_TEXT_OUTPUT.search(head))
    return None if is_replaceable else "it is not an earlier export and may be an original, a manifest or a track"
