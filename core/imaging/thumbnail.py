"""The thumbnail that a database stores for each view, so that matches can be inspected without the originals."""

from contextlib import suppress
from io import BytesIO

from PIL import Image

THUMBNAIL_PIXELS = 400 * 300


def encode_thumbnail(image: Image.Image) -> bytes:
    """Return `image` as WebP, downscaled to at most about THUMBNAIL_PIXELS."""
    scale = min(1.0, (THUMBNAIL_PIXELS / (image.width * image.height)) ** 0.5)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    buffer = BytesIO()
    image.resize(size, Image.Resampling.BICUBIC).save(buffer, "WEBP", quality=55, method=1)
    return buffer.getvalue()


def decode_thumbnail(data: bytes) -> Image.Image:
    """Return the RGB image in `data`, or a gray placeholder if it is corrupt, since the match is still valid."""
    with suppress(OSError, TypeError, ValueError, EOFError, Image.DecompressionBombError):
        image = Image.open(BytesIO(data), formats=["WEBP"])
        if image.width * image.height <= 4 * THUMBNAIL_PIXELS:
            return image.convert("RGB")
    return Image.new("RGB", (400, 300), "grey")
