"""A terminal or a pipe whose encoding lacks a character of a file name."""

import sys
from io import BytesIO, TextIOWrapper

import pytest

from main import main
from tests.support.synthetic_images import build_fast_database, write_images


@pytest.mark.parametrize(("encoding", "expected"), [("cp1252", rb"\u6771\u4eac"), ("ascii", "東京".encode())])
def test_commands_finish_in_legacy_encoding(encoding, expected, device_config, tmp_path, monkeypatch):
    image_directory = write_images(tmp_path / "東京", range(2))
    build_fast_database(database := tmp_path / "city.sightline", [image_directory], device_config)
    export_path = tmp_path / "positions.csv"
    for arguments in (["list", database], ["locate", database, image_directory / "00.jpg", "--export", export_path]):
        monkeypatch.setattr(sys, "stdout", stdout := TextIOWrapper(BytesIO(), encoding, write_through=True))
        monkeypatch.setattr(sys, "argv", ["sightline", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert not exit_info.value.code and expected in stdout.buffer.getvalue()
    assert "東京" in export_path.read_text("utf-8")
