"""The reader of a single image file, or of a directory tree of images and videos."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from core.common.errors import FileError
from core.imaging.decode import IMAGE_SUFFIXES
from core.imaging.video import VIDEO_SUFFIXES
from core.sources.benchmark_layouts import is_sls_directory, parse_at_file_name, read_sls_directory
from core.sources.record import ImageRecord, SkippedImage
from core.sources.sidecars import SIDECAR_SUFFIXES, find_sidecars
from core.sources.source import MissingOptionError, SourceConfig
from core.sources.video_frames import read_video

# Pillow would open many of these, but decode only their thumbnail.
RAW_SUFFIXES = frozenset(
    {".dng", ".gpr", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw", ".3fr"}
)
_REASON_BY_SUFFIX = dict.fromkeys(RAW_SUFFIXES, "it is a camera RAW file. Export it as JPEG or TIFF") | {
    ".gpx": "it is a GPX track. Name it as the track to take positions from it",
    ".thm": "it is the thumbnail of a video",
}
_DATABASE_SUFFIXES = (".sightline", ".sightline-journal")


def list_image_files(path: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> Iterator[Path]:
    """Yield the non-hidden files with one of `suffixes` under `path` in name order, or `path` if it is no directory."""
    if not path.is_dir():
        yield path
        return
    for directory, _, names in _walk_directory(path, []):
        yield from (file for file in _list_visible_files(directory, names) if file.suffix.lower() in suffixes)


def read_directory(source: SourceConfig, require_positions: bool = True) -> Iterator[ImageRecord | SkippedImage]:
    """Yield the entries that the directory layout and the file names determine. Image metadata is read later."""

    def make_entry(image_path: Path) -> ImageRecord | SkippedImage:
        return (require_positions and parse_at_file_name(image_path, source)) or ImageRecord(image_path, None, None)

    if not source.path.is_dir():
        yield make_entry(source.path)
        return
    errors: list[OSError] = []
    for directory, subdirectories, names in _walk_directory(source.path, errors):
        if is_sls_directory(directory):
            subdirectories.clear()
            yield from read_sls_directory(directory)
            continue
        if {"database", "query"} <= set(subdirectories) and is_sls_directory(directory / "database"):
            subdirectories.remove("database" if source.use_queries else "query")
        files = [file for file in _list_visible_files(directory, names) if file != source.track]
        for file, reason in _classify_files(files):
            if reason:
                yield SkippedImage(file, reason)
            elif file.suffix.lower() in VIDEO_SUFFIXES:
                yield from _read_video_file(file, source, require_positions)
            else:
                yield make_entry(file)
    yield from (SkippedImage(Path(error.filename), error.strerror or "it cannot be read") for error in errors)


def _walk_directory(path: Path, errors: list[OSError]) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Yield as `os.walk` does, appending to `errors`. Symbolic links are followed; each directory is visited once."""
    visited_paths = set()
    for directory, subdirectories, names in os.walk(path, onerror=errors.append, followlinks=True):
        real_path = os.path.realpath(directory)
        subdirectories[:] = (
            [] if real_path in visited_paths else sorted(name for name in subdirectories if not _is_hidden(name))
        )
        if real_path not in visited_paths:
            visited_paths.add(real_path)
            yield Path(directory), subdirectories, names


def _list_visible_files(directory: Path, names: list[str]) -> list[Path]:
    return [directory / name for name in sorted(names) if not _is_hidden(name)]


def _classify_files(files: list[Path]) -> Iterator[tuple[Path, str | None]]:
    """Yield each of `files` except sidecars and databases, with the reason to skip it unread, if any.

    A file with an unknown suffix has no reason, because the decoder identifies images by their content.
    """
    non_sidecars = [file for file in files if file.suffix.lower() not in SIDECAR_SUFFIXES]
    sidecars = (
        {sidecar for file in non_sidecars for sidecar in find_sidecars(file)} if len(non_sidecars) < len(files) else ()
    )
    originals = {_get_clip_id(file): file for file in files if file.suffix.lower() in (".mp4", ".mov")}
    for file in files:
        suffix = file.suffix.lower()
        if file in sidecars or suffix in _DATABASE_SUFFIXES:
            continue
        if suffix == ".lrv" and (original := originals.get(_get_clip_id(file))):
            yield file, f"it is a low-resolution copy of {original.name}"
        elif suffix in _REASON_BY_SUFFIX or suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
            yield file, _REASON_BY_SUFFIX.get(suffix)
        elif SourceConfig.model_construct(location=str(file)).kind != "photos":
            yield file, "it is not a photo or a video. If it lists photos, add it as a source"
        else:
            yield file, None


def _get_clip_id(video: Path) -> str:
    """Return the name that a clip shares with its proxy: GoPro pairs GX010001.MP4 with GL010001.LRV."""
    return re.sub(r"^G[HXL](?=\d{6}$)", "G", video.stem.upper())


def _read_video_file(path: Path, source: SourceConfig, positions: bool) -> Iterator[ImageRecord | SkippedImage]:
    """Yield the frames of the video at `path`. If it cannot be read with the options in `source`, skip only it."""
    try:
        yield from read_video(source.model_copy(update={"location": str(path), "video_start": None}), positions)
    except MissingOptionError as error:
        yield SkippedImage(path, f"{error.cause}. Add the video as a source of its own")
    except FileError as error:
        yield SkippedImage(path, error.cause)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini")
