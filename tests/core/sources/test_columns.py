"""Hemispheres, units and notations in a manifest's columns."""

import math
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Transformer

from core.geo.coordinates import parse_position
from core.sources.declination import compute_declination
from core.sources.dispatch import read_source
from core.sources.record import SkippedImage
from core.sources.source import MissingOptionError, SourceConfig
from tests.support.synthetic_images import make_exif, render_test_image

SANTIAGO = pytest.approx((-33.45, -70.675), abs=1e-6)
LUND = (55.698167, 13.195389)
LONDON = (51.52, -0.1787)
LUND_UTM = Transformer.from_crs(4326, 32633, always_xy=True).transform(*LUND[::-1])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("GPSLatitudeRef,GPSLatitude,GPSLongitudeRef,GPSLongitude", "South,33.45,West,70.675"),
        ("GPSLatitude,GPSLongitude,GPSLatitudeRef,GPSLongitudeRef", "-33.45,-70.675,S,W"),
        (
            "EXIF:GPSLatitude,EXIF:GPSLongitude,Composite:GPSLatitude,Composite:GPSLongitude",
            "33.45,70.675,-33.45,-70.675",
        ),
        ("EXIF:GPSLatitude,EXIF:GPSLongitude,Composite:GPSPosition", "33.45,70.675,-33.45 -70.675"),
        ("lat,N/S,lon,E/W", "33.45,S,70.675,W"),
        ("lat,side,lon,direction", "33.45,s,70.675,w"),
        ("lat,lon,hemisphere", "33.45,70.675,SW"),
        ("lat,lon", "33.45° South,70.675° West"),
        ("lat,lon", "70.675 W,33.45 S"),
        ("Latitude (°S),Longitude (°W)", "33.45,70.675"),
        ("Latitude (°S),Longitude (°W)", "33.45 S,70.675 W"),
        ("Latitude South,West Longitude", "33.45,70.675"),
        ("lat_S,lon_W", "33.45,70.675"),
        ("Latitude (°N/S),Longitude (west negative)", "-33.45,-70.675"),
        ("Latitude (-S),Longitude (+E -W)", "-33.45,-70.675"),
        ("Latitude (d m s),Longitude (d m s)", "-33 27 0,-70 40 30"),
        ("lat_deg,lat_min,lat_sec,lon_deg,lon_min,lon_sec", "-33,27,0,-70,40,30"),
        ("LatD,LatM,LatRef,LonD,LonM,LonRef", "33,27,S,70,40.5,W"),
        ("lat_min,lat,lon_min,lon", "-34,-33.45,-71,-70.675"),
        ("lat (rad),lon_rad", f"{math.radians(-33.45)},{math.radians(-70.675)}"),
        ("latitudeE7,longitudeE7", "-334500000,-706750000"),
        ("GPSPosition", '"33 deg 27\' 0.00"" S, 70 deg 40\' 30.00"" W"'),
        ("coordinates", '"-33.45, -70.675"'),
        ("lon_lat", "-70.675 -33.45"),
        ("geometry", "POINT Z (-70.675 -33.45 520)"),
        ("wkt_geom", "MultiPoint ((-70.675 -33.45))"),
        ("geom", "SRID=4326;POINT(-70.675 -33.45)"),
    ],
)
def test_position_in_southern_and_western_hemispheres(read_manifest, header, row):
    (record,) = read_manifest(f"file,{header}\na.jpg,{row}\n")
    assert ((record.lat, record.lon), record.heading) == (SANTIAGO, None)


def test_west_positive_longitudes_cross_the_prime_meridian(read_manifest):
    records = read_manifest("file,lat,lon (°W)\na.jpg,51.5,0.01\nb.jpg,51.5,-0.01\n")
    assert [record.lon for record in records] == [-0.01, 0.01]


def test_units_in_second_header_row(read_manifest):
    content = "file,lat,lon,course\n-,°S,deg W,[rad]\na.jpg,33.45,70.675,3.14159265\n"
    (record,) = read_manifest(content, columns={"heading": "course"})
    assert ((record.lat, record.lon), record.heading) == (SANTIAGO, pytest.approx(180))


@pytest.mark.parametrize("cells", ["-70.675,E", "70.675 E,W", "70.675,O"])
def test_contradictory_hemisphere_skips_row(read_manifest, cells):
    (entry,) = read_manifest(f"file,lat,lon,lon_ref\na.jpg,33,{cells}\n")
    assert isinstance(entry, SkippedImage) and f"({cells[-1]})' is not a coordinate" in entry.reason


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file,lat,Longitude (°W)\na.jpg,45,-93.2", "may mean either side"),
        ("file,GPS:GPSLatitude,GPS:GPSLongitude\na.jpg,45,93.2", "no hemisphere"),
        ('file,GPSLatitude,GPSLongitude\na.jpg,"45 deg 0\' 0.00""","93 deg 2\' 0.00"""', "no hemisphere"),
        ("file,lat,lon,yaw\na.jpg,45,9,1.5708\nb.jpg,45,9,-3.1416", "radians or degrees"),
        ("file,lat,lon,direction\na.jpg,45,9,Nordost", "line 2: 'Nordost' in column 'direction' is not an angle"),
        ("file,location\na.jpg,Main Street", "which column holds the position"),
        ("name,opname,lat,lon\nChurch,a.jpg,45,9", "which column holds the picture's file"),
        ("a.jpg,45,9\nb.jpg,45,9", "'column 1', 'column 2'"),
        ("a.jpg 1.5 -20.25 3\nb.jpg 7.5 -10.25 3", "coordinate system"),
    ],
)
def test_ambiguous_column_raises_missing_option_error(read_manifest, content, cause):
    with pytest.raises(MissingOptionError, match=cause):
        read_manifest(content)


def test_table_without_header_keeps_its_first_row(read_manifest):
    columns = {"file": "column 1", "lat": "column 2", "lon": "column 3"}
    assert [record.lat for record in read_manifest("a.jpg,45,9\nb.jpg,46,9", columns=columns)] == [45, 46]


@pytest.mark.parametrize(
    ("header", "value", "expected"),
    [
        ("heading (rad)", "1.5708", 90),
        ("yaw_rad", "-1.5708", 270),
        ("headingRadians", "3.14159", 180),
        ("azimuth [gon]", "100", 90),
        ("bearing (mils)", "4800", 270),
        ("True heading", "12", 12),
        ("heading (deg)", "1.5708", 1.57),
        ("yaw (ENU, rad)", "1.5708", 0),
        ("heading (rad)", "45°", 45),
    ],
)
def test_heading_unit_in_header(read_manifest, header, value, expected):
    (record,) = read_manifest(f"file;lat;lon;{header}\na.jpg;45;9;{value}\n")
    assert math.remainder(record.heading - expected, 360) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("header", "cells", "is_magnetic"),
    [
        ("heading (magnetic)", "100", True),
        ("Mag bearing", "100", True),
        ("Heading (°M)", "100", True),
        ("heading", "100°M", True),
        ("GPSImgDirection,GPSImgDirectionRef", "100,Magnetic North", True),
        ("GPSImgDirection,GPSImgDirectionRef", "100,True North", False),
        ("heading", "100 T", False),
        ("magnetic_heading,true_heading", "84,100", False),
    ],
)
def test_magnetic_heading_is_corrected_for_image_date(read_manifest, tmp_path, header, cells, is_magnetic):
    render_test_image(0).save(tmp_path / "a.jpg", exif=make_exif(heading=5, capture_time="2012:05:17 10:00:00"))
    (record,) = read_manifest(f"file,lat,lon,{header}\na.jpg,47.6,-122.3,{cells}\n")
    declination = compute_declination(47.6, -122.3, datetime(2012, 5, 17))
    assert 16 < declination < 17.5
    assert record.heading == pytest.approx(100 + declination * is_magnetic)


@pytest.mark.parametrize(
    ("header", "value", "expected"),
    [
        ("fov", "90", 90),
        ("HFOV (rad)", "1.0472", 60),
        ("Field of view", "72°", 72),
        ("fov", "0", None),
        ("fov (vertical)", "50", None),
    ],
)
def test_field_of_view_column(read_manifest, header, value, expected):
    (record,) = read_manifest(f"file,lat,lon,{header}\na.jpg,45,9,{value}\n")
    assert record.fov == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("unit", "metres"), [("m", 1), ("km", 1000), ("ft", 0.3048), ("US survey ft", 1200 / 3937)])
def test_grid_unit_in_header(read_manifest, unit, metres):
    x, y = (value / metres for value in LUND_UTM)
    (record,) = read_manifest(f"file,Easting ({unit}),Northing ({unit})\na.jpg,{x},{y}\n", crs="EPSG:32633")
    assert (record.lat, record.lon) == pytest.approx(LUND, abs=1e-7)


def test_map_datum_column(read_manifest):
    tokyo, wgs84 = read_manifest("file,lat,lon,GPSMapDatum\na.jpg,35.68,139.77,TOKYO\nb.jpg,35.68,139.77,WGS-84\n")
    assert (tokyo.lat, tokyo.lon) == pytest.approx((35.6832, 139.7668), abs=2e-4)
    assert (wgs84.lat, wgs84.lon) == (35.68, 139.77)


@pytest.mark.parametrize(
    ("content", "heading"),
    [
        ("EPSG:4326\na.jpg {lon} {lat} 40 90 0 0", 90),
        ("WGS84 UTM 33N\na.jpg {x} {y} 40 0 0 0 2 5 label", None),
        ("+proj=utm +zone=33 +datum=WGS84 +units=m\n\na.jpg\t{x}\t{y}", None),
        ("a.jpg {lat} {lon} 40", None),
        ("# From the receiver\na.jpg\t{lat}\t{lon}\t40", None),
        ("image  lon  lat  heading\na.jpg  {lon}  {lat}  7", 7),
        ("#Label,X/Longitude,Y/Latitude,Z/Altitude,Yaw\na.jpg,{lon},{lat},40,-92\n#Total error,,,,", 268),
        ("# CoordinateSystem: {wkt}\n#Label\tX/Easting\tY/Northing\tZ/Altitude\na\t{x}\t{y}\t40", None),
        ("# Cameras (1)\n# PhotoID, X, Y, Z, Omega, Phi, Kappa\na.jpg\t{lon}\t{lat}\t40\t1\t2\t3", None),
        ("WKT,photo\nSRID=32633;POINT ({x} {y}),a.jpg", None),
    ],
)
def test_photogrammetry_lists(read_manifest, content, heading):
    wkt = CRS(32633).to_wkt("WKT1_GDAL")
    (record,) = read_manifest(
        content.format(lat=LUND[0], lon=LUND[1], x=LUND_UTM[0], y=LUND_UTM[1], wkt=wkt), "geo.txt"
    )
    assert (record.image_path.name, record.heading) == ("a.jpg", heading)
    assert (record.lat, record.lon) == pytest.approx(LUND, abs=1e-7)


def test_odm_zone_letter_is_a_hemisphere(read_manifest, tmp_path):
    (tmp_path / "a.jpg").rename(tmp_path / "DJI 1.jpg")
    x, y = Transformer.from_crs(4326, 32719, always_xy=True).transform(-70.675, -33.45)
    (record,) = read_manifest(f"WGS84 UTM 19S\nDJI 1.jpg {x} {y}\n", "geo.txt")
    assert (record.lat, record.lon) == SANTIAGO


@given(st.floats(-89, 89), st.floats(-179, 179), st.sampled_from([", ", " ", "; "]), st.booleans(), st.booleans())
def test_parse_position_with_hemisphere_letters(lat, lon, separator, has_prefix, is_reversed):
    pairs = [("NS"[lat < 0], f"{abs(lat):.7f}°"), ("EW"[lon < 0], f"{abs(lon):.7f}°")]
    parts = [" ".join(pair if has_prefix else pair[::-1]) for pair in pairs]
    assert parse_position(separator.join(parts[::-1] if is_reversed else parts)) == pytest.approx((lat, lon), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "position", "heading"),
    [
        ("exiftool-csv/gps-all.csv", LONDON, 88),
        ("exiftool-csv/grouped.csv", LONDON, 88),
        ("exiftool-csv/position.csv", LONDON, 88),
        ("column-units/west.csv", LONDON, None),
        ("column-units/radians.csv", LUND, 90),
        ("column-units/compass-words.csv", LUND, 0),
        ("qgis-import/qgis.csv", LUND, 88),
        ("gis-formats/p.kmz", LUND, None),
        ("gis-formats/wkt.csv", LUND, None),
        ("gis-formats/geo.txt", LUND, 90),
        ("gis-formats/colmap.txt", LUND, None),
        ("gis-formats/metashape.txt", LUND, 88),
    ],
)
def test_exports_of_other_programs(shared_data, name, position, heading):
    record = next(read_source(SourceConfig.from_location(shared_data / "cases" / name)))
    assert (record.image_path.name, record.heading) == ("a.jpg", pytest.approx(heading, abs=0.001))
    assert (record.lat, record.lon) == pytest.approx(position, abs=1e-7)
