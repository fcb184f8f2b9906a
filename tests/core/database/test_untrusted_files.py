"""A damaged, foreign or tampered file is rejected with an error message, and is not modified."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from core.database.reader import DatabaseReader
from core.database.reference_images import read_original_view
from tests.support.imagery_server import AREA, serve_imagery
from tests.support.synthetic_images import execute_sql


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.suffix != ".lock"}


@pytest.fixture
def query_path(shared_small_database):
    return shared_small_database.with_name("photos") / "00.jpg"


@pytest.fixture
def assert_rejected(run_sightline, small_database, query_path):
    def assert_rejected(cause, commands=("info", "locate", "build", "refit")):
        expected_files = read_files(small_database.parent)
        for command in commands:
            output = run_sightline(command, small_database, *[query_path][: command in ("locate", "build")])
            assert output.exit_code == 1, command
            assert cause in output.stderr + output.stdout and small_database.name in output.stderr, command
        assert read_files(small_database.parent) == expected_files

    return assert_rejected


@pytest.mark.parametrize("content", [b"", b"a letter to a friend" * 50])
def test_non_database_file_is_rejected(small_database, assert_rejected, content):
    small_database.write_bytes(content)
    assert_rejected("not a Sightline database")


def test_foreign_database_and_its_journal_are_not_modified(small_database, assert_rejected, tmp_path_factory):
    foreign_path = tmp_path_factory.mktemp("foreign") / "notes"
    with closing(sqlite3.connect(foreign_path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        for suffix in ("", "-wal"):
            shutil.copy(f"{foreign_path}{suffix}", f"{small_database}{suffix}")
    assert_rejected("not a Sightline database")


def test_truncated_database_is_rejected(small_database, assert_rejected):
    small_database.write_bytes(small_database.read_bytes()[:100_000])
    assert_rejected("damaged")


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("PRAGMA user_version = 99", "newer Sightline"),
        ("DROP TABLE details", "damaged"),
        ("ALTER TABLE images DROP COLUMN credit", "damaged"),
        ("CREATE TRIGGER t AFTER UPDATE ON images BEGIN DELETE FROM views; END", "holds code"),
        ("CREATE VIEW v AS SELECT 1", "holds code"),
    ],
)
def test_modified_schema_is_rejected(small_database, assert_rejected, sql, cause):
    execute_sql(small_database, sql)
    assert_rejected(cause)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("weights_sha256", "0" * 64, "weights"),
        ("method", "os.system", "no method"),
        ("settings", {"patches": 10**9}, "Bad settings"),
        ("settings", {"backbone": "hf-hub:someone/model"}, "Bad settings"),
    ],
)
def test_tampered_meta_value_is_rejected(small_database, assert_rejected, key, value, cause):
    execute_sql(small_database, "UPDATE meta SET value = ? WHERE key = ?", json.dumps(value), key)
    assert_rejected(cause, ["locate"])


def test_build_rejects_mismatched_weights(small_database, assert_rejected):
    execute_sql(small_database, "UPDATE meta SET value = '\"0\"' WHERE key = 'weights_sha256'")
    execute_sql(small_database, "UPDATE images SET status = 'pending' WHERE id = 2")
    assert_rejected("weights", ["build"])


def test_opening_database_requests_no_stored_url(small_database, query_path, run_sightline, monkeypatch):
    with serve_imagery(monkeypatch, 1) as server:
        execute_sql(small_database, "UPDATE images SET path = ? || id", f"{server.url}/pictures/")
        execute_sql(small_database, "UPDATE sources SET path = ?, scanned = 0", f"panoramax:{AREA}")
        execute_sql(
            small_database, "UPDATE meta SET value = ? WHERE key = 'backbone'", json.dumps(f"{server.url}/model")
        )
        expected_files = read_files(small_database.parent)
        commands = ("info", small_database), ("list", small_database), ("locate", small_database, query_path)
        assert [run_sightline(*arguments).exit_code for arguments in commands] == [0] * 3
        assert read_original_view(DatabaseReader(small_database).read_references([1])[0]) is None
        assert not server.requests and read_files(small_database.parent) == expected_files
