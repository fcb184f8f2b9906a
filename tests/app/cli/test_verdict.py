"""The verdict through the command line: filters, claims, orientation, and databases that once misled it."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from PIL import Image, ImageOps

from core.demo.dataset import QUERY_SPECS
from core.demo.scene import get_street_pose
from core.export.geotag import write_geotagged_copy
from core.export.record import ExportRecord
from core.geo.geodesy import compute_distance_m, compute_heading_difference
from tests.support.real_datasets import read_manifest_rows, write_manifest

POSE = QUERY_SPECS["evening-street"][0]


def format_position(pose):
    return "{},{}".format(*pose.position)


@pytest.fixture
def query_path(town_query_paths):
    return town_query_paths["evening-street"]


@pytest.fixture
def run_locate(run_sightline, town_database):
    def run_command(*arguments, database=town_database):
        process = run_sightline("locate", database, *arguments, "--json")
        assert process.exit_code == 0, process.stderr
        return process.json[0]

    return run_command


def test_filter_around_result_keeps_probability(run_locate, query_path):
    unfiltered, filtered = (
        run_locate(query_path),
        run_locate(query_path, "--near", format_position(POSE), "--radius", 40),
    )
    assert (
        filtered["match_probability"]
        == unfiltered["match_probability"]
        == pytest.approx(unfiltered["candidates"][0]["score"])
    )
    assert (filtered["verdict"], filtered["outside_filter"]) == ("confident", None)


def test_filter_that_excludes_place_reports_it(run_locate, query_path):
    result = run_locate(query_path, "--near", format_position(get_street_pose(3, 120)), "--radius", 40)
    outside = result["outside_filter"]
    assert (result["verdict"], result["lat"]) == ("not_found", None)
    assert compute_distance_m(outside["lat"], outside["lon"], *POSE.position) < 15
    assert (
        compute_distance_m(
            result["best_estimate"]["lat"], result["best_estimate"]["lon"], *get_street_pose(3, 120).position
        )
        < 40
    )
    assert "outside the filter" in result["reasons"][0]
    assert "not in this database" not in " ".join(result["reasons"])
    assert "whole database" in result["next_step"]


@pytest.mark.parametrize(("pose", "expected"), [(POSE, "supported"), (get_street_pose(3, 150), "contradicted")])
def test_claim_is_judged_against_whole_database(run_locate, query_path, pose, expected):
    options = "--near", format_position(get_street_pose(3, 150)), "--radius", 40
    result = run_locate(query_path, *options, "--claim", format_position(pose))
    claim = result["claim"]
    assert claim["outcome"] == expected
    assert compute_distance_m(claim["candidate"]["lat"], claim["candidate"]["lon"], *pose.position) <= 100
    assert result["candidates"] == run_locate(query_path, *options)["candidates"]


@pytest.mark.parametrize(("claim", "expected"), [("10,10", "no_coverage"), (format_position(POSE), "inconclusive")])
def test_claim_of_unmatched_query_is_not_decided(run_locate, tmp_path, claim, expected):
    Image.new("RGB", (400, 300), "grey").save(tmp_path / "blank.png")
    assert run_locate(tmp_path / "blank.png", "--claim", claim)["claim"]["outcome"] == expected


def test_contradicted_gps_is_flagged_in_report_and_exports(run_locate, query_path, tmp_path):
    write_geotagged_copy(tmp_path / "moved.jpg", ExportRecord(query_path, None, 30.0, 10.0))
    paths = [tmp_path / f"result.{suffix}" for suffix in ("csv", "kml", "html")]
    run_locate(tmp_path / "moved.jpg", "--export", paths[0], "--export", paths[1], "--report", paths[2])
    table, kml, report = (path.read_text("utf-8-sig") for path in paths)
    assert next(csv.DictReader(table.splitlines()))["gps_claim"] == "contradicted"
    assert "It contradicts its own GPS" in kml
    assert "own GPS is contradicted" in report


@pytest.mark.parametrize(("mirrored", "rotation"), [(True, 0), (False, 90), (False, 180), (False, 270)])
def test_orientation_is_found_and_reported(run_locate, query_path, tmp_path, mirrored, rotation):
    image = Image.open(query_path)
    (ImageOps.mirror(image) if mirrored else image.rotate(rotation, expand=True)).save(tmp_path / "altered.png")
    result = run_locate(tmp_path / "altered.png")
    assert result["orientation"] == {"mirrored": mirrored, "rotation": rotation}
    assert compute_distance_m(result["lat"], result["lon"], *POSE.position) < 15
    assert abs(compute_heading_difference(result["heading"], POSE.heading)) < 10
    unoriented = run_locate(tmp_path / "altered.png", "--no-auto-orient")
    assert unoriented["orientation"] == {"mirrored": False, "rotation": 0}
    assert unoriented["verdict"] != "confident"


def test_truth_rank_is_reported_for_track(run_sightline, town_database, query_path):
    results = run_sightline(
        "locate", town_database, query_path, query_path, "--track", "--truth", format_position(POSE), "--json"
    ).json
    assert [(result["truth"]["rank"], result["truth"]["signature_rank"] <= 5) for result in results] == [(1, True)] * 2


def test_refit_keeps_calibration_or_states_its_loss(run_sightline, run_locate, town_manifest, query_path, tmp_path):
    database = tmp_path / "few.db"
    run_sightline(
        "build",
        database,
        write_manifest(tmp_path / "few.csv", read_manifest_rows(town_manifest)[24:28]),
        "--set",
        "patches=100",
    )
    calibration = {"match": {"bias": 0}, "distance": {"bias": 2}, "distance_scale": 0.5, "queries": 30}
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("INSERT INTO meta VALUES ('calibration', ?)", [json.dumps(calibration)])
    assert "calibration" not in run_sightline("refit", database).stderr
    assert run_locate(query_path, database=database)["match_probability"] == 0.5
    assert "calibrate again" in run_sightline("refit", database, "--set", "patches=120").stderr
    assert run_locate(query_path, database=database)["match_probability"] != 0.5


@pytest.fixture(scope="module")
def lund_database(shared_data, device_config, tmp_path_factory):
    from core.common.progress import run_task
    from core.indexing.build import build_database

    path = tmp_path_factory.mktemp("lund") / "lund.sightline"
    run_task(build_database(path, [shared_data / "cases/stale-model/references"], device_config))
    return path


@pytest.mark.parametrize(
    ("manifest", "query", "allowed"),
    [
        ("extended-confident/london.csv", "london/queries/Qq7Air3EN2Hp3wUFlvF68w.jpg", {"uncertain", "not_found"}),
        ("shared-dashboard/extra.csv", "cases/shared-dashboard/query.jpg", {"not_found"}),
    ],
)
def test_extended_database_is_not_misled(
    run_sightline, run_locate, lund_database, shared_data, tmp_path, manifest, query, allowed
):
    database = shutil.copy(lund_database, tmp_path / "extended.sightline")
    assert run_sightline("build", database, shared_data / "cases" / manifest).exit_code == 0
    assert run_locate(shared_data / query, database=database)["verdict"] in allowed


def test_stale_model_does_not_find_absent_place(run_sightline, run_locate, shared_data, tmp_path):
    case, database = shared_data / "cases/stale-model", tmp_path / "stale.sightline"
    (tmp_path / "first").mkdir()
    shutil.copyfile(case / "15.jpg", tmp_path / "first/15.jpg")
    run_sightline("build", database, tmp_path / "first")
    (tmp_path / "first/15.jpg").unlink()
    assert run_sightline("build", database, case / "references").exit_code == 0
    assert run_locate(shared_data / "gardens-point/day_left/Image112.jpg", database=database)["verdict"] == "not_found"
