"""A ray caster. Every wall is vertical and the camera is level, so a column of pixels needs one intersection."""

from typing import Literal

import cv2
import numpy as np
from PIL import Image

from core.demo import scene
from core.demo.facades import PIXELS_PER_M
from core.demo.scene import Pose

Lighting = Literal["noon", "evening", "overcast"]

CAMERA_HEIGHT_M = 2.0
HORIZON_FRACTION = 0.66  # Of the image's height, from the top.
SUPERSAMPLING = 2
_LIGHTING_PARAMETERS = {  # Zenith color, horizon color, tint, and the sun's direction scaled by its intensity.
    "noon": ((80, 135, 215), (195, 218, 238), (1.0, 1.0, 1.0), (0.1, -0.2)),
    "evening": ((70, 75, 135), (250, 175, 115), (0.95, 0.76, 0.62), (-0.3, 0.05)),
    "overcast": ((165, 170, 178), (215, 217, 220), (0.78, 0.8, 0.84), (0.0, 0.0)),
}


def render_image(
    pose: Pose, lighting: Lighting = "noon", size: tuple[int, int] = (480, 360), fov: float = 65
) -> Image.Image:
    """Return a perspective image of `size` pixels with a horizontal `fov` in degrees."""
    width, height = (side * SUPERSAMPLING for side in size)
    focal_length = width / 2 / np.tan(np.radians(fov) / 2)
    right = (np.arange(width) + 0.5 - width / 2) / focal_length
    up = (height * HORIZON_FRACTION - np.arange(height) - 0.5) / focal_length
    return _cast_rays(pose, np.arctan(right), np.hypot(1, right), up, lighting)


def render_panorama(pose: Pose, lighting: Lighting = "noon", width: int = 2048) -> Image.Image:
    """Return an equirectangular panorama of `width` pixels, with `pose.heading` at its center."""
    columns = width * SUPERSAMPLING
    yaws = ((np.arange(columns) + 0.5) / columns - 0.5) * 2 * np.pi
    elevations = (0.5 - (np.arange(columns // 2) + 0.5) / (columns // 2)) * np.pi
    return _cast_rays(pose, yaws, np.ones(columns), np.tan(elevations), lighting)


def _cast_rays(pose: Pose, yaws: np.ndarray, ray_lengths: np.ndarray, up: np.ndarray, light: Lighting) -> Image.Image:
    """Render rays that have, per column, one of `yaws` in radians and a horizontal length, and per row a rise `up`."""
    zenith, horizon, tint, sun = _LIGHTING_PARAMETERS[light]
    bearings = np.radians(pose.heading) + yaws
    rays, camera = np.stack([np.sin(bearings), np.cos(bearings)]) * ray_lengths, np.array([pose.east, pose.north])
    blend = np.clip(up * 1.8, 0, 1)[:, None, None]
    pixels = np.repeat((blend * zenith + (1 - blend) * horizon).astype(np.uint8), len(yaws), axis=1)
    is_ground = up < 0
    ground_points = (
        camera[:, None, None] + rays[:, None] * (-CAMERA_HEIGHT_M / up[is_ground, None]) + scene.GROUND_RADIUS_M
    )
    pixels[is_ground] = _sample_texture(scene.draw_ground(), *ground_points * scene.GROUND_PIXELS_PER_M) * np.array(
        tint, np.float32
    )
    depth = np.full(pixels.shape[:2], np.inf, np.float32)
    for wall in scene.build_walls():
        wall_vector, offset = wall.end - wall.start, wall.start - camera
        with np.errstate(divide="ignore", invalid="ignore"):
            distances, wall_fractions = (
                _compute_cross_product(offset, wall_vector) / _compute_cross_product(rays, wall_vector),
                _compute_cross_product(offset, rays) / _compute_cross_product(rays, wall_vector),
            )
        hit_columns = np.flatnonzero((distances > 0.3) & (wall_fractions >= 0) & (wall_fractions < 1))
        if not len(hit_columns):
            continue
        rows, columns = wall.texture.shape[:2]
        y = rows - (CAMERA_HEIGHT_M + up[:, None] * distances[hit_columns]) * PIXELS_PER_M
        row, column = np.nonzero((y >= 0) & (y < rows) & (distances[hit_columns] < depth[:, hit_columns]))
        texels = wall.texture[y[row, column].astype(int), (wall_fractions[hit_columns] * columns).astype(int)[column]]
        is_opaque = texels[:, 3] > 127
        row, column = row[is_opaque], hit_columns[column[is_opaque]]
        shade = 0.85 + _compute_cross_product(np.array(sun), wall_vector) / np.linalg.norm(wall_vector)
        pixels[row, column] = np.minimum(texels[is_opaque, :3] * np.array(tint, np.float32) * shade, 255)
        depth[row, column] = distances[column]
    return Image.fromarray(pixels).reduce(SUPERSAMPLING)


def _compute_cross_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[0] * second[1] - first[1] * second[0]


def _sample_texture(texture: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return cv2.remap(texture, x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
