"""The decisions in a casebook that release 0.1.0 wrote reach the exports."""

import json
import shutil

import pytest


def test_every_decision_reaches_the_export(run_command, database_path, data_directory, home_directory, execute_sql):
    casebook_path = shutil.copyfile(data_directory / "casebook.sqlite", home_directory / "data" / "casebook.sqlite")
    released_rows = execute_sql(casebook_path, "SELECT key, entry FROM cases")
    entries = {entry["photo"]: entry for entry in (json.loads(row["entry"]) for row in released_rows)}
    names = ("accepted.jpg", "pinned.jpg", "rejected.jpg", "undecided.jpg", "walk.mp4")
    export_path = home_directory.with_name("decisions.geojson")

    run_command("locate", database_path, *(data_directory / name for name in names), "--export", export_path)

    features = json.loads(export_path.read_bytes())["features"]
    accepted, pinned, rejected, undecided, first_frame, second_frame = (feature["properties"] for feature in features)
    for row, name, decision in (
        (accepted, "accepted.jpg", "accepted"),
        (pinned, "pinned.jpg", "pinned"),
        (second_frame, "walk.mp4", "accepted"),
    ):
        chosen = entries[f"/survey/{name}"]["chosen"]
        assert (row["decision"], row["match"]) == (decision, chosen["image"])
        assert (row["lat"], row["lon"]) == pytest.approx((chosen["lat"], chosen["lon"]), abs=1e-7)
        assert row["heading"] == pytest.approx(chosen["heading"], abs=0.1)
    assert (accepted["note"], accepted["credit"]) == ("Café sign, «3rd» door", "Synthetic town")
    assert (second_frame["frame"], second_frame["note"]) == (1, "Second frame")
    assert second_frame["match"].startswith("/survey/drive.mp4 at ")
    assert (rejected["decision"], rejected["lat"], rejected["lon"]) == ("rejected", None, None)
    assert [(row["decision"], row["note"]) for row in (undecided, first_frame)] == [(None, None)] * 2
    assert len(execute_sql(casebook_path, "SELECT key FROM cases")) == len(released_rows) == 4
