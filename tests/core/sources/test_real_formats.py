"""Tests of the real files in ../shared/data/formats, against the expected values in its README."""

import numpy as np
import pytest

from core.geo.gpx import read_gpx
from core.imaging.decode import read_image
from core.imaging.views import read_views
from core.sources.benchmark_layouts import read_dbstruct
from core.sources.dispatch import read_source
from core.sources.record import ImageRecord
from core.sources.source import MissingOptionError, SourceConfig
from tests.support.synthetic_images import FAST_FLAGS

POSITIONS = {
    "3601.jpg": (51.42777, -0.85397),
    "GSAG2002.JPG": (52.44341, 6.88993),
    "IMG_5195.HEIC": (39.05134, -94.28877),
    "Kodak_CX7530.jpg": (-0.37130, 36.05642),
    "DSCN0010.jpg": (43.46745, 11.88513),
    "adobe_coords.jpg": (-0.07027, 34.38194),
}


@pytest.fixture
def formats_directory(shared_data):
    return shared_data / "formats"


def test_directory_builds_with_expected_positions(formats_directory, run_sightline, tmp_path):
    build_run = run_sightline("build", tmp_path / "db", formats_directory, *FAST_FLAGS)
    assert build_run.exit_code == 0 and "nolocation.jpg: no position" in build_run.stderr
    rows_by_name = {
        row["image"].rpartition("/")[2]: row for row in run_sightline("list", tmp_path / "db", "--json").json
    }
    assert rows_by_name.keys() == POSITIONS.keys() | {"gopro-max.mp4"}
    for name, position in POSITIONS.items():
        assert (rows_by_name[name]["lat"], rows_by_name[name]["lon"]) == pytest.approx(position, abs=1e-5)
    assert rows_by_name["IMG_5195.HEIC"]["heading"] == pytest.approx(349.3, abs=0.2)  # 348.06 from magnetic north.
    assert run_sightline("info", tmp_path / "db", "--json").json[0]["views"] == 4 + 2 * 8 + 3  # And three frames.


def test_every_image_decodes_and_only_panoramas_are_split(formats_directory):
    for path in [*(formats_directory / "photos").iterdir(), formats_directory / "panorama" / "nolocation.jpg"]:
        views = read_views(path, 64)
        assert len(views) == (8 if path.parent.name == "panorama" else 1)
        assert views[0].image.mode == "RGB"
        assert path.name == "adobe_coords.jpg" or np.asarray(views[0].image).std() > 5, path.name


def test_every_exif_orientation_decodes_upright(formats_directory):
    first, *others = (
        np.asarray(read_image(path), float) for path in sorted((formats_directory / "orientation").iterdir())
    )
    assert len(others) == 7
    for other in others:
        assert np.corrcoef(first.ravel(), other.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("name", "crs", "reference_count", "query_count", "centre"),
    [
        ("pitts30k_test.mat", "EPSG:32617", 10_000, 6_816, (40.44, -80.0)),
        ("tokyo247.mat", "EPSG:32654", 75_984, 315, (35.66, 139.7)),
    ],
)
def test_dbstruct_files_have_expected_counts_and_positions(
    formats_directory, name, crs, reference_count, query_count, centre
):
    source = SourceConfig.from_location(formats_directory / name)
    with pytest.raises(MissingOptionError, match="UTM zone"):
        list(read_source(source))
    for use_queries, expected_count in ((False, reference_count), (True, query_count)):
        records = list(read_dbstruct(source.with_options(crs=crs, use_queries=use_queries)))
        assert len(records) == expected_count
        assert np.abs(np.array([(record.lat, record.lon) for record in records]) - centre).max() < 0.03


def test_video_outside_track_time_span_requires_start_time(formats_directory):
    assert len(read_gpx(formats_directory / "panorama" / "good1.gpx").tracks[0].times) > 1
    source = SourceConfig.from_location(formats_directory / "video" / "sample-5s.mp4").with_options(
        track=formats_directory / "video" / "sf_30km_h.gpx"
    )
    with pytest.raises(MissingOptionError, match="track runs from"):
        list(read_source(source))
    frames = list(read_source(source.with_options(video_start="track")))
    assert 8 <= len(frames) <= 10 and all(
        isinstance(frame, ImageRecord) for frame in frames
    )  # 5.7 s at 30 km/h, every 5 m.
    assert read_views(source.path, 64, frame=frames[-1].frame)[0].image.width > 64
