"""Manifests whose paths differ from those of their files."""

import unicodedata

import pytest

from core.common.files import MISSING_FILE_REASON
from core.sources.record import ImageRecord
from tests.support.synthetic_images import render_test_image

DECOMPOSED = unicodedata.normalize("NFD", "Malmö/Å.jpg")


@pytest.fixture
def resolve_names(read_manifest, tmp_path):
    """Return a function that creates `files`, and gives the relative path or the skip reason for each of `names`."""

    def resolve_names(files, names, **options):
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            render_test_image(0).save(tmp_path / file)
        rows = "".join(f"{name},50,5.{index}\n" for index, name in enumerate(names))
        return [
            entry.image_path.relative_to(tmp_path).as_posix() if isinstance(entry, ImageRecord) else entry.reason
            for entry in read_manifest(f"file,lat,lon\n{rows}", **options)
        ]

    return resolve_names


@pytest.mark.parametrize(
    ("file", "name"),
    [
        (DECOMPOSED, "Malmö/Å.jpg"),
        ("Malmö/Å.jpg", DECOMPOSED),
        ("Day/IMG_1.JPG", "day\\img_1.jpg"),
        ("IMG_1.JPG", "IMG_1"),
        ("2024.05.17.png", "2024.05.17"),
        ("day 1/c.jpg", "C:\\Survey\\Day 1\\c.jpg"),
        ("day 1/a.jpg", "/Volumes/no such volume/day 1/a.jpg"),
        ("day 1/c.jpg", "file:///D:/Survey/day%201/c.jpg"),
        ("c.jpg", "D:/DCIM/c.jpg"),
    ],
)
def test_unique_match_is_found(resolve_names, file, name):
    assert resolve_names([file], [name]) == [file]


def test_relative_paths_may_repeat_image_directory(resolve_names, tmp_path):
    assert resolve_names(["photos/c.jpg"], ["photos/c.jpg"], images=tmp_path / "photos") == ["photos/c.jpg"]


def test_stem_of_two_images_is_ambiguous(resolve_names):
    assert resolve_names(["a.png"], ["a"]) == ["manifest.csv, line 2: its name matches several files: a.jpg and a.png"]


def test_missing_file_does_not_match_same_name_in_other_directory(resolve_names):
    assert resolve_names(["day 1/c.jpg"], ["day 1/a.jpg", "day 2/b.jpg"]) == [MISSING_FILE_REASON, MISSING_FILE_REASON]


def test_other_foreign_directory_does_not_match_by_name_alone(resolve_names, tmp_path):
    names = ["C:\\Survey\\day 2\\a.jpg", "C:\\Survey\\day 1\\a.jpg", "C:\\Survey\\day 2\\b.jpg"]
    results = resolve_names(["day 1/a.jpg", "day 1/b.jpg"], names, images=tmp_path / "day 1")
    assert results == [MISSING_FILE_REASON, "day 1/a.jpg", MISSING_FILE_REASON]


def test_two_rows_that_match_one_file_equally_are_skipped(resolve_names):
    first, second = resolve_names([], ["C:/day 1/a.jpg", "C:/day 2/a.jpg"])
    assert "the row for C:/day 2/a.jpg matches" in first and "the row for C:/day 1/a.jpg matches" in second


def test_exact_name_overrides_approximate_match(resolve_names):
    inexact, exact = resolve_names([], ["a", "a.jpg"])
    assert exact == "a.jpg" and "the row for a.jpg matches" in inexact


def test_directory_column(read_manifest, tmp_path):
    (tmp_path / "day").mkdir()
    render_test_image(1).save(tmp_path / "day" / "a.jpg")
    records = read_manifest("folder,filename,lat,lon\nday,a.jpg,50,5\nChurches,b.jpg,50,5\n")
    assert [record.image_path for record in records] == [tmp_path / "day" / "a.jpg", tmp_path / "b.jpg"]
