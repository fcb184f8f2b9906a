"""The code that only a GPU takes, run on an emulated MPS device: batches, decoding processes and the device's scan."""

from concurrent.futures import ProcessPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from core.common.progress import run_task
from core.database.reader import DatabaseReader
from core.database.stored_method import copy_model
from core.features.device import DeviceConfig, select_device
from core.features.types import LocalFeatureSet
from core.indexing.build import build_database
from core.localization.localizer import load_localizer
from core.methods.registry import METHODS
from tests.support.emulated_mps import CPU, MPS, EmulatedMps, find_operators_without_mps_kernel
from tests.support.small_scene import get_small_settings, write_onnx_model
from tests.support.synthetic_images import execute_sql, render_test_image, write_images

CPU_CONFIG, MPS_CONFIG = DeviceConfig(CPU, torch.float32), DeviceConfig(MPS, torch.float32)


def read_local_features(database):
    sql = """SELECT features FROM images JOIN views ON image_id = images.id
        JOIN details ON details.view_id = views.id ORDER BY path"""
    return [LocalFeatureSet.from_bytes(features) for (features,) in execute_sql(database, sql)]


def locate_image(database, image, device_config):
    return run_task(run_task(load_localizer(database, device_config)).localize_image(image))


@pytest.mark.parametrize("name", METHODS)
def test_method_gives_cpu_results_on_mps(name, tmp_path, monkeypatch):
    monkeypatch.setattr(DeviceConfig, "batch_size", 3)  # Six images then start the decoding processes.
    monkeypatch.setattr("core.common.prefetch.ProcessPoolExecutor", pool_type := Mock(wraps=ProcessPoolExecutor))
    image_directory = write_images(tmp_path / "photos", range(6))
    render_test_image(1).crop((50, 0, 150, 150)).save(image_directory / "01b.jpg")  # One batch then holds two grids.
    render_test_image(3).crop((8, 6, 192, 144)).save(query_path := tmp_path / "query.jpg")
    settings = get_small_settings(name) | (
        {"model": str(write_onnx_model(tmp_path / "model.onnx"))} if name == "onnx" else {}
    )
    mps_database, cpu_database = tmp_path / "mps.sightline", tmp_path / "cpu.sightline"
    with EmulatedMps() as device:
        run_task(build_database(mps_database, [image_directory], MPS_CONFIG, name, settings, has_positions=False))
        mps_result = locate_image(mps_database, query_path, MPS_CONFIG)
    assert pool_type.called
    assert find_operators_without_mps_kernel(device.operators) == set()

    copy_model(mps_database, cpu_database, has_positions=False)
    run_task(build_database(cpu_database, [image_directory], CPU_CONFIG))
    cpu_views = read_local_features(cpu_database)
    assert len(cpu_views) == 7
    for actual, expected in zip(read_local_features(mps_database), cpu_views, strict=True):
        assert actual.aspect == expected.aspect and actual.heatmap == pytest.approx(expected.heatmap, abs=0.02)
    cpu_result = locate_image(cpu_database, query_path, CPU_CONFIG)
    mps_similarities, cpu_similarities = (
        {candidate.reference.image_path: candidate.similarity for candidate in result.candidates}
        for result in (mps_result, cpu_result)
    )
    assert mps_similarities == pytest.approx(cpu_similarities, abs=0.02)
    assert mps_result.candidates[0].reference.image_path == str(image_directory / "03.jpg")
    assert mps_result.candidates[0].inlier_count == pytest.approx(cpu_result.candidates[0].inlier_count, abs=2)


@pytest.mark.parametrize("name", ["dino", "netvlad"])
def test_training_and_verdict_run_on_mps(name, town_manifest, town_query_paths, tmp_path, monkeypatch):
    monkeypatch.setattr("core.features.attention.TRAINING_STEPS", 3)
    settings = get_small_settings(name) | ({"max_side": 64, "epochs": 1} if name == "netvlad" else {})
    with EmulatedMps() as device:
        run_task(build_database(database := tmp_path / "town.sightline", [town_manifest], MPS_CONFIG, name, settings))
        result = locate_image(database, town_query_paths["overcast-street"], MPS_CONFIG)
    assert any("backward" in operator for operator in device.operators)
    assert find_operators_without_mps_kernel(device.operators) == set()
    assert all(np.isfinite(array).all() for array in DatabaseReader(database).read_model().values())
    assert result.estimate is not None


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda tensor: tensor.double(), "float64"),
        (lambda tensor: torch.from_numpy(np.ones(2)).to(tensor.device), "float64"),
        (lambda tensor: (2 * tensor).numpy(), "numpy"),
        (lambda tensor: tensor + torch.ones(2), "same device"),
    ],
)
def test_emulation_rejects_what_mps_rejects(operation, message):
    with EmulatedMps(), pytest.raises((TypeError, RuntimeError), match=message):
        operation(torch.ones(2, device=MPS))


def test_operator_table_reports_cuda_only_operator():
    assert find_operators_without_mps_kernel({"cudnn_convolution", "mm"}) == {"cudnn_convolution"}


def test_auto_device_skips_mps_that_cannot_allocate(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with EmulatedMps():
        assert select_device().device == MPS
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("MPS backend out of memory")))
    assert select_device().device == CPU
