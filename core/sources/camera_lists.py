"""Readers of the whitespace-separated camera lists of OpenDroneMap, COLMAP and Metashape."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from core.common.parsing import parse_number
from core.sources.columns import find_columns, has_image_suffix, has_position
from core.sources.table_data import Row, Table

_MAX_COMMENT_LINES = 50
_CRS_LINE = re.compile(r"(?i)EPSG:\d+(\+\d+)?|\+proj=.*|WGS84 UTM (?P<zone>\d\d?) ?(?P<hemisphere>[NS])")


def read_camera_list(lines: Iterator[str]) -> Table | None:
    """Return the table in `lines`, or None if they are not a whitespace-separated list."""
    numbered_lines = ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())
    comment = ""
    for number, line in islice(numbered_lines, _MAX_COMMENT_LINES):
        if line.startswith("#"):
            comment = line
            continue
        rows: Iterator[Row] = (
            (number, _split_row(line)) for number, line in numbered_lines if not line.startswith("#")
        )
        if crs_match := _CRS_LINE.fullmatch(" ".join(line.split())):
            return _read_odm(crs_match, rows)
        # Tabs in a header, or any other delimiter, make it an ordinary table.
        if not re.search(r"[\t,;|]", line) and _is_header(line.split()):
            return Table(line.split(), rows)
        words, header = _split_row(line), re.findall(r"[^\s,#]+", comment)
        if not has_image_suffix(words[0]) or "\t" in comment or re.search("[,;|]", line):
            return None
        rows = chain([(number, words)], rows)
        return Table(header, rows) if len(header) == len(words) and _is_header(header) else _read_colmap(words, rows)
    return None


def _is_header(words: list[str]) -> bool:
    columns = find_columns(words, {})
    return columns.get("file") == 0 and has_position(columns)


def _read_odm(crs_match: re.Match[str], rows: Iterator[Row]) -> Table:
    """Read geo.txt: a coordinate system, then `name x y [z yaw pitch roll ...]`."""
    crs = crs_match[0]
    if crs_match["zone"]:
        crs = f"UTM {crs_match['zone']} {'north' if crs_match['hemisphere'] in 'Nn' else 'south'}"

    def convert_row(words: list[str]) -> list[str]:
        name, x, y, _, *angles = (words + [""] * 7)[:7]
        return [name, x, y, crs, angles[0] if any(map(parse_number, angles)) else ""]  # Three zeros mean unknown.

    return Table(["image", "x", "y", "crs", "yaw (deg)"], ((number, convert_row(words)) for number, words in rows))


def _read_colmap(first_words: list[str], rows: Iterator[Row]) -> Table | None:
    """Read the reference list of `model_aligner`: `name latitude longitude altitude`, or `name x y z` on a grid."""
    numbers = [number for number in map(parse_number, first_words[1:]) if number is not None]
    if not has_image_suffix(first_words[0]) or len(first_words) - 1 != len(numbers) or len(numbers) not in (2, 3):
        return None
    axes = ["y", "x"] if max(abs(numbers[0]), abs(numbers[1])) <= 180 else ["x", "y"]
    return Table(["image", *axes, "z"], rows)


def _split_row(line: str) -> list[str]:
    """Return the words of `line`, with a leading file name that contains spaces as one cell."""
    words = line.split()
    end = next((index for index, word in enumerate(words, 1) if has_image_suffix(word)), 1)
    return [" ".join(words[:end]), *words[end:]]
