import csv
import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from core.common.errors import FileError
from core.export.formats import export_records
from core.export.geotag import find_unused_path, write_geotagged_copy
from core.export.record import ExportRecord
from core.imaging.decode import read_image
from core.localization.result import Verdict
from core.sources.exif import read_metadata

CONFIDENT_RECORD = ExportRecord(Path("a.jpg"), None, -33.8568, 151.2153, 271.5, 14.0, Verdict.CONFIDENT, 0.97)
NOT_FOUND_RECORD = ExportRecord(Path("b.jpg"), verdict=Verdict.NOT_FOUND)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@given(st.text(min_size=1) | st.sampled_from(["=cmd()", "<script>x</script>", "]]>&\x00", " @SUM(1)"]))
def test_note_is_escaped_in_every_format(output_directory, note):
    for suffix in ("csv", "geojson", "kml", "gpx"):
        export_records(output_directory / f"out.{suffix}", [replace(CONFIDENT_RECORD, note=note), NOT_FOUND_RECORD])
    with (output_directory / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        first_row, second_row = csv.DictReader(file)
    assert first_row["note"] in (note, f"'{note}")
    assert not first_row["note"].lstrip().startswith(("=", "+", "-", "@"))
    assert (float(first_row["lat"]), second_row["lat"], second_row["verdict"]) == (
        CONFIDENT_RECORD.lat,
        "",
        "not_found",
    )
    features = json.loads((output_directory / "out.geojson").read_bytes())["features"]
    assert [feature["geometry"] for feature in features] == [
        {"type": "Point", "coordinates": [CONFIDENT_RECORD.lon, CONFIDENT_RECORD.lat]},
        None,
    ]
    assert features[0]["properties"]["note"] == note
    (placemark,) = ElementTree.parse(output_directory / "out.kml").findall(".//{*}Placemark")
    assert placemark.findtext(".//{*}coordinates") == "151.2153000,-33.8568000"
    assert "<" not in placemark.findtext("{*}description")
    (point,) = ElementTree.parse(output_directory / "out.gpx").findall("{*}wpt")
    assert (float(point.get("lat")), float(point.get("lon"))) == (CONFIDENT_RECORD.lat, CONFIDENT_RECORD.lon)


@given(st.floats(-89, 89).filter(lambda lat: abs(lat) > 0.01), st.floats(-180, 180))
def test_geotag_round_trips_position_and_heading(output_directory, lat, lon):
    Image.new("RGB", (32, 32)).save(output_directory / "plain.jpg")
    write_geotagged_copy(
        output_directory / "tagged.jpg",
        replace(CONFIDENT_RECORD, query_path=output_directory / "plain.jpg", lat=lat, lon=lon),
    )
    record = read_metadata(output_directory / "tagged.jpg")
    assert (record.lat, record.lon, record.heading) == pytest.approx((lat, lon, 271.5), abs=1e-6)


def test_geotagged_copy_keeps_pixels_and_replaces_position(shared_data, tmp_path):
    files = [*(shared_data / "formats" / "photos").iterdir(), *sorted(shared_data.glob("formats/orientation/*"))[5:6]]
    for file in files:
        export_record = replace(CONFIDENT_RECORD, query_path=file)
        write_geotagged_copy(copy_path := find_unused_path(tmp_path, export_record), export_record)
        record = read_metadata(copy_path)
        assert (record.lat, record.lon) == pytest.approx((CONFIDENT_RECORD.lat, CONFIDENT_RECORD.lon)), file
        assert b"GPSLatitude=" not in copy_path.read_bytes()
        difference = np.abs(np.asarray(read_image(copy_path), np.int16) - read_image(file)).mean()
        assert difference == 0 if file.suffix.lower() == ".jpg" else difference < 6, file


def test_geotagged_copy_never_replaces_original(tmp_path):
    Image.new("RGB", (32, 32)).save(query_path := tmp_path / "photo.jpg")
    (tmp_path / "link.jpg").symlink_to(query_path)
    expected_content = query_path.read_bytes()
    for target in (query_path, tmp_path / "link.jpg"):
        with pytest.raises(FileError, match="original"):
            write_geotagged_copy(target, replace(CONFIDENT_RECORD, query_path=query_path))
    assert query_path.read_bytes() == expected_content
