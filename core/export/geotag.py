"""Writing a copy of a query image with the estimated position in its EXIF. The original is never modified."""

import re
from io import BytesIO
from itertools import count
from pathlib import Path

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from core.common.errors import FileError
from core.common.formatting import format_frame_name
from core.export.output_files import NO_INPUTS, InputFiles, write_output
from core.export.record import ExportRecord
from core.imaging.decode import open_image, read_image
from core.imaging.video import read_video_frame

APP1, START_OF_SCAN = 0xE1, 0xDA
_XMP_POSITION = re.compile(rb"""\w+:GPS\w+=("[^"]*"|'[^']*')|<(\w+:GPS\w+)>[^<]*</\2>""", re.IGNORECASE)


def find_unused_path(output_directory: Path, record: ExportRecord) -> Path:
    """Return a path in `output_directory` for the geotagged copy of `record`. It is numbered if the name is taken."""
    stem = format_frame_name(record.query_path.stem, record.frame)
    paths = (output_directory / f"{stem} (geotagged{f' {number}' if number > 1 else ''}).jpg" for number in count(1))
    return next(path for path in paths if not path.exists())


def write_geotagged_copy(path: Path, record: ExportRecord, inputs: InputFiles = NO_INPUTS) -> None:
    """Write the geotagged JPEG to `path`. A JPEG original keeps its compressed data; other formats are re-encoded."""
    if record.lat is None or record.lon is None:
        raise FileError(record.query_path, "it has no position to tag a copy with")
    jpeg, exif = _read_as_jpeg(record)
    gps: dict[int, object] = {GPS.GPSVersionID: b"\2\3\0\0", GPS.GPSMapDatum: "WGS-84"}
    gps |= {GPS.GPSLatitudeRef: "NS"[record.lat < 0], GPS.GPSLatitude: _to_sexagesimal(record.lat)}
    gps |= {GPS.GPSLongitudeRef: "EW"[record.lon < 0], GPS.GPSLongitude: _to_sexagesimal(record.lon)}
    gps[GPS.GPSProcessingMethod] = f"ASCII\0\0\0Sightline, {record.decision or record.verdict}".encode()
    if record.heading is not None:
        gps |= {GPS.GPSImgDirectionRef: "T", GPS.GPSImgDirection: round(record.heading, 1)}
    if record.radius_m is not None:
        gps[GPS.GPSHPositioningError] = round(record.radius_m, 1)
    exif.get_ifd(IFD.GPSInfo).clear()
    exif[IFD.GPSInfo] = gps
    try:
        content = _replace_exif(jpeg, exif.tobytes())
    except Exception as error:  # Pillow raises arbitrary exception types on malformed tags.
        raise FileError(record.query_path, f"its metadata is damaged, so it cannot be copied ({error})") from None
    write_output(path, content, inputs.with_paths(record.query_path))


def _read_as_jpeg(record: ExportRecord) -> tuple[bytes, Image.Exif]:
    """Return the query image as JPEG bytes, and the EXIF tags that its copy keeps."""
    exif, xmp = Image.Exif(), b""
    if record.frame is None:
        with open_image(record.query_path) as image:
            if image.format in ("JPEG", "MPO"):
                return record.query_path.read_bytes(), image.getexif()
            original_exif, xmp = image.getexif(), image.info.get("xmp") or b""
            exif.update(
                {tag: original_exif[tag] for tag in (Base.Make, Base.Model, Base.Artist) if tag in original_exif}
            )
            exif[IFD.Exif] = {
                tag: value for tag, value in original_exif.get_ifd(IFD.Exif).items() if tag == Base.DateTimeOriginal
            }
    pixels = (
        read_image(record.query_path) if record.frame is None else read_video_frame(record.query_path, record.frame)
    )
    buffer = BytesIO()
    # Only a panorama's XMP is kept: other XMP may state an orientation that has already been applied.
    pixels.save(buffer, "JPEG", quality=95, xmp=xmp if b"GPano" in xmp and len(xmp) < 60_000 else b"")
    return buffer.getvalue(), exif


def _replace_exif(jpeg: bytes, exif: bytes) -> bytes:
    """Return `jpeg` with `exif` as its EXIF segment. GPS properties in its XMP are blanked, as they would conflict."""
    parts, offset = [jpeg[:2], bytes([0xFF, APP1]), (len(exif) + 2).to_bytes(2), exif], 2
    while jpeg[offset] == 0xFF and jpeg[offset + 1] not in (START_OF_SCAN, 0xFF):
        segment = jpeg[offset : offset + 2 + int.from_bytes(jpeg[offset + 2 : offset + 4])]
        offset += len(segment)
        if segment[1] != APP1:
            parts.append(segment)
        elif not segment.startswith(b"Exif\0", 4):
            parts.append(_XMP_POSITION.sub(lambda match: b" " * len(match[0]), segment))
    return b"".join([*parts, jpeg[offset:]])


def _to_sexagesimal(degrees: float) -> tuple[int, int, float]:
    """Return the magnitude of `degrees` as (degrees, minutes, seconds)."""
    minutes, seconds = divmod(round(abs(degrees) * 3600, 4), 60)
    return int(minutes // 60), int(minutes % 60), round(seconds, 4)
