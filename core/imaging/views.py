"""Reading a file as views. A view is one network input: a whole flat image, or a perspective crop of a panorama."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from PIL import Image

from core.common.errors import FileError
from core.imaging.decode import open_image, read_image, reduce_image
from core.imaging.equirectangular import (
    MIN_PANORAMA_WIDTH,
    EquirectangularExtent,
    get_full_circle_extent,
    has_continuous_seam,
    has_panorama_aspect,
    parse_gpano_extent,
)
from core.imaging.lens import DUAL_FISHEYE_MESSAGE, is_dual_fisheye, read_fov
from core.imaging.perspective import (
    DEFAULT_LAYOUT,
    LAYOUTS,
    PerspectiveCrop,
    compute_required_side,
    plan_crops,
    render_perspective_views,
)
from core.imaging.video import read_video_frame
from core.imaging.xmp import read_xmp

MAX_FRAME_ASPECT = 2.4  # A more elongated image is a sweep panorama, which spans more than its lens.

ImageDecoder = Callable[[int | None], Image.Image]  # Takes `min_side`, as `read_image` does.
Preprocessor = Callable[[Image.Image], Image.Image]


@dataclass(frozen=True)
class View:
    """An RGB image and its viewing direction, in degrees."""

    image: Image.Image
    yaw: float = 0.0  # Clockwise from the heading of the source image.
    pitch: float = 0.0
    fov: float | None = None  # Horizontal, if known.


class ViewGeometry(Protocol):
    """The pitch and the horizontal field of view, in degrees, of a decoded or a stored view."""

    @property
    def pitch(self) -> float: ...

    @property
    def fov(self) -> float | None: ...


def is_panorama_view(view: ViewGeometry) -> bool:
    """Return whether `view` is a crop of a panorama. A flat image may have a `fov` too, but its `pitch` is 0."""
    return view.fov is not None and view.pitch != 0


def read_views(
    path: Path,
    min_side: int | None,
    *,
    layout: str = DEFAULT_LAYOUT,
    is_panorama: bool | None = None,
    frame: float | None = None,
) -> list[View]:
    """Return the views of the file `path`, each with a shorter side of at least `min_side` if the original allows.

    `layout` is a key of LAYOUTS. `is_panorama` is the source's declaration, or None to detect it. For a video, `frame`
    is the time in seconds.
    """
    return open_views(path, layout=layout, is_panorama=is_panorama, frame=frame)(min_side)


def open_views(
    path: Path, *, layout: str = DEFAULT_LAYOUT, is_panorama: bool | None = None, frame: float | None = None
) -> Callable[[int | None], list[View]]:
    """Return `read_views` as a function of `min_side`, so that reading several sizes detects a panorama only once."""
    decode_image, extent, fov = open_view_decoder(path, frame, is_panorama)
    crops = [] if extent is None else plan_crops(extent, LAYOUTS[layout])

    def decode_views(min_side: int | None) -> list[View]:
        if extent is None or not crops:
            return [View(decode_image(min_side), fov=fov)]
        images = render_crops(decode_image, extent, crops, min_side)
        return [View(image, crop.yaw, crop.pitch, crop.fov) for image, crop in zip(images, crops, strict=True)]

    return decode_views


def open_view_decoder(
    path: Path, frame: float | None, is_panorama: bool | None
) -> tuple[ImageDecoder, EquirectangularExtent | None, float | None]:
    """Return a decoder of the pixels at a given size, the extent of a panorama, and the `fov` of a flat image."""
    if frame is None:
        with open_image(path) as header:
            xmp = read_xmp(header)
            size, extent, fov = header.size, parse_gpano_extent(xmp, *header.size), read_fov(header, xmp)
    else:
        frame_image = read_video_frame(path, frame)
        size, extent, fov = frame_image.size, None, None

    def decode_image(min_side: int | None) -> Image.Image:
        image = read_image(path, min_side) if frame is None else reduce_image(frame_image, min_side)
        if is_panorama is not False and is_dual_fisheye(image):
            raise FileError(path, DUAL_FISHEYE_MESSAGE)
        return image

    if is_panorama is False:
        return decode_image, None, fov
    if extent is not None:
        is_wide = extent.width >= MIN_PANORAMA_WIDTH
        return (decode_image, extent, None) if is_wide else (decode_image, None, extent.width)
    if is_panorama or (
        has_panorama_aspect(*size)
        and has_panorama_aspect(*(upright := decode_image(256)).size)
        and has_continuous_seam(upright)
    ):
        return decode_image, get_full_circle_extent(*size), None
    return decode_image, None, fov if max(size) < MAX_FRAME_ASPECT * min(size) else None


def render_crops(
    decode_image: ImageDecoder, extent: EquirectangularExtent, crops: list[PerspectiveCrop], min_side: int | None
) -> list[Image.Image]:
    """Return the images of `crops`, decoding the panorama at the lowest resolution that `min_side` allows."""
    panorama_side = min_side and compute_required_side(extent, min(crop.fov for crop in crops), min_side)
    return render_perspective_views(decode_image(panorama_side), extent, crops, min_side)
