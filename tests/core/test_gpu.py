"""What only a GPU can show. The rest of the suite also runs on one where there is one."""

import numpy as np
import pytest
import torch

from core.common.progress import run_task
from core.database.reader import DatabaseReader
from core.database.stored_method import load_method
from core.features.device import DeviceConfig, select_device
from core.geo.geodesy import compute_distance_m
from core.indexing.build import build_database
from core.indexing.extract import LOCAL_EXTRACTOR
from core.indexing.preprocess import ImageRef
from core.localization.localizer import load_localizer

pytestmark = pytest.mark.skipif(select_device().device.type == "cpu", reason="there is no GPU")


def compute_descriptor_bits(database, device_config, manifest, copies=1):
    method = run_task(load_method(DatabaseReader(database), device_config))
    images = [ImageRef(0, path) for path in sorted(manifest.with_suffix("").glob("*.jpg"))] * copies
    descriptors = [
        view.global_descriptor
        for encoded in LOCAL_EXTRACTOR.extract_and_encode_images(method, images, "eight")
        for view in encoded.views
    ]
    return np.unpackbits(np.frombuffer(b"".join(descriptors), np.uint8)).reshape(len(images), -1)


@pytest.mark.parametrize("built_on", ["cpu", "auto"])
def test_results_agree_across_devices(built_on, town_manifest, town_query_paths, tmp_path):
    run_task(build_database(tmp_path / "town.db", [town_manifest], select_device(built_on)))
    localizers = [run_task(load_localizer(tmp_path / "town.db", select_device(device))) for device in ("cpu", "auto")]
    for query_path in town_query_paths.values():
        on_cpu, on_gpu = (run_task(localizer.localize_image(query_path)) for localizer in localizers)
        assert on_gpu.verdict == on_cpu.verdict
        if on_cpu.verdict == "confident":
            assert on_gpu.candidates[0].reference == on_cpu.candidates[0].reference
            assert (
                compute_distance_m(on_gpu.estimate.lat, on_gpu.estimate.lon, on_cpu.estimate.lat, on_cpu.estimate.lon)
                < 1
            )


def test_descriptors_ignore_batch_size(town_database, town_manifest, device_config, monkeypatch):
    together = compute_descriptor_bits(
        town_database, device_config, town_manifest, copies=3
    )  # Enough to start the processes.
    monkeypatch.setattr(DeviceConfig, "batch_size", 1)
    alone = compute_descriptor_bits(town_database, device_config, town_manifest)
    assert (together != np.tile(alone, (3, 1))).mean(1).max() < 0.02
    assert (alone[1:] != alone[:-1]).mean(1).min() > 0.1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only CUDA's memory can be capped")
def test_build_survives_out_of_memory(town_database, town_manifest, device_config):
    unlimited_bits = compute_descriptor_bits(town_database, device_config, town_manifest)
    torch.cuda.empty_cache()
    failures, total = torch.cuda.memory_stats()["num_ooms"], torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 200e6) / total)
    try:
        limited_bits = compute_descriptor_bits(town_database, device_config, town_manifest)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert (limited_bits != unlimited_bits).mean(1).max() < 0.02
