"""KML, KMZ, GeoPackage and Shapefile manifests."""

import sqlite3
import struct
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from random import Random

import numpy as np
import pytest
from pyogrio import raw
from pyproj import Transformer

from core.common.errors import FileError
from core.sources import gis, kml
from core.sources.record import ImageRecord
from core.sources.source import MissingOptionError
from tests.support.local_server import serve_http
from tests.support.synthetic_images import execute_sql

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # pyogrio warns about the test files that it writes.

POSITIONS = [(55.698167, 13.195389), (55.698242, 13.1952)]
POINT = "<Point><coordinates>13.195389,55.698167,0</coordinates></Point>"


def write_layer(path, crs="EPSG:3006", layer="photos", file_field="photo", files=("a.jpg", "b.jpg"), **options):
    transformer = Transformer.from_crs(4326, crs, always_xy=True)
    points = [struct.pack("<BIdd", 1, 1, *transformer.transform(lon, lat)) for lat, lon in POSITIONS[: len(files)]]
    # The attribute `lat` is stale, and the geometry overrides it.
    fields = {file_field: np.array(files, object), "direction": np.array([88, np.nan]), "lat": np.array([1, 2])}
    values = [array[: len(files)] for array in fields.values()]
    raw.write(
        path, np.array(points, object), values, list(fields), crs=crs, layer=layer, geometry_type="Point", **options
    )


def make_kml(body):
    return f'\n<?xml version="1.0"?><kml xmlns="http://earth.google.com/kml/2.1"><Document>{body}</Document></kml>'


def assert_positions(records, expected=POSITIONS):
    assert [(record.lat, record.lon) for record in records] == [pytest.approx(pair, abs=1e-7) for pair in expected]


@pytest.mark.parametrize("name", ["photos.gpkg", "photos.shp"])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3006", "EPSG:32633", "+proj=tmerc +lon_0=13 +datum=WGS84"])
def test_layer_is_read_in_its_declared_crs(read_manifest, tmp_path, name, crs):
    write_layer(tmp_path / name, crs)
    for path in list(tmp_path.glob("photos.*")):
        path.rename(path.with_name(f"día;1!{path.suffix.upper()}"))
    files = sorted(tmp_path.iterdir())
    records = read_manifest(name=f"día;1!{name[6:].upper()}", crs="EPSG:28992")
    assert_positions(records)
    assert [(record.image_path.name, record.heading) for record in records] == [("a.jpg", 88), ("b.jpg", None)]
    assert sorted(tmp_path.iterdir()) == files


def test_shapefile_without_its_other_files(read_manifest, tmp_path):
    write_layer(tmp_path / "photos.shp")
    (tmp_path / "photos.prj").unlink()
    with pytest.raises(MissingOptionError, match="coordinate system"):
        read_manifest(name="photos.shp")
    assert_positions(read_manifest(name="photos.shp", crs="EPSG:3006"))
    (tmp_path / "photos.dbf").unlink()
    with pytest.raises(FileError, match=r"photos\.dbf"):
        read_manifest(name="photos.shp")


def test_shapefile_encoding_and_mapped_attribute(read_manifest, tmp_path):
    (tmp_path / "a.jpg").rename(tmp_path / "Łódź.jpg")
    write_layer(tmp_path / "photos.shp", file_field="zdjecie", files=["Łódź.jpg"], encoding="cp1250")
    with pytest.raises(MissingOptionError, match="'zdjecie'"):
        read_manifest(name="photos.shp")
    assert_positions(read_manifest(name="photos.shp", columns={"file": "zdjecie"}), POSITIONS[:1])


def test_geopackage_layers_that_list_images_are_combined(read_manifest, tmp_path):
    write_layer(tmp_path / "project.gpkg", layer="stops", file_field="name", files=["Central", "Harbour"])
    write_layer(tmp_path / "project.gpkg", layer="day1", files=["a.jpg"])
    write_layer(tmp_path / "project.gpkg", "EPSG:32633", "day2", "image", ["b.jpg"])
    records = read_manifest(name="project.gpkg")
    assert [record.image_path.name for record in records] == ["a.jpg", "b.jpg"]
    assert_positions(records, POSITIONS[:1] * 2)


def test_geopackage_edits_in_write_ahead_log_are_read(read_manifest, tmp_path):
    write_layer(tmp_path / "open.gpkg", layer_options={"SPATIAL_INDEX": False})
    with closing(sqlite3.connect(tmp_path / "open.gpkg", isolation_level=None)) as editor:
        editor.execute("PRAGMA journal_mode = WAL")
        editor.execute("UPDATE photos SET direction = 12")
        assert [record.heading for record in read_manifest(name="open.gpkg")] == [12, 12]


def test_geopackage_view_is_not_evaluated(read_manifest, tmp_path):
    write_layer(tmp_path / "view.gpkg", layer_options={"SPATIAL_INDEX": False})
    execute_sql(tmp_path / "view.gpkg", "ALTER TABLE photos RENAME TO stored")
    execute_sql(tmp_path / "view.gpkg", "CREATE VIEW photos AS SELECT * FROM stored")
    with pytest.raises(FileError, match="'photos' is a view"):
        read_manifest(name="view.gpkg")


def test_kml_placemarks_in_folders_with_mixed_attributes(read_manifest):
    body = f"""<Schema id="s"><SimpleField name="author" type="string"/></Schema>
    <Folder><Placemark><name>a.jpg</name><TimeStamp><when>2024-05-17T10:00:00Z</when></TimeStamp>{POINT}
      <ExtendedData><Data name="bearing (gon)"><value>100</value></Data></ExtendedData></Placemark></Folder>
    <Folder><Placemark><name>Church</name><description><![CDATA[<img width=9 src='b.jpg'>]]></description>
      <ExtendedData><SchemaData schemaUrl="#s"><SimpleData name="author">Zoë</SimpleData></SchemaData></ExtendedData>
      <Point><coordinates> 13.1952, 55.698242 </coordinates></Point></Placemark></Folder>
    <Placemark><name>Route</name><LineString><coordinates>13,55 14,56</coordinates></LineString></Placemark>"""
    first, second, route = read_manifest(make_kml(body), "photos.kml")
    assert_positions([first, second])
    assert (first.image_path.name, first.heading, first.date) == ("a.jpg", 90, datetime(2024, 5, 17, 10, tzinfo=UTC))
    assert (second.image_path.name, second.attribution) == ("b.jpg", "Zoë")
    assert not isinstance(route, ImageRecord)


def test_kmz_photo_overlay_with_embedded_image(read_manifest, tmp_path):
    overlay = """<PhotoOverlay><Icon><href>files/my%20photo.jpg</href></Icon>
      <Camera><longitude>13.195389</longitude><latitude>55.698167</latitude><heading>-45</heading></Camera>
      <ViewVolume><leftFov>-30</leftFov><rightFov>30</rightFov></ViewVolume></PhotoOverlay>"""
    escaping = f"<Placemark><name>../outside.jpg</name>{POINT}</Placemark>"
    with zipfile.ZipFile(tmp_path / "tour.kmz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", make_kml(overlay + escaping))
        archive.write(tmp_path / "a.jpg", "files/my photo.jpg")
        archive.writestr("../outside.jpg", (tmp_path / "a.jpg").read_bytes())
    record, other = read_manifest(name="tour.kmz")
    assert_positions([record], POSITIONS[:1])
    assert (record.heading, record.fov, record.image_path.read_bytes()) == (315, 60, (tmp_path / "a.jpg").read_bytes())
    assert other.image_path.parent == record.image_path.parent
    (tmp_path / "tour.kmz").rename(tmp_path / "renamed.kmz")
    assert read_manifest(name="renamed.kmz")[0] == record


def test_limits_apply_to_unpacked_size_and_feature_count(read_manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(kml, "MAX_KML_BYTES", 1_000_000)
    with zipfile.ZipFile(tmp_path / "large.kmz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", make_kml(" " * 1_000_000))
    with pytest.raises(FileError, match="2 MB is over the limit of 1 MB"):
        read_manifest(name="large.kmz")
    monkeypatch.setattr(gis, "MAX_FEATURES", 1)
    write_layer(tmp_path / "photos.gpkg")
    with pytest.raises(FileError, match="more than 1 rows"):
        read_manifest(name="photos.gpkg")


@pytest.fixture
def local_server():
    """Yield the URL of a server on the loopback interface, and the list of paths that were requested from it."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with serve_http(Handler) as url:
        yield url, requests


def test_external_references_are_not_followed(read_manifest, tmp_path, local_server):
    url, requests = local_server
    link = f"<NetworkLink><Link><href>{url}/more.kml</href></Link></NetworkLink>"
    placemark = f"<Placemark><name>a.jpg</name><styleUrl>{url}/style.kml#s</styleUrl>{POINT}</Placemark>"
    assert_positions(read_manifest(make_kml(link + placemark), "photos.kml"), POSITIONS[:1])
    with pytest.raises(FileError, match="network links"):
        read_manifest(make_kml(link), "photos.kml")
    with pytest.raises(FileError, match="cannot be read as KML"):
        read_manifest(f'<!DOCTYPE kml [<!ENTITY e SYSTEM "{url}/entity">]><kml>&e;</kml>', "photos.kml")
    write_layer(tmp_path / "photos.shp")
    layer = f'<OGRVRTLayer name="a"><SrcDataSource>/vsicurl/{url}/a.csv</SrcDataSource></OGRVRTLayer>'
    for suffix in ("kml", "kmz", "gpkg", "shp"):
        with pytest.raises(FileError):
            read_manifest(f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>", f"photos.{suffix}")
    assert requests == []
    assert gis.pyogrio.list_drivers().keys() == gis.DRIVERS | {"MEM"}


@pytest.mark.parametrize("name", ["photos.gpkg", "photos.shp", "photos.dbf", "photos.prj", "photos.kml", "photos.kmz"])
def test_damaged_file_gives_entries_or_an_error_that_names_it(read_manifest, tmp_path, name):
    write_layer(tmp_path / "photos.gpkg")
    write_layer(tmp_path / "photos.shp")
    (tmp_path / "photos.kml").write_text(make_kml(f"<Placemark><name>a.jpg</name>{POINT}</Placemark>"))
    with zipfile.ZipFile(tmp_path / "photos.kmz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "photos.kml", "doc.kml")
    manifest_name = name.replace("dbf", "shp").replace("prj", "shp")
    original, random, error_count = (tmp_path / name).read_bytes(), Random(0), 0
    for trial in range(25):
        data = bytearray(original[: random.randrange(1, len(original))] if trial % 5 == 0 else original)
        for _ in range(1 + len(data) // 500):
            data[random.randrange(len(data))] = random.choice([0, 255, random.randrange(256)])
        (tmp_path / name).write_bytes(data)
        try:
            assert len(read_manifest(name=manifest_name)) <= 2
        except FileError as error:
            assert error.path == tmp_path / manifest_name and "/vsi" not in error.cause
            error_count += 1
    assert error_count > 0
