import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from PIL.ExifTags import Base

from core.common.errors import FileError
from core.imaging.decode import read_image
from tests.support.synthetic_images import render_test_image

TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def compute_mean_difference(first, second):
    return np.abs(np.asarray(first.convert("RGB"), float) - np.asarray(second.convert("RGB"), float)).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp", "avif", "heic"])
def test_read_image_applies_exif_orientation(tmp_path, suffix):
    expected = render_test_image(0).resize((96, 64))
    for orientation, transpose in TRANSPOSE_BY_ORIENTATION.items():
        tags = Image.Exif()
        tags[Base.Orientation] = orientation
        expected.transpose(transpose).save(tmp_path / f"a.{suffix}", exif=tags.tobytes(), quality=95)
        assert compute_mean_difference(read_image(tmp_path / f"a.{suffix}"), expected) < 6, orientation


def test_read_image_converts_gray_cmyk_alpha_and_16_bit(tmp_path):
    color, gray = render_test_image(0), ImageOps.grayscale(render_test_image(0))
    gray_16_bit = Image.fromarray(np.asarray(gray).astype(np.uint16) * 257)
    cases = [("jpg", gray, gray), ("jpg", color.convert("CMYK"), color), ("png", color.convert("RGBA"), color)]
    for suffix, stored, expected in [*cases, ("png", gray_16_bit, gray), ("tiff", gray_16_bit, gray)]:
        stored.save(tmp_path / f"a.{suffix}", quality=95)
        assert compute_mean_difference(read_image(tmp_path / f"a.{suffix}"), expected) < 3


def test_read_image_detects_format_by_content(tmp_path):
    render_test_image(0).save(tmp_path / "a.jpg", "PNG")
    assert compute_mean_difference(read_image(tmp_path / "a.jpg"), render_test_image(0)) == 0


def test_read_image_rejects_decompression_bomb_from_header(tmp_path):
    render_test_image(0).save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(FileError, match="over the limit of 300 megapixels"):
        read_image(tmp_path / "a.png")
