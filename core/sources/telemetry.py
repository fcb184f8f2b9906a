"""GPS fixes and lens settings embedded in a video: GoPro's GPMF and Google's Camera Motion Metadata (CAMM)."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from core.geo.coordinates import get_position_error
from core.imaging.video import open_video

MAX_DOP = 10.0  # Dilution of precision. GoPro calls a fix under 5 good.
_MIN_FIX_TYPE = 2  # In both formats, 2 is a 2D fix and 3 a 3D fix.
_MAX_SETTINGS_BYTES = 1_000_000
_GPMF_HEADER = struct.Struct(">4scBH")  # Key, type, bytes per sample, sample count.
_GPMF_INTEGER_TYPES = {b"l": "i", b"L": "I", b"s": "h", b"S": "H"}
_GPS9_EPOCH = datetime(2000, 1, 1, tzinfo=UTC).timestamp()
_GPS_EPOCH = datetime(1980, 1, 6, tzinfo=UTC).timestamp() - 18  # GPS time has led UTC by 18 s since 2017.
_CAMM_EPOCH = datetime(2017, 1, 1, tzinfo=UTC).timestamp()  # No CAMM recording is older.
_CAMM_MINIMAL_GPS, _CAMM_FULL_GPS = b"\0\0\5\0", b"\0\0\6\0"  # Reserved, then the packet type.


class GpsFix(NamedTuple):
    video_time: float  # Seconds from the first frame.
    lat: float
    lon: float
    utc_time: float | None = None  # Unix time.


class GoProSettings(NamedTuple):
    diagonal_fov: float  # Degrees.
    is_rectilinear: bool


def read_gopro_settings(path: Path) -> GoProSettings | None:
    """Return the lens settings in the MP4 box moov/udta/GPMF, or None if the file has none."""
    with suppress(OSError, struct.error, LookupError), path.open("rb") as file:
        box_end = path.stat().st_size
        for box_type in (b"moov", b"udta", b"GPMF"):
            box_end = _enter_box(file, box_type, box_end)
        devices = _split_gpmf(file.read(min(box_end - file.tell(), _MAX_SETTINGS_BYTES)))
        settings = {key: value for _, _, device in devices for key, _, value in _split_gpmf(device)}
        (diagonal_fov,) = struct.unpack(">f", settings[b"ZFOV"])
        if 1 < diagonal_fov < 180:
            return GoProSettings(diagonal_fov, settings.get(b"VFOV") in (b"L", b"N", b"H"))
    return None


def _enter_box(file: BinaryIO, box_type: bytes, parent_end: int) -> int:
    """Seek to the content of the next MP4 box of `box_type`, and return its end offset. Raise LookupError if none."""
    while (start := file.tell()) < parent_end:
        size, actual_type = struct.unpack(">I4s", file.read(8))
        if size == 1:
            (size,) = struct.unpack(">Q", file.read(8))
        if not file.tell() - start <= size <= parent_end - start:
            break
        if actual_type == box_type:
            return start + size
        file.seek(start + size)
    raise LookupError(box_type)


def read_embedded_fixes(path: Path) -> list[GpsFix] | None:
    """Return the valid fixes in order of `video_time`, or None if the video has no GPS stream."""
    import av

    fixes: list[GpsFix | None] = []
    with open_video(path) as (container, video):
        if not (streams := list(container.streams.data)):
            return None
        for stream in container.streams:
            if stream.type != "data":
                stream.discard = av.stream.Discard.all  # The demuxer then skips its bytes.
        start = float((video.start_time or 0) * video.time_base)
        for packet in container.demux(streams):
            if packet.pts is not None:
                time, duration = (float((ticks or 0) * packet.time_base) for ticks in (packet.pts, packet.duration))
                fixes += parse_packet(bytes(packet), time - start, duration)
    valid_fixes = {fix.video_time: fix for fix in fixes if fix and not get_position_error(fix.lat, fix.lon)}
    return sorted(valid_fixes.values()) if fixes else None


def parse_packet(payload: bytes, time: float, duration: float) -> list[GpsFix | None]:
    """Return the packet's GPS samples, with None for those without a fix. `time` and `duration` are video seconds."""
    with suppress(struct.error, ValueError, LookupError, ZeroDivisionError):  # A damaged packet leaves a gap.
        if payload.startswith(b"DEVC"):
            return _parse_gpmf(payload, time, duration)
        if payload.startswith(_CAMM_MINIMAL_GPS):
            lat, lon, _ = struct.unpack_from("<3d", payload, 4)
            return [GpsFix(time, lat, lon)]
        if payload.startswith(_CAMM_FULL_GPS):
            timestamp, fix_type, lat, lon = struct.unpack_from("<di2d", payload, 4)
            return [GpsFix(time, lat, lon, _convert_camm_time(timestamp)) if fix_type >= _MIN_FIX_TYPE else None]
    return []


def _convert_camm_time(timestamp: float) -> float | None:
    """Return Unix time. The specification counts from the GPS epoch, but many cameras write Unix time."""
    max_time = datetime.now(UTC).timestamp() + 86400
    return next((time for time in (timestamp + _GPS_EPOCH, timestamp) if _CAMM_EPOCH <= time <= max_time), None)


def _parse_gpmf(payload: bytes, time: float, duration: float) -> list[GpsFix | None]:
    streams = [
        {key: (value_type, value) for key, value_type, value in _split_gpmf(stream)}
        for _, _, device in _split_gpmf(payload)
        for key, _, stream in _split_gpmf(device)
        if key == b"STRM"
    ]
    # A HERO11 writes both. GPS9 has a time and a fix type for each sample.
    for key, layout in ((b"GPS9", ">7i2H"), (b"GPS5", ">5i")):
        if stream := next((stream for stream in streams if key in stream), None):
            samples = list(struct.iter_unpack(layout, stream[key][1]))
            scales = _unpack_integers(*stream[b"SCAL"]) * 9  # A single scale applies to every field.
            fixes: list[GpsFix | None] = []
            for index, sample in enumerate(samples):
                lat, lon, *rest = (value / scale for value, scale in zip(sample, scales, strict=False))
                if key == b"GPS9":
                    days, seconds, dop, fix_type = rest[3:]
                    utc_time: float | None = _GPS9_EPOCH + 86400 * days + seconds
                else:
                    fix_type = _unpack_integers(*stream[b"GPSF"])[0] if b"GPSF" in stream else _MIN_FIX_TYPE
                    dop = _unpack_integers(*stream[b"GPSP"])[0] / 100 if b"GPSP" in stream else 0
                    utc_time = _parse_gpmf_time(stream[b"GPSU"][1]) if b"GPSU" in stream and index == 0 else None
                fix = GpsFix(time + duration * index / len(samples), lat, lon, utc_time)
                fixes.append(fix if fix_type >= _MIN_FIX_TYPE and dop <= MAX_DOP else None)
            return fixes
    return []


def _split_gpmf(payload: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield the key, type and value of each item at one level of nesting."""
    offset = 0
    while offset + _GPMF_HEADER.size <= len(payload):
        key, value_type, sample_size, sample_count = _GPMF_HEADER.unpack_from(payload, offset)
        offset, size = offset + _GPMF_HEADER.size, sample_size * sample_count
        yield key, value_type, payload[offset : offset + size]
        offset += size + -size % 4


def _unpack_integers(value_type: bytes, value: bytes) -> list[int]:
    return [integer for (integer,) in struct.iter_unpack(f">{_GPMF_INTEGER_TYPES[value_type]}", value)]


def _parse_gpmf_time(value: bytes) -> float | None:
    with suppress(ValueError):
        return datetime.strptime(value.decode(), "%y%m%d%H%M%S.%f").replace(tzinfo=UTC).timestamp()
    return None
