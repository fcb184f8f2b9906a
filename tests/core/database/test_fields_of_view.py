import pytest
from PIL.ExifTags import IFD, Base

from core.database.reader import DatabaseReader
from core.database.reference_images import read_original_view
from core.localization.batch import QueryInput, iterate_query_inputs
from tests.support.synthetic_images import FAST_FLAGS, execute_sql, make_exif, render_test_image
from tests.support.synthetic_videos import pack_camm, write_video

STORED_FOV = "SELECT frame, round(fov) FROM images JOIN views ON image_id = images.id ORDER BY frame"


@pytest.fixture
def directory(tmp_path):
    """An image with a 26 mm lens, and a video with a 14 mm lens whose two frames are 11 m apart."""
    (directory := tmp_path / "media").mkdir()
    tags = make_exif(48.0, 11.0)
    tags.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = 26
    render_test_image(0).save(directory / "a.jpg", exif=tags)
    video_tags = {"com.apple.quicktime.camera.focal_length.35mm_equivalent": "14"}
    packets = [pack_camm(48.001, 11.0), pack_camm(48.0011, 11.0)]
    write_video(directory / "b.mp4", [render_test_image(1), render_test_image(2)], tags=video_tags, packets=packets)
    return directory


def test_fov_reaches_stored_views_and_survives_refit(tmp_path, directory, run_sightline):
    database = tmp_path / "db"
    assert run_sightline("build", database, directory, *FAST_FLAGS).exit_code == 0
    assert execute_sql(database, STORED_FOV) == [(None, 67), (0, 102), (1, 102)]
    for reference in DatabaseReader(database).read_references([1, 2, 3]):
        assert read_original_view(reference).size == (200, 150)
    assert run_sightline("build", database, directory, "--spacing", 50).exit_code == 0
    assert run_sightline("refit", database).exit_code == 0
    assert execute_sql(database, STORED_FOV) == [(None, 67), (0, 102)]


def test_query_directory_includes_video_frames(directory):
    assert list(iterate_query_inputs([directory])) == [
        QueryInput(directory / "a.jpg"),
        *(QueryInput(directory / "b.mp4", frame) for frame in (0, 1)),
    ]
