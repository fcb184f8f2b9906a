import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from core.common.errors import FileError
from core.imaging.lens import is_dual_fisheye
from core.imaging.transforms import ImageTransform, Region, read_transformed_views
from core.imaging.views import is_panorama_view, read_views
from tests.support.synthetic_images import render_test_image

FOCAL_PLANE = {"FocalLength": 50.0, "FocalPlaneXResolution": 100.0, "FocalPlaneResolutionUnit": 4}


def save_image_with_exif(path, orientation=1, **exif_values):
    tags = Image.Exif()
    tags[Base.Orientation] = orientation
    tags.get_ifd(IFD.Exif).update({Base[name]: value for name, value in exif_values.items()})
    render_test_image(0).save(path, exif=tags.tobytes())
    return path


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"FocalLengthIn35mmFilm": 26}, 67.3),
        ({"FocalLengthIn35mmFilm": 26, "orientation": 6}, 53.1),
        ({"FocalLengthIn35mmFilm": 26, "ExifImageWidth": 4000, "ExifImageHeight": 2000}, None),
        ({"FocalLengthIn35mmFilm": 0}, None),
        (FOCAL_PLANE | {"ExifImageWidth": 3600, "ExifImageHeight": 2700}, 39.6),
        ({"FocalLength": 4.3}, None),
    ],
)
def test_fov_from_exif(tmp_path, tags, expected):
    (view,) = read_views(save_image_with_exif(tmp_path / "a.jpg", **tags), 64)
    assert view.fov == pytest.approx(expected, abs=0.1) and not is_panorama_view(view)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp", ".avif", ".heic"])
def test_fov_spans_the_upright_width_in_every_format(tmp_path, suffix):
    (view,) = read_views(save_image_with_exif(tmp_path / f"a{suffix}", orientation=6, FocalLengthIn35mmFilm=26), 64)
    assert view.image.width < view.image.height and view.fov == pytest.approx(53.1, abs=0.1)


def test_crop_narrows_fov_and_keeps_pixel_units(tmp_path):
    path = save_image_with_exif(tmp_path / "a.jpg", FocalLengthIn35mmFilm=26)
    (view,) = read_transformed_views(path, 64, ImageTransform(crop=Region((50, 0, 150, 150)), in_pixels=True))
    assert view.source_size == (200, 150) and view.fov == pytest.approx(36.8, abs=0.1)


@pytest.mark.parametrize("is_panorama", [None, True])
def test_dual_fisheye_is_rejected(shared_data, is_panorama):
    with pytest.raises(FileError, match="unstitched"):
        read_views(shared_data / "cases" / "dual-fisheye" / "dual.jpg", 64, is_panorama=is_panorama)


def test_dual_fisheye_is_detected_in_other_arrangements(shared_data):
    discs = Image.open(shared_data / "cases" / "dual-fisheye" / "dual.jpg")
    assert is_dual_fisheye(discs.rotate(90, expand=True)) and is_dual_fisheye(discs.crop((0, 0, 1024, 576)))


@pytest.mark.parametrize("border_height", [0, 10, 20, 30, 45, 50])
def test_letterboxed_image_is_not_dual_fisheye(border_height):
    pixels = np.array(render_test_image(0).resize((200, 100)))
    pixels[:border_height] = pixels[100 - border_height :] = 0
    assert not is_dual_fisheye(Image.fromarray(pixels))
