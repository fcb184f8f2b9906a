"""An interrupted or rejected change leaves a consistent database, and a resumed build gives the same result."""

import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from core.common.errors import FileError
from core.common.progress import run_task
from core.database import maintenance
from core.database.connection import DatabaseFile
from core.database.reader import DatabaseReader
from core.database.reference_images import read_original_view
from core.database.stored_method import load_method
from core.indexing.build import build_database
from core.indexing.refit import refit_database
from core.localization.localizer import Localizer
from tests.support.real_datasets import ROOT
from tests.support.synthetic_images import (
    FAST_FLAGS,
    FAST_SETTINGS,
    build_fast_database,
    dump_database,
    execute_sql,
    write_images,
)

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs fork or POSIX permissions")


def advance_to_stage(task, stage, done_count=0):
    next(progress for progress in task if progress.stage == stage and progress.done >= done_count)


@pytest.fixture
def uninterrupted_build(tmp_path, device_config, small_sample):
    build_fast_database(tmp_path / "uninterrupted", [write_images(tmp_path / "photos", range(18))], device_config)
    return dump_database(tmp_path / "uninterrupted")


@requires_posix
def test_database_is_consistent_after_killed_build_refit_and_removal():
    output = subprocess.run(
        [sys.executable, "-m", "tests.benchmarks.crash_recovery", "3", "1"], cwd=ROOT, capture_output=True
    )
    assert output.returncode == 0, output.stderr.decode()


def test_build_resumes_after_disk_is_full(uninterrupted_build, tmp_path, device_config, monkeypatch):
    connect, page_count = DatabaseFile._connect, execute_sql(tmp_path / "uninterrupted", "PRAGMA page_count")[0][0]

    def connect_with_page_limit(self):
        connection = connect(self)
        connection.execute(f"PRAGMA max_page_count = {page_count - 8}")
        return connection

    with monkeypatch.context() as patch, pytest.raises(FileError, match="disk is full"):
        patch.setattr(DatabaseFile, "_connect", connect_with_page_limit)
        build_fast_database(tmp_path / "db", [tmp_path / "photos"], device_config)
    stats = DatabaseReader(tmp_path / "db").read_stats()
    assert 0 < stats.image_count < 18 and not stats.is_complete
    build_fast_database(tmp_path / "db", [], device_config)
    assert dump_database(tmp_path / "db") == uninterrupted_build


def test_build_resumes_after_source_is_disconnected(uninterrupted_build, tmp_path, device_config):
    task = build_database(tmp_path / "db", [tmp_path / "photos"], device_config, None, FAST_SETTINGS)
    advance_to_stage(task, "Indexing the sample", 2)
    (tmp_path / "photos").rename(tmp_path / "disconnected")
    with pytest.raises(FileError, match="no longer be reached"):
        run_task(task)
    with pytest.raises(FileError, match="Bring it back"):
        build_fast_database(tmp_path / "db", [], device_config)
    (tmp_path / "disconnected").rename(tmp_path / "photos")
    build_fast_database(tmp_path / "db", [], device_config)
    assert dump_database(tmp_path / "db") == uninterrupted_build


def test_write_lock_rejects_writers_and_allows_readers(
    tmp_path, device_config, run_sightline, run_sightline_process, small_sample
):
    database, image_directory = tmp_path / "db", write_images(tmp_path / "photos", range(6))
    with closing(build_database(database, [image_directory], device_config, None, FAST_SETTINGS)) as task:
        advance_to_stage(task, "Indexing the sample", 4)
        for writer_result in (
            run_sightline("build", database),
            run_sightline_process("remove", database, image_directory),
        ):
            assert writer_result.exit_code == 1 and "another build is writing" in writer_result.stderr
        assert run_sightline("info", database, "--json").json[0]["complete"] is False
        for output in (
            run_sightline("list", database),
            run_sightline("locate", database, image_directory / "00.jpg"),
        ):
            assert output.exit_code == 0 and "only partly built" in output.stderr
    assert "6 images" in run_sightline("build", database).stdout


def test_cancelled_refit_leaves_database_unchanged(small_database, device_config):
    expected_content = small_database.read_bytes()
    with closing(refit_database(small_database, device_config, None, {"words": 9})) as task:
        advance_to_stage(task, "Indexing the sample", 3)
    assert small_database.read_bytes() == expected_content and not list(small_database.parent.glob("*.refit*"))


def test_copied_database_with_special_path_relinks_moved_originals(tmp_path, run_sightline):
    name = "it's 東京 №1 ?mode=ro #%41 [x]".replace("?", "" if sys.platform == "win32" else '"?')
    database, image_directory = tmp_path / name / f"{name}.sightline", write_images(tmp_path / name / "улица", range(3))
    assert run_sightline("build", database, image_directory, *FAST_FLAGS).exit_code == 0
    database_copy = shutil.copy(database, tmp_path / "copy")
    moved_directory = shutil.move(image_directory, tmp_path / "moved")
    result = run_sightline("locate", database_copy, moved_directory / "01.jpg", "--json").json[0]
    assert result["candidates"][0]["image"] == str(image_directory / "01.jpg")
    assert read_original_view(DatabaseReader(database_copy).read_references([1])[0]) is None
    assert "needs every original" in run_sightline("refit", database_copy).stderr
    assert "found 3 images" in run_sightline("relink", database_copy, image_directory, moved_directory).stdout
    assert read_original_view(DatabaseReader(database_copy).read_references([1])[0]).size == (200, 150)
    assert run_sightline("refit", database_copy).exit_code == 0


@contextmanager
def drop_root_privileges():
    """Run the block as the user `nobody` if this process is root, which ignores file permissions."""
    if os.geteuid():
        yield
        return
    os.setresuid(65534, 65534, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@requires_posix
def test_read_only_database_allows_queries_and_rejects_changes(small_database, device_config):
    method = run_task(load_method(DatabaseReader(small_database), device_config))
    with TemporaryDirectory() as name:
        directory = write_images(Path(name), [2])
        database = shutil.copy(small_database, directory / "db")
        # The first query triggers the lazy imports, whose files the unprivileged user may not be able to read.
        run_task(Localizer(DatabaseReader(database), method).localize_image(directory / "02.jpg"))
        database.chmod(0o444)
        directory.chmod(0o555)
        with drop_root_privileges():
            result = run_task(Localizer(DatabaseReader(database), method).localize_image(directory / "02.jpg"))
            with pytest.raises(FileError, match="read-only"):
                maintenance.remove_source(database, "any")
        assert result.candidates[0].reference.image_path.endswith("02.jpg")
