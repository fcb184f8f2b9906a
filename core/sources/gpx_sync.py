"""Geotagging of images and video frames by their time on a GPX track, with subsampling by distance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from core.common.parsing import normalize_heading
from core.geo.geodesy import ecef_to_geodetic
from core.geo.gps_track import MAX_GAP_M, TOLERANCE_SECONDS, GpsTrack, format_unix_time, to_unix_time
from core.geo.gpx import GpxFile, read_gpx
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import MissingOptionError, SourceConfig

MAX_PROBE_COUNT = 200
_ZONE_OFFSETS = [900 * quarters for quarters in range(-48, 57) if quarters % 2 == 0 or quarters in (23, 35, 51, 55)]
_SMALLEST_ZONE_OFFSET = 1800


def read_source_gpx(source: SourceConfig) -> GpxFile:
    """Return the tracks of `source.track`, with `source.track_offset` and `source.track_number` applied."""
    assert source.track
    gpx = read_gpx(source.track, source.track_offset or 0)
    if source.track_number is None:
        return gpx
    if source.track_number > len(gpx.tracks):
        cause = f"it has no track {source.track_number}, only {len(gpx.tracks)}"
        raise MissingOptionError(source.track, cause, "track_number")
    return replace(gpx, tracks=[gpx.tracks[source.track_number - 1]])


def geotag_from_track(
    entries: Iterable[ImageRecord | SkippedImage], source: SourceConfig, gpx: GpxFile
) -> Iterator[ImageRecord | SkippedImage | None]:
    """Yield `entries` with positions from `gpx`, and None while collecting them, since clock checks need all times."""
    timed_records: list[tuple[float, ImageRecord]] = []
    times_by_zone_known: dict[bool, list[float]] = {True: [], False: []}
    for entry in entries:
        if isinstance(entry, SkippedImage) or entry.frame is not None:  # A video's frames have their positions already.
            yield entry
        elif time := entry.date:
            if entry.utc_time and not time.tzinfo and source.clock_offset is None:
                time = entry.utc_time
            timed_records.append((to_unix_time(time) - (source.clock_offset or 0), entry))
            times_by_zone_known[bool(time.tzinfo)].append(timed_records[-1][0])
            yield None
        else:
            yield SkippedImage(entry.image_path, "no capture time to find on the track")
    timed_records.sort(key=lambda pair: pair[0])
    for is_zone_known, times in times_by_zone_known.items():
        check_time_zone(source, gpx, sorted(times), is_zone_known)
    if timed_records:
        check_coverage(source, gpx.tracks, [time for time, _ in timed_records])
    yield from sample_along_tracks(gpx.tracks, timed_records, source)


def sample_along_tracks(
    tracks: Sequence[GpsTrack], timed_records: Iterable[tuple[float, ImageRecord]], source: SourceConfig
) -> Iterator[ImageRecord | SkippedImage]:
    """Yield the records with the positions at their times, at least `source.spacing` metres apart."""
    previous_point = None
    for time, record in timed_records:
        points = _find_points(tracks, time)
        if not points:
            yield SkippedImage(record.image_path, f"the track has no position at {format_unix_time(time)} UTC")
            continue
        index, point = next(iter(points.items()))
        if previous_point is None or np.linalg.norm(point - previous_point) >= (source.spacing or 0):
            previous_point, heading = point, record.heading
            if source.yaw_offset is not None and (course := tracks[index].compute_course(time, point)) is not None:
                heading = normalize_heading(course + source.yaw_offset)
            lat, lon = map(float, ecef_to_geodetic(point))
            yield replace(record, lat=lat, lon=lon, heading=heading, has_external_position=True)


def check_time_zone(source: SourceConfig, gpx: GpxFile, times: Sequence[float], is_zone_known: bool) -> None:
    """Raise MissingOptionError if the camera's or the track's times have no zone, and a zone other than UTC fits."""
    if is_zone_known:
        # A clock offset of a whole zone already aligns the camera with a track in local time.
        is_aligned = source.track_offset is not None or abs(source.clock_offset or 0) >= _SMALLEST_ZONE_OFFSET
        if not gpx.has_time_zone and not is_aligned and (offsets := _describe_fitting_zones(gpx.tracks, times, +1)):
            cause = f"the track's times have no time zone, and may be local. The capture times fit {offsets}"
            raise MissingOptionError(source.track or source.path, cause, "track_offset")
    elif source.clock_offset is None and (offsets := _describe_fitting_zones(gpx.tracks, times, -1)):
        subject = "the video does" if source.kind == "video" else "the photos do"
        cause = f"{subject} not say how far the camera's clock was ahead of UTC. The track fits {offsets}"
        raise MissingOptionError(source.path, cause, "clock_offset")


def check_coverage(source: SourceConfig, tracks: Sequence[GpsTrack], times: Sequence[float]) -> None:
    """Raise MissingOptionError if no track covers any of the ascending `times`, or two disagree at one of them."""
    is_covered = False
    for time in times:
        points = _find_points(tracks, time)
        is_covered |= bool(points)
        if is_covered and len(tracks) == 1:
            return
        _check_agreement(source.track or source.path, points, time)
    if not is_covered:
        cause = f"it was taken from {_format_time_range(times[0], times[-1])}, but the track runs from "
        raise MissingOptionError(source.path, cause + describe_time_span(tracks), "clock_offset")


def describe_time_span(tracks: Sequence[GpsTrack]) -> str:
    """Return the range from the first to the last fix of `tracks` as text."""
    return _format_time_range(min(track.times[0] for track in tracks), max(track.times[-1] for track in tracks))


def _format_time_range(start_time: float, end_time: float) -> str:
    return f"{format_unix_time(start_time)} to {format_unix_time(end_time)} UTC"


def _check_agreement(path: Path, points: dict[int, np.ndarray], time: float) -> None:
    indexes = list(points)
    for index in indexes[1:]:
        if (distance := np.linalg.norm(points[index] - points[indexes[0]])) > MAX_GAP_M:
            track_labels = (
                "{} (at {:.5f}, {:.5f})".format(track_index + 1, *ecef_to_geodetic(points[track_index]))
                for track_index in (indexes[0], index)
            )
            cause = f"its tracks {' and '.join(track_labels)} both cover {format_unix_time(time)} UTC"
            cause += f", and are {distance:,.0f} m apart"
            raise MissingOptionError(path, cause, "track_number")


def _find_points(tracks: Sequence[GpsTrack], time: float) -> dict[int, np.ndarray]:
    """Return the ECEF position at `time` by the index of each track that covers it."""
    return {
        index: point
        for index, track in enumerate(tracks)
        if track.times[0] - TOLERANCE_SECONDS <= time <= track.times[-1] + TOLERANCE_SECONDS
        and (point := track.interpolate_position(time)) is not None
    }


def _describe_fitting_zones(tracks: Sequence[GpsTrack], times: Sequence[float], sign: int) -> str | None:
    """Return the UTC offsets that put most `times` on a track when added with `sign`, or None if only 0 does."""
    probes = times[:: len(times) // MAX_PROBE_COUNT + 1]
    match_counts = {
        zone: sum(bool(_find_points(tracks, time + sign * zone)) for time in probes) for zone in _ZONE_OFFSETS
    }
    best_zones = [zone for zone, count in match_counts.items() if count and count == max(match_counts.values())]
    if not best_zones or best_zones == [0]:
        return None
    offsets = [f"{'+-'[zone < 0]}{abs(zone) // 3600}:{abs(zone) // 60 % 60:02}" for zone in best_zones]
    return " or ".join(offsets) if len(offsets) <= 6 else f"{len(offsets)} offsets from {offsets[0]} to {offsets[-1]}"
