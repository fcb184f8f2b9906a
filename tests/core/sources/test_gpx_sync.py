import numpy as np
import pytest

from core.common.errors import FileError
from core.geo.geodesy import EnuFrame
from core.sources.dispatch import read_source
from core.sources.record import ImageRecord
from core.sources.source import MissingOptionError, SourceConfig
from tests.support.synthetic_images import FAST_FLAGS, make_exif, render_test_image
from tests.support.synthetic_videos import write_video

FRAME = EnuFrame(48.0, 11.0)


@pytest.fixture
def track(tmp_path):
    """Return a GPX file that moves east at 10 m/s for a minute from 10:00:00 UTC."""
    points = "".join(
        '<trkpt lat="{}" lon="{}"><time>2024-05-17T10:00:{:02}Z</time></trkpt>'.format(
            *FRAME.to_geodetic([10 * second, 0]), second
        )
        for second in range(0, 60, 2)
    )
    path = tmp_path / "drive.gpx"
    path.write_text(f'<gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>{points}</trkseg></trk></gpx>')
    return path


@pytest.fixture
def video(tmp_path):
    """Return a 4 s video that starts at 10:00:10 UTC, and shows a different image each second."""
    images = [render_test_image(index // 5) for index in range(20)]
    return write_video(tmp_path / "drive.mp4", images, 5, {"creation_time": "2024-05-17T10:00:10Z"})


def get_eastings(records):
    return [round(FRAME.to_east_north(record.lat, record.lon)[0]) for record in records]


def test_images_are_geotagged_by_time_and_subsampled_by_distance(tmp_path, track):
    for second in (5, 6, 9):
        render_test_image(0).save(
            tmp_path / f"{second}.jpg", exif=make_exif(capture_time=f"2024:05:17 12:00:{second:02}")
        )
    source = SourceConfig.from_location(tmp_path).with_options(track=track)
    with pytest.raises(MissingOptionError, match=r"fits \+2:00"):
        list(read_source(source))
    assert get_eastings(read_source(source.with_options(clock_offset=7200))) == [50, 60, 90]
    records = list(read_source(source.with_options(clock_offset=7202, spacing=25, yaw_offset=90)))
    assert get_eastings(records) == [30, 70] and records[0].heading == pytest.approx(180, abs=0.1)


def test_video_frames_are_indexed_and_retrieved(tmp_path, track, video, run_sightline):
    database = tmp_path / "db"
    assert "--track" in run_sightline("build", database, video).stderr and not database.exists()
    assert run_sightline("build", database, video, "--track", track, "--spacing", 9.5, *FAST_FLAGS).exit_code == 0
    rows = run_sightline("list", database, "--json").json
    assert [round(FRAME.to_east_north(row["lat"], row["lon"])[0]) for row in rows] == [100, 110, 120, 130]
    assert np.allclose([row["heading"] for row in rows], 90, atol=0.1)
    render_test_image(2).save(tmp_path / "query.png")
    assert (
        run_sightline("locate", database, tmp_path / "query.png", "--json").json[0]["candidates"][0]["lon"]
        == rows[2]["lon"]
    )
    run_sightline("build", database, video, "--clock-offset", "0:00:05")
    assert (
        get_eastings(
            ImageRecord(video, row["lat"], row["lon"]) for row in run_sightline("list", database, "--json").json
        )[0]
        == 50
    )


def test_gpx_entity_expansion_is_rejected(video, track):
    track.write_text('<!DOCTYPE gpx [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><gpx>&b;</gpx>')
    with pytest.raises(FileError, match="cannot be read as GPX"):
        list(read_source(SourceConfig.from_location(video).with_options(track=track)))
