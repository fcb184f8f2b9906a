"""Fixtures of the contract tests, which pin what release 0.1.0 gave users.

They use only the command line, files and SQLite, so that they hold across any change to the Python modules. Released
keys and options must remain, and new ones may be added. Never edit a test here to make a change pass.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).with_name("data")


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    def parse_json_lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    """An empty SIGHTLINE_HOME. The casebook and the preferences are in its subdirectory `data`."""
    (tmp_path / "home" / "data").mkdir(parents=True)
    monkeypatch.setenv("SIGHTLINE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def data_directory():
    """The files that release 0.1.0 wrote. Copy a database before opening it."""
    return DATA_DIRECTORY


@pytest.fixture
def database_path(tmp_path):
    """A copy of the released database. Its originals, under /survey, do not exist."""
    return Path(shutil.copyfile(DATA_DIRECTORY / "town.sightline", tmp_path / "town.sightline"))


@pytest.fixture
def run_command(capsys, monkeypatch):
    """Run the command line in this process. `exit_code` is asserted unless it is None."""
    from main import main

    def run_main(*arguments, exit_code=0):
        monkeypatch.setattr(sys, "argv", ["sightline", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        result = CommandResult(exit_info.value.code or 0, *capsys.readouterr())
        assert exit_code in (None, result.exit_code), result.stderr
        return result

    return run_main


@pytest.fixture
def execute_sql():
    """Run a statement and return its rows as dictionaries. The files in `data` are opened read-only."""

    def execute_statement(path, statement, *parameters):
        mode = "ro" if path.parent == DATA_DIRECTORY else "rw"
        with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True)) as connection, connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(statement, parameters)]

    return execute_statement
