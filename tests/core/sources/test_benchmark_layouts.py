"""Tests of image directories and benchmark layouts."""

from datetime import datetime

import numpy as np
import pytest
from scipy.io import savemat

from core.sources.dispatch import read_source
from core.sources.source import MissingOptionError, SourceConfig
from tests.support.synthetic_images import make_exif, render_test_image


def read_entries(path, **options):
    return list(read_source(SourceConfig.from_location(path).with_options(**options)))


def save_image(path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    render_test_image(0).save(path, **options)
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp", "avif", "heic"])
def test_metadata_is_read_from_every_image_format(tmp_path, suffix):
    tags = make_exif(-33.8568, -70.5, 123.5, "2024:05:17 10:00:00", artist="Ada")
    (record,) = read_entries(save_image(tmp_path / "deep" / f"a.{suffix.upper()}", exif=tags.tobytes()).parents[1])
    assert (record.lat, record.lon, record.heading) == pytest.approx((-33.8568, -70.5, 123.5))
    assert (record.date, record.attribution) == (datetime(2024, 5, 17, 10), "Ada")


def test_manifest_overrides_exif_and_zero_position_is_skipped(tmp_path):
    save_image(tmp_path / "a.jpg", exif=make_exif(10, 10, 90))
    save_image(tmp_path / "b.jpg", exif=make_exif(0, 0))
    assert "no fix" in read_entries(tmp_path)[1].reason
    (tmp_path / "list.csv").write_text("file,lat,lon\na.jpg,20,21")
    (record,) = read_entries(tmp_path / "list.csv")
    assert (record.lat, record.lon, record.heading) == (20, 21, 90)


def test_directory_with_symlink_cycle_is_read_once(tmp_path):
    save_image(tmp_path / "a.jpg")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert len(read_entries(tmp_path)) == 1


def test_at_file_names_give_position_heading_and_date(tmp_path):
    save_image(tmp_path / "to@kyo" / "@0382000.00@3946000.00@54@S@@@id@0@270@@@@201409@@.jpg")
    (record,) = read_entries(tmp_path / "to@kyo")
    assert (record.lat, record.lon) == pytest.approx((35.6507, 139.6966), abs=1e-3)
    assert (record.heading, record.date) == (270, datetime(2014, 9, 1))
    save_image(tmp_path / "bare" / "@0382000.00@3946000.00@@@@@@@@@@@@@.jpg")
    with pytest.raises(MissingOptionError, match="no UTM zone"):
        read_entries(tmp_path / "bare")
    assert read_entries(tmp_path / "bare", crs="EPSG:32654")[0].lat == record.lat


def test_dbstruct_finds_png_files_listed_as_jpg(tmp_path):
    names = np.array(["x/a.jpg", "x/b.jpg"], object)[:, None]
    savemat(tmp_path / "set.mat", {"dbStruct": {"utmDb": [[382000, 382010], [3946000, 3946000]], "dbImageFns": names}})
    images = [save_image(tmp_path / "database" / "x" / name) for name in ("a.png", "b.jpg")]
    records = read_entries(tmp_path / "set.mat", crs="EPSG:32654")
    assert [entry.image_path for entry in records] == images and records[1].lon > records[0].lon > 139


def test_sls_layout_separates_references_and_queries(tmp_path):
    for split, lat in (("database", 51.5), ("query", 51.6)):
        save_image(tmp_path / "london" / split / "images" / "k-1.jpg")
        rows = f",key,lon,lat,ca,captured_at,pano\n0,k-1,-0.1,{lat},45.5,2017-05-04,False\n"
        (tmp_path / "london" / split / "raw.csv").write_text(rows)
    (record,) = read_entries(tmp_path)
    assert (record.lat, record.lon, record.heading, record.date.year) == (51.5, -0.1, 45.5, 2017)
    assert [entry.lat for entry in read_entries(tmp_path, queries=True)] == [51.6]
