import json
from datetime import datetime

import openpyxl
import pytest
from pyproj import Transformer

from core.common.errors import FileError
from core.geo.geodesy import compute_distance_m
from core.sources import table
from core.sources.dispatch import read_source
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import MissingOptionError, SourceConfig
from tests.support.synthetic_images import render_test_image

POSITIONS = [(51.441642, 5.469722), (51.442, 5.471), (51.4431, 5.4735)]
PLAIN_CSV = "file,lat,lon,heading\n" + "".join(
    f"{index}.jpg,{lat},{lon},{index}0.5\n" for index, (lat, lon) in enumerate(POSITIONS)
)


@pytest.fixture
def read_table(tmp_path):
    for index in range(3):
        render_test_image(0).save(tmp_path / f"{index}.jpg")

    def read_table(content, name="list.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_source(SourceConfig.from_location(tmp_path / name).with_options(**options)))

    return read_table


def project_positions(crs, positions=POSITIONS):
    transformer = Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    return [tuple(round(value, 2) for value in transformer.transform(lon, lat)) for lat, lon in positions]


def make_projected_csv(points):
    return "File,X,Y\n" + "".join(f"{index}.jpg,{x},{y}\n" for index, (x, y) in enumerate(points))


def compute_max_error_m(records, positions=POSITIONS):
    return max(
        compute_distance_m(record.lat, record.lon, *position)
        for record, position in zip(records, positions, strict=True)
    )


@pytest.mark.parametrize(
    "content",
    [
        PLAIN_CSV.replace(",", "\t"),
        PLAIN_CSV.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg"),
        "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
        "Survey of May, 2024\n\n" + PLAIN_CSV.replace("\n", "\n,,,\n\n"),
        PLAIN_CSV.replace("file,lat,lon,heading", "FileName, Latitude (°N) ,LONGITUDE,Bearing"),
        PLAIN_CSV + PLAIN_CSV,
    ],
)
def test_csv_dialects_give_same_records(read_table, content):
    expected = read_table(PLAIN_CSV)
    assert [(record.lat, record.lon) for record in expected] == POSITIONS and expected[2].heading == 20.5
    assert read_table(content) == expected


@pytest.mark.parametrize(("crs", "code"), [("EPSG:28992",) * 2, ("EPSG:32631",) * 2, ("UTM 31N", "EPSG:32631")])
def test_positions_agree_in_every_crs(read_table, crs, code):
    assert compute_max_error_m(read_table(make_projected_csv(project_positions(code)), crs=crs)) < 0.05


def test_rijksdriehoek_agrees_with_its_published_origin(read_table):
    assert (
        compute_max_error_m(read_table(make_projected_csv([(155000, 463000)]), crs="RD"), [(52.15517440, 5.38720621)])
        < 0.5
    )


def test_projected_coordinates_require_crs(read_table):
    with pytest.raises(MissingOptionError, match="coordinate system") as raised:
        read_table(make_projected_csv(project_positions("EPSG:28992")))
    assert raised.value.option == "crs"
    with pytest.raises(MissingOptionError, match="south or a northern band"):
        read_table(None, crs="UTM 54S")


def test_positions_are_continuous_across_zone_border_and_antimeridian(read_table):
    border = [(51.0, 5.9999), (51.0, 6.0001)]
    zones = ["EPSG:32631", "EPSG:32632"]
    rows = [
        f"{index}.jpg,{x},{y},{zones[index]}"
        for index in (0, 1)
        for x, y in project_positions(zones[index], [border[index]])
    ]
    assert compute_max_error_m(read_table("\n".join(["file,easting,northing,epsg", *rows])), border) < 0.05
    fiji = [(-16.8, 179.9999), (-16.8, -179.9999)]
    assert (
        compute_max_error_m(
            read_table(make_projected_csv(project_positions("EPSG:32760", fiji)), crs="EPSG:32760"), fiji
        )
        < 0.05
    )


def test_xlsx_and_geojson_manifests_are_read(read_table, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    sheet.append(["Drive 4"])
    sheet.append(["Photo", "Lat", "Lon", "Date", "Author"])
    for index, position in enumerate(POSITIONS):
        sheet.append([f"{index}.jpg", *position, datetime(2024, 5, 17), "Zoë"])
    workbook.save(tmp_path / "list.xlsx")
    records = read_table(None, "list.xlsx")
    assert compute_max_error_m(records) < 0.01 and (records[0].date, records[0].attribution) == (
        datetime(2024, 5, 17),
        "Zoë",
    )
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": point},
            "properties": {"image": f"{index}.jpg"},
        }
        for index, point in enumerate(project_positions("EPSG:28992"))
    ]
    document = {"type": "FeatureCollection", "features": features}
    with pytest.raises(MissingOptionError, match="coordinate system"):
        read_table(json.dumps(document), "list.geojson")
    crs_member = {"crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::28992"}}}
    assert compute_max_error_m(read_table(json.dumps(document | crs_member), "list.geojson")) < 0.05


def test_unknown_columns_require_mapping(read_table):
    with pytest.raises(MissingOptionError, match="'a', 'b', 'c'"):
        read_table(PLAIN_CSV.replace("file,lat,lon", "a,b,c"))
    assert compute_max_error_m(read_table(None, columns={"file": "a", "lat": "b", "lon": "c"})) < 0.01


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ("NaN,NaN", "no position"),
        ("inf,5", "not a coordinate"),
        ("0,0", "no fix"),
        ("139.7,35.6", "swapped"),
        ("51.4,", "missing"),
        ("51.4,5.4\n1.jpg,52.4,5.4", "two positions"),
    ],
)
def test_invalid_position_skips_only_its_row(read_table, cells, reason):
    valid_entry, invalid_entry = read_table(f"file,lat,lon\n0.jpg,51.4,5.4\n1.jpg,{cells}\n")
    assert (
        isinstance(valid_entry, ImageRecord)
        and isinstance(invalid_entry, SkippedImage)
        and reason in invalid_entry.reason
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file,lat,lon,date\n0.jpg,51.4,5.4,01/02/2024", "day or the month"),
        ("file,lat,lon,date\n0.jpg,51.4,5.4,17/05/24", "not a date"),
        ("file,lat,lon\n0.jpg,51,4,5,4", "more cells than the header"),
        (PLAIN_CSV.encode("utf-16"), "not UTF-8"),
        ("", "empty"),
    ],
)
def test_ambiguous_table_error_names_cause(read_table, content, cause):
    with pytest.raises(FileError, match=cause):
        read_table(content)


def test_table_over_limit_is_rejected_before_parsing(read_table, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(table.MAX_BYTES + 1)
    with pytest.raises(FileError, match="over the limit"):
        read_table(None, "huge.csv")
    with pytest.raises(FileError, match="more than 5,000,000 rows"):
        read_table("unclear" + "\n" * (table.MAX_ROWS + 1))
    with pytest.raises(FileError, match="million features"):
        read_table("[" * (table.MAX_GEOJSON_PARTS + 1), "list.geojson")


def test_month_first_dates_are_parsed(read_table):
    records = read_table("file,lat,lon,date\n0.jpg,51.4,5.4,5/6/24 9:00\n1.jpg,51.4,5.4,5/17/24 2:03 PM\n")
    assert [f"{record.date:%Y-%m-%d}" for record in records] == ["2024-05-06", "2024-05-17"]
