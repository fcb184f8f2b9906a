"""Every key and column that release 0.1.0 printed or exported is still there."""

import csv
import json
import shutil
from xml.etree import ElementTree

from PIL import Image
from PIL.ExifTags import GPS, IFD

RESULT_KEYS = {"photo", "lat", "lon", "heading", "radius_m", "verdict", "confidence", "reasons"}
RESULT_KEYS |= {"candidates", "shared_landmarks", "seconds"}
VERDICTS = {"confident", "uncertain", "not_found"}
EXPORT_HEADER = "photo,frame,lat,lon,heading,radius_m,verdict,confidence,decision,match,credit,reasons,note,error"
EXPORT_COLUMNS = EXPORT_HEADER.split(",")


def test_locate_json_keys(run_command, database_path, data_directory, tmp_path):
    queries = (data_directory / "accepted.jpg", tmp_path / "absent.jpg", data_directory / "walk.mp4")
    command = ("locate", database_path, *queries, "--json", "--truth", "48.5,9.5")
    result, failure, *frames = run_command(*command, exit_code=1).parse_json_lines()
    assert result.keys() >= RESULT_KEYS
    assert result["verdict"] in VERDICTS
    assert 0 <= result["confidence"] <= 1
    assert result["candidates"][0].keys() >= {"image", "lat", "lon", "heading", "score", "inliers"}
    assert result["truth"].keys() >= {"position", "error_m", "rank", "signature_rank", "nearest_m"}
    assert result["truth"]["position"] == [48.5, 9.5]
    assert failure.keys() >= {"photo", "error"}
    assert [frame["frame"] for frame in frames] == [0, 1]


def test_export_columns(run_command, database_path, data_directory, home_directory, tmp_path):
    shutil.copyfile(data_directory / "casebook.sqlite", home_directory / "data" / "casebook.sqlite")
    exports = [f"--export={tmp_path / 'out'}.{suffix}" for suffix in ("csv", "geojson", "kml", "gpx")]
    outputs = (*exports, "--report", tmp_path / "out.html", "--geotag", tmp_path / "tagged")
    run_command("locate", database_path, data_directory / "accepted.jpg", *outputs)

    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert list(row)[: len(EXPORT_COLUMNS)] == EXPORT_COLUMNS
    lat, lon = float(row["lat"]), float(row["lon"])
    (feature,) = json.loads((tmp_path / "out.geojson").read_bytes())["features"]
    assert feature["properties"].keys() >= set(EXPORT_COLUMNS)
    assert feature["geometry"] == {"type": "Point", "coordinates": [lon, lat]}
    (placemark,) = ElementTree.parse(tmp_path / "out.kml").findall(".//{http://www.opengis.net/kml/2.2}Placemark")
    assert {data.get("name") for data in placemark.findall(".//{*}Data")} >= {key for key in row if row[key]}
    assert placemark.findtext(".//{*}coordinates") == f"{lon:.7f},{lat:.7f}"
    (waypoint,) = ElementTree.parse(tmp_path / "out.gpx").findall("{http://www.topografix.com/GPX/1/1}wpt")
    assert (float(waypoint.get("lat")), float(waypoint.get("lon"))) == (lat, lon)
    assert (waypoint.findtext("{*}name"), waypoint.findtext("{*}type")) == ("accepted.jpg", "accepted")
    assert row["note"] in waypoint.findtext("{*}desc")
    assert row["note"] in (tmp_path / "out.html").read_text("utf-8")
    with Image.open(tmp_path / "tagged" / "accepted (geotagged).jpg") as image:
        assert image.getexif().get_ifd(IFD.GPSInfo).keys() >= {GPS.GPSLatitude, GPS.GPSLongitude, GPS.GPSImgDirection}


def test_evaluate_recall_json_keys(run_command, database_path, data_directory):
    (result,) = run_command("evaluate", database_path, data_directory / "queries.csv", "--json").parse_json_lines()
    assert result.items() >= {"protocol": "pittsburgh", "queries": 4, "skipped": 0, "radius_m": 25}.items()
    assert result.keys() >= {"median_error_m", "median_seconds"}
    for key in ("recall", "recall_interval", "signature_recall"):
        assert result[key].keys() >= {"1", "5", "10", "15", "20"}
    low, high = result["recall_interval"]["20"]
    assert low < result["recall"]["20"] == 100 <= round(high)
    assert all(result["verdicts"][verdict].keys() >= {"queries", "right"} for verdict in VERDICTS)
    causes = {"no coverage", "near miss", "shared landmark", "missed by the search", "lost in re-ranking"}
    assert result["failures"].keys() >= causes


def test_evaluate_instance_json_keys(run_command, database_path, data_directory, tmp_path):
    image_directory, gallery_path = tmp_path / "ukbench", tmp_path / "gallery.sightline"
    image_directory.mkdir()
    for index, path in enumerate(sorted(data_directory.glob("*ed.jpg"))):
        shutil.copyfile(path, image_directory / f"ukbench{index:05}.jpg")
    run_command("copy-model", database_path, gallery_path, "--no-positions")
    run_command("build", gallery_path, image_directory)
    (result,) = run_command("evaluate", gallery_path, image_directory, "--json").parse_json_lines()
    assert (result["protocol"], result["queries"]) == ("ukb", 4)
    for stage in ("signature", "verified"):
        assert result[stage]["UKB score"].items() >= {"value": 4, "low": 4, "high": 4}.items()


def test_calibrate_json_keys(run_command, database_path, data_directory, tmp_path):
    header, *rows = (data_directory / "queries.csv").read_text().splitlines()
    query_rows = [f"{index}-{rows[index % len(rows)]}" for index in range(30)]
    for row in query_rows:
        name = row.split(",")[0]
        shutil.copyfile(data_directory / name.partition("-")[2], tmp_path / name)
    (tmp_path / "queries.csv").write_text("\n".join([header, *query_rows]))
    (result,) = run_command("calibrate", database_path, tmp_path / "queries.csv", "--json").parse_json_lines()
    for scenario in ("covered", "references within 50 m removed", "small database"):
        assert result[scenario].keys() >= {"queries", "confident", "within_25_m", "within_100_m", "not_found"}
    assert result["covered"]["queries"] == 30
