"""Projecting an equirectangular panorama into overlapping perspective views. Angles are in degrees."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from core.imaging.equirectangular import EquirectangularExtent

VIEW_ASPECT = 4 / 3
VEHICLE_ELEVATION = -54.0  # The bottom 20% of a panorama lies below this, and shows the vehicle or the photographer.
MIN_VIEW_FOV = 20.0
MAX_VEHICLE_TILT = 29.0  # With more tilt, a view that avoids the vehicle would exclude the horizon.


@dataclass(frozen=True)
class PerspectiveCrop:
    """The direction and the field of view of one perspective view of a panorama."""

    yaw: float  # Clockwise from the image's center.
    pitch: float
    fov: float  # Horizontal.


@dataclass(frozen=True)
class ViewLayout:
    """The views to extract from a panorama: `heading_count` evenly spaced ones at each of `pitches`."""

    summary: str
    heading_count: int
    pitches: tuple[float, ...]
    fov: float


LAYOUTS = {
    "eight": ViewLayout("8 overlapping views", 8, (4.0,), 72.0),
    "pittsburgh": ViewLayout("12 headings × 2 pitches, as in the Pittsburgh dataset", 12, (4.0, 26.5), 60.0),
}
DEFAULT_LAYOUT = "eight"


def plan_crops(extent: EquirectangularExtent, layout: ViewLayout) -> list[PerspectiveCrop]:
    """Return the crops of `layout`, shifted and narrowed where they would exceed `extent` or include the vehicle."""
    tilt = math.degrees(math.acos(math.cos(math.radians(extent.pitch)) * math.cos(math.radians(extent.roll))))
    top, bottom = extent.top, extent.bottom
    if tilt > 90:  # The camera was upside down.
        top, bottom, tilt = -bottom, -top, 180 - tilt
    if top < 89:
        top, bottom = top - tilt, max(bottom, VEHICLE_ELEVATION) + tilt
    else:  # A camera that lies on its side has no vehicle beneath it.
        top, bottom = 90.0, max(bottom, VEHICLE_ELEVATION) + (tilt if tilt <= MAX_VEHICLE_TILT else 0)
    crops: list[PerspectiveCrop] = []
    for target_pitch in layout.pitches:
        for fov in np.arange(layout.fov, MIN_VIEW_FOV, -2).tolist():
            half_height = _compute_vertical_fov(fov) / 2
            # The pitch is never exactly 0, which marks a flat image.
            pitch = min(max(target_pitch, bottom + half_height), top - half_height) or 1e-9
            min_elevation, max_elevation, half_width = _compute_angular_bounds(fov, pitch)
            max_yaw = extent.width / 2 - half_width - tilt
            fits_vertically = min_elevation >= bottom - 1e-6 and max_elevation <= top + 1e-6
            if fits_vertically and (extent.is_full_circle or max_yaw >= 0):
                if all(abs(pitch - crop.pitch) > half_height / 2 for crop in crops):
                    yaws = _compute_yaws(extent, layout, fov, max_yaw)
                    crops += [PerspectiveCrop(yaw % 360, pitch, fov) for yaw in yaws]
                break
    return crops


def compute_required_side(extent: EquirectangularExtent, fov: float, min_side: int) -> int:
    """Return the panorama's shorter side in pixels at which a view of `fov` is `min_side` pixels high."""
    return math.ceil(min(extent.width, extent.top - extent.bottom) * min_side / _compute_vertical_fov(fov))


def render_perspective_views(
    image: Image.Image, extent: EquirectangularExtent, crops: list[PerspectiveCrop], min_side: int | None
) -> list[Image.Image]:
    """Return a level view of the panorama `image` for each of `crops`.

    A view is `min_side` pixels high, or has the panorama's native resolution if that is lower or `min_side` is None.
    """
    import cv2
    from py360convert.utils import xyz2uv, xyzpers
    from scipy.spatial.transform import Rotation

    image = image.reduce(2) if image.width > 32000 else image  # OpenCV addresses pixels with 16 bits.
    pixels = np.asarray(image)
    x_scale, y_scale = image.width / extent.width, image.height / (extent.top - extent.bottom)  # Pixels per degree.
    # Rays are (right, up, forward) row vectors. `to_camera` maps level rays into the frame of the tilted camera.
    to_camera = Rotation.from_euler("XZ", [-extent.pitch, -extent.roll], degrees=True).as_matrix().astype(np.float32)
    views = []
    for crop in crops:
        native_height = max(16, round(_compute_vertical_fov(crop.fov) * y_scale))
        height = min(native_height, min_side or native_height)
        fov_x, fov_y, left_yaw, pitch = map(
            math.radians, (crop.fov, _compute_vertical_fov(crop.fov), -crop.yaw - extent.center, crop.pitch)
        )
        rays = xyzpers(fov_x, fov_y, left_yaw, pitch, (height, round(height * VIEW_ASPECT)), 0) @ to_camera
        bearing, elevation = (np.degrees(angle[..., 0]) for angle in xyz2uv(rays))
        x = ((bearing - extent.center + 180) % 360 - 180) * x_scale + image.width / 2 - 0.5
        y = np.clip((extent.top - elevation) * y_scale - 0.5, 0, image.height - 1)
        border = cv2.BORDER_WRAP if extent.is_full_circle else cv2.BORDER_REPLICATE
        view = cv2.remap(pixels, x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR, borderMode=border)
        views.append(Image.fromarray(view))
    return views


def _compute_vertical_fov(fov: float) -> float:
    return 2 * math.degrees(math.atan(math.tan(math.radians(fov) / 2) / VIEW_ASPECT))


def _compute_angular_bounds(fov: float, pitch: float) -> tuple[float, float, float]:
    """Return the minimum elevation, the maximum elevation and the maximum relative bearing within a view."""
    half_width, angle = math.tan(math.radians(fov) / 2), math.radians(pitch)
    x, y = np.meshgrid([0, half_width], [-half_width / VIEW_ASPECT, half_width / VIEW_ASPECT])
    up, forward = y * math.cos(angle) + math.sin(angle), math.cos(angle) - y * math.sin(angle)
    elevation = np.degrees(np.arctan2(up, np.hypot(x, forward)))
    return float(elevation.min()), float(elevation.max()), float(np.degrees(np.arctan2(x, forward)).max())


def _compute_yaws(extent: EquirectangularExtent, layout: ViewLayout, fov: float, max_yaw: float) -> list[float]:
    """Return evenly spaced yaws. The step is proportional to `fov`, so that narrowed views keep their overlap."""
    step = 360 / layout.heading_count * fov / layout.fov
    if extent.is_full_circle:
        return np.linspace(0, 360, math.ceil(360 / step - 1e-6), endpoint=False).tolist()
    return np.linspace(-max_yaw, max_yaw, math.ceil(2 * max_yaw / step) + 1).tolist()
