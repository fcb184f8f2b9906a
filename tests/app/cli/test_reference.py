"""docs/reference.md lists exactly the commands, options, JSON keys and export columns that the code has.

JSON keys are read from the serializers' dictionary literals, so that optional keys are covered without a model.
"""

import ast
import csv
import re
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

from app.cli.main import cli
from core.export.formats import export_records

ROOT = Path(__file__).parents[3]
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^#+ ([^\n]+)\n(.*?)(?=^#|\Z)", REFERENCE, re.MULTILINE | re.DOTALL))
COMMANDS = get_command(cli).commands

# For each heading, the code that builds its objects: a whole module, or `module:definition`.
SERIALIZERS = {
    "`locate --json`": [
        "core/localization/serialization.py",
        "core/localization/navigation.py:GroundTruthReport",
        "app/cli/locate_output.py",
    ],
    "`info --json`": ["app/cli/json_output.py:serialize_stats"],
    "`sources --json`": ["app/cli/json_output.py:serialize_source"],
    "`skipped --json`": ["app/cli/json_output.py:serialize_skipped"],
    "`evaluate --json` with positions": ["app/cli/json_output.py:serialize_evaluation"],
    "`evaluate --json` for instance retrieval": [
        "app/cli/json_output.py:serialize_instance_scores",
        "app/cli/json_output.py:_serialize_interval",
    ],
    "`calibrate --json`": ["core/evaluation/calibration.py:VerdictCounts"],
}


def parse_table_rows(heading):
    """Return the cells of every table row under `heading` whose first cell is code."""
    return [line.split(" | ") for line in re.findall(r"^\| (`.*) \|$", SECTIONS[heading], re.MULTILINE)]


def parse_code_spans(cell):
    """Return the first word of each code span in `cell`: `--top` for "`--top N`"."""
    return [span.split()[0] for span in re.findall(r"`([^`]+)`", cell)]


def parse_documented_names(heading):
    return [name for first_cell, *_ in parse_table_rows(heading) for name in parse_code_spans(first_cell)]


def find_literal_keys(location):
    """Return the string keys of every dictionary literal in `location`, a value of `SERIALIZERS`."""
    module_path, _, definition_name = location.partition(":")
    scope = ast.parse((ROOT / module_path).read_text("utf-8"))
    if definition_name:
        (scope,) = (node for node in scope.body if getattr(node, "name", None) == definition_name)
    dictionaries = (node for node in ast.walk(scope) if isinstance(node, ast.Dict))
    return {key.value for node in dictionaries for key in node.keys if isinstance(key, ast.Constant)}


def test_documented_commands_equal_registered_commands():
    documented_commands = set(re.findall(r"^### `sightline ([\w-]+)`$", REFERENCE, re.MULTILINE))
    assert documented_commands == set(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_documented_options_equal_command_options(command):
    documented_options = parse_documented_names(f"`sightline {command}`")
    for option_cell, commands_cell, _ in parse_table_rows("Shared options"):
        if command in parse_code_spans(commands_cell):
            documented_options += parse_code_spans(option_cell)
    names = (name for parameter in COMMANDS[command].params for name in (*parameter.opts, *parameter.secondary_opts))
    assert sorted(documented_options) == sorted(name for name in names if name.startswith("--"))


def test_every_json_command_has_documented_keys():
    json_commands = {name for name, command in COMMANDS.items() if any("--json" in p.opts for p in command.params)}
    assert set(re.findall(r"`([\w-]+) --json`", REFERENCE)) == json_commands
    assert {heading for heading in SECTIONS if "--json" in heading} == {*SERIALIZERS, "`list --json`"}


@pytest.mark.parametrize("heading", SERIALIZERS)
def test_documented_json_keys_equal_serializer_keys(heading):
    serializer_keys = {key for location in SERIALIZERS[heading] for key in find_literal_keys(location)}
    assert set(parse_documented_names(heading)) == serializer_keys


def test_documented_list_keys_equal_printed_keys(run_sightline, tmp_path):
    """These keys are SQL column labels. The released database has photos and video frames, so it shows them all."""
    database_path = shutil.copy(ROOT / "tests" / "contracts" / "data" / "town.sightline", tmp_path)
    printed_keys = {key for row in run_sightline("list", database_path, "--json").json for key in row}
    assert set(parse_documented_names("`list --json`")) == printed_keys


def test_documented_export_columns_equal_csv_header(tmp_path):
    export_records(tmp_path / "empty.csv", [])
    (header,) = csv.reader((tmp_path / "empty.csv").read_text("utf-8-sig").splitlines())
    assert parse_documented_names("Export columns") == header
