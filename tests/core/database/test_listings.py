"""Images that several sources list, and sources that move. Feature extraction is replaced, as it is not the subject."""

import os
import shutil
from pathlib import Path

import pytest

from core.common.progress import run_task
from core.database.maintenance import relocate_source, remove_area, remove_source
from core.database.reader import DatabaseReader
from core.database.writer import DatabaseWriter, StoredImage, StoredView, create_database
from core.geo.bbox import BoundingBox
from core.indexing import build
from core.sources.source import SourceConfig
from tests.support.synthetic_images import FAST_FLAGS, execute_sql, get_pose, make_exif, render_test_image, write_images

MANIFEST = "file,lat,lon\n00.jpg,50,5\n01.jpg,50,5.001\n"
EXIF_LATITUDES = {f"0{index}.jpg": pytest.approx(float(get_pose(index).position[0])) for index in range(3)}


@pytest.fixture
def directory(tmp_path):
    directory = write_images(tmp_path / "photos", range(3))
    (directory / "manifest.csv").write_text(MANIFEST)
    return directory


@pytest.fixture
def database(tmp_path):
    create_database(tmp_path / "db")
    return tmp_path / "db"


def add_sources(database, *sources):
    """Scan `sources` as a build does, mark the pending images as indexed, and return their number."""
    writer = DatabaseWriter(database)
    run_task(build._scan_with_new_sources(writer, [SourceConfig.from_location(source) for source in sources]))
    pending_ids = execute_sql(database, "SELECT id FROM images WHERE status = 'pending'")
    writer.store_images([StoredImage(image_id, [StoredView(0, 0, None, b"", b"", b"")]) for (image_id,) in pending_ids])
    return len(pending_ids)


def get_latitudes(database):
    rows = list(DatabaseReader(database).iterate_images())
    assert len({row["image"] for row in rows}) == len(rows) == DatabaseReader(database).read_stats().view_count
    return {Path(row["image"]).name: row["lat"] for row in rows}


def get_paths(database):
    return sorted(Path(row["image"]) for row in DatabaseReader(database).iterate_images())


def get_locations(database):
    return [Path(source.location) for source in DatabaseReader(database).read_source_stats()]


def drop_optional_tables(database):
    """Leave the tables that version 0.1.0 writes."""
    execute_sql(database, "DROP TABLE listings")
    execute_sql(database, "DROP TABLE recorded_sources")


@pytest.mark.parametrize("has_listings", [True, False])
@pytest.mark.parametrize("manifest_first", [True, False])
def test_directory_keeps_images_when_manifest_is_removed(database, directory, manifest_first, has_listings):
    for source in [directory, directory / "manifest.csv"][:: -1 if manifest_first else 1]:
        add_sources(database, source)
    assert get_latitudes(database) == EXIF_LATITUDES | {"00.jpg": 50, "01.jpg": 50}
    if not has_listings:
        drop_optional_tables(database)
    assert remove_source(database, str(directory / "manifest.csv")) == 0
    assert get_latitudes(database) == EXIF_LATITUDES
    assert remove_source(database, str(directory)) == 3


@pytest.mark.parametrize("has_listings", [True, False])
def test_shared_images_survive_removal_while_originals_are_offline(database, directory, has_listings):
    add_sources(database, directory, directory / "manifest.csv")
    if not has_listings:
        drop_optional_tables(database)
    shutil.rmtree(directory)
    assert remove_source(database, str(directory / "manifest.csv")) == 0
    assert len(get_latitudes(database)) == 3


def test_subdirectory_keeps_images_when_parent_is_removed(database, directory):
    write_images(directory / "inner", [3])
    add_sources(database, directory, directory / "inner")
    assert remove_source(database, str(directory)) == 3
    assert get_paths(database) == [directory / "inner" / "03.jpg"]


def test_earlier_manifest_overrides_directory_after_removal(database, directory):
    (directory / "second.csv").write_text("file,lat,lon\n00.jpg,51,5\n")
    add_sources(database, directory / "manifest.csv", directory, directory / "second.csv")
    assert get_latitudes(database)["00.jpg"] == 51
    remove_source(database, str(directory / "second.csv"))
    assert get_latitudes(database)["00.jpg"] == 50


def test_image_without_position_is_skipped_again_after_removal(database, directory):
    render_test_image(0).save(directory / "00.jpg")
    add_sources(database, directory, directory / "manifest.csv")
    assert remove_source(database, str(directory / "manifest.csv")) == 1
    reasons = {entry.image_path.name: entry.reason for entry in DatabaseReader(database).read_skipped_images()}
    assert reasons.keys() == {"00.jpg", "manifest.csv"}
    assert reasons["00.jpg"] == "no position"


@pytest.mark.parametrize("last_row", ["", "01.jpg,95,5\n"])
def test_directory_takes_over_image_that_manifest_drops(database, directory, last_row):
    add_sources(database, directory, directory / "manifest.csv")
    (directory / "manifest.csv").write_text(f"file,lat,lon\n00.jpg,50,5\n{last_row}")
    add_sources(database, directory / "manifest.csv")
    assert get_latitudes(database) == EXIF_LATITUDES | {"00.jpg": 50}


def test_restored_file_is_indexed_by_its_released_skip_reason(database, directory):
    (directory / "01.jpg").unlink()
    add_sources(database, directory / "manifest.csv")
    assert execute_sql(database, "SELECT reason FROM images WHERE status = 'skipped'") == [("no such file",)]
    write_images(directory, [1])
    assert add_sources(database) == 1
    assert get_latitudes(database) == {"00.jpg": 50, "01.jpg": 50}


def test_removed_area_stays_out_while_a_source_lists_it(database, directory, tmp_path):
    add_sources(database, directory, directory / "manifest.csv")
    assert remove_area(database, BoundingBox(4.9, 49.9, 5.0005, 50.1)) == 1
    assert execute_sql(database, "SELECT count(*) FROM listings WHERE lat IS NOT NULL") == [(1,)]
    remove_source(database, str(directory / "manifest.csv"))
    add_sources(database, directory.rename(tmp_path / "renamed"))
    assert sorted(get_latitudes(database)) == ["01.jpg", "02.jpg"]


@pytest.mark.parametrize("has_listings", [True, False])
@pytest.mark.parametrize("copy_function", [shutil.copy2, shutil.copyfile])
def test_moved_directory_is_relinked_with_its_manifest(database, directory, tmp_path, copy_function, has_listings):
    write_images(directory, [3, 4])
    add_sources(database, directory, directory / "manifest.csv")
    if not has_listings:
        drop_optional_tables(database)
    moved_directory = shutil.copytree(directory, tmp_path / "archive" / "2024", copy_function=copy_function)
    shutil.rmtree(directory)
    assert add_sources(database, moved_directory) == 0
    assert get_paths(database) == sorted(moved_directory.glob("*.jpg"))
    assert get_locations(database) == [moved_directory, moved_directory / "manifest.csv"]
    assert get_latitudes(database)["00.jpg"] == 50


def test_moved_manifest_keeps_its_options(database, directory, tmp_path):
    manifest = (directory / "manifest.csv").rename(tmp_path / "manifest.csv")
    (project := tmp_path / "project").mkdir()
    manifest, directory = manifest.move_into(project), directory.move_into(project)
    add_sources(database, SourceConfig.from_location(manifest).with_options(swap_axes=True, image_directory=directory))
    moved_directory = project.rename(tmp_path / "moved")
    assert add_sources(database, moved_directory / "manifest.csv") == 0
    assert get_latitudes(database) == {"00.jpg": 5, "01.jpg": 5.001}
    assert [source.image_directory for source in DatabaseWriter(database).read_sources()] == [
        moved_directory / "photos"
    ]


def test_renamed_manifest_replaces_its_former_name(database, directory):
    add_sources(database, directory / "manifest.csv")
    assert add_sources(database, (directory / "manifest.csv").rename(directory / "final.csv")) == 0
    assert get_locations(database) == [directory / "final.csv"]


def test_renamed_and_regrouped_files_are_not_duplicated(database, directory):
    add_sources(database, directory)
    (directory / "inner").mkdir()
    (directory / "00.jpg").rename(directory / "church.jpg")
    os.utime((directory / "01.jpg").move_into(directory / "inner"), (1, 1))
    assert add_sources(database, directory) == 0
    assert get_paths(database) == sorted(directory.rglob("*.jpg"))


def test_directory_moved_below_a_new_source_is_not_duplicated(database, directory, tmp_path):
    add_sources(database, directory)
    (archive := tmp_path / "archive").mkdir()
    directory.move_into(archive)
    assert add_sources(database, archive) == 0
    assert get_paths(database) == sorted(archive.rglob("*.jpg"))
    assert get_locations(database) == [archive]


def test_other_images_of_equal_name_and_size_are_not_merged(database, tmp_path):
    for drive in range(2):
        (directory := tmp_path / f"drive{drive}").mkdir()
        for index in range(2):
            render_test_image(2 * drive + index).save(directory / f"0{index}.bmp")
            os.utime(directory / f"0{index}.bmp", (drive, drive))
        (directory / "manifest.csv").write_text(MANIFEST.replace("jpg,50", f"bmp,5{drive}"))
        assert add_sources(database, directory / "manifest.csv") == 2
        shutil.rmtree(directory)
    assert len(get_paths(database)) == 4


def test_copy_is_a_new_source_while_the_original_exists(database, directory, tmp_path):
    add_sources(database, directory)
    render_test_image(5).save(directory / "05.jpg", exif=make_exif(50, 5))
    assert add_sources(database, shutil.copytree(directory, tmp_path / "copy")) == 4
    assert get_locations(database) == [directory, tmp_path / "copy"]


def test_relink_moves_images_that_another_source_owns(database, directory, tmp_path):
    add_sources(database, directory, directory / "manifest.csv")
    assert relocate_source(database, str(directory), directory.rename(tmp_path / "moved")) == 3


def test_command_line_keeps_three_images_through_rename_refit_and_removal(directory, tmp_path, run_sightline):
    database = tmp_path / "city.sightline"
    assert run_sightline("build", database, directory, directory / "manifest.csv", *FAST_FLAGS).exit_code == 0
    renamed = directory.rename(tmp_path / "renamed")
    assert run_sightline("build", database, renamed).exit_code == 0
    assert run_sightline("refit", database).exit_code == 0
    shutil.rmtree(renamed)
    assert "removed 0 images" in run_sightline("remove", database, renamed / "manifest.csv").stdout
    assert get_latitudes(database) == EXIF_LATITUDES
