import hashlib
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from app.cli.terminal import run_with_progress
from core.common.errors import SightlineError
from core.common.progress import run_task
from core.database.reader import DatabaseReader
from core.database.writer import DatabaseWriter
from core.features.backbones.onnx_model import OnnxModel, find_trusted_model, register_trusted_model
from core.features.cache import CachingDeviceConfig, FeatureCache
from core.features.device import DeviceConfig
from core.imaging.views import read_views
from core.indexing.extract import extract_images
from core.indexing.preprocess import ImageRef
from core.methods.registry import create_method, load_weights
from tests.support.emulated_mps import CPU, MPS
from tests.support.small_scene import write_onnx_model, write_two_street_manifest


@pytest.fixture
def build_with_onnx(run_sightline, town_manifest, tmp_path):
    manifest_path = write_two_street_manifest(town_manifest, tmp_path / "references.csv")

    def run_build(*settings):
        options = (f"--set={setting}" for setting in ("patches=100", *settings))
        return run_sightline("build", tmp_path / "db.sightline", manifest_path, "--method", "onnx", *options)

    return run_build


def test_database_stores_model_hash_and_loads_only_trusted_file(
    build_with_onnx, run_sightline, town_query_paths, tmp_path, monkeypatch
):
    model, database_path = write_onnx_model(tmp_path / "private-name.onnx", (1, 3, 48, 64)), tmp_path / "db.sightline"
    query_path = town_query_paths["overcast-street"]
    assert build_with_onnx(f"model={model}").exit_code == 0
    settings = DatabaseReader(database_path).read_meta("settings")
    assert settings["model"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert b"private-name" not in database_path.read_bytes()

    monkeypatch.setenv("SIGHTLINE_HOME", str(tmp_path / "a colleague"))
    rejected = run_sightline("locate", database_path, query_path)
    assert (rejected.exit_code, "trust-model" in rejected.stderr) == (1, True)
    assert run_sightline("trust-model", model).exit_code == 0
    assert run_sightline("locate", database_path, query_path).exit_code == 0

    DatabaseWriter(database_path).set_meta(settings=settings | {"model": str(model)})
    assert "SHA-256" in run_sightline("locate", database_path, query_path).stderr
    DatabaseWriter(database_path).set_meta(settings=settings)
    write_onnx_model(model, pool=(4, 4))
    assert "not chosen" in run_sightline("locate", database_path, query_path).stderr


def test_invalid_model_is_reported_and_creates_no_database(build_with_onnx, tmp_path):
    (text := tmp_path / "text.onnx").write_text("hello")
    for settings, message in (
        ((), "needs a model file"),
        ((f"model={tmp_path / 'gone.onnx'}",), "gone.onnx: no such model file"),
        ((f"model={text}",), "text.onnx: not an ONNX model"),
        ((f"model={write_onnx_model(tmp_path / 'sound.onnx', (1, 3, 64), (8,))}",), "sound.onnx: the model must take"),
        ((f"model={write_onnx_model(tmp_path / 'last.onnx', (1, 64, 64, 3), (1, 1))}",), "last.onnx: the model"),
        ((f"model={write_onnx_model(tmp_path / 'wide.onnx', pool=(1, 1))}",), "wide.onnx: its first output"),
    ):
        run = build_with_onnx(*settings)
        assert (run.exit_code, message in run.stderr) == (1, True), run.stderr
        assert not (tmp_path / "db.sightline").exists()


def test_reference_and_query_give_same_descriptor(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(340, 450, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(image_path := tmp_path / "noise.png")
    settings = {"patches": 100, "model": str(write_onnx_model(tmp_path / "model.onnx"))}
    method = run_task(load_weights(create_method("onnx", settings, DeviceConfig(CPU, torch.float32))))
    (reference,) = extract_images(method, [ImageRef(0, image_path)])
    (query_pyramid,) = method.extract_features(
        [view.image for view in read_views(image_path, method.min_side)], is_query=True
    )
    assert torch.equal(reference.views[0].pyramid[0].global_descriptor, query_pyramid[0].global_descriptor)


def test_feature_cache_keeps_global_descriptor(tmp_path):
    config = CachingDeviceConfig(CPU, torch.float32, cache=FeatureCache(tmp_path / "cache", 1e9))
    settings = {"patches": 100, "model": str(write_onnx_model(tmp_path / "model.onnx"))}
    method = run_task(load_weights(create_method("onnx", settings, config)))
    images = [Image.radial_gradient("L").convert("RGB")]
    (computed,) = method.extract_features(images, is_query=True)
    method.run_backbone = Mock(side_effect=AssertionError("The features were not cached."))
    (cached,) = method.extract_features(images, is_query=True)
    assert len(cached) == len(computed)
    assert torch.equal(cached[0].global_descriptor, computed[0].global_descriptor)


def test_model_hash_covers_external_data(tmp_path):
    path = write_onnx_model(tmp_path / "model.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    model_hash, graph_hash = register_trusted_model(path), hashlib.sha256(path.read_bytes()).hexdigest()
    assert find_trusted_model(model_hash, None) == path
    assert find_trusted_model(graph_hash, None) == path  # As a database from 0.1.0 names it.
    (tmp_path / "weights.bin").write_bytes(np.array([-1, 1]).tobytes())
    with pytest.raises(SightlineError, match="not chosen"):
        find_trusted_model(model_hash, tmp_path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(SightlineError, match=r"weights\.bin"):
        register_trusted_model(path)


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("cpu", "CPUExecutionProvider"),
        ("cuda:1", ("CUDAExecutionProvider", {"device_id": 1})),
        ("mps", ("CoreMLExecutionProvider", {"ModelFormat": "MLProgram"})),
    ],
)
def test_provider_follows_device(device, expected, tmp_path, monkeypatch):
    path = write_onnx_model(tmp_path / "model.onnx")
    session_type = Mock(return_value=onnxruntime.InferenceSession(path))
    providers = ["CUDAExecutionProvider", "CoreMLExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(onnxruntime, "InferenceSession", session_type)
    OnnxModel(path, torch.device(device))
    assert session_type.call_args.kwargs["providers"][0] == expected


@pytest.mark.parametrize(("device", "is_reported"), [(CPU, False), (MPS, True)])
def test_cpu_fallback_is_reported(device, is_reported, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    settings = {"model": str(write_onnx_model(tmp_path / "model.onnx"))}
    run_with_progress(load_weights(create_method("onnx", settings, DeviceConfig(device, torch.float32))))
    assert ("The ONNX model runs on the CPU" in capsys.readouterr().err) == is_reported
