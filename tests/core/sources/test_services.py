import logging

import pytest

from core.common.errors import FileError
from core.common.progress import run_task
from core.database.reader import DatabaseReader
from core.sources.preview import preview_source
from core.sources.services import http
from core.sources.services.download import download_images, open_service, search_area
from core.sources.source import SourceConfig
from tests.support.imagery_server import AREA, TOKEN, serve_imagery
from tests.support.synthetic_images import FAST_FLAGS


@pytest.fixture
def server(monkeypatch):
    with serve_imagery(monkeypatch, 10) as server:
        yield server


def search_service(name, **options):
    source = SourceConfig.from_location(f"{name}:{AREA}").with_options(**options)
    with open_service(source) as service:
        return run_task(search_area(service, source))


@pytest.mark.parametrize(("name", "is_paginated"), [("panoramax", False), ("panoramax", True), ("mapillary", False)])
def test_search_splits_truncated_boxes_or_follows_pagination(server, name, is_paginated):
    server.is_paginated = is_paginated
    poses = {
        remote_image.key: (remote_image.record.lat, remote_image.record.lon, remote_image.record.heading)
        for remote_image in search_service(name).images
    }
    assert poses.keys() == server.camera_poses.keys()
    assert all(poses[key] == pytest.approx(expected_pose) for key, expected_pose in server.camera_poses.items())
    assert not any(path.startswith("/pictures") for path in server.request_counts)


@pytest.mark.parametrize("name", ["panoramax", "mapillary"])
def test_search_result_has_field_of_view(server, name):
    assert {round(remote_image.record.fov) for remote_image in search_service(name).images} == {90}


def test_subsampling_keeps_one_image_per_position_and_direction(server):
    lat, lon, _ = server.camera_poses["0"]
    server.camera_poses = {
        "0": (lat, lon, 10),
        "1": (lat + 1e-5, lon, 355),
        "2": (lat, lon, 190),
        "3": (lat + 2e-4, lon, 10),
    }
    search_result = search_service("panoramax")
    assert search_result.total_count == 4 and [remote_image.key for remote_image in search_result.images] == [
        "1",
        "2",
        "3",
    ]


def test_preview_downloads_only_samples(server, tmp_path):
    preview = run_task(preview_source(SourceConfig.from_location(f"mapillary:{AREA}"), tmp_path, "eight"))
    assert (preview.image_count, len(preview.samples), len(list(tmp_path.iterdir()))) == (10, 6, 6)


def test_failures_are_retried_shown_as_gaps_and_resumed(server, run_sightline, tmp_path):
    database = tmp_path / "area.sightline"
    server.failures = {"/search": [429, 503], "/pictures/1": [429, 502], "/pictures/2": [500] * http.MAX_ATTEMPTS}
    server.failures |= {"/pictures/3": ["cut"], "/pictures/4": [404] * 9}
    first_run = run_sightline("build", database, f"panoramax:{AREA}", *FAST_FLAGS)
    assert first_run.exit_code == 1 and "gaps" in first_run.stderr
    stats, skipped_images = DatabaseReader(database).read_stats(), DatabaseReader(database).read_skipped_images()
    assert (stats.image_count, stats.is_complete) == (7, False)
    assert {
        skipped.image_path.stem for skipped in skipped_images if skipped.lat and "download failed" in skipped.reason
    } == {"2", "3", "4"}
    assert run_sightline("build", database).exit_code == 0
    stats = DatabaseReader(database).read_stats()
    assert (stats.image_count, stats.skipped_count, stats.is_complete) == (9, 1, True)
    assert server.request_counts["/pictures/0"] == 1
    reference = DatabaseReader(database).read_references([1])[0]
    assert reference.attribution == "<b>mapper</b> · Panoramax · CC-BY-SA-4.0" and reference.date.year == 2024


def test_token_is_sent_only_to_api_and_expired_urls_are_renewed(server, run_sightline, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    server.failures["/pictures/1"] = [403]
    run = run_sightline("build", tmp_path / "db", f"mapillary:{AREA}", *FAST_FLAGS)
    assert "10 images" in run.stdout and server.request_counts["/renewed/1"] == 1
    assert all((header is None) == path.startswith(("/pictures", "/renewed")) for path, header in server.requests)
    secret = TOKEN.rpartition("|")[2]
    assert secret not in run.stdout + run.stderr + caplog.text + "".join(path for path, _ in server.requests)
    assert secret.encode() not in (tmp_path / "db").read_bytes()


def test_invalid_token_and_oversized_area_are_rejected(server, monkeypatch, run_sightline, tmp_path):
    assert (
        "smaller area" in run_sightline("build", tmp_path / "db", "panoramax:0,40,10,50").stderr and not server.requests
    )
    monkeypatch.setenv("MAPILLARY_TOKEN", "wrong")
    with pytest.raises(FileError, match="Check the token"):
        search_service("mapillary")


def test_download_over_size_limit_is_skipped(server, monkeypatch, tmp_path):
    remote_images, entries = search_service("panoramax").images[:1], []
    monkeypatch.setattr(http, "MAX_BYTES", 1000)
    with open_service(SourceConfig.from_location(f"panoramax:{AREA}")) as service:
        run_task(download_images(service, remote_images, tmp_path, entries.append))
    assert "over the limit" in entries[0].reason and not list(tmp_path.iterdir())
