"""Manifests of every format as a header and rows of text. This module reads CSV, TSV, xlsx and GeoJSON itself."""

import csv
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from core.common.errors import FileError, MissingFileError
from core.common.files import MAX_BYTES, MISSING_FILE_REASON, check_size
from core.common.parsing import format_cell
from core.geo.crs import is_local_crs
from core.sources.camera_lists import read_camera_list
from core.sources.columns import find_columns, has_image_suffix
from core.sources.headers import is_unit_row
from core.sources.source import POSITION_ROLES, ColumnRole, SourceConfig
from core.sources.table_data import MAX_ROWS, Row, Table, check_row_count

MAX_GEOJSON_BYTES = 200_000_000  # It is parsed whole.
MAX_GEOJSON_PARTS = 4_500_000  # Objects and arrays, which determine memory use. A point feature has four.
MAX_LINE_LENGTH = 1_000_000
MAX_HEADER_ROW = 50  # The number of leading rows that are searched for the header.

_CRS_COMMENT = re.compile(r"#\s*CoordinateSystem:\s*(.+)")  # Metashape writes it above the header.


def open_table(source: SourceConfig) -> Table:
    """Return the manifest at `source.path`, with lazily read rows and a sample of the first ones."""
    path, limit = source.path, MAX_GEOJSON_BYTES if source.kind == "geojson" else MAX_BYTES
    if not path.is_file():
        raise MissingFileError(path, MISSING_FILE_REASON)
    check_size(path, path.stat().st_size, limit)
    if source.kind == "gis":
        from core.sources.gis import read_gis_table

        table = read_gis_table(path)
    elif source.kind == "geojson":
        table = _read_geojson(path)
    elif path.suffix.lower().startswith(".xls"):
        table = replace(_find_header(source, _read_sheets(path)), unit="row")
    else:
        table = _read_text_table(source)
    first_rows = list(islice(table.rows, MAX_HEADER_ROW))
    return replace(table, rows=chain(first_rows, table.rows), sample=[cells for _, cells in first_rows])


def map_columns(table: Table, overrides: Mapping[ColumnRole, str]) -> dict[ColumnRole, int]:
    """Return the column index for each role. A geometry overrides the attributes that may repeat it."""
    omitted = dict.fromkeys(POSITION_ROLES, "") if table.geometry_columns else {}
    return find_columns(table.header, {**overrides, **omitted}, table.sample) | dict(table.geometry_columns)


def _read_text_table(source: SourceConfig) -> Table:
    path = source.path
    if path.stat().st_size > MAX_ROWS:
        check_row_count(path, _count_lines(path))
    table = read_camera_list(_read_lines(path))
    table = table or _find_header(source, [_read_text_rows(path, delimiter) for delimiter in ",;\t|"])
    comments = takewhile(lambda line: line.startswith("#"), islice(_read_lines(path), MAX_HEADER_ROW))
    crs = next((match[1] for line in comments if (match := _CRS_COMMENT.fullmatch(line.strip()))), None)
    return replace(table, crs=crs) if crs and not is_local_crs(crs) else table


def _find_header(source: SourceConfig, row_iterators: Iterable[Iterator[Row]]) -> Table:
    """Return the table with the highest-scoring header row among `row_iterators`.

    There is one iterator for each delimiter or sheet, so the score selects that too. Rows above the header are dropped.
    """
    best: tuple[tuple[int, int], list[Row], Iterator[Row]] | None = None
    for rows in row_iterators:
        first_rows = list(islice(rows, MAX_HEADER_ROW))
        widths = Counter(len(cells) for _, cells in first_rows)
        for index, (_, cells) in enumerate(first_rows):
            role_count = len(find_columns(cells, source.columns))
            filled_count = sum(bool(cell.strip()) for cell in cells) if widths[len(cells)] > 1 else 0
            score = (role_count if role_count > 1 or len(cells) == 1 == len(widths) else 0, min(filled_count, 3))
            if best is None or score > best[0]:
                best = score, first_rows[index:], rows
    if best is None:
        raise FileError(source.path, "the table is empty")
    _, first_rows, rows = best
    header = [cell.strip() for cell in first_rows[0][1]]
    if any(map(has_image_suffix, header)) and not best[0][0]:  # The first row is data, so there is no header.
        return Table([f"column {number}" for number in range(1, len(header) + 1)], chain(first_rows, rows))
    if len(first_rows) > 1 and is_unit_row(first_rows[1][1]):
        return Table(header, chain(first_rows[2:], rows), column_units=first_rows[1][1])
    return Table(header, chain(first_rows[1:], rows))


def _count_lines(path: Path) -> int:
    """Return the number of newlines in `path`, so that an oversized table is rejected before it is parsed."""
    try:
        with path.open("rb") as file:
            return sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))
    except OSError as error:
        raise FileError(path, error.strerror or "it cannot be read") from None


def _filter_empty_rows(path: Path, rows: Iterable[Row]) -> Iterator[Row]:
    for number, cells in rows:
        check_row_count(path, number)
        if any(map(str.strip, cells)):
            yield number, cells


def _read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from iter(lambda: file.readline(MAX_LINE_LENGTH), "")
    except UnicodeDecodeError:
        raise FileError(path, 'it is not UTF-8 text. Save it as "CSV UTF-8" or as xlsx') from None
    except OSError as error:
        raise FileError(path, error.strerror or "it cannot be read") from None


def _read_text_rows(path: Path, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(_read_lines(path), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from _filter_empty_rows(path, ((reader.line_num, cells) for cells in reader))
    except csv.Error as error:
        raise FileError(path, f"line {reader.line_num} is damaged, perhaps by an unclosed quote ({error})") from None


def _read_sheets(path: Path) -> list[Iterator[Row]]:
    from openpyxl import load_workbook

    # openpyxl warns about styles and unsupported cells. Rows are read lazily, so the filter must outlast this call.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")

    def read_rows(sheet: Any) -> Iterator[Row]:
        try:
            sheet.reset_dimensions()  # Some programs state them wrongly.
            values = enumerate(sheet.iter_rows(values_only=True), 1)
            yield from _filter_empty_rows(path, ((number, list(map(format_cell, cells))) for number, cells in values))
        except FileError:
            raise
        except Exception as error:
            raise FileError(path, f"damaged workbook ({error})") from None

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), MAX_BYTES)
        workbook = load_workbook(BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except FileError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file.
        raise FileError(path, f"not an xlsx workbook, or a damaged or encrypted one ({error})") from None
    return [read_rows(sheet) for sheet in workbook.worksheets]


def _read_geojson(path: Path) -> Table:
    try:
        data = path.read_bytes()
        if data.count(b"[") + data.count(b"{") > MAX_GEOJSON_PARTS:
            raise FileError(path, "it is over the limit of about a million features. Split it, or save it as CSV")
        document = json.loads(data)
        features = [document] if document["type"] == "Feature" else list(document["features"])
        properties = [dict(feature.get("properties") or {}) for feature in features]
        points = [_get_point_coordinates(feature.get("geometry") or {}) for feature in features]
        crs = ((document.get("crs") or {}).get("properties") or {}).get("name")
    except (ValueError, RecursionError, OSError) as error:
        raise FileError(path, f"it cannot be read as JSON ({error})") from None
    except MemoryError:
        raise FileError(path, "there is not enough memory to read it. Split it, or save it as CSV") from None
    except LookupError, TypeError, AttributeError:
        raise FileError(path, "it is not a GeoJSON collection of features") from None
    names = list(dict.fromkeys(name for values in properties for name in values))[:1000]
    rows = (
        (number, [*map(format_cell, point), *(format_cell(values.get(name)) for name in names)])
        for number, (point, values) in enumerate(zip(points, properties, strict=True), 1)
    )
    return Table(["Longitude", "Latitude", *names], rows, str(crs) if crs else None, "feature", {"lon": 0, "lat": 1})


def _get_point_coordinates(geometry: dict[str, Any]) -> Sequence[Any]:
    coordinates = geometry.get("coordinates") or []
    if geometry.get("type") == "MultiPoint" and len(coordinates) == 1:
        return coordinates[0][0], coordinates[0][1]
    if geometry.get("type") == "Point" and coordinates:
        return coordinates[0], coordinates[1]
    return (f"a {geometry['type']}",) * 2 if coordinates else ("", "")
