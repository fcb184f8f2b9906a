"""The report on a built database: counts, skipped images, positions and coordinate warnings."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from core.database.reader import DatabaseReader, DatabaseStats
from core.database.view_table import read_view_table
from core.sources.record import SkippedImage
from core.sources.validation import CoordinateWarning, find_coordinate_warnings, get_location_label


@dataclass(frozen=True)
class BuildReport:
    stats: DatabaseStats
    skipped: list[SkippedImage]
    lat: np.ndarray  # (N,) degrees, for the N indexed images that have a position.
    lon: np.ndarray
    coordinate_warnings: list[CoordinateWarning]
    location_label: str | None


def read_build_report(path: Path) -> BuildReport:
    reader = DatabaseReader(path)
    with reader.begin_transaction() as connection:
        view_table = read_view_table(connection)
    _, rows = np.unique(view_table.image_ids, return_index=True)
    has_position = np.isfinite(view_table.lat + view_table.lon)
    rows = rows[has_position[rows]]
    lat, lon = view_table.lat[rows], view_table.lon[rows]
    location_label = get_location_label(lat, lon) if len(rows) else None
    warnings = find_coordinate_warnings(lat, lon)
    return BuildReport(reader.read_stats(), reader.read_skipped_images(), lat, lon, warnings, location_label)
