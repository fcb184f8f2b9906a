"""Image decoding, for reference and query images alike."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from pathlib import Path

import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base

from core.common.errors import FileError, MissingFileError
from core.common.files import MISSING_FILE_REASON

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".hif", ".bmp"}
    | {".jpe", ".jif", ".mpo", ".insp", ".gif", ".ppm", ".pgm"}
)
# Detected by content, not by suffix. Pillow supports more formats, but passes some of those to external programs.
IMAGE_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "PPM")
MAX_PIXELS = 300_000_000  # Admits 200-megapixel phones and 16K panoramas.
MIN_SIDE = 16
MAX_ASPECT = 30


@cache
def configure_pillow() -> None:
    """Register the HEIF plugin, and disable Pillow's size limit and metadata warnings, once per process."""
    Image.MAX_IMAGE_PIXELS = None  # `check_image_size` applies MAX_PIXELS instead, with a clearer message.
    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open the image at `path` without decoding it. Any read error, inside the block too, raises `FileError`."""
    configure_pillow()
    try:
        if path.exists() and not path.is_file():  # Opening a pipe would block indefinitely.
            raise FileError(path, "not a file")
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            check_image_size(path, *image.size)
            yield image
    except FileError:
        raise
    except UnidentifiedImageError:
        cause = "the file is empty" if path.stat().st_size == 0 else "not a picture in a known format"
        raise FileError(path, cause) from None
    except FileNotFoundError, NotADirectoryError:
        raise MissingFileError(path, MISSING_FILE_REASON) from None
    except OSError as error:
        raise FileError(path, error.strerror or f"damaged picture ({error})") from None
    except MemoryError:
        raise FileError(path, "there is not enough memory to read it") from None
    except Exception as error:  # Pillow's plugins raise arbitrary exception types on corrupt data.
        raise FileError(path, f"damaged picture ({str(error).strip()})") from None


def check_image_size(path: Path, width: int, height: int) -> None:
    """Raise `FileError` for `path` if `width` and `height` violate MAX_PIXELS, MIN_SIDE or MAX_ASPECT."""
    if width * height > MAX_PIXELS:
        raise FileError(path, f"{width}×{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")
    if min(width, height) < MIN_SIDE:
        raise FileError(path, f"{width}×{height} is too small; each side needs {MIN_SIDE} pixels")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise FileError(path, f"{width}×{height} is too narrow; the limit is {MAX_ASPECT} to 1")


def read_image(path: Path, min_side: int | None = None) -> Image.Image:
    """Return the image at `path` as upright 8-bit RGB, with the upright original's size in `info["full_size"]`.

    With `min_side`, a large image may be downscaled, to a shorter side of at least that many pixels.
    """
    with open_image(path) as image:
        long_side, short_side = max(image.size), min(image.size)
        if min_side:
            image.draft("RGB", (min_side, min_side))
        image.load()
        rgb = reduce_image(_convert_to_rgb(image), min_side)
        rgb = _apply_exif_orientation(rgb, image.getexif().get(Base.Orientation))
    rgb.info = {"full_size": (long_side, short_side) if rgb.width >= rgb.height else (short_side, long_side)}
    return rgb


def reduce_image(image: Image.Image, min_side: int | None) -> Image.Image:
    """Return `image` downscaled by the largest integer factor that leaves its shorter side at least `min_side`."""
    return image.reduce(min(image.size) // min_side) if min_side and min(image.size) >= 2 * min_side else image


def is_blank(image: Image.Image) -> bool:
    """Return whether `image` has a uniform gray level, as when the lens is covered."""
    histogram = image.resize((64, 64), Image.Resampling.BOX).convert("L").histogram()
    gray_levels = [level for level, count in enumerate(histogram) if count]
    return gray_levels[-1] - gray_levels[0] <= 2


def _apply_exif_orientation(image: Image.Image, orientation: object) -> Image.Image:
    """Return an upright copy without the file's EXIF, which Pillow would rewrite and fails on if it is corrupt."""
    upright = image.copy()
    upright.info = {}
    upright.getexif()[Base.Orientation] = orientation
    ImageOps.exif_transpose(upright, in_place=True)
    return upright


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit, 32-bit and float pixels to white.
        import numpy as np

        values = np.nan_to_num(np.asarray(image, np.float32))
        white_level = next((level for level in (1, 255, 4095, 65535) if values.max() <= level), values.max())
        return Image.fromarray((values.clip(0) * (255 / white_level)).round().astype(np.uint8)).convert("RGB")
    if image.mode == "CMYK" and (profile_data := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError, OSError):
            cmyk = ImageCms.ImageCmsProfile(BytesIO(profile_data))
            image = ImageCms.profileToProfile(image, cmyk, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    if image.has_transparency_data:
        rgba, background = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        background.paste(rgba, mask=rgba)
        return background
    return image if image.mode == "RGB" else image.convert("RGB")
