"""Subsampling of images to one per position and viewing direction."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from math import dist

import numpy as np

from core.geo.geodesy import EnuFrame
from core.sources.record import ImageRecord

DEFAULT_SPACING_M = 10.0
MIN_HEADING_DIFFERENCE = 45.0


def subsample_by_distance(records: Sequence[ImageRecord], spacing_m: float) -> Iterator[int | None]:
    """Yield the index of each selected record, and None for each other. Panoramas and newer images have priority.

    A record is dropped if a selected one within `spacing_m` metres covers its view.
    """
    if not records or spacing_m < 0.01:
        yield from range(len(records))
        return
    lat, lon = np.array([(record.lat, record.lon) for record in records], float).T
    points = (EnuFrame(lat[0], lon[0]).to_east_north(lat, lon) / spacing_m).tolist()
    selected_by_cell: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index in sorted(range(len(records)), key=lambda index: _get_priority(records[index]), reverse=True):
        column, row = (int(value // 1) for value in points[index])
        cells = product(range(column - 1, column + 2), range(row - 1, row + 2))
        neighbor_indexes = (
            other
            for cell in cells
            for other in selected_by_cell.get(cell, ())
            if dist(points[index], points[other]) < 1
        )
        if any(_covers_view(records[other], records[index]) for other in neighbor_indexes):
            yield None
        else:
            selected_by_cell[column, row].append(index)
            yield index


def _get_priority(record: ImageRecord) -> tuple[bool, str, str]:
    return bool(record.panorama), record.date.isoformat() if record.date else "", record.image_path.name


def _covers_view(selected: ImageRecord, other: ImageRecord) -> bool:
    if selected.panorama:
        return True
    if selected.heading is None or other.heading is None:
        return selected.heading == other.heading
    return abs((selected.heading - other.heading + 180) % 360 - 180) < MIN_HEADING_DIFFERENCE
