"""Detecting an equirectangular panorama, and the part of the sphere that it covers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from core.imaging.xmp import parse_metadata_number

MIN_PANORAMA_WIDTH = 100.0  # Degrees. A narrower image is treated as a flat one.


@dataclass(frozen=True)
class EquirectangularExtent:
    """The angular extent of a panorama, in degrees in the camera's frame."""

    width: float = 360.0
    top: float = 90.0
    bottom: float = -90.0
    center: float = 0.0  # The bearing of the image's center, clockwise from that of the uncropped panorama.
    pitch: float = 0.0  # Of the camera. Positive is upwards.
    roll: float = 0.0  # Of the camera. Positive is right side down.

    @property
    def is_full_circle(self) -> bool:
        return self.width > 359


def get_full_circle_extent(width: int, height: int) -> EquirectangularExtent:
    """Return the extent of a 360° image of `width` by `height` pixels whose middle row is the horizon."""
    top = min(90.0, 180 * height / width)
    return EquirectangularExtent(top=top, bottom=-top)


def parse_gpano_extent(xmp: Mapping[str, str], width: int, height: int) -> EquirectangularExtent | None:
    """Return the extent that the GPano tags in `xmp` declare, or None.

    Editors keep the tags when they crop, so tags that are inconsistent with `width` and `height` are ignored.
    """
    if xmp.get("ProjectionType", "").lower() != "equirectangular":
        return None

    def get_tag(name: str, default: float) -> float:
        value = parse_metadata_number(xmp.get(name))
        return default if value is None else value

    crop_width = get_tag("CroppedAreaImageWidthPixels", 2 * height)
    crop_height = get_tag("CroppedAreaImageHeightPixels", height)
    full_width = get_tag("FullPanoWidthPixels", crop_width)
    if not (
        0 < crop_width <= 1.01 * full_width
        and crop_height > 0
        and abs(crop_width / crop_height * height / width - 1) < 0.02
    ):
        return None
    degrees_per_pixel = 360 / full_width
    full_height = get_tag("FullPanoHeightPixels", full_width / 2)
    top = (full_height / 2 - get_tag("CroppedAreaTopPixels", (full_height - crop_height) / 2)) * degrees_per_pixel
    bottom = top - crop_height * degrees_per_pixel
    crop_left = get_tag("CroppedAreaLeftPixels", (full_width - crop_width) / 2)
    center = (crop_left + crop_width / 2) * degrees_per_pixel - 180
    if not (-90 < top < 92 and bottom > -92 and abs(center) <= 360):
        return None
    tilt = (get_tag("PosePitchDegrees", 0), get_tag("PoseRollDegrees", 0))
    return EquirectangularExtent(min(360.0, crop_width * degrees_per_pixel), top, bottom, center, *tilt)


def has_panorama_aspect(width: int, height: int) -> bool:
    """Return whether an image of `width` by `height` pixels can be a 360° panorama."""
    return width >= 1.98 * height and height >= 64


def has_continuous_seam(image: Image.Image) -> bool:
    """Return whether the right edge continues into the left one, as in a 360° panorama but not in a wide flat image.

    Sky and ground make the edges of any image similar. So the edges must be about as similar as adjacent columns, much
    more similar than distant columns, and correlated in their vertical gradients.
    """
    pixels = np.asarray(image.resize((512, 256), Image.Resampling.BOX), np.float32)

    def compute_column_differences(shift: int) -> np.ndarray:
        return np.abs(pixels - np.roll(pixels, shift, axis=1)).mean((0, 2))

    differences, distant_difference = compute_column_differences(1), float(np.median(compute_column_differences(128)))
    seam_difference = differences[0]
    adjacent_difference = max(differences[1:5].max(), differences[-4:].max(), np.median(differences))
    left, right = np.diff(pixels[:, 0], axis=0), np.diff(pixels[:, -1], axis=0)
    correlation = (left * right).sum() / (np.linalg.norm(left) * np.linalg.norm(right) + 100)
    is_seam_smooth = seam_difference < 2 * adjacent_difference + 1 and seam_difference < 0.45 * distant_difference
    if is_seam_smooth and correlation > 0.5:
        return True
    # If the corner of a building lies on the seam, the poles decide: each is one point, so its row is constant.
    # A uniform border or backdrop has constant rows too, but then the edge columns are constant as well.
    pole_deviation = np.abs(pixels[[0, -1]] - np.median(pixels[[0, -1]], axis=1, keepdims=True)).mean((1, 2)).max()
    edge_deviation = pixels[:, [0, -1]].std(0).mean(1).min()
    has_constant_poles = pole_deviation < 0.15 * min(distant_difference, edge_deviation)
    return bool(image.width < 2.02 * image.height and has_constant_poles and seam_difference < distant_difference)
