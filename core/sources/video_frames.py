"""The reader of a video source, which selects frames and assigns their times and positions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from core.common.errors import FileError
from core.geo.geodesy import geodetic_to_ecef
from core.geo.gps_track import GpsTrack, to_unix_time
from core.geo.gpx import GpxFile
from core.imaging.lens import DUAL_FISHEYE_MESSAGE, FULL_FRAME_DIAGONAL_MM, compute_fov, is_dual_fisheye
from core.imaging.video import MAX_SPEEDUP, MAX_VIDEO_SECONDS, VideoMetadata, read_video_frame, read_video_metadata
from core.sources.gpx_sync import (
    check_coverage,
    check_time_zone,
    describe_time_span,
    read_source_gpx,
    sample_along_tracks,
)
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import MissingOptionError, SourceConfig
from core.sources.telemetry import GpsFix, read_embedded_fixes, read_gopro_settings

VIDEO_SPACING_M = 5.0
FRAME_STEP_SECONDS = 0.1  # Seconds of real time between the frames that are considered.
UNTRACKED_STEP_SECONDS = 1.0
MAX_FRAME_COUNT = round(MAX_VIDEO_SECONDS / FRAME_STEP_SECONDS)
MIN_PLAYBACK_RATE = 8.0  # Frames per second. A time-lapse is not played slower.
TIME_LAPSE_INTERVALS = (0.5, 1, 2, 3, 5, 10, 30, 60)  # Seconds between frames, as cameras offer them.
MIN_FRAME_CORRELATION = 0.85  # Of consecutive frames in real time, as thumbnails.
MIN_OUTLIER_M = 50.0


def read_video(source: SourceConfig, require_positions: bool = True) -> Iterator[ImageRecord | SkippedImage]:
    """Yield frames positioned by `source.track`, or else by the GPS fixes in the video itself."""
    recording = read_video_metadata(source.path)
    first_frame = read_video_frame(source.path, 0)
    if source.panorama is not False and is_dual_fisheye(first_frame):
        raise FileError(source.path, DUAL_FISHEYE_MESSAGE)
    template = ImageRecord(
        source.path, None, None, date=recording.start_time, fov=_read_fov(source.path, recording, first_frame.size)
    )
    if not require_positions:
        yield from (
            replace(template, frame=frame) for frame in _list_frames(recording, UNTRACKED_STEP_SECONDS).tolist()
        )
        return
    fixes = read_embedded_fixes(source.path)
    if source.track is None and not fixes:
        reason = "the video has no GPS data" if fixes is None else "the camera's GPS had no fix during the video"
        raise MissingOptionError(source.path, f"{reason}, so it needs the GPX track that was recorded with it", "track")
    gps_clock = _fit_gps_clock(fixes or [])
    measured_speedup = None if gps_clock is None else float(np.ptp(gps_clock[1]) / np.ptp(gps_clock[0]))
    speedup = source.speedup or measured_speedup or recording.speedup
    frames = _list_frames(recording, FRAME_STEP_SECONDS / (speedup or 1))
    is_dated = True
    if source.track is None:
        assert fixes
        start = to_unix_time(recording.start_time) - (source.clock_offset or 0) if recording.start_time else 0
        clock = _make_linear_clock(start, speedup or 1) if gps_clock is None else gps_clock
        tracks, is_dated = [_make_embedded_track(fixes, clock)], gps_clock is not None or start != 0
        times = _convert_times(frames, clock)
    else:
        gpx = read_source_gpx(source)
        tracks = gpx.tracks
        if gps_clock is not None and not (source.video_start or source.speedup) and source.clock_offset is None:
            times = _convert_times(frames, gps_clock)
            check_time_zone(source, gpx, times, is_zone_known=True)
        else:
            times = _align_with_track(source, recording, gpx, frames * (speedup or 1))
        check_coverage(source, tracks, times)
        if speedup is None:
            _check_real_time(source.path, recording, tracks, times[0])
    # `yaw_offset` defaults to 0: the camera points in the direction of travel.
    spacing = VIDEO_SPACING_M if source.spacing is None else source.spacing
    timed_records = (
        (time, replace(template, frame=frame, date=_to_datetime(time) if is_dated else None))
        for time, frame in zip(times, frames.tolist(), strict=True)
    )
    uncovered_count = 0
    for entry in sample_along_tracks(
        tracks, timed_records, source.with_options(yaw_offset=source.yaw_offset or 0, spacing=spacing)
    ):
        if isinstance(entry, ImageRecord):
            yield entry
        else:
            uncovered_count += 1
    if uncovered_count:
        seconds = recording.duration_seconds * uncovered_count / len(frames)
        yield SkippedImage(
            source.path, f"the track has no position for {seconds:.1f} s of its {recording.duration_seconds:.1f} s"
        )


def _read_fov(path: Path, recording: VideoMetadata, frame_size: tuple[int, int]) -> float | None:
    """Return the horizontal field of view in degrees, where an iPhone or a GoPro has recorded it."""
    width_ratio = frame_size[0] / math.hypot(*frame_size)
    if recording.focal_length_35mm:
        return compute_fov(recording.focal_length_35mm / FULL_FRAME_DIAGONAL_MM, width_ratio)
    if (settings := read_gopro_settings(path)) is None:
        return None
    if settings.is_rectilinear:
        return compute_fov(0.5 / math.tan(math.radians(settings.diagonal_fov) / 2), width_ratio)
    return settings.diagonal_fov * width_ratio  # In the other lens modes, angle is about proportional to radius.


def _list_frames(recording: VideoMetadata, step: float) -> np.ndarray:
    """Return video times `step` seconds apart, or those of the frames themselves where these are further apart."""
    seconds = min(recording.duration_seconds, MAX_VIDEO_SECONDS)
    step = max(step, 1 / (recording.frame_rate or np.inf), seconds / MAX_FRAME_COUNT, 1e-3)
    return np.arange(0, max(seconds - 1e-6, step), step).round(3)


def _align_with_track(source: SourceConfig, recording: VideoMetadata, gpx: GpxFile, elapsed: np.ndarray) -> list[float]:
    """Return the Unix times of the frames, which were captured `elapsed` real seconds after the first."""
    start = source.video_start or recording.start_time
    if start is None:
        cause = f"the video does not say when it was recorded. The track runs from {describe_time_span(gpx.tracks)}"
        raise MissingOptionError(source.path, cause, "video_start")
    start_time = min(track.times[0] for track in gpx.tracks) if isinstance(start, str) else to_unix_time(start)
    times = (start_time - (source.clock_offset or 0) + elapsed).tolist()
    if not isinstance(start, str):
        check_time_zone(source, gpx, times, is_zone_known=start.tzinfo is not None)
    return times


def _check_real_time(path: Path, recording: VideoMetadata, tracks: Sequence[GpsTrack], start_time: float) -> None:
    """Raise MissingOptionError if a video that does not state its speed appears to be a time-lapse."""
    frame_rate, track_seconds = recording.frame_rate or 0, max(track.times[-1] for track in tracks) - start_time
    interval_count = round(recording.duration_seconds * frame_rate) - 1
    if (
        frame_rate < MIN_PLAYBACK_RATE
        or interval_count < MIN_PLAYBACK_RATE
        or track_seconds < 2 * recording.duration_seconds
    ):
        return
    starts_with_track = abs(min(track.times[0] for track in tracks) - start_time) <= 2
    intervals = [interval for interval in TIME_LAPSE_INTERVALS if abs(track_seconds / interval - interval_count) <= 1]
    if intervals and starts_with_track and not recording.has_audio:
        indication, speedup = f"one frame every {intervals[0]} s spans the track exactly", intervals[0] * frame_rate
    elif _measure_frame_correlation(path, interval_count, frame_rate) < MIN_FRAME_CORRELATION:
        indication, speedup = "consecutive frames differ greatly", track_seconds * frame_rate / interval_count
    else:
        return
    cause = f"it may be a time-lapse: {indication}. If it ends with the track, its speedup is {speedup:.4g}"
    raise MissingOptionError(path, cause, "speedup")


def _measure_frame_correlation(path: Path, interval_count: int, frame_rate: float) -> float:
    """Return the median correlation between consecutive frames at five points. A blank frame counts as 1."""
    correlations = []
    for index in np.linspace(0, interval_count - 1, 5).round():
        images = (read_video_frame(path, (index + step) / frame_rate) for step in (0, 1))
        thumbnails = (image.resize((48, 36), Image.Resampling.BOX).convert("L") for image in images)
        pixels = np.array([np.asarray(thumbnail).ravel() for thumbnail in thumbnails])
        correlations.append(np.corrcoef(pixels)[0, 1] if pixels.std(axis=1).min() > 5 else 1)
    return float(np.median(correlations))


def _fit_gps_clock(fixes: Sequence[GpsFix]) -> np.ndarray | None:
    """Return (2, n) video times and the Unix times that they correspond to, or None if no fix has a time."""
    knots = np.array([(fix.video_time, fix.utc_time) for fix in fixes if fix.utc_time is not None]).T
    if not knots.size:
        return None
    median_time = np.quantile(knots[1], 0.5, method="lower")
    knots = knots[:, np.abs(knots[1] - median_time) <= MAX_VIDEO_SECONDS]  # Without damaged time stamps.
    # A time-lapse may vary its speed. In real time the median offset is more precise than each time stamp.
    speeds = np.diff(knots[1]) / np.diff(knots[0])
    if len(speeds) and np.median(speeds) > 1.5 and np.abs(speeds).max() <= MAX_SPEEDUP:
        return knots
    return _make_linear_clock(float(np.median(knots[1] - knots[0])), 1)


def _make_linear_clock(start_time: float, speedup: float) -> np.ndarray:
    return np.array([[0, 1], [start_time, start_time + speedup]])


def _convert_times(video_times: np.ndarray, clock: np.ndarray) -> list[float]:
    """Return the Unix times at `video_times`. Beyond the knots of `clock`, its mean speed applies."""
    overshoot = video_times - video_times.clip(clock[0, 0], clock[0, -1])
    return (np.interp(video_times, *clock) + overshoot * np.ptp(clock[1]) / np.ptp(clock[0])).tolist()


def _make_embedded_track(fixes: Sequence[GpsFix], clock: np.ndarray) -> GpsTrack:
    """Return the track through `fixes`, without the isolated jumps that a receiver makes under a weak signal."""
    video_times, lat, lon = np.array([fix[:3] for fix in fixes]).T
    points = geodetic_to_ecef(lat, lon)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(points, ((2, 2), (0, 0)), "reflect"), 5, axis=0)
    deviations = np.linalg.norm(points - np.median(windows, axis=-1), axis=1)
    typical_step = np.median(np.linalg.norm(np.diff(points, axis=0), axis=1)) if len(points) > 1 else 0
    is_inlier = deviations <= max(MIN_OUTLIER_M, 5 * float(typical_step), deviations.min())
    times = _convert_times(video_times[is_inlier], clock)
    return GpsTrack.from_fixes(dict(zip(times, zip(lat[is_inlier], lon[is_inlier], strict=True), strict=True)))


def _to_datetime(seconds: float) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
