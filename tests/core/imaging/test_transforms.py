from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from core.common.errors import FileError
from core.demo.render import render_image
from core.demo.scene import get_street_pose
from core.imaging.letterbox import find_content_box
from core.imaging.transforms import FULL_BOX, ImageTransform, MaskStroke, Region, read_transformed_views


@pytest.fixture(scope="module")
def gradient_path(tmp_path_factory):
    """Return the path of an image whose red and green channels encode each pixel's x and y."""
    x, y = np.meshgrid(np.linspace(0, 255, 800), np.linspace(0, 255, 600))
    path = tmp_path_factory.mktemp("gradient") / "gradient.png"
    Image.fromarray(np.dstack([x, y, 0 * x]).round().astype(np.uint8)).save(path, compress_level=1)
    return path


@given(st.floats(0, 0.4), st.floats(0.6, 1), st.booleans(), st.floats(-360, 360), st.floats(0.4, 0.6))
def test_to_source_maps_point_to_original(gradient_path, left, right, mirror, degrees, x):
    (view,) = read_transformed_views(
        gradient_path, 150, ImageTransform(crop=Region((left, 0.1, right, 0.8)), mirror=mirror, degrees=degrees)
    )
    column, row = int(x * view.image.width), int(0.45 * view.image.height)
    point = np.array([(column + 0.5) / view.image.width, (row + 0.5) / view.image.height, 1])
    if not view.is_masked(point[None, :2])[0]:
        assert (point @ view.to_source)[:2] == pytest.approx(
            np.array(view.image.getpixel((column, row))[:2]) / 255, abs=0.015
        )


def test_crop_is_decoded_at_sufficient_resolution(gradient_path):
    (view,) = read_transformed_views(
        gradient_path, 150, ImageTransform(crop=Region((200, 150, 400, 300)), in_pixels=True)
    )
    assert view.image.size == (200, 150)
    assert view.map_box_to_source(FULL_BOX).box == pytest.approx((0.25, 0.25, 0.5, 0.5))


def test_crop_outside_image_is_rejected(gradient_path):
    with pytest.raises(FileError, match=r"gradient\.png: the crop lies outside"):
        read_transformed_views(gradient_path, 150, ImageTransform(crop=Region((900, 0, 1000, 100)), in_pixels=True))


def test_mask_stroke_inpaints_covered_pixels(tmp_path):
    image = Image.new("RGB", (400, 300), "green")
    ImageDraw.Draw(image).ellipse((180, 130, 220, 170), "red")
    image.save(tmp_path / "dot.png")
    (view,) = read_transformed_views(
        tmp_path / "dot.png", 300, ImageTransform(strokes=(MaskStroke(((0.5, 0.5),), 0.08),), crop=Region(FULL_BOX))
    )
    assert np.asarray(view.image)[..., 0].max() < 20
    assert view.is_masked(np.array([[0.5, 0.5], [0.1, 0.1]])).tolist() == [True, False]


@pytest.mark.parametrize("color", ["black", "white", "#202124"])
@pytest.mark.parametrize(("size", "corner"), [((480, 1040), (0, 330)), ((800, 360), (160, 0)), ((700, 600), (90, 140))])
def test_content_box_excludes_letterbox_with_text(color, size, corner):
    screen, buffer = Image.new("RGB", size, color), BytesIO()
    ImageDraw.Draw(screen).text((12, 8), "9:41   5G", "grey", font_size=22)
    screen.paste(render_image(get_street_pose(1, 100), "evening"), corner)
    screen.save(buffer, "JPEG", quality=85)
    box = np.array(find_content_box(Image.open(buffer))) * (size * 2)
    assert box == pytest.approx([*corner, corner[0] + 480, corner[1] + 360], abs=4)


def test_content_box_keeps_real_images_whole(shared_data):
    paths = [*sorted(shared_data.glob("gardens-point/night_right/*.jpg")), *sorted(shared_data.glob("lund/**/*.jpg"))]
    boxes = np.array([find_content_box(Image.open(image_path).reduce(2)) for image_path in paths])
    assert len(paths) > 200
    assert (boxes[:, 2:] - boxes[:, :2]).min() > 0.95
