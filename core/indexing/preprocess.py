"""Decoding and preprocessing of reference images. It must not import torch, because worker processes import it."""

from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from core.common.errors import FileError
from core.imaging.decode import is_blank
from core.imaging.thumbnail import encode_thumbnail
from core.imaging.views import Preprocessor, View, read_views


@dataclass(frozen=True)
class ImageRef:
    """The columns of the table `images` that are needed to decode one image."""

    image_id: int
    path: Path
    frame: float | None = None  # The timestamp in seconds, if `path` is a video.
    panorama: bool | None = None  # With None, it is detected from the image.


@dataclass(frozen=True)
class ViewMetadata:
    """The properties of a view that do not come from the backbone. Angles are in degrees."""

    yaw: float
    pitch: float
    fov: float | None
    aspect_ratio: float  # Width divided by height.
    thumbnail: bytes
    is_blank: bool


@dataclass(frozen=True)
class DecodedImage:
    """An image with either a `skip_reason` or one element per view in both lists."""

    image_ref: ImageRef
    skip_reason: str | None = None
    view_metadata: list[ViewMetadata] = field(default_factory=list)
    view_images: list[Image.Image] = field(default_factory=list)


def decode_image(image_ref: ImageRef, min_side: int, layout: str, preprocessor: Preprocessor | None) -> DecodedImage:
    """Decode `image_ref` into views at a resolution of `min_side` pixels, and apply `preprocessor` to each."""
    try:
        views = read_views(
            image_ref.path, min_side, layout=layout, is_panorama=image_ref.panorama, frame=image_ref.frame
        )
    except FileError as error:
        return DecodedImage(image_ref, error.cause)
    view_images = [preprocessor(view.image) if preprocessor else view.image for view in views]
    return DecodedImage(image_ref, None, list(map(_make_view_metadata, views)), view_images)


def _make_view_metadata(view: View) -> ViewMetadata:
    image = view.image
    aspect_ratio = image.width / image.height
    return ViewMetadata(view.yaw, view.pitch, view.fov, aspect_ratio, encode_thumbnail(image), is_blank(image))
