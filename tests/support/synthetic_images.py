"""Small geotagged images of the synthetic town, and helpers that build and inspect databases of them."""

import sqlite3
from contextlib import closing
from functools import cache

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from core.common.progress import run_task
from core.demo.render import render_image
from core.demo.scene import get_street_pose

FAST_SETTINGS = {"patches": 100, "words": 8}
FAST_FLAGS = ("--set", "patches=100", "--set", "words=8")


def get_pose(index):
    return get_street_pose(index % 5, 70 + 14 * (index // 5 % 8), 2.5, 180 * (index // 40))


@cache
def render_test_image(index):
    return render_image(get_pose(index), size=(200, 150))


def make_exif(lat=None, lon=None, heading=None, capture_time=None, utc_offset=None, artist=None):
    tags = Image.Exif()
    gps, exif_tags = tags.get_ifd(IFD.GPSInfo), tags.get_ifd(IFD.Exif)
    if lat is not None:
        gps[GPS.GPSLatitudeRef], gps[GPS.GPSLatitude] = "NS"[lat < 0], _to_sexagesimal(lat)
        gps[GPS.GPSLongitudeRef], gps[GPS.GPSLongitude] = "EW"[lon < 0], _to_sexagesimal(lon)
    if heading is not None:
        gps[GPS.GPSImgDirection] = float(heading)
    if capture_time:
        exif_tags[Base.DateTimeOriginal] = capture_time
    if utc_offset:
        exif_tags[Base.OffsetTimeOriginal] = utc_offset
    if artist:
        tags[Base.Artist] = artist
    return tags


def make_gpano_xmp(**tags):
    attributes = " ".join(f'GPano:{name}="{value}"' for name, value in tags.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" {attributes}>'
        "<GPano:ProjectionType>equirectangular</GPano:ProjectionType></rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def _to_sexagesimal(degrees):
    minutes, seconds = divmod(abs(degrees) * 3600, 60)
    return float(minutes // 60), float(minutes % 60), round(seconds, 5)


def write_images(directory, indexes):
    """Write 00.jpg and so on for `indexes` into `directory`, with the ground-truth position and heading in EXIF."""
    directory.mkdir(parents=True, exist_ok=True)
    for index in indexes:
        tags = make_exif(*map(float, get_pose(index).position), get_pose(index).heading)
        render_test_image(index).save(directory / f"{index:02}.jpg", exif=tags, quality=90)
    return directory


def build_fast_database(path, sources, device_config, **options):
    from core.indexing.build import build_database

    return run_task(build_database(path, sources, device_config, None, FAST_SETTINGS, **options))


def execute_sql(path, sql, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(sql, values).fetchall()


def dump_database(path):
    """Return the contents of the database at `path`, except for row ids."""
    assert execute_sql(path, "PRAGMA integrity_check") == [("ok",)]
    images_sql = """
        SELECT path, frame, status, reason, lat, lon, heading, date, credit, yaw, pitch, signature, features, preview
        FROM images LEFT JOIN views ON image_id = images.id
        LEFT JOIN signatures ON signatures.view_id = views.id LEFT JOIN details ON details.view_id = views.id
        ORDER BY path, frame, pitch, yaw"""
    return (
        execute_sql(path, images_sql),
        execute_sql(path, "SELECT arrays FROM model"),
        execute_sql(path, "SELECT * FROM meta ORDER BY 1"),
    )
