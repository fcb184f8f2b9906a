"""The geometry of the synthetic town, in meters east and north of the church steeple. Five streets radiate from it."""

from dataclasses import dataclass
from functools import cache
from random import Random

import cv2
import numpy as np
from PIL import Image

from core.demo import facades
from core.geo.geodesy import EnuFrame

ENU_FRAME = EnuFrame(45.0, -30.0)  # In the Atlantic, so that it cannot be mistaken for a real location on a basemap.
STREET_BEARINGS = (12.0, 80.0, 150.0, 218.0, 292.0)
STREET_START, STREET_END = 40.0, 200.0
STREET_HALF_WIDTH = 9.0
GROUND_PIXELS_PER_M, GROUND_RADIUS_M = 4, 220


@dataclass(frozen=True)
class Pose:
    """A camera's position in meters, and its heading in degrees clockwise from north."""

    east: float
    north: float
    heading: float

    @property
    def position(self) -> tuple[float, float]:
        lat, lon = ENU_FRAME.to_geodetic([self.east, self.north])
        return float(lat), float(lon)


@dataclass(frozen=True)
class Wall:
    start: np.ndarray  # The left end, seen from the front.
    end: np.ndarray
    texture: np.ndarray


STEEPLE = Pose(0, 0, 0)


def get_street_pose(street: int, along: float, across: float = 0.0, yaw: float = 0.0) -> Pose:
    """Return the pose `along` meters from the steeple and `across` meters right of the center line of `street`.

    A `yaw` of 0 degrees faces away from the steeple, and 180 faces it.
    """
    east, north = _get_street_point(street, along, across)
    return Pose(float(east), float(north), (STREET_BEARINGS[street] + yaw) % 360)


@cache
def build_walls() -> list[Wall]:
    rng, walls = Random(7), []

    def add_wall(start: np.ndarray, end: np.ndarray, texture: Image.Image) -> None:
        walls.append(Wall(start, end, np.asarray(texture)))

    for street in range(len(STREET_BEARINGS)):
        for side in (-1, 1):
            along = STREET_START
            while along < STREET_END:
                width = min(rng.uniform(8, 15), STREET_END + 6 - along)
                ends = [_get_street_point(street, along + offset, side * STREET_HALF_WIDTH) for offset in (0, width)]
                add_wall(ends[side > 0], ends[side < 0], facades.draw_house(rng, width))
                along += width
        add_wall(
            _get_street_point(street, STREET_END, -STREET_HALF_WIDTH),
            _get_street_point(street, STREET_END, STREET_HALF_WIDTH),
            facades.draw_house(rng, 18),
        )
        square = (
            _get_street_point(street - 1, STREET_START, STREET_HALF_WIDTH),
            _get_street_point(street, STREET_START, -STREET_HALF_WIDTH),
        )
        for third in range(3):
            start, end = (square[0] + (square[1] - square[0]) * (third + i) / 3 for i in (0, 1))
            add_wall(start, end, facades.draw_house(rng, float(np.linalg.norm(end - start))))
    for corner in range(8):
        start, end = (8.5 * _bearing_to_vector(45 * (corner + i)) for i in (1, 0))
        add_wall(start, end, facades.draw_tower(11, 40).resize((104, 640)))
        if corner < 4:  # Crossed planes give the spire the same outline from every side.
            add_wall(start, -start, facades.draw_spire(17, 40, 66))
    return walls


@cache
def draw_ground() -> np.ndarray:
    """Return the RGB texture of the ground, with north in the last row."""
    texture = np.full((2 * GROUND_RADIUS_M * GROUND_PIXELS_PER_M,) * 2 + (3,), (165, 160, 150), np.uint8)

    def draw_line(street: int, start: float, end: float, width: float, color: tuple[int, int, int]) -> None:
        ends = [
            ((_get_street_point(street, along, 0) + GROUND_RADIUS_M) * GROUND_PIXELS_PER_M).astype(int)
            for along in (start, end)
        ]
        cv2.line(texture, ends[0], ends[1], color, round(width * GROUND_PIXELS_PER_M), cv2.LINE_AA)

    for street in range(len(STREET_BEARINGS)):
        draw_line(street, 25, STREET_END - 10, 11, (88, 88, 92))
        for dash in range(30, int(STREET_END) - 12, 7):
            draw_line(street, dash, dash + 3, 0.25, (225, 225, 215))
    return texture


def _bearing_to_vector(bearing: float) -> np.ndarray:
    return np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])


def _get_street_point(street: int, along: float, across: float) -> np.ndarray:
    return along * _bearing_to_vector(STREET_BEARINGS[street]) + across * _bearing_to_vector(
        STREET_BEARINGS[street] + 90
    )
