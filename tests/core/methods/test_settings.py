import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from core.common.errors import SightlineError
from core.common.progress import run_task
from core.database.reader import DatabaseReader
from core.features.backbones.loading import images_to_batch, load_network
from core.features.cache import CachingDeviceConfig, FeatureCache
from core.features.device import DeviceConfig
from core.methods.registry import create_method, load_weights
from tests.support.small_scene import write_two_street_manifest

CPU_FLOAT32 = DeviceConfig(torch.device("cpu"), torch.float32)


@pytest.mark.parametrize(
    ("name", "settings", "expected_message"),
    [("delf", {"dimensions": "100"}, "dimensions"), ("mfc", {"pyramd": "2"}, "pyramd"), ("sift", {}, "netvlad")],
)
def test_invalid_setting_is_named_in_error(name, settings, expected_message):
    with pytest.raises(SightlineError, match=expected_message):
        create_method(name, settings, CPU_FLOAT32)


@pytest.mark.parametrize(
    ("settings", "size", "expected"),
    [
        ({}, (800, 600), (800, 600)),
        ({}, (4000, 3000), (1024, 768)),
        ({"resizing": "one-fixed", "fixed_size": "600"}, (200, 400), (600, 1200)),
        ({"resizing": "two-fixed", "fixed_size": "600"}, (200, 400), (600, 600)),
    ],
)
def test_mfc_input_size_follows_resizing_setting(settings, size, expected):
    assert create_method("mfc", settings, CPU_FLOAT32).get_input_size(size) == expected


def test_delf_features_equal_resnet_conv4(town_query_paths):
    method = run_task(load_weights(create_method("delf", {}, CPU_FLOAT32)))
    image = Image.open(town_query_paths["evening-street"]).resize((128, 96))
    (pyramid,) = method.extract_features([image], is_query=False)
    assert [scale.columns for scale in pyramid] == [16, 12, 8, 6, 4, 3, 2]
    network = load_network(method.backbone, method.weights_path)
    (conv4,) = network.forward_intermediates(
        images_to_batch([image], image.size, CPU_FLOAT32.device), [3], intermediates_only=True
    )
    assert torch.cosine_similarity(pyramid[2].descriptors.float(), conv4[0].flatten(1).T).min() > 0.999


def test_vgg19_loads_from_weights_directory_and_omits_last_relu(town_query_paths, tmp_path):
    """The weights are random, because the pretrained ones are a 575 MB download."""
    with torch.device("meta"):
        shapes = {name: array.shape for name, array in timm.create_model("vgg19").state_dict().items()}
    torch.manual_seed(0)
    arrays = {
        n: torch.randn(s) / 50 if "features" in n else torch.zeros(s, dtype=torch.half) for n, s in shapes.items()
    }
    save_file(arrays, weights_path := tmp_path / "vgg19.tv_in1k.safetensors")
    config = DeviceConfig(CPU_FLOAT32.device, CPU_FLOAT32.dtype, tmp_path)
    method = run_task(load_weights(create_method("mfc", {"backbone": "vgg19", "max_side": 64}, config)))
    ((conv5,),) = method.extract_features([Image.open(town_query_paths["evening-street"])], is_query=False)
    weights_path.unlink()
    assert conv5.descriptors.shape == (3 * 4, 512)
    assert conv5.descriptors.min() < 0


def test_methods_on_one_backbone_share_cached_features(town_query_paths, tmp_path, device_config):
    image = Image.open(town_query_paths["evening-street"])

    def extract_descriptors(name, input_image, budget_bytes=1e9):
        caching_config = CachingDeviceConfig(**vars(device_config), cache=FeatureCache(tmp_path, budget_bytes))
        method = run_task(load_weights(create_method(name, {"max_side": 64}, caching_config)))
        return method.extract_features([input_image], is_query=False)[0][0].descriptors

    first = extract_descriptors("mac", image)
    (entry,) = tmp_path.iterdir()
    modified_ns = entry.stat().st_mtime_ns
    assert torch.equal(extract_descriptors("netvlad", image), first)
    assert not torch.equal(extract_descriptors("mac", image.rotate(180), budget_bytes=0), first)
    assert [path.stat().st_mtime_ns for path in tmp_path.iterdir()] == [modified_ns]
    entry.write_bytes(b"truncated")
    assert torch.equal(extract_descriptors("mfc", image), first)


def test_copy_model_reuses_whitening(run_sightline, town_manifest, town_query_paths, tmp_path):
    source_path, target_path = tmp_path / "source.sightline", tmp_path / "target.sightline"
    query_path = town_query_paths["evening-street"]
    run_sightline(
        "build",
        source_path,
        write_two_street_manifest(town_manifest, tmp_path / "a.csv"),
        "--method=mfc",
        "--set=max_side=64",
    )
    assert run_sightline("copy-model", source_path, target_path, "--no-positions").exit_code == 0
    assert run_sightline("build", target_path, query_path.parent).exit_code == 0
    assert np.array_equal(
        DatabaseReader(target_path).read_model()["whitening"], DatabaseReader(source_path).read_model()["whitening"]
    )
    result = run_sightline("locate", target_path, query_path, "--json").json[0]
    assert result["candidates"][0]["image"] == str(query_path)
    assert "exists already" in run_sightline("copy-model", source_path, target_path).stderr
