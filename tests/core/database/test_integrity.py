"""A damaged row is detected, reported and excluded, and queries still succeed."""

import shutil

import pytest

from core.common.progress import run_task
from core.database.integrity import DamagedViewsError
from core.database.reader import DatabaseReader
from core.localization.localizer import load_localizer
from core.localization.navigation import verify_row
from tests.support.synthetic_images import dump_database, execute_sql

VIEW_ID = "(SELECT views.id FROM views JOIN images ON images.id = image_id WHERE path LIKE '%02.jpg')"
ROW_CONDITIONS = {
    "details": f"view_id = {VIEW_ID}",
    "signatures": f"view_id = {VIEW_ID}",
    "views": f"id = {VIEW_ID}",
    "images": "path LIKE '%02.jpg'",
}


def overwrite_array_data(blob):
    header_end = 8 + int.from_bytes(blob[:8], "little")
    return blob[:header_end].ljust(len(blob), b"\xff")


def flip_last_bit(blob):
    return blob[:-1] + bytes([blob[-1] ^ 1])


def damage_column(database, table, column, transform):
    """Replace one value of 02.jpg by `transform(value)`, or delete the row if `transform` is None."""
    condition = ROW_CONDITIONS[table]
    if transform is None:
        execute_sql(database, f"DELETE FROM {table} WHERE {condition}")
    else:
        ((value,),) = execute_sql(database, f"SELECT {column} FROM {table} WHERE {condition}")
        execute_sql(database, f"UPDATE {table} SET {column} = ? WHERE {condition}", transform(value))


MALFORMED_VALUES = [
    ("details", "features", overwrite_array_data, "local features"),
    ("details", "features", lambda blob: b"\xff" * len(blob), "local features"),
    ("details", "features", lambda blob: blob.replace(b"points", b"paints"), "local features"),
    ("details", "features", None, "local features"),
    ("signatures", "signature", lambda blob: b"\xff" * len(blob), "global descriptor"),
    ("signatures", "signature", lambda blob: blob[:-8], "global descriptor"),
    ("signatures", "signature", None, "global descriptor"),
    ("views", "yaw", lambda _: b"\xff" * 8, "view angles"),
    ("images", "lat", lambda _: 512.0, "other metadata"),
    ("images", "lon", lambda _: "west", "other metadata"),
    ("images", "date", lambda _: b"\xff" * 8, "other metadata"),
]
FLIPPED_BITS = [
    ("details", "features", flip_last_bit, "local features"),
    ("signatures", "signature", flip_last_bit, "global descriptor"),
]


@pytest.fixture
def image_directory(shared_small_database):
    return shared_small_database.with_name("photos")


def localize_image(database, query_path, device_config):
    return run_task(run_task(load_localizer(database, device_config)).localize_image(query_path))


def get_scores(result):
    return [(candidate.reference.image_path, candidate.score) for candidate in result.candidates]


@pytest.fixture(scope="module")
def expected_scores(shared_small_database, device_config, tmp_path_factory):
    """The scores for 02.jpg in a database from which its view was deleted."""
    database = shutil.copy(shared_small_database, tmp_path_factory.mktemp("without") / "without.sightline")
    execute_sql(database, f"DELETE FROM views WHERE id = {VIEW_ID}")
    return get_scores(localize_image(database, shared_small_database.with_name("photos") / "02.jpg", device_config))


@pytest.mark.parametrize(
    ("has_checksums", "table", "column", "transform", "part"),
    [(False, *case) for case in MALFORMED_VALUES] + [(True, *case) for case in FLIPPED_BITS],
)
def test_damaged_view_is_reported_and_excluded(
    small_database, image_directory, device_config, expected_scores, has_checksums, table, column, transform, part
):
    if not has_checksums:
        execute_sql(small_database, "DROP TABLE checksums")
    damage_column(small_database, table, column, transform)
    result = localize_image(small_database, image_directory / "02.jpg", device_config)
    assert len(result.candidates) == 5 and get_scores(result) == expected_scores
    assert f"{part} of {image_directory / '02.jpg'}" in result.reasons[-1]


@pytest.mark.parametrize("transform", [flip_last_bit, lambda _: 7])
def test_damaged_thumbnail_is_reported_and_its_match_is_kept(small_database, image_directory, device_config, transform):
    damage_column(small_database, "details", "preview", transform)
    result = localize_image(small_database, image_directory / "02.jpg", device_config)
    assert result.candidates[0].reference.image_path == str(image_directory / "02.jpg")
    assert f"thumbnail of {image_directory / '02.jpg'}" in result.reasons[-1]


def test_intact_database_without_checksums_has_no_warning(small_database, image_directory, device_config):
    execute_sql(small_database, "DROP TABLE checksums")
    result = localize_image(small_database, image_directory / "02.jpg", device_config)
    assert len(result.candidates) == 6 and not any("Damaged" in reason for reason in result.reasons)


def test_json_output_survives_damaged_features(small_database, image_directory, run_sightline):
    damage_column(small_database, "details", "features", overwrite_array_data)
    output = run_sightline("locate", small_database, image_directory / "03.jpg", "--json")
    assert output.exit_code == 0 and output.json[0]["candidates"][0]["image"] == str(image_directory / "03.jpg")
    assert "02.jpg" in output.json[0]["reasons"][-1]


def test_verify_row_reports_damaged_view(small_database, image_directory, device_config):
    damage_column(small_database, "details", "features", overwrite_array_data)
    localizer = run_task(load_localizer(small_database, device_config))
    result = run_task(localizer.localize_image(image_directory / "03.jpg"))
    ((view_id,),) = execute_sql(small_database, f"SELECT {VIEW_ID}")
    with pytest.raises(DamagedViewsError, match=r"02\.jpg"):
        verify_row(localizer, result, localizer.view_table.view_ids.tolist().index(view_id), 0)


def test_listing_gives_no_position_for_damaged_longitude(small_database):
    damage_column(small_database, "images", "lon", lambda _: "west")
    assert [
        row["lon"] for row in DatabaseReader(small_database).iterate_images() if row["image"].endswith("02.jpg")
    ] == [None]


@pytest.mark.parametrize(
    ("table", "column", "transform"),
    [
        ("details", "features", flip_last_bit),
        ("details", "preview", flip_last_bit),
        ("signatures", "signature", None),
        ("views", "yaw", lambda _: "north"),
        ("images", "date", lambda _: b"\xff" * 8),
    ],
)
def test_build_repairs_damaged_image(small_database, shared_small_database, run_sightline, table, column, transform):
    damage_column(small_database, table, column, transform)
    output = run_sightline("build", small_database)
    assert output.exit_code == 0 and "02.jpg" in output.stderr
    assert dump_database(small_database) == dump_database(shared_small_database)


def test_build_keeps_damaged_image_whose_original_is_missing(small_database, run_sightline):
    execute_sql(small_database, "UPDATE images SET path = '/missing/02.jpg' WHERE path LIKE '%02.jpg'")
    damage_column(small_database, "details", "preview", flip_last_bit)
    expected = dump_database(small_database)
    output = run_sightline("build", small_database)
    assert output.exit_code == 1 and "thumbnail of /missing/02.jpg" in output.stderr
    assert dump_database(small_database) == expected
