import json
from datetime import UTC, datetime

import pytest
from PIL.ExifTags import GPS, IFD

from core.geo.geodesy import compute_distance_m
from core.sources.dispatch import read_source
from core.sources.record import SkippedImage
from tests.support.synthetic_images import make_exif, render_test_image

LUND = (55.698167, 13.195389)
LUND_XMP = {"GPSLatitude": "55,41.89002N", "GPSLongitude": "13,11.72334E"}


def make_xmp(**properties):
    attributes = " ".join(f'e:{name}="{value}"' for name, value in properties.items())
    return f'<r:RDF xmlns:r="r"><r:Description xmlns:e="e" {attributes}/></r:RDF>'.encode()


def write_and_read_image(path, position=(), xmp=None, capture_time=None, **gps_tags):
    tags = make_exif(*position, capture_time=capture_time)
    tags.get_ifd(IFD.GPSInfo).update({GPS[name]: value for name, value in gps_tags.items()})
    render_test_image(0).save(path, exif=tags, xmp=make_xmp(**xmp) if xmp else b"")
    (entry,) = read_source(path)
    return entry


def approx_position(position):
    return pytest.approx(position, abs=1e-5)


@pytest.mark.parametrize(
    ("case", "expected"),
    [("xmp-hemisphere-ref", [(51.52, -0.1787)]), ("xmp-sidecar", [LUND, LUND]), ("takeout-json", [LUND])],
)
def test_shared_cases_have_expected_positions(shared_data, case, expected):
    records = read_source(shared_data / "cases" / case)
    assert [(record.lat, record.lon) for record in records] == list(map(approx_position, expected))


@pytest.mark.parametrize(
    "xmp",
    [
        {"GPSLatitude": "33.5", "GPSLatitudeRef": "S", "GPSLongitude": "70.25", "GPSLongitudeRef": "West"},
        {"GPSLatitude": "-33.5", "GPSLatitudeRef": "S", "GPSLongitude": "70,15W", "GPSLongitudeRef": "W"},
        {"GPSLatitude": "33/1 30/1 0/1", "GPSLatitudeRef": "S", "GPSLongitude": "70,15,0W"},
        {"GpsLatitude": "-33.5", "GpsLongitude": "-70.25"},
        {"GpsLatitude": "-33.5", "GpsLongtitude": "-70.25"},
    ],
)
def test_xmp_position_notations(tmp_path, xmp):
    record = write_and_read_image(tmp_path / "a.jpg", xmp=xmp)
    assert (record.lat, record.lon) == approx_position((-33.5, -70.25))


@pytest.mark.parametrize(
    ("image_name", "sidecar_name"),
    [
        ("a.jpg", "a.xmp"),
        ("a.JPG", "a.JPG.XMP"),
        ("a.jpg", "a.jpg.json"),
        ("a.jpg", "a.jpg.supplemental-met.json"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a-edited.jpg", "a.jpg.json"),
        ("b" * 47 + ".jpg", "b" * 46 + ".json"),
    ],
)
def test_sidecar_position_overrides_exif(tmp_path, image_name, sidecar_name):
    takeout = json.dumps({"geoData": {"latitude": LUND[0], "longitude": LUND[1]}}).encode()
    (tmp_path / sidecar_name).write_bytes(takeout if sidecar_name.endswith("json") else make_xmp(**LUND_XMP))
    record = write_and_read_image(tmp_path / image_name, (10, 20))
    assert (record.lat, record.lon) == approx_position(LUND)


def test_sidecars_without_position_or_of_other_images_keep_exif(tmp_path):
    (tmp_path / "a(1).xmp").write_bytes(make_xmp(Rating=5))
    (tmp_path / "a(1).json").write_text('{"geoData": {"latitude": 0.0, "longitude": 0.0}}')
    (tmp_path / "a.jpg.xmp").write_bytes(make_xmp(**LUND_XMP))
    assert write_and_read_image(tmp_path / "a(1).jpg", (10, 20)).lat == 10


def test_skip_reason_names_damaged_sidecar(tmp_path):
    (tmp_path / "a.xmp").write_bytes(make_xmp(**LUND_XMP)[:-5])
    assert "sidecar a.xmp cannot be read" in write_and_read_image(tmp_path / "a.jpg", (10, 20)).reason


def test_skip_reason_names_missing_hemisphere_tag(tmp_path):
    assert "no GPSLongitudeRef" in write_and_read_image(tmp_path / "a.jpg", (51.52, -0.1787), GPSLongitudeRef="").reason


@pytest.mark.parametrize(
    ("datum", "position", "expected_shift_m"),
    [("WGS-84  ", (35.68, 139.77), 0), ("TOKYO", (35.68, 139.77), 463), ("OSGB 36", (51.48, 0.001), 125)],
)
def test_map_datum_is_converted(tmp_path, datum, position, expected_shift_m):
    record = write_and_read_image(tmp_path / "a.jpg", position, GPSMapDatum=datum)
    assert compute_distance_m(record.lat, record.lon, *position) == pytest.approx(expected_shift_m, abs=5)


def test_skip_reason_names_unknown_map_datum(tmp_path):
    entry = write_and_read_image(tmp_path / "a.jpg", (31.2, 121.5), GPSMapDatum="GCJ-02")
    assert isinstance(entry, SkippedImage) and "'GCJ-02'" in entry.reason


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"GPSImgDirection": 90.0, "GPSImgDirectionRef": "T", "GPSTrack": 10.0}, 90),
        ({"GPSImgDirection": 90.0, "GPSImgDirectionRef": "M"}, 114.2),
        ({"xmp": {"GPSImgDirection": "350/1", "GPSImgDirectionRef": "M"}}, 14.2),
        ({"GPSTrack": 10.0}, 10),
        ({"GPSTrack": 10.0, "GPSTrackRef": "M"}, 34.2),
        ({"GPSTrack": 10.0, "GPSSpeed": 0.0}, None),
        ({"xmp": {"GimbalYawDegree": "-90.0", "FlightYawDegree": "+20.0"}}, 270),
        ({"xmp": {"GimbalYawDegree": "+0.00", "FlightYawDegree": "+20.0"}}, 20),
    ],
)
def test_heading_is_true_north(tmp_path, tags, expected):
    record = write_and_read_image(tmp_path / "a.jpg", (-43.532, 172.636), capture_time="2021:01:01 12:00:00", **tags)
    assert record.heading == pytest.approx(expected, abs=0.3)


def test_magnetic_heading_uses_position_from_table(tmp_path):
    write_and_read_image(
        tmp_path / "a.jpg", capture_time="2021:01:01 12:00:00", GPSImgDirection=90.0, GPSImgDirectionRef="M"
    )
    (tmp_path / "list.csv").write_text("file,lat,lon\na.jpg,-43.532,172.636\n")
    assert next(read_source(tmp_path / "list.csv")).heading == pytest.approx(114.2, abs=0.3)


@pytest.mark.parametrize("capture_time", [None, "2000:01:01 00:00:07"])
def test_gps_time_replaces_missing_or_unset_clock(tmp_path, capture_time):
    record = write_and_read_image(
        tmp_path / "a.jpg", LUND, capture_time=capture_time, GPSDateStamp="2024:05:17", GPSTimeStamp=(10, 0, 30)
    )
    assert record.date == datetime(2024, 5, 17, 10, 0, 30, tzinfo=UTC)
