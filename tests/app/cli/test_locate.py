"""`locate` and `calibrate` on the command line."""

import csv
import re
import shutil
from datetime import date
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from core.demo.dataset import QUERY_SPECS, REFERENCE_SPECS
from core.demo.render import render_image, render_panorama
from core.demo.scene import STEEPLE, get_street_pose
from core.export.geotag import write_geotagged_copy
from core.export.record import ExportRecord
from core.geo.geodesy import compute_distance_m, compute_heading_difference
from core.sources.exif import read_metadata
from tests.support.real_datasets import read_manifest_rows, write_manifest

POSE = QUERY_SPECS["evening-street"][0]


@pytest.fixture
def run_locate(run_sightline, town_database):
    def run_command(*arguments):
        process = run_sightline("locate", town_database, *arguments, "--json")
        assert process.exit_code == 0, process.stderr
        return process.json

    return run_command


@pytest.fixture
def query_path(town_query_paths):
    return town_query_paths["evening-street"]


def measure_error_m(result, pose=POSE):
    return compute_distance_m(result["lat"], result["lon"], *pose.position)


def test_json_contains_result_and_verdict(run_locate, query_path):
    (result,) = run_locate(query_path, "--top", 3)
    assert (result["photo"], result["verdict"], result["shared_landmarks"]) == (str(query_path), "confident", [])
    assert measure_error_m(result) < result["radius_m"] <= 35
    assert abs(compute_heading_difference(result["heading"], POSE.heading)) < 10
    assert result["match_probability"] > 0.95 and result["confidence"] > 0.8
    assert [list(candidate) for candidate in result["candidates"]] == [
        ["image", "frame", "lat", "lon", "heading", "score", "similarity", "inliers"]
    ] * 3
    (extended_result,) = run_locate(query_path, "--top", 500)
    assert extended_result["candidates"][:3] == result["candidates"]
    assert len({candidate["image"] for candidate in extended_result["candidates"]}) == len(REFERENCE_SPECS)


def test_unreadable_file_does_not_stop_batch(run_sightline, town_database, query_path, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(query_path.read_bytes()[:3000])
    Image.new("RGB", (640, 480), "grey").save(tmp_path / "grey.png")
    process = run_sightline("locate", town_database, tmp_path / "missing.jpg", tmp_path, query_path, "--json")
    missing, truncated, blank, valid = process.json
    assert process.exit_code == 1
    assert "missing.jpg" in missing["error"]
    assert list(truncated) == ["photo", "error"]
    assert (blank["verdict"], blank["lat"], len(blank["candidates"])) == ("not_found", None, 10)
    assert valid["verdict"] == "confident"


def test_exif_position_does_not_affect_result(run_locate, query_path, tmp_path):
    write_geotagged_copy(tmp_path / "lying.jpg", ExportRecord(query_path, None, *get_street_pose(3, 150).position))
    untagged, mistagged = run_locate(query_path, tmp_path / "lying.jpg")
    assert (untagged["claim"], mistagged["claim"]["outcome"], mistagged["claim"]["source"]) == (
        None,
        "contradicted",
        "gps",
    )
    for key in ("candidates", "lat", "lon", "match_probability", "confidence", "radius_m"):
        assert mistagged[key] == untagged[key]


def test_landmark_box_is_in_query_pixels_and_can_be_masked(run_locate, town_query_paths):
    query_path = town_query_paths["towards-the-church"]
    (result,) = run_locate(query_path)
    (landmark,) = result["shared_landmarks"]
    assert landmark["box"][0] < 296 < landmark["box"][2]
    assert measure_error_m(landmark, STEEPLE) < 15
    landmark_candidates = [result["candidates"][index] for index in landmark["candidates"]]
    assert max(measure_error_m(candidate, QUERY_SPECS[query_path.stem][0]) for candidate in landmark_candidates) > 100
    masked, ignored = run_locate(query_path, "--hide", ",".join(map(str, landmark["box"]))) + run_locate(
        query_path, "--ignore-landmarks"
    )
    assert masked["candidates"][0]["image"] == ignored["candidates"][0]["image"]
    assert ignored["candidates"] != result["candidates"]


def test_transform_options_restore_altered_query(run_locate, query_path, tmp_path):
    image, screen = Image.open(query_path), Image.new("RGB", (480, 1040))
    ImageOps.mirror(image.rotate(90, expand=True)).save(tmp_path / "twisted.png")
    screen.paste(image, (0, 300))
    screen.save(tmp_path / "screenshot.png")
    screen.paste(render_image(get_street_pose(3, 120), size=(480, 680)), (0, 0))
    screen.paste(image, (0, 680))
    screen.save(tmp_path / "collage.png")
    (expected,) = run_locate(query_path)
    assert run_locate(tmp_path / "twisted.png", "--mirror", "--rotate", 90)[0]["candidates"] == expected["candidates"]
    assert run_locate(tmp_path / "collage.png", "--crop", "0,680,480,1040")[0]["candidates"] == expected["candidates"]
    (screenshot,) = run_locate(tmp_path / "screenshot.png")
    assert (screenshot["verdict"], measure_error_m(screenshot) < 15) == ("confident", True)


def test_filter_lists_all_references_inside_it(run_locate, query_path):
    centre = get_street_pose(3, 120)
    (result,) = run_locate(query_path, "--near", "{},{}".format(*centre.position), "--radius", 40, "--top", 200)
    assert len(result["candidates"]) == 14
    assert all(
        measure_error_m(candidate, centre) <= 40 and candidate["inliers"] is not None
        for candidate in result["candidates"]
    )
    assert result["verdict"] != "confident"
    (empty_result,) = run_locate(query_path, "--area", "4,50,5,51")
    assert (empty_result["verdict"], empty_result["candidates"]) == ("not_found", [])


def test_date_filter_includes_both_end_days(run_sightline, town_manifest, query_path, tmp_path):
    days = [date(2020, 5, day) for day in range(1, 5)]
    with (tmp_path / "dated.csv").open("w", newline="") as file:
        rows = zip(read_manifest_rows(town_manifest), [*(f"{day} 23:30" for day in days), ""], strict=False)
        csv.writer(file).writerows([("file", "lat", "lon", "date"), *((*row[:3], day) for row, day in rows)])
    run_sightline("build", tmp_path / "dated.db", tmp_path / "dated.csv")
    (result,) = run_sightline(
        "locate", tmp_path / "dated.db", query_path, "--since", days[1], "--until", days[2], "--json"
    ).json
    assert {Path(candidate["image"]).stem for candidate in result["candidates"]} == set(list(REFERENCE_SPECS)[1:3])


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--crop", "5,5,1,1"], "empty"),
        (["--near", "north"], "not a position"),
        (["--radius", "5"], "needs --near"),
        (["--export", "out.shp"], "out.shp"),
        (["--device", "tpu"], "not available"),
    ],
)
def test_invalid_options_report_cause(run_sightline, town_database, query_path, options, expected_message):
    process = run_sightline("locate", town_database, query_path, *options)
    assert (process.exit_code, process.stdout) == (1, "")
    assert expected_message in process.stderr


def test_inlier_ranking_and_ground_truth_report(run_locate, query_path):
    (result,) = run_locate(query_path, "--ranking", "inliers", "--truth", "{},{}".format(*POSE.position))
    inliers = [candidate["inliers"] for candidate in result["candidates"]]
    assert inliers == sorted(inliers, reverse=True) == [candidate["score"] for candidate in result["candidates"]]
    assert (result["truth"]["rank"], result["truth"]["error_m"]) == (1, pytest.approx(measure_error_m(result)))


def test_panorama_query_uses_all_views(run_locate, tmp_path):
    pose = get_street_pose(2, 115, 0, 90)
    render_panorama(pose, "overcast").save(tmp_path / "round.jpg")
    (result,) = run_locate(tmp_path / "round.jpg")
    assert measure_error_m(result, pose) < 15
    assert abs(compute_heading_difference(result["heading"], pose.heading)) < 15


def test_sequence_mode_localizes_frame_with_only_landmark(run_locate, tmp_path):
    import av

    poses = [get_street_pose(2, along, 0, 180) for along in (150, 138, 126, 114, 102)]
    with av.open(tmp_path / "walk.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=1, width=480, height=360, bit_rate=2_000_000)
        for index, pose in enumerate(poses):
            image = render_image(pose, "evening")
            image = image.crop((205, 40, 275, 160)).resize(image.size) if index == 2 else image
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    independent, smoothed = run_locate(tmp_path / "walk.mp4"), run_locate(tmp_path / "walk.mp4", "--track")
    assert [result["frame"] for result in smoothed] == [0, 1, 2, 3, 4]
    assert measure_error_m(independent[2]["candidates"][0], poses[2]) > 40
    assert max(map(measure_error_m, smoothed, poses, strict=True)) < 30
    assert smoothed[2]["verdict"] == "uncertain"


def test_locate_writes_export_report_and_geotagged_copy(run_locate, town_query_paths, tmp_path):
    markup_path = shutil.copy(town_query_paths["towards-the-church"], tmp_path / "<img src=x onerror=alert(1)>.jpg")
    original_bytes = markup_path.read_bytes()
    output_options = ("--export", tmp_path / "a.csv", "--report", tmp_path / "a.html", "--geotag", tmp_path / "tagged")
    (result,) = run_locate(markup_path, *output_options)
    (copy,) = (tmp_path / "tagged").iterdir()
    assert read_metadata(copy).lat == pytest.approx(result["lat"], abs=1e-6)
    assert markup_path.read_bytes() == original_bytes
    assert f"{result['lat']:.5f}"[:-1] in (tmp_path / "a.csv").read_text()
    page = (tmp_path / "a.html").read_text()
    assert all(
        part in page for part in ("Confident", "Shared landmark", "RANSAC inliers", "patches 440", "&lt;img src=x")
    )
    assert "<img src=x" not in page
    assert {link[:11] for link in re.findall(r'(?:href|src)="([^"]*)"', page)} == {"data:image/"}


def test_calibration_changes_confidence_until_reset(run_sightline, town_manifest, query_path, tmp_path):
    database, rows = tmp_path / "few.db", read_manifest_rows(town_manifest)
    run_sightline("build", database, write_manifest(tmp_path / "few.csv", rows[22:33]), "--set", "patches=200")

    def get_confidence():
        return run_sightline("locate", database, query_path, "--json").json[0]["confidence"]

    default_confidence = get_confidence()
    assert "needs 30" in run_sightline("calibrate", database, tmp_path / "few.csv").stderr
    queries = []
    for index in range(30):  # The labels are 60 m off, which the calibration must learn.
        render_image(get_street_pose(1, 62 + 4 * index), "overcast", (240, 180)).save(tmp_path / f"{index}.jpg")
        queries.append((tmp_path / f"{index}.jpg", *get_street_pose(1, 62 + 4 * index, 60).position, ""))
    (counts,) = run_sightline("calibrate", database, write_manifest(tmp_path / "queries.csv", queries), "--json").json
    assert counts["covered"]["queries"] == 30
    assert get_confidence() < 0.5 < default_confidence
    run_sightline("calibrate", database, "--reset")
    assert get_confidence() == default_confidence
