"""Parsing of a table's heading and field-of-view columns, in the unit and north reference of their headers."""

import math
import re
from pathlib import Path

from core.common.parsing import normalize_heading, parse_angle, parse_heading, parse_number
from core.sources.headers import parse_header
from core.sources.source import MissingOptionError

_NORTH_SUFFIX = re.compile(r"(?i)(?<=[\d°º ])\(?(?:(?P<magnetic>m|mag|magnetic)|t|true)(?: north)?\)?$")
_MAX_UNREADABLE_FRACTION = 0.25


class AngleColumn:
    """A parser for one column of angles, which detects an unknown unit or notation."""

    def __init__(self, path: Path, title: str) -> None:
        self._path, self._title = path, title
        self._header = parse_header(title)
        self._unit = self._header.degrees_per_unit
        self._value_count = self._unreadable_count = 0
        self._first_unreadable = ""
        self._minimum, self._maximum = math.inf, -math.inf
        self._has_fine_decimals = False

    def parse_heading(self, text: str, reference: str = "") -> tuple[float | None, bool]:
        """Return the degrees clockwise from north, and whether that north is magnetic."""
        is_magnetic = reference[0] in "Mm" if reference else self._header.is_magnetic
        if not text[-1:].isdigit() and (suffix := _NORTH_SUFFIX.search(text)):
            text, is_magnetic = text[: suffix.start()], bool(suffix["magnetic"])
        heading, qualifiers = parse_heading(text, self._unit or 1), self._header.qualifiers
        if heading is not None and qualifiers & {"enu", "ccw", "counterclockwise", "anticlockwise"}:
            heading = normalize_heading((90 if qualifiers & {"enu", "east"} else 0) - heading)
        return heading, is_magnetic

    def parse_fov(self, text: str) -> float | None:
        """Return the horizontal field of view of a perspective image in degrees, or None unless it is in (0, 180)."""
        degrees = parse_angle(text, self._unit or 1)
        return degrees if degrees is not None and 0 < degrees < 180 else None

    def inspect_cell(self, row_label: str, text: str) -> None:
        self._value_count += 1
        if (number := parse_number(text)) is None:
            if self.parse_heading(text)[0] is None:
                self._unreadable_count += 1
                self._first_unreadable = self._first_unreadable or f"{row_label}: {text[:40]!r}"
        elif -360 <= number <= 720:  # Anything else is a placeholder for an unknown angle.
            self._minimum, self._maximum = min(self._minimum, number), max(self._maximum, number)
            self._has_fine_decimals = self._has_fine_decimals or number != round(number, 2)

    def check_values(self) -> None:
        """Raise MissingOptionError if the inspected cells are not angles in a known unit."""
        if self._unreadable_count > _MAX_UNREADABLE_FRACTION * self._value_count:
            cause = f"{self._first_unreadable} in column {self._title!r} is not an angle"
            raise MissingOptionError(self._path, f"{cause}. Write degrees, or leave the column out", "columns")
        within_one_turn = -6.284 < self._minimum < self._maximum - 1 and self._maximum < 6.284
        if not self._unit and within_one_turn and self._has_fine_decimals:
            cause = (
                f"column {self._title!r} holds {self._minimum:g} to {self._maximum:g}, which may be radians or degrees"
            )
            raise MissingOptionError(self._path, f"{cause}. Add (rad) or (deg) to its header", "columns")
