from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from core.database.reader import DatabaseReader
from core.demo.render import render_image, render_panorama
from core.demo.scene import Pose, get_street_pose
from core.geo.geodesy import compute_heading_difference
from core.imaging.equirectangular import EquirectangularExtent
from core.imaging.perspective import LAYOUTS, plan_crops, render_perspective_views
from core.imaging.views import read_views
from core.sources.exif import read_metadata
from tests.support.synthetic_images import FAST_FLAGS, make_exif, make_gpano_xmp, render_test_image

POSE = get_street_pose(1, 100, 1.0, 37)


@cache
def get_panorama(pose=POSE):
    return render_panorama(pose, width=1024)


def measure_heading_error(view, heading):
    """Return the offset from `heading`, in degrees, at which a direct render best matches the horizon of `view`."""

    def get_horizon_band(image, horizon):
        middle = round(horizon * image.height)
        return np.asarray(image, float)[middle - 12 : middle + 4].ravel()

    image = view.image.resize((120, 90))
    horizon = 0.5 + np.tan(np.radians(view.pitch)) / np.tan(np.radians(view.fov / 2)) * 2 / 3
    yaws = (-45, -4, -2, 0, 2, 4, 45)
    renders = [render_image(Pose(POSE.east, POSE.north, heading + yaw), size=(120, 90), fov=view.fov) for yaw in yaws]
    errors = [np.abs(get_horizon_band(image, horizon) - get_horizon_band(render, 0.66)).mean() for render in renders]
    return yaws[np.argmin(errors)]


def test_panorama_views_have_ground_truth_headings(tmp_path):
    get_panorama().save(tmp_path / "plain.png")
    views = read_views(tmp_path / "plain.png", 140)
    assert [view.yaw for view in views] == list(range(0, 360, 45))
    assert [measure_heading_error(view, POSE.heading + view.yaw) for view in views] == [0] * 8
    assert len(read_views(tmp_path / "plain.png", 64, layout="pittsburgh")) == 24


def test_partial_panorama_views_have_ground_truth_headings(tmp_path):
    tags = {"FullPanoWidthPixels": 1024, "FullPanoHeightPixels": 512, "PoseHeadingDegrees": POSE.heading}
    tags |= {"CroppedAreaLeftPixels": 100, "CroppedAreaTopPixels": 130}
    tags |= {"CroppedAreaImageWidthPixels": 500, "CroppedAreaImageHeightPixels": 230}
    get_panorama().crop((100, 130, 600, 360)).save(tmp_path / "part.jpg", xmp=make_gpano_xmp(**tags), quality=95)
    heading, views = read_metadata(tmp_path / "part.jpg").heading, read_views(tmp_path / "part.jpg", 140)
    assert len(views) >= 3 and {measure_heading_error(view, heading + view.yaw) for view in views} == {0}


@given(st.sampled_from(list(LAYOUTS)), st.floats(-15, 15), st.floats(-15, 15))
def test_views_exclude_vehicle(layout, pitch, roll):
    pixels = np.zeros((200, 400, 3), np.uint8)
    pixels[161:] = 255
    extent = EquirectangularExtent(pitch=pitch, roll=roll)
    crops = plan_crops(extent, LAYOUTS[layout])
    assert len(crops) >= 8 and not any(
        np.any(view) for view in render_perspective_views(Image.fromarray(pixels), extent, crops, 16)
    )


def test_wide_flat_image_gives_one_view(tmp_path):
    for index in range(5):
        render_test_image(index).crop((0, 40, 200, 140)).save(tmp_path / "wide.png")
        assert len(read_views(tmp_path / "wide.png", 64)) == 1


def test_panoramas_work_as_references_and_query(tmp_path, run_sightline):
    poses = [POSE, get_street_pose(3, 120)]
    (tmp_path / "refs").mkdir()
    for index, pose in enumerate(poses):
        tags = make_exif(*map(float, pose.position), pose.heading)
        get_panorama(pose).save(tmp_path / "refs" / f"{index}.jpg", exif=tags, quality=90)
    run_sightline("build", tmp_path / "db", tmp_path / "refs", *FAST_FLAGS)
    assert DatabaseReader(tmp_path / "db").read_stats().view_count == 16
    query_pose = Pose(POSE.east, POSE.north, POSE.heading + 135)
    render_image(query_pose, size=(240, 180)).save(tmp_path / "flat.png")
    Image.fromarray(np.roll(get_panorama(poses[1]), 300, axis=1)).save(tmp_path / "panorama.png")
    flat_result, panorama_result = run_sightline(
        "locate", tmp_path / "db", tmp_path / "flat.png", tmp_path / "panorama.png", "--json"
    ).json
    flat_candidate, panorama_candidate = flat_result["candidates"][0], panorama_result["candidates"][0]
    assert flat_candidate["image"].endswith("0.jpg") and panorama_candidate["image"].endswith("1.jpg")
    assert compute_heading_difference(flat_candidate["heading"], query_pose.heading) == pytest.approx(0, abs=0.01)


@given(st.floats(-90, 90), st.floats(-180, 180))
def test_views_stay_at_the_horizon_for_any_camera_tilt(pitch, roll):
    crops = plan_crops(EquirectangularExtent(pitch=pitch, roll=roll), LAYOUTS["eight"])
    assert [(crop.pitch, crop.fov) for crop in crops] == [(4, 72)] * 8


def test_tilted_panorama_gives_the_views_of_its_level_original(shared_data):
    tilted = read_views(shared_data / "cases" / "tilted-panorama" / "roll-121.jpg", 48)
    level = read_views(shared_data / "formats" / "panorama" / "GSAG2002.JPG", 48)
    for views in zip(tilted, level, strict=True):
        assert np.corrcoef([np.ravel(view.image.resize((16, 12))) for view in views])[0, 1] > 0.9
