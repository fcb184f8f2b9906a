import csv

import pytest
import torch
from PIL import Image

from core.common.errors import SightlineError
from core.common.progress import run_task
from core.database.reader import DatabaseReader
from core.database.stored_method import load_method
from core.indexing.extract import extract_images
from core.indexing.preprocess import ImageRef
from core.methods.dino import Dino
from tests.support.synthetic_images import (
    FAST_FLAGS,
    build_fast_database,
    execute_sql,
    get_pose,
    make_exif,
    render_test_image,
    write_images,
)


def read_view_ids(database):
    rows = execute_sql(database, "SELECT path, views.id FROM views JOIN images ON images.id = image_id")
    return {path.rpartition("/")[2]: view_id for path, view_id in rows}


def test_build_skips_invalid_files(tmp_path, run_sightline):
    directory, database = write_images(tmp_path / "photos", range(2)), tmp_path / "db"
    position_tags = make_exif(*map(float, get_pose(0).position))
    (directory / "truncated.jpg").write_bytes((directory / "00.jpg").read_bytes()[:3000])
    (directory / "empty.jpg").touch()
    (directory / "text.png").write_text("not an image")
    render_test_image(0).resize((1, 1)).save(directory / "pixel.jpg", exif=position_tags)
    render_test_image(0).save(directory / "nofix.jpg", exif=make_exif(0, 0))
    output = run_sightline("build", database, directory, *FAST_FLAGS)
    assert output.exit_code == 0
    assert "truncated.jpg: damaged picture" in output.stderr and "pixel.jpg: 1×1 is too small" in output.stderr
    info = run_sightline("info", database, "--json").json[0]
    assert (info["images"], info["skipped"], info["complete"]) == (2, 5, True)


def test_blank_reference_is_retrieved_without_inliers(tmp_path, run_sightline):
    Image.new("RGB", (200, 150), "grey").save(tmp_path / "blank.jpg", exif=make_exif(50, 5))
    assert run_sightline("build", tmp_path / "db", tmp_path / "blank.jpg", *FAST_FLAGS).exit_code == 0
    (result,) = run_sightline("locate", tmp_path / "db", tmp_path / "blank.jpg", "--json").json
    assert [candidate["inliers"] for candidate in result["candidates"]] == [0]


def test_rebuild_indexes_only_new_and_changed_files(tmp_path, device_config, small_sample):
    write_images(tmp_path, range(4))
    manifest, database = tmp_path / "list.csv", tmp_path / "db"
    manifest.write_text("file,lat,lon\n00.jpg,50,5\n01.jpg,50,5.001\n02.jpg,50,5.002\n03.jpg,50,5.003")
    build_fast_database(database, [manifest], device_config)
    previous_ids = read_view_ids(database)
    render_test_image(9).save(tmp_path / "01.jpg")
    write_images(tmp_path, [4])
    manifest.write_text(manifest.read_text().replace("50,5.002", "50.5,5.002") + "\n04.jpg,50,5.004")
    assert build_fast_database(database, [manifest], device_config).image_count == 5
    reindexed_names = {name for name, view_id in read_view_ids(database).items() if previous_ids.get(name) != view_id}
    assert reindexed_names == {"01.jpg", "04.jpg"}
    assert [row["lat"] for row in DatabaseReader(database).iterate_images()] == [50, 50, 50.5, 50, 50]


def test_removed_source_and_area_stay_removed_after_rebuild(
    small_database, shared_small_database, tmp_path, run_sightline
):
    extra_directory = write_images(tmp_path / "extra", [7, 8])
    image_directory = shared_small_database.with_name("photos")
    run_sightline("build", small_database, extra_directory)
    assert [row["images"] for row in run_sightline("sources", small_database, "--json").json] == [6, 2]
    assert "removed 2 images" in run_sightline("remove", small_database, extra_directory).stdout
    lat, lon = get_pose(0).position
    bbox = f"{lon - 1e-5},{lat - 1e-5},{lon + 1e-5},{lat + 1e-5}"
    assert "removed 1 image" in run_sightline("remove", small_database, "--area", bbox).stdout
    run_sightline("build", small_database, image_directory)
    assert sorted(read_view_ids(small_database)) == [f"0{index}.jpg" for index in range(1, 6)]
    assert execute_sql(small_database, "SELECT count(*) FROM details") == [(5,)]


def test_database_growth_recommends_refit(tmp_path, run_sightline, monkeypatch):
    monkeypatch.setattr(Dino, "sample_size", 2)
    monkeypatch.setattr("core.indexing.index_images.GROWTH_FROM_FULL_SAMPLE", 2)
    database = tmp_path / "db"
    run_sightline("build", database, write_images(tmp_path / "a", range(5)), *FAST_FLAGS)
    assert "sightline refit" in run_sightline("build", database, write_images(tmp_path / "b", range(5, 10))).stderr
    assert "not 9). Refit it" in run_sightline("build", database, "--set", "words=9").stderr
    assert run_sightline("refit", database, "--set", "words=9").exit_code == 0
    reader = DatabaseReader(database)
    stats = reader.read_stats()
    assert (stats.image_count, stats.needs_refit, reader.read_meta("settings")["patches"]) == (10, False, 100)


def test_check_option_suggests_swap_without_building(tmp_path, run_sightline):
    write_images(tmp_path, [0])
    (tmp_path / "list.csv").write_text("file,lat,lon\n00.jpg,13.19,55.70\ngone.jpg,13.19,55.70")
    output = run_sightline("build", tmp_path / "db", tmp_path / "list.csv", "--check", *FAST_FLAGS)
    assert "1 will be skipped" in output.stdout and "--swap" in output.stdout and "of disk" in output.stdout
    assert not (tmp_path / "db").exists()
    assert "--swap" in run_sightline("build", tmp_path / "db", tmp_path / "list.csv", *FAST_FLAGS).stderr
    assert "--swap" not in run_sightline("build", tmp_path / "db", tmp_path / "list.csv", "--swap").stderr
    assert run_sightline("list", tmp_path / "db", "--json").json[0]["lat"] == 55.70


def test_skipped_csv_escapes_formulas(small_database, tmp_path, run_sightline):
    execute_sql(small_database, "UPDATE images SET status = 'skipped', reason = '=1+1', path = '@SUM(1)' WHERE id = 1")
    run_sightline("skipped", small_database, "--csv", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["file"], row["reason"], float(row["lon"]) < 0) == ("'@SUM(1)", "'=1+1", True)


def test_batch_size_decreases_when_out_of_memory(small_database, shared_small_database, device_config):
    method = run_task(load_method(DatabaseReader(small_database), device_config))
    image_refs = [ImageRef(0, path) for path in sorted(shared_small_database.with_name("photos").iterdir())]
    expected = [image.views[0].pyramid[0].descriptors for image in extract_images(method, image_refs)]
    extract_features, batch_sizes, max_batch_size = method.extract_features, [], 1

    def extract_with_memory_limit(images, is_query):
        batch_sizes.append(len(images))
        if len(images) > max_batch_size:
            torch.empty(2**60, dtype=torch.uint8, device=device_config.device)  # Raises the allocator's real exception.
        return extract_features(images, is_query=is_query)

    method.extract_features = extract_with_memory_limit
    actual = [image.views[0].pyramid[0].descriptors for image in extract_images(method, image_refs)]
    assert batch_sizes[0] > 1 and batch_sizes[-6:] == [1] * 6 and batch_sizes == sorted(batch_sizes, reverse=True)
    torch.testing.assert_close(actual, expected, atol=0.02, rtol=0)
    max_batch_size = 0
    with pytest.raises(SightlineError, match="does not hold even one view"):
        list(extract_images(method, image_refs))
