"""The table type that every manifest reader returns, and the size limits that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import Path

from core.common.errors import FileError
from core.sources.source import ColumnRole

MAX_ROWS = 5_000_000

Row = tuple[int, list[str]]  # The row number for messages, and the cells.


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: Iterator[Row]
    crs: str | None = None  # The CRS that the file declares.
    unit: str = "line"
    geometry_columns: Mapping[ColumnRole, int] = field(
        default_factory=dict
    )  # They override attributes with the same role.
    sample: Sequence[list[str]] = ()  # The cells of the first rows.
    column_units: Sequence[str] = ()  # The cells of a second header row.

    @property
    def header_with_units(self) -> list[str]:
        units = chain(self.column_units, repeat(""))
        return [f"{name} ({unit})" if unit.strip() else name for name, unit in zip(self.header, units, strict=False)]


def check_row_count(path: Path, row_count: int, limit: int = MAX_ROWS) -> None:
    if row_count > limit:
        raise FileError(path, f"it has more than {limit:,} rows. Split it")
