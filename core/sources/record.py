"""The entry types that every source reader yields."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True)
class ImageRecord:
    """An image or a video frame, with its position in WGS 84 degrees and its metadata."""

    image_path: Path  # Absolute.
    lat: float | None
    lon: float | None
    heading: float | None = None  # Compass degrees in [0, 360), of the image centre.
    date: datetime | None = None
    attribution: str | None = None  # Formatted for display, with the licence.
    panorama: bool | None = None  # None means that it is detected from the decoded image.
    frame: float | None = None  # The time in seconds, if `image_path` is a video.
    # The position comes from a table or a track, and overrides the file's metadata.
    has_external_position: bool = False
    fov: float | None = None  # Horizontal field of view in degrees. It overrides the EXIF focal length.
    magnetic_heading: float | None = None  # Becomes `heading` once the position, and so the declination, is known.
    utc_time: datetime | None = None  # The capture time by GPS, which is independent of the camera's clock.
    position_error: str | None = None  # Why the file's own position is unusable.


@dataclass(frozen=True)
class SkippedImage:
    """An image that cannot be indexed, with the reason."""

    image_path: Path
    reason: str
    lat: float | None = None  # The position of the resulting gap in coverage, if it is known.
    lon: float | None = None
    lacks_position: bool = field(default=False, compare=False)  # No metadata states a position. It is not stored.


def format_attribution(*parts: object) -> str | None:
    """Return `parts` (author, provider, licence) on one line, omitting any part that another contains."""
    texts = [" ".join(str(part).replace("\0", " ").split())[:200] for part in parts if part]
    texts = [text.encode(errors="replace").decode() for text in dict.fromkeys(texts) if text]
    return " · ".join(text for text in texts if not any(text in other for other in texts if other != text)) or None
