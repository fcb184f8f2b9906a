"""Masking, cropping, mirroring and rotating a query image in memory before a search.

Coordinates are x, y fractions of the upright original or, for a panorama, of one of its views.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from core.common.errors import FileError
from core.imaging.letterbox import find_content_box
from core.imaging.views import View, is_panorama_view, open_views

Box = tuple[float, float, float, float]  # x1, y1, x2, y2

FULL_BOX: Box = (0.0, 0.0, 1.0, 1.0)
PANORAMA_VIEW_SIZE = (1000, 1000)  # The nominal size to which pixel coordinates in a panorama's view refer.
MIN_CROP_PIXELS = 8


@dataclass(frozen=True)
class Region:
    """A box in one view of the original image."""

    box: Box
    view_index: int = 0


@dataclass(frozen=True)
class MaskStroke:
    """A brush stroke through `points` in one view of the original image."""

    points: tuple[tuple[float, float], ...]
    radius: float  # As a fraction of the view's width.
    view_index: int = 0


@dataclass(frozen=True)
class Orientation:
    """A left-to-right flip, followed by a clockwise rotation."""

    mirror: bool = False
    degrees: float = 0.0


UPRIGHT, MIRRORED = Orientation(), Orientation(mirror=True)
QUARTER_TURNS = (Orientation(degrees=90), Orientation(degrees=180), Orientation(degrees=270))


@dataclass(frozen=True)
class ImageTransform:
    """The user's changes to a query image, which are applied in the order of the fields."""

    strokes: tuple[MaskStroke, ...] = ()
    masked_regions: tuple[Region, ...] = ()
    crop: Region | None = None  # None removes a letterbox, if there is one.
    mirror: bool = False
    degrees: float = 0.0  # Clockwise.
    in_pixels: bool = False  # The boxes are in the pixels of each query image, as on the command line.

    def normalize_boxes(self, size: tuple[int, int]) -> ImageTransform:
        """Return the transform with its boxes in fractions of an image of `size` pixels."""

        def normalize_region(region: Region) -> Region:
            x1, y1, x2, y2 = (np.array(region.box) / (size * 2 if self.in_pixels else 1)).tolist()
            return Region((x1, y1, x2, y2), region.view_index)

        regions, crop = tuple(map(normalize_region, self.masked_regions)), self.crop and normalize_region(self.crop)
        return replace(self, masked_regions=regions, crop=crop, in_pixels=False)


@dataclass(frozen=True)
class TransformedView(View):
    """A view after an `ImageTransform`, with the mapping back to the original."""

    source_index: int = 0  # Index among the views of the original.
    source_size: tuple[int, int] = PANORAMA_VIEW_SIZE
    to_source: np.ndarray = field(default_factory=lambda: np.eye(3))  # [x y 1] @ to_source is the original's point.
    mask: np.ndarray | None = None  # (height, width) bool, true for the pixels to ignore.
    transform: ImageTransform = ImageTransform()  # Reproduces exactly this view at any resolution.

    def is_masked(self, points: np.ndarray) -> np.ndarray:
        """Return for each of the (n, 2) `points` in this view whether it lies in the mask."""
        if self.mask is None:
            return np.zeros(len(points), bool)
        size = np.array(self.image.size)
        x, y = np.clip(points * size, 0, size - 1).astype(int).T
        return self.mask[y, x]

    def map_box_to_source(self, box: Box) -> Region:
        """Return the region of the original that bounds `box` of this view."""
        corners = np.array([[x, y, 1] for x in box[::2] for y in box[1::2]]) @ self.to_source
        (x1, y1, _), (x2, y2, _) = corners.min(0).clip(0, 1).tolist(), corners.max(0).clip(0, 1).tolist()
        return Region((x1, y1, x2, y2), self.source_index)

    @cached_property
    def source_center(self) -> np.ndarray:
        """The [x y 1] in this view of the original's center, which lies on the camera's optical axis."""
        return np.array([0.5, 0.5, 1]) @ np.linalg.inv(self.to_source)


def read_transformed_views(
    path: Path, min_side: int, transform: ImageTransform, frame: float | None = None
) -> list[TransformedView]:
    """Return the views of the image at `path`, or of its video frame at `frame` seconds, with `transform` applied.

    After cropping, each view has a shorter side of at least `min_side` pixels if the original allows.
    """
    decode_views = open_views(path, frame=frame)
    views = decode_views(min_side)
    transform = transform.normalize_boxes(get_source_size(views[0]))
    if transform.crop and transform.crop.view_index >= len(views):
        raise FileError(path, f"the crop names view {transform.crop.view_index}, but the last is {len(views) - 1}")
    if transform.crop:
        boxes = {transform.crop.view_index: transform.crop.box}
    else:
        boxes = {
            index: FULL_BOX if is_panorama_view(view) else find_content_box(view.image)
            for index, view in enumerate(views)
        }
    cropped_side = min(min(_box_to_pixels(box, views[index].image.size, path)[1]) for index, box in boxes.items())
    if cropped_side < 0.9 * min_side and min(views[0].image.size) >= min_side:
        views = decode_views(round(min(views[0].image.size) * min_side / cropped_side))
    return [_transform_view(views[index], index, box, transform, path) for index, box in boxes.items()]


def as_transformed_views(views: Sequence[View]) -> list[TransformedView]:
    """Return `views`, with each untransformed one given the identity transform."""
    return [
        view
        if isinstance(view, TransformedView)
        else TransformedView(**vars(view), source_index=index, source_size=get_source_size(view))
        for index, view in enumerate(views)
    ]


def orient_view(view: TransformedView, orientation: Orientation) -> TransformedView:
    """Return `view` mirrored and rotated. The corners that a rotation leaves empty are added to its mask."""
    visible = Image.new("L", view.image.size, 255) if view.mask is None else Image.fromarray(~view.mask).convert("L")
    layers, to_source, degrees = [view.image, visible], view.to_source, orientation.degrees
    if orientation.mirror:
        layers = [ImageOps.mirror(layer) for layer in layers]
        to_source = _make_affine(np.diag([-1, 1]), np.array([1, 0])) @ to_source
    if degrees % 360:
        # Multiples of 90° rotate the image bounds too. The remainder rotates the content within them.
        right_angle = round(degrees / 90) * 90
        layers = [
            layer.rotate(-right_angle, expand=True).rotate(right_angle - degrees, Image.Resampling.BILINEAR)
            for layer in layers
        ]
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        linear = np.diag(layers[0].size) @ np.array([[cos, -sin], [sin, cos]]) / view.image.size
        to_source = _make_affine(linear, 0.5 - 0.5 * linear.sum(0)) @ to_source
    image, mask = layers[0], np.asarray(layers[1]) < 255
    previous_degrees = -view.transform.degrees if orientation.mirror else view.transform.degrees
    return replace(
        view,
        image=image,
        fov=_scale_fov(view.fov, image.width / view.image.width),
        to_source=to_source,
        mask=mask if mask.any() else None,
        transform=replace(
            view.transform, mirror=view.transform.mirror != orientation.mirror, degrees=previous_degrees + degrees
        ),
    )


def get_source_size(view: View) -> tuple[int, int]:
    """Return the width and height to which the user's pixel coordinates in `view` refer."""
    return PANORAMA_VIEW_SIZE if is_panorama_view(view) else view.image.info.get("full_size", view.image.size)


def _box_to_pixels(box: Box, size: tuple[int, int], path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the top left corner and the extent of `box` in an image of `size`, both as x, y pixels."""
    if box[2] <= max(box[0], 0) or box[3] <= max(box[1], 0) or max(box[:2]) >= 1:
        raise FileError(path, "the crop lies outside the image")
    top_left, bottom_right = np.round(np.clip(box, 0, 1).reshape(2, 2) * size).astype(int)
    extent = np.minimum(np.maximum(bottom_right - top_left, MIN_CROP_PIXELS), size)
    return np.minimum(top_left, size - extent), extent


def _transform_view(view: View, index: int, box: Box, transform: ImageTransform, path: Path) -> TransformedView:
    corner, extent = _box_to_pixels(box, view.image.size, path)
    crop = (int(corner[0]), int(corner[1]), int(corner[0] + extent[0]), int(corner[1] + extent[1]))
    cropped = TransformedView(
        view.image.crop(crop),
        view.yaw,
        view.pitch,
        _scale_fov(view.fov, extent[0] / view.image.width),
        source_index=index,
        source_size=get_source_size(view),
        to_source=_make_affine(np.diag(extent / view.image.size), corner / view.image.size),
        mask=np.asarray(_draw_mask(view.image.size, index, transform).crop(crop)) > 0,
        transform=replace(transform, crop=Region(box, index), mirror=False, degrees=0.0),
    )
    oriented = orient_view(cropped, Orientation(transform.mirror, transform.degrees))
    return oriented if oriented.mask is None else replace(oriented, image=_inpaint_mask(oriented.image, oriented.mask))


def _scale_fov(fov: float | None, width_ratio: float) -> float | None:
    """Return the field of view in degrees of `width_ratio` times the width that spans `fov`."""
    return fov and float(np.degrees(2 * np.arctan(np.tan(np.radians(fov) / 2) * width_ratio)))


def _make_affine(linear: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return the (3, 3) matrix for row vectors with the (2, 2) `linear` part and the (2,) `offset`."""
    return np.column_stack([np.vstack([linear, offset]), [0, 0, 1]])


def _draw_mask(size: tuple[int, int], view_index: int, transform: ImageTransform) -> Image.Image:
    mask = Image.new("L", size)
    draw = ImageDraw.Draw(mask)
    for region in transform.masked_regions:
        if region.view_index == view_index:
            draw.rectangle((np.array(region.box) * (size * 2)).tolist(), 255)
    for stroke in transform.strokes:
        if stroke.view_index == view_index:
            points, radius = [(x * size[0], y * size[1]) for x, y in stroke.points], stroke.radius * size[0]
            draw.line(points, 255, round(2 * radius))
            for point in points:
                draw.circle(point, radius, 255)
    return mask


def _inpaint_mask(image: Image.Image, mask: np.ndarray) -> Image.Image:
    """Return `image` with `mask` filled smoothly from its surroundings. A constant fill would itself be salient."""
    import cv2

    size = (48, 48)
    holes = np.asarray(Image.fromarray(mask.astype(np.float32)).resize(size, Image.Resampling.BOX)) > 0
    downscaled = np.asarray(image.resize(size, Image.Resampling.BOX)) * ~holes[..., None]
    inpainted = Image.fromarray(cv2.inpaint(downscaled, holes.astype(np.uint8), 5, cv2.INPAINT_TELEA))
    fill = inpainted.filter(ImageFilter.GaussianBlur(1)).resize(image.size, Image.Resampling.BILINEAR)
    return Image.composite(fill, image, Image.fromarray(mask))
