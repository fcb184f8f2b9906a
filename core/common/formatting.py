"""Text formats of quantities, shared by verdicts, the GUI and the command line."""

from datetime import datetime


def format_coordinates(lat: float | None, lon: float | None) -> str:
    return "no position" if lat is None or lon is None else f"{lat:.6f}, {lon:.6f}"


def format_heading(heading: float | None) -> str | None:
    """Return `heading` in whole degrees with the nearest of eight compass points, such as "92° E"."""
    if heading is None:
        return None
    return f"{round(heading) % 360}° {('N', 'NE', 'E', 'SE', 'S', 'SW', 'W', 'NW')[round(heading / 45) % 8]}"


def format_distance(metres: float) -> str:
    return f"{metres:.0f} m" if metres < 1000 else f"{metres / 1000:,.1f} km"


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun`, which gets a plural s unless `number` is 1."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_date(date: datetime | None) -> str | None:
    return None if date is None else f"{date.day} {date:%b %Y}"


def format_frame_name(name: str, frame: float | None) -> str:
    """Return "NAME at N s" for a video frame, and `name` for a still image. Stored annotations use this form."""
    return name if frame is None else f"{name} at {frame:g} s"


def join_parts(*parts: str | None) -> str:
    """Return the non-empty `parts`, separated by middle dots."""
    return "  ·  ".join(part for part in parts if part)


def format_probability(probability: float) -> str:
    return "under 1%" if probability < 0.01 else f"{probability:.0%}"
