import numpy as np
import pytest

from core.common.progress import run_task
from core.demo.render import render_image
from core.demo.scene import STEEPLE, get_street_pose
from core.geo.geodesy import compute_distance_m, compute_heading_difference
from core.imaging.transforms import ImageTransform, Region
from core.localization.query_options import QueryOptions, SearchFilter
from core.localization.result import Verdict


@pytest.fixture
def localize_pose(town_localizer, tmp_path):
    def render_and_localize(pose, light="overcast", **options):
        render_image(pose, light).save(tmp_path / "query.jpg", quality=90)
        return run_task(town_localizer.localize_image(tmp_path / "query.jpg", options=QueryOptions(**options)))

    return render_and_localize


@pytest.mark.parametrize(("street", "along", "turn"), [(0, 77, 186), (1, 171, 175), (2, 125, 192), (3, 101, 168)])
def test_landmark_is_detected_and_triangulated(localize_pose, street, along, turn):
    pose = get_street_pose(street, along, 1, turn)
    (landmark,) = localize_pose(pose).landmarks
    bearing = np.degrees(np.arctan2(-pose.east, -pose.north))
    column = 0.5 + np.tan(np.radians(compute_heading_difference(bearing, pose.heading))) / np.tan(np.radians(32.5)) / 2
    assert landmark.box[0] < column < landmark.box[2] < landmark.box[0] + 0.35
    assert compute_distance_m(*landmark.position, *STEEPLE.position) < 15
    assert (
        len({observation.reference.image_path.rpartition("street")[2][0] for observation in landmark.observations}) >= 3
    )


@pytest.mark.parametrize(("street", "along", "turn"), [(0, 70, 5), (2, 150, -8), (3, 110, 75), (4, 175, 0)])
def test_no_landmark_is_detected_when_steeple_is_not_visible(localize_pose, street, along, turn):
    assert localize_pose(get_street_pose(street, along, -1, turn), "evening").landmarks == []


def test_result_that_depends_on_landmark_is_not_confident(localize_pose):
    result = localize_pose(
        get_street_pose(4, 138, 0.5, 180), transform=ImageTransform(crop=Region((0.25, 0, 0.75, 0.45)))
    )
    assert result.verdict != Verdict.CONFIDENT
    assert "one landmark" in result.reasons[0]


def test_wrong_street_with_shared_landmark_is_not_confident(localize_pose):
    search_filter = SearchFilter(near=get_street_pose(2, 60).position, radius_m=125)
    result = localize_pose(get_street_pose(4, 150, 0.5, 178), search_filter=search_filter)
    assert result.landmarks
    assert result.verdict != Verdict.CONFIDENT


def test_ignore_landmarks_removes_matches_in_landmark_box(localize_pose):
    pose = get_street_pose(4, 138, 0.5, 171)
    box = np.array(localize_pose(pose).landmarks[0].box)
    result = localize_pose(pose, ignore_landmarks=True)
    points = result.candidates[0].matches.query_points
    assert not ((points > box[:2] + 0.01) & (points < box[2:] - 0.01)).all(1).any()
    assert compute_distance_m(result.position.lat, result.position.lon, *pose.position) < 25
