import pytest
import torch
import torch.nn.functional as F

from core.common.progress import run_task
from core.demo.render import render_image
from core.demo.scene import get_street_pose
from core.features.backbones.dinov2 import DinoV2
from core.features.backbones.loading import images_to_batch
from core.features.backbones.patch_grid import PATCH_SIZE, compute_patch_grid
from core.features.device import DeviceConfig
from core.features.weights import fetch_weights

BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"


@pytest.fixture(scope="module")
def weights_path():
    return run_task(fetch_weights(BACKBONE, None))


def test_facets_equal_timm_value_projections(weights_path):
    import timm
    from safetensors.torch import load_file

    image, cpu = render_image(get_street_pose(0, 100)), torch.device("cpu")
    rows, columns = compute_patch_grid(image.size, 110)
    network = timm.create_model(BACKBONE, dynamic_img_size=True).eval()
    network.load_state_dict(load_file(weights_path))
    values = []
    for block in network.blocks[9:11]:
        block.attn.qkv.register_forward_hook(lambda _, __, qkv: values.append(F.normalize(qkv[0, 5:].chunk(3, 1)[2])))
    with torch.no_grad():
        network(images_to_batch([image], (columns * PATCH_SIZE, rows * PATCH_SIZE), cpu))
    ((actual,),) = DinoV2(BACKBONE, weights_path, DeviceConfig(cpu, torch.float32)).extract_features([image], [110])
    assert torch.allclose(actual.descriptors.float(), torch.cat(values, 1), atol=1e-3)


def test_features_agree_across_device_precision_and_batch(weights_path, device_config):
    images = [render_image(get_street_pose(0, 100), size=size) for size in ((480, 360), (300, 500), (480, 360))]
    ((unbatched,),) = DinoV2(BACKBONE, weights_path, DeviceConfig(torch.device("cpu"), torch.float32)).extract_features(
        images[2:], [220]
    )
    batched = DinoV2(BACKBONE, weights_path, device_config).extract_features(images, [110, 220])[2][1]
    assert F.cosine_similarity(unbatched.descriptors.float(), batched.descriptors.float().cpu()).min() > 0.99
