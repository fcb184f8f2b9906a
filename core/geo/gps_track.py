"""Interpolation of position and course on a GPS track."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from core.common.parsing import normalize_heading
from core.geo.geodesy import EnuFrame, ecef_to_geodetic, geodetic_to_ecef

MAX_GAP_SECONDS = 60.0  # A longer gap between fixes is interpolated only if they are within MAX_GAP_M.
MAX_GAP_M = 25.0
TOLERANCE_SECONDS = 1.0  # Cameras record whole seconds.
# The distance before and after a point over which the course is measured, to suppress GPS noise.
COURSE_BASELINE_M = 3.0


@dataclass(frozen=True)
class GpsTrack:
    times: list[float]  # Unix times, ascending.
    points: np.ndarray  # (n, 3) ECEF coordinates in metres.

    @classmethod
    def from_fixes(cls, fixes: Mapping[float, tuple[float, float]]) -> GpsTrack:
        """Return the track through `fixes`, which maps Unix times to latitude and longitude in degrees."""
        times = sorted(fixes)
        return cls(times, geodetic_to_ecef(*np.array([fixes[time] for time in times], float).T))

    def interpolate_position(self, time: float) -> np.ndarray | None:
        """Return the (3,) ECEF position at Unix time `time`, or None if the track does not cover that time."""
        next_index = bisect_left(self.times, time)
        if 0 < next_index < len(self.times):
            seconds = self.times[next_index] - self.times[next_index - 1]
            step = self.points[next_index] - self.points[next_index - 1]
            if seconds <= MAX_GAP_SECONDS or np.linalg.norm(step) <= MAX_GAP_M:
                return self.points[next_index] - step * (self.times[next_index] - time) / seconds
        adjacent_indexes = max(next_index - 1, 0), min(next_index, len(self.times) - 1)
        nearest_index = min(adjacent_indexes, key=lambda index: abs(self.times[index] - time))
        return self.points[nearest_index] if abs(self.times[nearest_index] - time) <= TOLERANCE_SECONDS else None

    def compute_course(self, time: float, position: np.ndarray) -> float | None:
        """Return the compass course in degrees at `time` and ECEF `position`, or None for a stationary receiver."""
        endpoints = [self._find_baseline_endpoint(time, position, sign) for sign in (-1, 1)]
        frame = EnuFrame(*map(float, ecef_to_geodetic(position)))
        east, north = np.diff(frame.to_east_north(*ecef_to_geodetic(np.array(endpoints))), axis=0)[0]
        is_moving = math.hypot(east, north) >= COURSE_BASELINE_M / 2
        return normalize_heading(math.degrees(math.atan2(east, north))) if is_moving else None

    def _find_baseline_endpoint(self, time: float, position: np.ndarray, sign: int) -> np.ndarray:
        """Return a point COURSE_BASELINE_M or more from `position`, before (`sign` -1) or after `time`, if any."""
        for seconds in (0.5, 1, 2, 4, 8):
            point = self.interpolate_position(time + sign * seconds)
            if point is not None and np.linalg.norm(point - position) >= COURSE_BASELINE_M:
                return point
        return position


def to_unix_time(time: datetime) -> float:
    """Return `time` in seconds since 1970. A naive datetime is interpreted as UTC."""
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def format_unix_time(seconds: float) -> str:
    return str(np.datetime64(round(seconds), "s")).replace("T", " ")
