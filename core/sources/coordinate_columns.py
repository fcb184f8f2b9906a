"""Assembly of a row's coordinates from hemisphere, unit, minute, second and WKT columns."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from core.common.parsing import abbreviate_directions, format_cell, is_blank, parse_degrees, parse_number
from core.geo.coordinates import WKT_PREFIX, get_hemisphere, split_position, split_wkt_point
from core.sources.columns import SampleRows, get_values, lacks_hemispheres
from core.sources.headers import DEGREE_WORDS, MINUTE_WORDS, SECOND_WORDS, parse_header
from core.sources.source import ColumnRole, MissingOptionError

Cells = dict[ColumnRole, str]


class CoordinateColumns:
    """A normalizer of each row's position into the cells `x` (east) and `y` (north), in signed degrees or CRS units."""

    def __init__(
        self, path: Path, header: Sequence[str], columns: Mapping[ColumnRole, int], sample: SampleRows
    ) -> None:
        if lacks_hemispheres(header, columns, sample):
            cause = "its GPSLatitude and GPSLongitude have no hemisphere. Export GPSLatitudeRef and GPSLongitudeRef too"
            raise MissingOptionError(path, cause, "columns")
        headers = {role: parse_header(header[index]) for role, index in columns.items()}
        self._is_combined = "position" in columns
        self._longitude_first = self._is_combined and headers["position"].name.startswith(("lon", "lng"))
        is_wkt = self._is_combined and any(map(WKT_PREFIX.match, get_values(sample, columns["position"])))
        self._axes = [_DegreeAxis(path, header, columns, role) for role in ("lon", "lat") if role in columns]
        self.is_geographic = len(self._axes) == 2 or (self._is_combined and not is_wkt)
        self.may_be_geographic = is_wkt or ("x" in headers and headers["x"].name == "x")
        self.metres_per_unit = headers["x"].metres_per_unit if "x" in headers else None

    def normalize_cells(self, cells: Cells, row: Sequence[str]) -> None:
        if len(self._axes) == 2:
            x, y = self._axes[0].read_text(cells, row), self._axes[1].read_text(cells, row)
            cells["x"], cells["y"] = (
                (y, x) if get_hemisphere(x) in ("N", "S") and get_hemisphere(y) in ("E", "W") else (x, y)
            )
        elif self._is_combined:
            text = cells["position"]
            if point := split_wkt_point(text):
                cells["x"], cells["y"], srid = point
                cells["crs"] = srid or cells.get("crs", "")
            elif pair := split_position(text, longitude_first=self._longitude_first):
                cells["y"], cells["x"] = pair
            else:
                cells["x"] = cells["y"] = text and f"({text})"  # Reported as not being a coordinate.

    def check_signs(self) -> None:
        """Raise MissingOptionError if the rows read so far leave the hemisphere ambiguous."""
        for axis in self._axes:
            axis.check_signs()


class _DegreeAxis:
    """The latitude or longitude column, with its hemisphere, minute and second columns."""

    def __init__(self, path: Path, header: Sequence[str], columns: Mapping[ColumnRole, int], role: ColumnRole) -> None:
        self._path, self._role, self._title = path, role, header[columns[role]]
        self._reference_role: ColumnRole = "lat_ref" if role == "lat" else "lon_ref"
        self._letters = "NS" if role == "lat" else "EW"
        self._header = parse_header(self._title)
        self._scale = self._header.degrees_per_unit or 1
        self._is_reversed = self._header.is_south_or_west
        self._has_shared_reference = columns.get("lat_ref") == columns.get("lon_ref")
        self._fraction_indexes = self._find_fraction_columns(header)
        self._is_plain = not (
            self._reference_role in columns or self._is_reversed or self._scale != 1 or self._fraction_indexes
        )
        self._signs: set[bool] = set()

    def read_text(self, cells: Cells, row: Sequence[str]) -> str:
        """Return the coordinate as text. A contradictory one is returned in a form that does not parse."""
        text = cells[self._role]
        if self._is_plain or not text:
            return text
        fractions = [row[index].strip() if index < len(row) else "" for index in self._fraction_indexes]
        if fractions and not all(map(is_blank, fractions)):
            text = " ".join([text, *("0" if is_blank(part) else part for part in fractions)])
        value = parse_degrees(text) if self._scale == 1 else parse_number(text)
        if value is None:
            return text
        reference = cells.get(self._reference_role, "")
        letters = abbreviate_directions(reference).replace("+", self._letters[0]).replace("-", self._letters[1])
        if self._has_shared_reference and re.fullmatch(r"[NSEW ,/]+", letters):
            letters = "".join(letter for letter in letters if letter in self._letters)
        if letters:
            is_negative = letters == self._letters[1]
            is_contradictory = (value < 0 and not is_negative) or get_hemisphere(text) not in ("", letters)
            if is_contradictory or letters not in tuple(self._letters):
                return f"{text} ({reference})"
            value = -abs(value) if is_negative else value
        elif self._is_reversed and value and not get_hemisphere(text):
            self._signs.add(value > 0)
            value = -value
        return format_cell(value * self._scale)

    def check_signs(self) -> None:
        if self._signs == {False} and "positive" not in self._header.qualifiers:
            cause = f"column {self._title!r} names a hemisphere and holds negative values, which may mean either side"
            raise MissingOptionError(
                self._path, f"{cause}. Remove the signs, or the hemisphere from the header", "columns"
            )

    def _find_fraction_columns(self, header: Sequence[str]) -> list[int]:
        """Return the indexes of the minute and second columns that go with a column such as `lat_deg`."""
        if not self._header.qualifiers & DEGREE_WORDS:
            return []
        siblings = [
            (index, other.qualifiers)
            for index, other in enumerate(map(parse_header, header))
            if other.name == self._header.name and other != self._header
        ]
        minutes, seconds = (
            [index for index, qualifiers in siblings if qualifiers & words][:1]
            for words in (MINUTE_WORDS, SECOND_WORDS)
        )
        return minutes + seconds if minutes else []
