"""Conversion of a manifest's rows to image records."""

import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from core.common.errors import FileError, SightlineError
from core.common.parsing import BLANK_TEXTS, parse_date, parse_degrees, parse_number
from core.geo.coordinates import InvalidPositionError, get_position_error
from core.geo.crs import CrsTransformer, get_crs_transformer
from core.geo.datum import convert_to_wgs84
from core.geo.geodesy import compute_distance_m
from core.sources.angle_columns import AngleColumn
from core.sources.columns import has_position
from core.sources.coordinate_columns import Cells, CoordinateColumns
from core.sources.image_paths import ImageResolver, normalize_name
from core.sources.kml import extract_images
from core.sources.record import ImageRecord, SkippedImage, format_attribution
from core.sources.source import ColumnRole, MissingOptionError, SourceConfig
from core.sources.table import map_columns, open_table
from core.sources.table_data import Table

Position = tuple[float, float]  # Latitude and longitude in degrees.
Coordinates = tuple[str, str, str]  # The texts of x, y and the row's coordinate system.

_BOOLEAN_BY_TEXT = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)\b.*")
_NO_DAY = re.compile(r"\d\d?:[\d:.,]+( ?[AaPp][Mm])?|\d+([.,]\d+)?|[0: -]+")  # A time, a counter or a placeholder.
_MAYBE_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def read_manifest(source: SourceConfig, require_positions: bool = True) -> Iterator[ImageRecord | SkippedImage | None]:
    """Yield an entry for each image in the manifest, and None during the first pass so that the caller can cancel.

    The table is read twice, because a column's format may be evident only from a late row, and rows may conflict.
    """
    table = open_table(source)
    reader = _ManifestReader(source, table, require_positions)
    for row_label, cells in reader.iterate_rows(table):
        reader.inspect_row(row_label, cells)
        yield None
    del table
    reader.resolve_formats()
    yield from reader.find_images()
    seen_paths: set[str] = set()
    for row_label, cells in reader.iterate_rows(open_table(source)):
        entry = reader.make_entry(row_label, cells)
        if (image_path := str(entry.image_path)) not in seen_paths:
            seen_paths.add(image_path)
            yield entry


class _ManifestReader:
    """A two-pass parser: `inspect_row` per row, `resolve_formats`, `find_images`, then `make_entry` per row."""

    def __init__(self, source: SourceConfig, table: Table, require_positions: bool) -> None:
        self.source = source
        self.path = source.path
        self.require_positions = require_positions
        self.columns = _resolve_columns(source, table, require_positions)
        header, position_columns = table.header_with_units, self.columns if require_positions else {}
        self.coordinate_columns = CoordinateColumns(self.path, header, position_columns, table.sample)
        self.angle_columns = {
            role: AngleColumn(self.path, header[index])
            for role, index in self.columns.items()
            if role == "fov" or (role == "heading" and require_positions)
        }
        self.resolver = ImageResolver(source.image_directory or self.path.parent)
        self.embedded_images: dict[str, Path] = {}
        self.crs = source.crs if table.crs is None or "CRS84" in table.crs else table.crs
        self.first_rows: dict[str, tuple[str, Coordinates]] = {}
        self.duplicate_rows: dict[str, list[tuple[str, Coordinates]]] = {}
        self.position_count = self.projected_count = 0
        self.min_xy, self.max_xy = [float("inf")] * 2, [-float("inf")] * 2
        self.day_first_values: set[bool] = set()
        self.ambiguous_date: str | None = None
        self.first_date_text: str | None = None
        self.has_valid_date = False
        self.ambiguous_number: str | None = None

    def iterate_rows(self, table: Table) -> Iterator[tuple[str, Cells]]:
        """Yield each row's label and cells, with the file's name normalised and the position in `x` and `y`."""
        header = {role: table.header[index] for role, index in self.columns.items()}
        for number, row in table.rows:
            row_label = f"{table.unit} {number}"
            cells = {role: row[index].strip() if index < len(row) else "" for role, index in self.columns.items()}
            if table.unit == "line" and any(map(str.strip, row[len(table.header) :])):
                cause = (
                    f"{row_label} has more cells than the header; a comma in a name or number needs quotes around it"
                )
                raise FileError(self.path, cause)
            if "\n" in cells["file"] and table.unit != "feature":
                raise FileError(self.path, f"a quote before {row_label} is never closed")
            is_comment = cells["file"].startswith("#") and sum(map(bool, cells.values())) == 1
            if cells != header and any(cells.values()) and not is_comment:
                cells = {role: "" if text.lower() in BLANK_TEXTS else text for role, text in cells.items()}
                self.coordinate_columns.normalize_cells(cells, row)
                cells["file"] = self.resolver.join_directory(cells.get("directory", ""), normalize_name(cells["file"]))
                yield row_label, cells

    def inspect_row(self, row_label: str, cells: Cells) -> None:
        """Accumulate the statistics that determine the CRS, the date order and the duplicate file names."""
        coordinates = self._get_coordinates(cells)
        x, y = parse_degrees(coordinates[0]), parse_degrees(coordinates[1])
        if x is not None and y is not None and (x, y) != (0, 0) and not cells.get("crs"):
            self.position_count += 1
            self.projected_count += max(abs(x), abs(y)) > 360 and min(abs(x), abs(y)) > 90
            self.min_xy = [min(self.min_xy[0], x), min(self.min_xy[1], y)]
            self.max_xy = [max(self.max_xy[0], x), max(self.max_xy[1], y)]
        if ambiguous_text := next(filter(_MAYBE_GROUPED.fullmatch, coordinates[:2]), None):
            self.ambiguous_number = self.ambiguous_number or f"{row_label}: {ambiguous_text}"
        if date := _YEAR_LAST.fullmatch(cells.get("date", "")):
            first, second = int(date[1]), int(date[3])
            if date[2] == "." or max(first, second) > 12:
                self.day_first_values.add(date[2] == "." or first > 12)
            elif first != second:
                self.ambiguous_date = self.ambiguous_date or f"{row_label}: {date[0]}"
        if (text := cells.get("date")) and not self.has_valid_date and not _NO_DAY.fullmatch(text):
            self.has_valid_date = self._parse_date(text) is not None
            self.first_date_text = self.first_date_text or f"{row_label}: {text[:40]}"
        for role, column in self.angle_columns.items():
            if cells[role]:
                column.inspect_cell(row_label, cells[role])
        name = cells["file"]
        if name in self.first_rows:
            self.duplicate_rows.setdefault(name, [self.first_rows[name]]).append((row_label, coordinates))
        elif name:
            self.first_rows[name] = row_label, coordinates

    def resolve_formats(self) -> None:
        """Select the CRS from the inspected rows. Raise FileError if a column's format is ambiguous."""
        path = self.path
        hint = "Write dates as YYYY-MM-DD, or leave the date column out"
        if self.ambiguous_date and len(self.day_first_values) != 1:
            raise MissingOptionError(
                path, f"{self.ambiguous_date} may have the day or the month first. {hint}", "columns"
            )
        if self.first_date_text and not self.has_valid_date:
            raise MissingOptionError(path, f"{self.first_date_text} is not a date that can be read. {hint}", "columns")
        for column in self.angle_columns.values():
            column.check_values()
        if not self.require_positions or not self.position_count:
            return
        self.coordinate_columns.check_signs()
        is_projected = self.projected_count > self.position_count / 2
        # A city spans a fraction of a degree. Metres on a local grid span more.
        is_geographic = self.coordinate_columns.is_geographic or (
            self.coordinate_columns.may_be_geographic
            and all(maximum - minimum < 2 for minimum, maximum in zip(self.min_xy, self.max_xy, strict=True))
        )
        if is_geographic and not is_projected:
            # One coordinate system may be named for several sources, and is not meant for those in degrees.
            self.crs = self.crs if self.crs and not self._get_transformer(self.crs).is_projected else None
        elif not self.crs:
            raise MissingOptionError(
                path, "its coordinates are not degrees, and it does not name their coordinate system", "crs"
            )
        if self.crs and self._get_transformer(self.crs).is_projected and self.ambiguous_number:
            cause = f"in {self.ambiguous_number} the separator may mark decimals or thousands"
            raise FileError(path, f"{cause}. Save the numbers without a thousands separator")

    def find_images(self) -> Generator[None]:
        """Resolve the file of each name that `inspect_row` has recorded."""
        names = list(self.first_rows)
        self.first_rows.clear()
        if self.path.suffix.lower() == ".kmz":
            self.embedded_images = yield from extract_images(self.path, names)
        yield from self.resolver.match_names(name for name in names if name not in self.embedded_images)

    def make_entry(self, row_label: str, cells: Cells) -> ImageRecord | SkippedImage:
        """Return the record for a row, or a SkippedImage if its file name or its position is invalid."""
        path, name = self.path, cells["file"]
        if not name:
            return SkippedImage(Path(f"{path}, {row_label}"), "it names no file")
        image_path = self.embedded_images.get(name) or self.resolver.get_path(name)
        if isinstance(image_path, SkippedImage):
            return SkippedImage(image_path.image_path, f"{path.name}, {row_label}: {image_path.reason}")
        duplicates = self._get_duplicate_positions(name)
        for other_label, other_position in duplicates:
            first_label, first_position = duplicates[0]
            if compute_distance_m(*other_position, *first_position) > 1:
                reason = f"{path.name} gives it two positions, in {first_label} and {other_label}"
                return SkippedImage(image_path, reason)
        try:
            position = duplicates[0][1] if duplicates else self._parse_position(*self._get_coordinates(cells))
            if position and (datum := cells.get("datum")) and not self.crs and not cells.get("crs"):
                position = convert_to_wgs84(*position, datum)
        except InvalidPositionError as error:
            return SkippedImage(image_path, f"{path.name}, {row_label}: {error}")
        heading, is_magnetic = None, False
        if "heading" in self.angle_columns:
            heading_column = self.angle_columns["heading"]
            heading, is_magnetic = heading_column.parse_heading(cells["heading"], cells.get("heading_ref", ""))
        lat, lon = position or (None, None)
        return ImageRecord(
            image_path,
            lat,
            lon,
            has_external_position=position is not None,
            heading=None if is_magnetic else heading,
            magnetic_heading=heading if is_magnetic else None,
            fov=self.angle_columns["fov"].parse_fov(cells["fov"]) if "fov" in cells else None,
            date=self._parse_date(text) if (text := cells.get("date")) else None,
            attribution=format_attribution(cells.get("credit"), cells.get("licence")),
            panorama=_BOOLEAN_BY_TEXT.get(cells.get("panorama", "").lower()),
        )

    def _get_duplicate_positions(self, name: str) -> list[tuple[str, Position]]:
        """Return the row label and position of each valid row for `name`, if several rows have that name."""
        positions = []
        for row_label, coordinates in self.duplicate_rows.get(name, ()):
            with suppress(InvalidPositionError):
                if (position := self._parse_position(*coordinates)) and not get_position_error(*position):
                    positions.append((row_label, position))
        return positions

    def _get_coordinates(self, cells: Cells) -> Coordinates:
        x, y = cells.get("x", ""), cells.get("y", "")
        crs = "" if self.coordinate_columns.is_geographic else cells.get("crs", "")
        return (y, x, crs) if self.source.swap_axes else (x, y, crs)

    def _parse_position(self, x_text: str, y_text: str, row_crs: str) -> Position | None:
        """Return the position in a row's cells, or None if they are empty. Raise InvalidPositionError if invalid."""
        if not self.require_positions or not (x_text or y_text):
            return None
        transformer = self._get_transformer(crs) if (crs := row_crs or self.crs) else None
        x, y = map(parse_number if transformer and transformer.is_projected else parse_degrees, (x_text, y_text))
        if x is None or y is None:
            invalid_text = y_text if y is None else x_text
            if not invalid_text:
                raise InvalidPositionError("one of its two coordinates is missing")
            raise InvalidPositionError(f"{invalid_text[:40]!r} is not a coordinate")
        if transformer and transformer.is_projected:
            scale = transformer.get_scale(self.coordinate_columns.metres_per_unit)
            return transformer.to_wgs84(x * scale, y * scale)
        x = x - 360 if 180 < x < 181 else x  # A longitude just past the antimeridian.
        if error_message := get_position_error(y, x):
            raise InvalidPositionError(error_message)
        return transformer.to_wgs84(x, y) if transformer else (y, x)

    def _get_transformer(self, crs: str) -> CrsTransformer:
        try:
            return get_crs_transformer(crs)
        except SightlineError as error:
            raise MissingOptionError(self.path, str(error), "crs") from None

    def _parse_date(self, text: str) -> datetime | None:
        if match := _YEAR_LAST.fullmatch(text):
            day, month = (
                (match[3], match[1]) if self.day_first_values == {False} or int(match[3]) > 12 else match.group(1, 3)
            )
            year = int(match[4])
            if len(match[4]) == 2:
                if self.day_first_values != {False}:  # 17/05/24 may also start with the year.
                    return None
                year += 1900 if year > 68 else 2000
            return parse_date(f"{year}-{month}-{day}{text[match.end(4) :]}") or parse_date(f"{year}-{month}-{day}")
        return parse_date(text)


def _resolve_columns(source: SourceConfig, table: Table, require_positions: bool) -> dict[ColumnRole, int]:
    columns = map_columns(table, source.columns)
    column_names = ", ".join(repr(name[:30]) for name in table.header[:20] if name)
    missing_names = [
        name
        for role, name in source.columns.items()
        if name and name.strip().casefold() not in map(str.casefold, table.header)
    ]
    if missing_names:
        raise MissingOptionError(
            source.path, f"it has no column {missing_names[0]!r}. Its columns are {column_names}", "columns"
        )
    if "file" not in columns or (require_positions and not has_position(columns)):
        missing_role = "the position (lat and lon, or x and y)" if "file" in columns else "the picture's file"
        raise MissingOptionError(
            source.path, f"it is not clear which column holds {missing_role}. Its columns are {column_names}", "columns"
        )
    return columns
