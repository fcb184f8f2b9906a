import gc
import weakref

import torch

from core.common.progress import run_task
from core.features.backbones.dinov2 import load_dinov2
from core.features.backbones.loading import MAX_LOADED_NETWORKS, cache_network
from core.features.device import DeviceConfig
from core.features.weights import fetch_weights
from tests.support.small_scene import BACKBONE


def test_least_recently_used_backbone_is_freed(tmp_path):
    weights_path, config = run_task(fetch_weights(BACKBONE, None)), DeviceConfig(torch.device("cpu"), torch.float32)
    network_ref = weakref.ref(load_dinov2(BACKBONE, weights_path, config))
    assert load_dinov2(BACKBONE, weights_path, DeviceConfig(config.device, config.dtype, tmp_path)) is network_ref()
    load_other = cache_network(lambda *arguments: arguments)
    gc.disable()  # Its memory must be freed at once, and not by a later collection.
    try:
        for index in range(MAX_LOADED_NETWORKS):
            load_other(f"backbone{index}", weights_path, config)
        assert network_ref() is None
    finally:
        gc.enable()
