"""Lens properties of an image: its field of view, and whether it is an unstitched dual fisheye."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from core.imaging.xmp import parse_metadata_number

UNSTITCHED_MESSAGE = "unstitched 360° footage. Export it as equirectangular with the camera's software"
DUAL_FISHEYE_MESSAGE = f"it shows two fisheye images, so it is {UNSTITCHED_MESSAGE}"
FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MIN_FOV, MAX_FOV = 1.0, 170.0
_MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_BACKGROUND_TOLERANCE = 16  # Gray levels.


def read_fov(image: Image.Image, xmp: Mapping[str, str]) -> float | None:
    """Return the horizontal field of view of the upright image in degrees, or None if its metadata does not give it."""
    with suppress(Exception):  # Pillow raises arbitrary exception types on corrupt EXIF.
        exif = image.getexif()
        focal_length = _read_relative_focal_length(image.size, exif, xmp)
        # Pillow reports the upright size of a TIFF, and the stored size of other formats.
        is_transposed = exif.get(Base.Orientation) in (5, 6, 7, 8) and image.format != "TIFF"
        width = image.height if is_transposed else image.width
        return compute_fov(focal_length, width / math.hypot(*image.size))
    return None


def compute_fov(focal_length: float | None, extent: float) -> float | None:
    """Return the degrees that `extent` spans at `focal_length`, both in one unit, or None if that is implausible."""
    fov = math.degrees(2 * math.atan(extent / 2 / focal_length)) if focal_length else 0
    return fov if MIN_FOV < fov < MAX_FOV else None


def is_dual_fisheye(image: Image.Image) -> bool:
    """Return whether the image shows two discs on a uniform background, side by side or one above the other."""
    if not 1.7 < max(image.size) / min(image.size) < 2.1:
        return False
    if image.height > image.width:
        image = image.transpose(Image.Transpose.TRANSPOSE)
    disc_height = min(image.height, image.width // 2)
    y, x = (np.mgrid[:48, :96] % 48 + 0.5) / 24 - 1
    radius = np.hypot(x, y)
    for top in {0, (image.height - disc_height) // 2}:  # 16:9 video has the discs at the top or in the middle.
        box = (0, top, image.width, top + disc_height)
        pixels = np.asarray(image.resize((96, 48), Image.Resampling.NEAREST, box).convert("L"), float)
        is_background = np.abs(pixels - np.median(pixels[radius > 1.1])) <= _BACKGROUND_TOLERANCE
        if is_background[radius > 1.1].mean() > 0.97 and is_background[(radius > 0.7) & (radius < 0.9)].mean() < 0.5:
            return True
    return False


def _read_relative_focal_length(size: tuple[int, int], exif: Image.Exif, xmp: Mapping[str, str]) -> float | None:
    """Return the focal length as a multiple of the image diagonal, which resizing does not change."""
    exif_tags = exif.get_ifd(IFD.Exif)

    def get_number(tag: Base, xmp_name: str = "") -> float:
        value: Any = exif_tags.get(tag, xmp.get(xmp_name or tag.name))
        return parse_metadata_number(value[0] if isinstance(value, tuple) and value else value) or 0

    width, height = get_number(Base.ExifImageWidth), get_number(Base.ExifImageHeight)
    if width and height and abs(max(width, height) / min(width, height) * min(size) / max(size) - 1) > 0.03:
        return None  # The image was cropped by an unknown amount.
    if equivalent_mm := get_number(Base.FocalLengthIn35mmFilm):
        return equivalent_mm / FULL_FRAME_DIAGONAL_MM
    dji_focal, dji_x, dji_y = (
        parse_metadata_number(xmp.get(f"Calibrated{name}"))
        for name in ("FocalLength", "OpticalCenterX", "OpticalCenterY")
    )
    if dji_focal and dji_x and dji_y:
        return dji_focal / (2 * math.hypot(dji_x, dji_y))
    # An editor that resizes an image updates its dimensions, but not the resolution of the focal plane.
    if not (width and height) or (Base.Software in exif and max(width, height) == max(size)):
        return None
    unit_mm = _MM_PER_RESOLUTION_UNIT[int(get_number(Base.FocalPlaneResolutionUnit) or 2)]
    pixels_per_mm = get_number(Base.FocalPlaneXResolution) / unit_mm
    return get_number(Base.FocalLength) * pixels_per_mm / math.hypot(width, height)
