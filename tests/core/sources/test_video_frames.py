"""Times and positions of video frames, and the variants of GPX files."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.common.progress import run_task
from core.geo.geodesy import EnuFrame
from core.sources.dispatch import read_source
from core.sources.preview import preview_source
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import MissingOptionError, SourceConfig
from core.sources.telemetry import parse_packet
from tests.support.synthetic_images import make_exif, render_test_image
from tests.support.synthetic_videos import pack_camm, pack_gps5, pack_gps9, write_video

FRAME = EnuFrame(48.0, 11.0)
START = datetime(2024, 5, 17, 10, tzinfo=UTC)
GPS_EPOCH_OFFSET = 315_964_800 - 18
PACKERS = {
    "gps5": pack_gps5,
    "gps9": pack_gps9,
    "camm_unix_time": lambda lat, lon, time, fix=3: pack_camm(lat, lon, time.timestamp(), fix),
    "camm_gps_time": lambda lat, lon, time, fix=3: pack_camm(lat, lon, time.timestamp() - GPS_EPOCH_OFFSET, fix),
}


def get_fix(second):
    """Return latitude, longitude and time on a drive east at 10 m/s from START."""
    return *map(float, FRAME.to_geodetic([10 * second, 0])), START + timedelta(seconds=second)


def write_gpx(path, *segments):
    template = '<trkpt lat="{}" lon="{}"><time>{:%FT%TZ}</time></trkpt>'
    texts = ("<trkseg>" + "".join(template.format(*fix) for fix in segment) + "</trkseg>" for segment in segments)
    path.write_text(f"<gpx><trk>{''.join(texts)}</trk></gpx>")
    return path


@pytest.fixture
def track(tmp_path):
    return write_gpx(tmp_path / "drive.gpx", map(get_fix, range(0, 200, 2)))


def read_entries(path, **options):
    return list(read_source(SourceConfig.from_location(path).with_options(**options)))


def get_eastings(entries):
    return [round(FRAME.to_east_north(entry.lat, entry.lon)[0]) for entry in entries if isinstance(entry, ImageRecord)]


def expect_missing_option(option, path, **options):
    with pytest.raises(MissingOptionError) as raised:
        read_entries(path, **options)
    assert raised.value.option == option
    return raised.value.cause


def test_gopro_clip_needs_no_track(shared_data):
    first, *others = read_entries(shared_data / "formats" / "video" / "gopro-max.mp4")
    assert (first.lat, first.lon) == pytest.approx((33.12677, -117.3273), abs=5e-5) and others
    assert abs(first.date - datetime(2019, 11, 18, 23, 45, 15, tzinfo=UTC)) < timedelta(seconds=1)
    assert first.fov == pytest.approx(119.6, abs=0.1)


@pytest.mark.parametrize("speedup", [1, 10])
@pytest.mark.parametrize("packer", PACKERS)
def test_embedded_gps_gives_positions_and_times(tmp_path, packer, speedup):
    packets = [PACKERS[packer](*get_fix(speedup * second)) for second in range(4)]
    records = read_entries(write_video(tmp_path / "a.mp4", [render_test_image(0)] * 4, packets=packets))
    assert get_eastings(records) == [10 * speedup * second for second in range(4)]
    assert records[1].date == START + timedelta(seconds=speedup) and records[1].heading == pytest.approx(90, abs=0.1)


def test_embedded_gps_without_times_ignores_outliers(tmp_path):
    packets = [pack_camm(*get_fix(500 if second == 3 else second)[:2]) for second in range(7)]
    records = read_entries(write_video(tmp_path / "a.mp4", [render_test_image(0)] * 7, packets=packets))
    assert get_eastings(records) == list(range(0, 70, 10)) and records[0].date is None


@pytest.mark.parametrize("packer", PACKERS)
def test_frames_before_the_first_fix_are_counted(tmp_path, packer):
    packets = [PACKERS[packer](*get_fix(second), 3 * (second > 3)) for second in range(6)]
    *records, skipped = read_entries(write_video(tmp_path / "a.mp4", [render_test_image(0)] * 6, packets=packets))
    assert get_eastings(records) == [40, 50] and "no position for 3.0 s of its 6.0 s" in skipped.reason
    video = write_video(tmp_path / "b.mp4", [render_test_image(0)] * 3, packets=packets[:3])
    assert "had no fix" in expect_missing_option("track", video)


def test_damaged_gps_time_stamp_is_ignored(tmp_path):
    fixes = [get_fix(second) for second in range(0, 40, 10)]
    fixes[3] = (*fixes[3][:2], START.replace(year=2060))
    video = write_video(tmp_path / "a.mp4", [render_test_image(0)] * 4, packets=[pack_gps5(*fix) for fix in fixes])
    assert read_entries(video)[3].date == START + timedelta(seconds=30)


def test_gps_clock_aligns_a_video_with_a_gpx_track(tmp_path, track):
    packets = [pack_gps5(1, 1, get_fix(second)[2]) for second in (20, 21)]
    video = write_video(
        tmp_path / "a.mp4", [render_test_image(0)] * 2, 1, {"creation_time": "2024-05-17T12:00:00Z"}, packets
    )
    assert get_eastings(read_entries(video, track=track)) == [200, 210]


@given(st.sampled_from(list(PACKERS)), st.integers(0, 200), st.binary(max_size=4), st.integers(0, 200))
def test_damaged_telemetry_packet_does_not_raise(packer, offset, damage, length):
    packet = PACKERS[packer](*get_fix(0))
    fixes = parse_packet((packet[:offset] + damage + packet[offset + len(damage) :])[:length], 5, 1)
    assert all(5 <= fix.video_time < 6 for fix in fixes if fix)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"creation_time": "2024-05-17T10:01:00Z"}, [600, 610, 620]),
        ({"creation_time": "2024-05-17T10:01:00Z", "com.android.version": "14"}, [570, 580, 590]),
        ({"creation_time": "2024-05-17T10:01:00Z", "com.android.capture.fps": "0.1"}, [300, 400, 500]),
        ({"com.apple.quicktime.creationdate": "2024-05-17T12:01:00+0200"}, [600, 610, 620]),
    ],
)
def test_start_time_follows_the_camera_convention(tmp_path, track, tags, expected):
    video = write_video(tmp_path / "a.mp4", [render_test_image(0)] * 3, tags=tags)
    assert get_eastings(read_entries(video, track=track)) == expected


def test_video_with_local_clock_requires_clock_offset(shared_data):
    case = shared_data / "cases" / "video-local-clock"
    assert "+2:00" in expect_missing_option("clock_offset", case / "drive.mp4", track=case / "track.gpx")
    first = read_entries(case / "drive.mp4", track=case / "track.gpx", clock_offset=7200)[0]
    assert (first.lat, first.lon) == pytest.approx((55.69, 13.195))


def test_time_lapse_requires_speedup(shared_data, track):
    case = shared_data / "cases" / "timelapse-video"
    assert "speedup is 10" in expect_missing_option("speedup", case / "timelapse.mp4", track=case / "track.gpx")
    assert "frames differ" in expect_missing_option("speedup", case / "timelapse.mp4", track=track)
    records = read_entries(case / "timelapse.mp4", track=case / "track.gpx", speedup=10)
    assert len(records) == 29 and {record.frame: record.lat for record in records}[2.7] == pytest.approx(55.692425)


def test_real_time_video_on_long_track_needs_no_speedup(shared_data, track):
    records = read_entries(shared_data / "formats" / "video" / "gopro-max.mp4", track=track, video_start="track")
    assert get_eastings(records)[-1] == pytest.approx(100, abs=5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("route", {}),
        ("waypoints", {}),
        ("leading-newline", {}),
        ("two-tracks", {"track_number": 1}),
        ("local-time-long", {"track_offset": 7200}),
        ("local-time-long", {"track_offset": None, "clock_offset": -7200}),
    ],
)
def test_gpx_variants(shared_data, name, options):
    case = shared_data / "cases" / "gpx-variants"
    if options:
        expect_missing_option(next(iter(options)), case / "photos", track=case / f"{name}.gpx")
    (record,) = read_entries(case / "photos", track=case / f"{name}.gpx", **options)
    assert (record.lat, record.lon) == pytest.approx((55.692695, 13.195), abs=1e-6)


def test_gpx_segments_are_joined_unless_they_overlap(tmp_path):
    render_test_image(0).save(
        tmp_path / "a.jpg", exif=make_exif(capture_time="2024:05:17 10:00:15", utc_offset="+00:00")
    )
    consecutive = write_gpx(tmp_path / "a.gpx", map(get_fix, (20, 30)), map(get_fix, (0, 10)))
    assert get_eastings(read_entries(tmp_path / "a.jpg", track=consecutive)) == [150]
    other_logger = [(49, 11, get_fix(second)[2]) for second in (1, 29)]
    overlapping = write_gpx(tmp_path / "b.gpx", map(get_fix, (0, 30)), other_logger)
    expect_missing_option("track_number", tmp_path / "a.jpg", track=overlapping)


def test_gps_time_stamp_geotags_image_without_time_zone(tmp_path, track):
    tags = make_exif(capture_time="2024:05:17 12:00:55")
    tags.get_ifd(0x8825).update({0x1D: "2024:05:17", 0x07: (10, 0, 20)})
    render_test_image(0).save(tmp_path / "a.jpg", exif=tags)
    assert get_eastings(read_entries(tmp_path, track=track)) == [200]
    assert get_eastings(read_entries(tmp_path, track=track, clock_offset=7200)) == [550]


def test_every_file_of_a_directory_is_read_or_counted(shared_data, tmp_path):
    directory = shutil.copytree(shared_data / "cases" / "ignored-files", tmp_path / "in", copy_function=shutil.copyfile)
    directory.chmod(0o755)
    shutil.copyfile(directory / "a.jpg", directory / "no-suffix")
    for name in ("notes.pdf", "list.csv", "orphan.xmp", "GL010001.LRV"):
        (directory / name).write_text("text")
    write_video(directory / "GX010001.MP4", [render_test_image(0)], packets=[pack_gps5(*get_fix(0))])
    entries = read_entries(directory)
    assert sorted(entry.image_path for entry in entries) == sorted(directory.iterdir())
    usable_names = {entry.image_path.name for entry in entries if isinstance(entry, ImageRecord)}
    assert usable_names == {"a.jpg", "b.insp", "c.jpe", "d.MPO", "no-suffix", "GX010001.MP4"}
    reasons = {entry.image_path.name: entry.reason for entry in entries if isinstance(entry, SkippedImage)}
    assert "RAW" in reasons["g.dng"] and "GPX track" in reasons["e.mp4"] and "GX010001" in reasons["GL010001.LRV"]


@pytest.mark.parametrize("name", ["a.insv", "b.360", "c.ts", "d.3gp", "e.lrv"])
def test_video_suffixes(shared_data, track, name):
    records = read_entries(shared_data / "cases" / "video-suffixes" / name, track=track, video_start="track")
    assert get_eastings(records) == [0, 10, 20]


@pytest.mark.parametrize(
    ("source", "track_name", "flag"),
    [
        ("timelapse-video/timelapse.mp4", "track.gpx", "--speedup"),
        ("gpx-variants/photos", "local-time-long.gpx", "--track-offset"),
        ("gpx-variants/photos", "two-tracks.gpx", "--track-number"),
    ],
)
def test_command_line_error_names_missing_option(shared_data, tmp_path, run_sightline, source, track_name, flag):
    path = shared_data / "cases" / source
    run = run_sightline("build", tmp_path / "db", path, "--track", path.with_name(track_name))
    assert run.exit_code != 0 and flag in run.stderr and not (tmp_path / "db").exists()


def test_preview_counts_unstitched_sample_as_skipped(shared_data, tmp_path):
    preview = run_task(
        preview_source(SourceConfig.from_location(shared_data / "cases" / "dual-fisheye"), tmp_path, "eight")
    )
    assert preview.image_count == 0 and "unstitched" in preview.skipped[0].reason
