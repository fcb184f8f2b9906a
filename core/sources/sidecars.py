"""Readers of an image's sidecar files: XMP and Google Takeout JSON."""

import json
import os
import re
import time
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from core.common.errors import FileError
from core.common.parsing import parse_date
from core.geo.coordinates import get_position_error
from core.imaging.xmp import parse_metadata_number, parse_xmp

SIDECAR_SUFFIXES = (".xmp", ".json")
MAX_SIDECAR_BYTES = 20_000_000
_TAKEOUT_INFIX = ".supplemental-metadata"
_TAKEOUT_STEM_LENGTH = 46  # Takeout truncates longer names of JSON files.
_LISTING_CACHE_SECONDS = 5


@dataclass(frozen=True)
class SidecarMetadata:
    xmp: Mapping[str, str] = field(default_factory=dict)
    takeout_position: tuple[float | None, float | None] | None = None
    takeout_time: datetime | None = None
    error: str | None = None  # Why a sidecar is unreadable. It may hold a correction of the image's position.


def find_sidecars(image_path: Path) -> list[Path]:
    """Return the XMP sidecar and the Takeout JSON file of `image_path`, where they exist."""
    if not (listing := _list_sidecars(image_path.parent)):
        return []
    stem, suffix = _normalize_name(image_path.stem), _normalize_name(image_path.suffix)
    # Takeout describes a(1).jpg in a.jpg(1).json, and a-edited.jpg in a.jpg.json.
    parts = re.fullmatch(r"(?s)(.*?)(?:-edited)?(\(\d+\))?", stem)
    assert parts
    json_names = [
        f"{(name + suffix + _TAKEOUT_INFIX[:length])[:_TAKEOUT_STEM_LENGTH]}{counter}.json"
        for name, counter in ((stem, ""), (parts[1], parts[2] or ""))
        for length in range(len(_TAKEOUT_INFIX) + 1)
    ]
    json_names += [f"{stem}{suffix}{ending}.json" for ending in ("", _TAKEOUT_INFIX)] + [f"{stem}.json"]
    groups = ([f"{stem}{suffix}.xmp", f"{stem}.xmp"], json_names)
    matches = (next(filter(None, map(listing.get, names)), None) for names in groups)
    return [image_path.with_name(name) for name in matches if name]


def read_sidecars(image_path: Path) -> SidecarMetadata:
    """Return the metadata in the sidecars of `image_path`."""
    xmp: Mapping[str, str] = {}
    takeout = None
    for path in find_sidecars(image_path):
        try:
            if path.stat().st_size > MAX_SIDECAR_BYTES:
                raise FileError(path, f"over the limit of {MAX_SIDECAR_BYTES // 10**6} MB")
            if path.suffix.lower() == ".xmp":
                xmp = parse_xmp(path.read_bytes())
            else:
                takeout = json.loads(path.read_bytes())
        except (FileError, OSError, SyntaxError, ValueError, LookupError, RecursionError) as error:
            cause = error.cause if isinstance(error, FileError) else error
            return SidecarMetadata(error=f"its sidecar {path.name} cannot be read ({cause})")
    # geoData holds the user's correction, and is 0, 0 where there is no position.
    positions = [
        (
            parse_metadata_number(_get_nested(takeout, key, "latitude")),
            parse_metadata_number(_get_nested(takeout, key, "longitude")),
        )
        for key in ("geoData", "geoDataExif")
    ]
    position = next((position for position in positions if not get_position_error(*position)), None)
    return SidecarMetadata(xmp, position, parse_date(_get_nested(takeout, "photoTakenTime", "timestamp")))


def _get_nested(document: object, *keys: str) -> object:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _list_sidecars(directory: Path) -> Mapping[str, str]:
    """Return the directory's sidecar names by their normalized form, from a cache while it is unchanged."""
    with suppress(OSError, ValueError):
        modification_time, now = directory.stat().st_mtime, time.time()
        # Modification times are coarse, and FAT does not update them, so a listing also expires.
        expiry_key = now if abs(now - modification_time) < 0.02 else now // _LISTING_CACHE_SECONDS
        return _scan_sidecars(directory, modification_time, expiry_key)
    return {}


@lru_cache(32)
def _scan_sidecars(directory: Path, modification_time: float, expiry_key: float) -> Mapping[str, str]:
    with os.scandir(directory) as entries:
        sidecars = (entry for entry in entries if entry.name.lower().endswith(SIDECAR_SUFFIXES) and entry.is_file())
        return {_normalize_name(entry.name): entry.name for entry in sidecars}
