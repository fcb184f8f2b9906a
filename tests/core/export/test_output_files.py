"""An output replaces an earlier output atomically, and never an input."""

import os
import shutil
import stat
from pathlib import Path
from threading import Thread

import pytest
from PIL import Image

from core.common.errors import FileError
from core.common.files import atomic_replace
from core.evaluation.metrics import MetricInterval
from core.experiments.report import Chart, Table, write_report
from core.export.formats import export_records
from core.export.geotag import write_geotagged_copy
from core.export.output_files import InputFiles, write_output
from core.export.record import ExportRecord
from tests.support.released_files import RELEASED_DIRECTORY
from tests.support.synthetic_images import execute_sql

RECORD = ExportRecord(RELEASED_DIRECTORY / "pinned.jpg", lat=45.0, lon=-30.0)


@pytest.fixture
def database(tmp_path):
    """Its manifest, its track and one image are earlier outputs, so that only their identity protects them."""
    path = Path(shutil.copy(RELEASED_DIRECTORY / "town.sightline", tmp_path))
    for table, column in (("sources", "path"), ("sources", "options"), ("images", "path")):
        execute_sql(path, f"UPDATE {table} SET {column} = replace({column}, '/survey', ?)", tmp_path.as_posix())
    export_records(tmp_path / "references.csv", [RECORD])
    export_records(tmp_path / "drive.gpx", [RECORD])
    (tmp_path / "images").mkdir()
    write_geotagged_copy(image := tmp_path / "images" / "street1-072.jpg", RECORD)
    execute_sql(path, "UPDATE images SET stamp = ? WHERE id = 1", f"{image.stat().st_size}:0")
    return path


def create_alias(path, alias_kind):
    alias = path.with_name(f"alias{path.suffix}")
    match alias_kind:
        case "symlink":
            alias.symlink_to(path)
        case "hard link":
            alias.hardlink_to(path)
        case "directory symlink":
            alias.symlink_to(path.parent, target_is_directory=True)
            alias /= path.name
        case "relative":
            alias = Path(os.path.relpath(path))
    return alias


@pytest.mark.parametrize("alias_kind", ["symlink", "hard link", "directory symlink", "relative"])
@pytest.mark.parametrize("name", ["town.sightline", "references.csv", "drive.gpx", "images/street1-072.jpg"])
def test_skipped_csv_refuses_every_input_under_every_alias(run_sightline, database, name, alias_kind):
    path = database.parent / name
    content, alias = path.read_bytes(), create_alias(path, alias_kind)
    output = run_sightline("skipped", database, "--csv", alias)
    assert output.exit_code == 1
    assert f"{alias}: it is {'the database' if path == database else 'a source of town.sightline'}" in output.stderr
    assert path.read_bytes() == alias.read_bytes() == content


@pytest.mark.parametrize(
    ("option", "link_name", "target_name"),
    [
        ("--export", "out.csv", "references.csv"),
        ("--export", "out.gpx", "drive.gpx"),
        ("--export", "out.kml", "query.jpg"),
        ("--report", "out.html", "town.sightline"),
    ],
)
def test_locate_refuses_an_input_before_searching(run_sightline, database, option, link_name, target_name):
    query_path = shutil.copy(RECORD.query_path, database.with_name("query.jpg"))
    link, target = database.with_name(link_name), database.with_name(target_name)
    link.hardlink_to(target)
    content = target.read_bytes()
    output = run_sightline("locate", database, query_path, option, link)
    assert (output.exit_code, output.stdout, link.read_bytes()) == (1, "", content)
    assert "is not replaced" in output.stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("other.csv", (RELEASED_DIRECTORY / "casebook.sqlite").read_bytes()),
        ("photo.jpg", RECORD.query_path.read_bytes()),
        ("broken.jpg", b"not an image"),
        ("clip.mp4", (RELEASED_DIRECTORY / "walk.mp4").read_bytes()),
        ("manifest.csv", b"file,lat,lon\nIMG_1.JPG,45,-30\n"),
        ("excel.csv", "file\tlat\tlon\na\t45\t-30\n".encode("utf-16")),
        ("track.gpx", b'<?xml version="1.0"?><gpx creator="Garmin"><trk/></gpx>'),
        ("survey.geojson", b'{"type": "FeatureCollection", "features": [{"type": "Feature"}]}'),
        ("photo.xmp", b"<x:xmpmeta/>"),
        ("photo.jpg.json", b'{"geoData": {"latitude": 45}}'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_possible_inputs_of_unknown_databases_are_refused(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(FileError, match="is not replaced"):
        write_output(path, b"new")
    assert path.read_bytes() == content


@pytest.mark.parametrize("earlier_records", [[RECORD], []])
@pytest.mark.parametrize("suffix", [".csv", ".geojson", ".kml", ".gpx"])
def test_export_replaces_an_earlier_export_through_its_symlink(database, suffix, earlier_records):
    path = database.with_name(f"out{suffix}")
    export_records(path, earlier_records)
    path.chmod(0o640)
    link = create_alias(path, "symlink")
    export_records(link, [ExportRecord(Path("second.jpg"), lat=1.0, lon=2.0)], InputFiles(database))
    assert b"second.jpg" in path.read_bytes()
    assert (link.is_symlink(), stat.S_IMODE(path.stat().st_mode)) == (True, 0o640)


@pytest.mark.parametrize("content", ["", "old notes", '"file";"reason";"lat";"lon"\r\n"a.jpg";"edited";;'])
def test_skipped_csv_replaces_an_edited_export_or_plain_text(run_sightline, database, content):
    (path := database.with_name("skipped.csv")).write_text(content, "utf-8-sig")
    assert run_sightline("skipped", database, "--csv", path).exit_code == 0
    assert "missing.jpg" in path.read_text("utf-8-sig")


def test_geotagged_copy_replaces_only_an_earlier_copy(database, tmp_path):
    write_geotagged_copy(copy := tmp_path / "copy.jpg", RECORD)
    first_content = copy.read_bytes()
    write_geotagged_copy(copy, ExportRecord(RECORD.query_path, lat=1.0, lon=2.0), InputFiles(database))
    assert copy.read_bytes() != first_content
    Image.new("RGB", (8, 8)).save(unrelated := tmp_path / "unrelated.jpg")
    for path in (unrelated, tmp_path / "images" / "street1-072.jpg"):
        with pytest.raises(FileError, match="is not replaced"):
            write_geotagged_copy(path, RECORD, InputFiles(database))


def test_failed_write_keeps_the_earlier_export(tmp_path, monkeypatch):
    def fail_sync(descriptor):
        raise OSError(28, "No space left on device")

    export_records(path := tmp_path / "out.csv", [RECORD])
    content = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(FileError, match="No space left"):
        export_records(path, [RECORD, RECORD])
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])


def test_atomic_replace_hides_partial_content(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with atomic_replace(path) as temp_path:
        temp_path.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), list(tmp_path.iterdir())) == ("new", [path])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_output_to_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=write_output, args=(pipe, b"rows"), daemon=True).start()
    assert (pipe.read_bytes(), pipe.is_fifo()) == (b"rows", True)


def test_experiment_report_replaces_its_earlier_files(tmp_path):
    for value in (10.0, 20.0):
        interval = MetricInterval(value, 0.0, 30.0)
        parts = [
            Table("Recall", ["Method", "R@1"], [["dino", interval]]),
            Chart("Curve", "N", "%", {"a": {1: interval}}),
        ]
        write_report(parts, tmp_path, "drive.mp4")
    assert (tmp_path / "recall.csv").read_text("utf-8-sig") == "Method,R@1,R@1 low,R@1 high\ndino,20.0,0.0,30.0\n"
    assert {path.name for path in tmp_path.iterdir()} == {"recall.csv", "curve.csv", "curve.png", "report.md"}
