"""CSV serialization that spreadsheet programs open without altering or evaluating cells."""

import csv
from collections.abc import Iterable, Sequence
from io import StringIO


def format_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return `header` and `rows` as UTF-8 CSV with a byte order mark."""
    buffer = StringIO()
    writer = csv.writer(buffer)
    writer.writerow(header)
    writer.writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue().encode("utf-8-sig", errors="backslashreplace")


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe, which marks literal text, to a string that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
