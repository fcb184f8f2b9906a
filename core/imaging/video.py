"""The frames and the container metadata of a video file."""

import struct
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from core.common.errors import FileError
from core.common.files import MISSING_FILE_REASON, get_file_fingerprint
from core.common.parsing import parse_date
from core.imaging.decode import check_image_size, configure_pillow
from core.imaging.lens import UNSTITCHED_MESSAGE
from core.imaging.xmp import parse_metadata_number

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".lrv", ".360", ".insv", ".mkv", ".webm", ".avi", ".ts"}
    | {".mts", ".m2ts", ".m2t", ".tod", ".mpg", ".mpeg", ".vob", ".mod", ".wmv", ".asf", ".flv", ".ogv", ".mxf"}
)
MAX_VIDEO_SECONDS = 48 * 3600
MAX_SPEEDUP = 100_000
DECODER_IDLE_TIMEOUT = 10.0  # Seconds. Windows cannot move or delete a file while it is open.
MAX_SEQUENTIAL_SECONDS = 5.0  # In a container without an index, a longer step forward is a seek.
_TIME_TOLERANCE = 1e-3
# FFmpeg also reads playlists, which name other files and URLs.
_CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf", "protocol_whitelist": "file"}


@dataclass(frozen=True)
class VideoMetadata:
    """What the container states about a video."""

    duration_seconds: float
    start_time: datetime | None  # By the camera's clock. It has a time zone only where the file establishes one.
    frame_rate: float | None = None
    speedup: float | None = None  # Seconds of real time per second of video, where the file states it.
    has_audio: bool = False
    focal_length_35mm: float | None = None


def read_video_metadata(path: Path) -> VideoMetadata:
    with open_video(path) as (container, stream):
        seconds = float(stream.duration * stream.time_base if stream.duration else (container.duration or 0) / 1e6)
        tags, has_audio = _read_tags(container, stream), bool(container.streams.audio)
        frame_rate = float(stream.average_rate or stream.guessed_rate or 0) or None
    is_android = any(name.startswith("com.android.") for name in tags)
    speedup = 1.0 if is_android else None
    capture_rate = parse_metadata_number(tags.get("com.android.capture.fps"))
    if frame_rate and capture_rate and capture_rate > frame_rate / MAX_SPEEDUP:
        # In dim light a phone records fewer frames than the nominal rate, in real time.
        speedup = 1.0 if 0.3 < frame_rate / capture_rate < 1.5 else frame_rate / capture_rate
    start = parse_date(tags.get("com.apple.quicktime.creationdate"))
    if start is None and (start := parse_date(tags.get("creation_time"))):
        # FFmpeg labels creation_time as UTC, but most cameras write their local time. Android writes the end, in UTC.
        if is_android:
            real_seconds = min(abs(seconds), MAX_VIDEO_SECONDS) * (speedup or 1)
            start = start.replace(tzinfo=start.tzinfo or UTC) - timedelta(seconds=real_seconds)
        elif not start.utcoffset():
            start = start.replace(tzinfo=None)
    start = start if start and start.year > 1990 else None  # An unset clock gives 1970.
    focal_length = parse_metadata_number(tags.get("com.apple.quicktime.camera.focal_length.35mm_equivalent"))
    return VideoMetadata(seconds, start, frame_rate, speedup, has_audio, focal_length)


def read_video_frame(path: Path, seconds: float) -> Image.Image:
    """Return the first frame at or after `seconds`, or else the last, upright and with square pixels.

    Consecutive calls share one decoder, so frames that are requested in order are decoded in one pass.
    """
    return _decoder_cache.read_frame(path, seconds)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[Any, Any]]:
    """Yield the container and its video stream. Any read error, inside the block too, raises `FileError`."""
    import av

    configure_pillow()  # Frames are subject to `check_image_size`, not to Pillow's limit.
    if not path.is_file():
        raise FileError(path, MISSING_FILE_REASON)
    with (
        _translate_errors(path),
        av.open(str(path.absolute()), container_options=_CONTAINER_OPTIONS) as container,
    ):
        streams = [stream for stream in container.streams.video if stream.codec_context is not None]
        if not streams:
            raise FileError(path, "it holds no video in a known format")
        width, height = streams[0].codec_context.width, streams[0].codec_context.height
        check_image_size(path, width, height)
        # GoPro stores two strips of a cube map, and Insta360 one square stream or file per lens.
        if path.suffix.lower() in (".360", ".insv") and (len(streams) > 1 or width == height):
            raise FileError(path, f"it holds one stream per lens, so it is {UNSTITCHED_MESSAGE}")
        streams[0].codec_context.thread_type = "AUTO"
        yield container, streams[0]


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise FileError(path, f"damaged, or not a video in a known format ({error.strerror})") from None
    except (ValueError, TypeError, ArithmeticError) as error:  # From a rotation or a time base that is not a number.
        raise FileError(path, f"damaged video ({error})") from None


def _read_tags(container: Any, stream: Any) -> Mapping[str, str]:
    """Return the first value of each tag. FFmpeg joins the values of a duplicated tag with semicolons."""
    return {name: value.partition(";")[0] for name, value in (stream.metadata | container.metadata).items()}


class _Decoder:
    """An open video that tracks its position, and seeks only where that saves decoding."""

    def __init__(self, path: Path) -> None:
        self.key = path, get_file_fingerprint(path)
        self._path = path
        self._resources = ExitStack()
        self._container, self._stream = self._resources.enter_context(open_video(path))
        self._frames: Iterator[tuple[float, Any]] = iter(())
        self._frame: Any = None
        self._frame_time = self._requested_time = 0.0

    def close(self) -> None:
        self._frames, self._frame = iter(()), None
        self._resources.close()

    def read_frame(self, seconds: float) -> Image.Image:
        with _translate_errors(self._path):
            if self._needs_seek(seconds):
                self._seek(seconds)
            while self._frame_time < seconds - _TIME_TOLERANCE and (next_frame := next(self._frames, None)):
                self._frame_time, self._frame = next_frame
            self._requested_time = seconds
            return _to_display_image(self._path, self._frame, self._stream.sample_aspect_ratio)

    def _needs_seek(self, seconds: float) -> bool:
        if self._frame is None or seconds < self._requested_time:
            return True
        entries = self._stream.index_entries
        if len(entries) and len(entries) == self._stream.frames:
            index = entries.search_timestamp(self._to_timestamp(seconds))
            return index >= 0 and entries[index].timestamp > self._frame.pts
        return seconds - self._frame_time > MAX_SEQUENTIAL_SECONDS

    def _seek(self, seconds: float) -> None:
        start = float((self._stream.start_time or 0) * self._stream.time_base)
        # Transport streams have no index, so a seek may overshoot. At the start it must go before the first DTS.
        for target in (seconds, seconds - 10, -10):
            self._container.seek(self._to_timestamp(target), stream=self._stream)
            frames = self._container.decode(self._stream)
            self._frames = ((frame.time - start, frame) for frame in frames if frame.time is not None)
            if (first := next(self._frames, None)) and (first[0] <= seconds + _TIME_TOLERANCE or target == -10):
                self._frame_time, self._frame = first
                return
        raise FileError(self._path, f"damaged video (no frame at {seconds:.1f} s)")

    def _to_timestamp(self, seconds: float) -> int:
        return int(seconds / self._stream.time_base) + (self._stream.start_time or 0)


class _DecoderCache:
    """Keeps the most recent decoder open until it has been idle for `DECODER_IDLE_TIMEOUT`. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._decoder: _Decoder | None = None
        self._timer: threading.Timer | None = None

    def read_frame(self, path: Path, seconds: float) -> Image.Image:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            try:
                if self._decoder is None or self._decoder.key != (path, get_file_fingerprint(path)):
                    self.close()
                    self._decoder = _Decoder(path)
                image = self._decoder.read_frame(seconds)
            except BaseException:
                self.close()
                raise
            self._timer = threading.Timer(DECODER_IDLE_TIMEOUT, self.close)
            self._timer.daemon = True
            self._timer.start()
            return image

    def close(self) -> None:
        with self._lock:
            decoder, self._decoder = self._decoder, None
            if decoder:
                decoder.close()


_decoder_cache = _DecoderCache()


def _to_display_image(path: Path, frame: Any, sample_aspect_ratio: Any) -> Image.Image:
    """Return the frame as a player shows it, with its pixel aspect ratio and its display matrix applied."""
    from av.sidedata.sidedata import SideDataContainer

    # Not `frame.side_data`: that forms a reference cycle with the frame, which would keep its pixels in memory.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
    size = round(frame.width * (sample_aspect_ratio or 1)), frame.height
    check_image_size(path, *size)
    image = frame.to_image(width=size[0], height=size[1])
    if a * d < b * c:  # The matrix is a vertical flip followed by `frame.rotation`.
        image = ImageOps.flip(image)
    image = image.rotate(frame.rotation, expand=True)
    image.info = {"full_size": image.size}
    return image
