"""A format-1 database that release 0.1.0 wrote opens with everything that it holds."""

import json
import math
import shutil
from pathlib import Path

MANIFEST_HEADER = "Shot,North,East,Course,Taken,Author\n"


def select_keys(row, expected):
    return {key: row[key] for key in expected}


def test_fixtures_are_format_1_without_machine_paths(data_directory, execute_sql):
    database_path = data_directory / "town.sightline"
    assert execute_sql(database_path, "PRAGMA user_version") == [{"user_version": 1}]
    assert all(row["path"].startswith("/survey/") for row in execute_sql(database_path, "SELECT path FROM images"))
    for path in (database_path, data_directory / "casebook.sqlite"):
        assert not any(prefix in path.read_bytes() for prefix in (b"/tmp/", b"/home/", b"/root/", b"/Users/"))


def test_info_reports_every_count(run_command, database_path):
    expected = {"method": "dino", "images": 14, "views": 14, "skipped": 1, "pending": 0}
    expected |= {"complete": True, "positions": True, "outgrown": False}
    (info,) = run_command("info", database_path, "--json").parse_json_lines()
    assert select_keys(info, expected) == expected


def test_list_reports_every_image_and_video_frame(run_command, database_path, data_directory, execute_sql):
    statement = "SELECT path AS image, lat, lon, heading, frame FROM images WHERE status = 'indexed' ORDER BY id"
    expected_rows = execute_sql(data_directory / "town.sightline", statement)
    rows = run_command("list", database_path, "--json").parse_json_lines()
    assert [select_keys({"frame": None} | row, expected_rows[0]) for row in rows] == expected_rows
    assert sum("frame" in row for row in rows) == 3


def test_sources_reports_both_sources(run_command, database_path):
    expected_rows = [
        {"location": "/survey/references.csv", "images": 11, "skipped": 1, "complete": True},
        {"location": "/survey/drive.mp4", "images": 3, "skipped": 0, "complete": True},
    ]
    rows = run_command("sources", database_path, "--json").parse_json_lines()
    assert [select_keys(row, expected_rows[0]) for row in rows] == expected_rows


def test_skipped_reports_the_entry_as_json_and_csv(run_command, database_path, execute_sql, tmp_path):
    (expected,) = execute_sql(database_path, "SELECT path, lat, lon FROM images WHERE status = 'skipped'")
    (entry,) = run_command("skipped", database_path, "--json").parse_json_lines()
    assert (Path(entry["image"]), entry["lat"], entry["lon"]) == (
        Path(expected["path"]),
        expected["lat"],
        expected["lon"],
    )
    assert entry["reason"]
    run_command("skipped", database_path, "--csv", tmp_path / "skipped.csv")
    header, row = (tmp_path / "skipped.csv").read_text("utf-8-sig").splitlines()
    assert header.split(",")[:4] == ["file", "reason", "lat", "lon"]
    assert Path(row.split(",")[0]) == Path(expected["path"])


def test_locate_finds_queries_from_stored_features(run_command, database_path, data_directory):
    for line in (data_directory / "queries.csv").read_text().splitlines()[1:3]:
        name, lat, lon = line.split(",")
        (result,) = run_command("locate", database_path, data_directory / name, "--json").parse_json_lines()
        best = result["candidates"][0]
        east_degrees = (best["lon"] - float(lon)) * math.cos(math.radians(float(lat)))
        assert 111_200 * math.hypot(best["lat"] - float(lat), east_degrees) < 25
        assert best["inliers"] > 20


def test_stored_calibration_applies_until_reset(run_command, database_path, data_directory, execute_sql):
    """Each list of weights ends in its bias. Lowering it makes the effect of the stored calibration visible."""

    def get_confidence():
        (result,) = run_command("locate", database_path, data_directory / "undecided.jpg", "--json").parse_json_lines()
        return result["confidence"]

    statement = "UPDATE meta SET value = json_set(value, '$.right[6]', -100, '$.nearby[6]', -100) WHERE key = ?"
    execute_sql(database_path, statement, "calibration")
    assert get_confidence() < 0.05
    run_command("calibrate", database_path, "--reset")
    assert get_confidence() > 0.25


def test_extending_applies_stored_source_options(run_command, database_path, data_directory, execute_sql, tmp_path):
    root = tmp_path.resolve()
    for table, column in (("sources", "path"), ("sources", "options"), ("images", "path")):
        execute_sql(database_path, f"UPDATE {table} SET {column} = replace({column}, '/survey', ?)", root.as_posix())
    options_statement = "SELECT options FROM sources ORDER BY id"
    released_options = [json.loads(row["options"]) for row in execute_sql(database_path, options_statement)]
    (root / "images").mkdir()
    for name in ("inside.jpg", "outside.jpg"):
        shutil.copyfile(data_directory / "undecided.jpg", root / "images" / name)
    rows = "inside.jpg,48.5,9.5,90,,\noutside.jpg,48.5,175.5,90,,\n"  # The stored --within ends at 170° east.
    (root / "references.csv").write_text(MANIFEST_HEADER + rows)

    run_command("build", database_path, root / "references.csv")

    images = {Path(row["image"]).name: row for row in run_command("list", database_path, "--json").parse_json_lines()}
    assert select_keys(images["inside.jpg"], ("lat", "lon", "heading")) == {"lat": 48.5, "lon": 9.5, "heading": 90}
    assert "outside.jpg" not in images
    assert "drive.mp4" in images
    for row, expected in zip(execute_sql(database_path, options_statement), released_options, strict=True):
        assert select_keys(json.loads(row["options"]), expected) == expected


def test_every_released_source_option_is_accepted(run_command, database_path, execute_sql):
    """`build` parses the options of all sources, and reports a database with an unknown one as damaged."""
    statement = "UPDATE sources SET options = json_patch(options, ?) WHERE id = 1"
    execute_sql(database_path, statement, json.dumps({"swap": True, "queries": True}))
    run_command("build", database_path)
    assert run_command("info", database_path, "--json").parse_json_lines()[0]["images"] == 14


def test_new_database_keeps_released_columns_and_meta_keys(run_command, data_directory, execute_sql, tmp_path):
    released_path, new_path = data_directory / "town.sightline", tmp_path / "new.sightline"
    run_command("build", new_path, data_directory / "queries.csv", "--set", "patches=100", "--set", "words=8")
    statements = (
        "PRAGMA application_id",
        "SELECT key FROM meta WHERE key != 'calibration'",
        "SELECT t.name AS table_name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'",
    )
    for statement in statements:
        new_rows = execute_sql(new_path, statement)
        assert [row for row in execute_sql(released_path, statement) if row not in new_rows] == []
    (settings,) = execute_sql(new_path, "SELECT value FROM meta WHERE key = 'settings'")
    assert json.loads(settings["value"]).items() >= {"patches": 100, "words": 8, "local_dimensions": 96}.items()
