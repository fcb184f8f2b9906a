"""Geographic bounding boxes."""

import math
from typing import Any, NamedTuple

from core.common.errors import SightlineError


class BoundingBox(NamedTuple):
    """A box with edges in degrees. It crosses the antimeridian if `west` is greater than `east`."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def parse(cls, text: str) -> BoundingBox:
        try:
            bbox = cls(*map(float, text.split(",")))
        except TypeError, ValueError:
            raise SightlineError(f"{text!r} is not an area. Write WEST,SOUTH,EAST,NORTH in degrees.") from None
        if not (abs(bbox.west) <= 180 and abs(bbox.east) <= 180 and -90 <= bbox.south < bbox.north <= 90):
            raise SightlineError(f"{text!r} is out of range. Write WEST,SOUTH,EAST,NORTH in degrees.")
        return bbox

    def __str__(self) -> str:
        return ",".join(f"{edge:.7f}".rstrip("0").rstrip(".") for edge in self)

    @property
    def width(self) -> float:
        return self.east - self.west + (360 if self.west > self.east else 0)

    @property
    def area_km2(self) -> float:
        return 111.2**2 * self.width * (self.north - self.south) * math.cos(math.radians(self.north + self.south) / 2)

    def contains(self, lat: Any, lon: Any) -> Any:
        """Return whether `lat`, `lon` is inside the box, for scalars, NumPy arrays or SQLAlchemy columns."""
        after_west, before_east = lon >= self.west, lon <= self.east
        is_within_longitudes = after_west | before_east if self.west > self.east else after_west & before_east
        return (lat >= self.south) & (lat <= self.north) & is_within_longitudes

    def split_into_tiles(self, max_side: float) -> list[BoundingBox]:
        """Return a grid of boxes with sides of at most `max_side` degrees, none of which crosses the antimeridian."""
        if self.west > self.east:
            return self._replace(east=180).split_into_tiles(max_side) + self._replace(west=-180).split_into_tiles(
                max_side
            )
        column_count, row_count = math.ceil(self.width / max_side), math.ceil((self.north - self.south) / max_side)
        return self.split_into_grid(max(column_count, 1), max(row_count, 1))

    def split_into_grid(self, column_count: int, row_count: int) -> list[BoundingBox]:
        lons = [self.west + self.width * index / column_count for index in range(column_count + 1)]
        lats = [self.south + (self.north - self.south) * index / row_count for index in range(row_count + 1)]
        return [
            BoundingBox(lons[x], lats[y], lons[x + 1], lats[y + 1])
            for y in range(row_count)
            for x in range(column_count)
        ]
