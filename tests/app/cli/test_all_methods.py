"""Every retrieval method, from `build` on the command line to a result in the window."""

from pathlib import Path

import pytest

from core.common.progress import run_task
from core.geo.geodesy import compute_distance_m
from core.methods.registry import METHODS
from tests.support.gui_driver import drop_files, wait_until_idle
from tests.support.real_datasets import read_manifest_rows
from tests.support.small_scene import get_small_settings, write_crops, write_onnx_model, write_two_street_manifest


@pytest.mark.parametrize("name", [name for name in METHODS if name != "dino"])
def test_method_localizes_dropped_query_with_heatmap_and_inliers(
    name, run_sightline, window, qtbot, town_manifest, town_query_paths, tmp_path
):
    settings = get_small_settings(name) | (
        {"model": write_onnx_model(tmp_path / "model.onnx")} if name == "onnx" else {}
    )
    database, references = (
        tmp_path / "town.sightline",
        write_two_street_manifest(town_manifest, tmp_path / "references.csv"),
    )
    process = run_sightline(
        "build", database, references, "--method", name, *(f"--set={key}={value}" for key, value in settings.items())
    )
    assert process.exit_code == 0, process.stderr

    query_path = town_query_paths["overcast-street"]
    drop_files(window, database, query_path)
    qtbot.waitUntil(lambda: window.session.query_path == query_path)
    wait_until_idle(qtbot, window)
    result = window.session.result
    best, ground_truth = (
        result.candidates[0],
        next(row for row in read_manifest_rows(query_path.parent.with_suffix(".csv")) if row[0] == query_path),
    )
    assert compute_distance_m(best.reference.lat, best.reference.lon, *ground_truth[1:3]) < 25
    assert best.inlier_count > 0
    assert all(candidate.matches is not None for candidate in result.candidates)
    for heatmap in (result.view_features[0].local_features.heatmap, best.heatmap):
        assert min(heatmap.shape) > 1
        assert heatmap.max() > 1.1 * heatmap.mean()

    # A quarter of the references pass the check above. Only one passes each of these, and both stages must find it.
    for crop_path, *_ in write_crops(references, tmp_path):
        candidates = run_task(window.session.localizer.localize_image(crop_path, top_k=12)).candidates
        most_similar = max(candidates, key=lambda candidate: candidate.similarity)
        most_inliers = max(candidates, key=lambda candidate: candidate.inlier_count)
        for candidate in (candidates[0], most_similar, most_inliers):
            assert f"crop-{Path(candidate.reference.image_path).name}" == crop_path.name
