"""ResNet-50 and VGG as fully convolutional backbones, for images of any size."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from core.features.backbones.loading import cache_network, images_to_batch, load_network, make_weights_error
from core.features.device import DeviceConfig
from core.features.feature_map import FeatureMap, FeaturePyramid

type Size = tuple[int, int]  # Width and height in pixels.

MIN_SIDE = 32  # Two cells of the feature map.
BATCH_PIXELS = 8_000_000  # On an accelerator. A CPU is fastest with a batch size of 1.


def scale_size(size: Size, factor: float) -> Size:
    """Return `size` times `factor`, with each side at least MIN_SIDE."""
    return max(MIN_SIDE, round(size[0] * factor)), max(MIN_SIDE, round(size[1] * factor))


def limit_size(size: Size, max_side: int) -> Size:
    """Return `size` scaled down, if necessary, to a longer side of `max_side`."""
    return scale_size(size, min(1.0, max_side / max(size)))


class ConvNet:
    """Runs the convolutional layers `trunk` on batches of images."""

    def __init__(self, trunk: nn.Module, device_config: DeviceConfig) -> None:
        self._device_config = device_config
        self._trunk = trunk.to(device_config.device, device_config.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def extract_features(self, images: Sequence[Image.Image], sizes: Sequence[Sequence[Size]]) -> list[FeaturePyramid]:
        """Return a pyramid per image, with a level for each of that image's input `sizes`."""
        groups: dict[Size, list[tuple[int, int]]] = defaultdict(list)
        for index, image_sizes in enumerate(sizes):
            for level, size in enumerate(image_sizes):
                groups[size].append((index, level))
        maps, device, dtype = {}, self._device_config.device, self._device_config.dtype
        for size, members in groups.items():
            batch_size = 1 if device.type == "cpu" else max(1, BATCH_PIXELS // (size[0] * size[1]))
            for start in range(0, len(members), batch_size):
                batch = members[start : start + batch_size]
                pixels = images_to_batch([images[index] for index, _ in batch], size, device).to(dtype)
                for member, output in zip(batch, self._trunk(pixels), strict=True):
                    cells = output.permute(1, 2, 0).flatten(0, 1).float()
                    saliency = cells.relu().norm(dim=1).clamp(min=1e-6)
                    maps[member] = FeatureMap(self._quantize_descriptors(cells), saliency, *output.shape[1:])
        return [[maps[index, level] for level in range(len(image_sizes))] for index, image_sizes in enumerate(sizes)]

    def _quantize_descriptors(self, cells: Tensor) -> Tensor:
        return cells.half()


class ResNetConv4(ConvNet):
    """ResNet-50 up to conv4, as in DELF. A descriptor is the activation's direction as uint8, and saliency its norm."""

    def __init__(self, backbone: str, weights_path: Path, device_config: DeviceConfig) -> None:
        network: Any = load_network(backbone, weights_path)
        for block in (*network.layer1, *network.layer2, *network.layer3):
            for index in "123":
                fused = fuse_conv_bn_eval(getattr(block, f"conv{index}"), getattr(block, f"bn{index}"))
                setattr(block, f"conv{index}", fused)
                setattr(block, f"bn{index}", nn.Identity())
        stem = fuse_conv_bn_eval(network.conv1, network.bn1), network.act1, network.maxpool
        super().__init__(nn.Sequential(*stem, network.layer1, network.layer2, network.layer3), device_config)

    def _quantize_descriptors(self, cells: Tensor) -> Tensor:
        return (cells * (255 / cells.amax(1, keepdim=True).clamp(min=1e-6))).round().to(torch.uint8)


class VggConv5(ConvNet):
    """VGG up to its last convolution, without the ReLU that follows it."""

    def __init__(self, backbone: str, weights_path: Path, device_config: DeviceConfig) -> None:
        network: Any = load_network(backbone, weights_path)
        super().__init__(network.features[:-2], device_config)


load_resnet = cache_network(ResNetConv4)
load_vgg = cache_network(VggConv5)


@cache_network
def load_fc6(backbone: str, weights_path: Path, device_config: DeviceConfig) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of VGG's first fully connected layer, whose input is a flattened (512, 7, 7) map."""
    try:
        with safe_open(weights_path, "pt") as file:
            weight, bias = file.get_tensor("pre_logits.fc1.weight"), file.get_tensor("pre_logits.fc1.bias")
    except (SafetensorError, OSError) as error:
        raise make_weights_error(backbone, weights_path) from error
    device, dtype = device_config.device, device_config.dtype
    return weight.to(device, dtype).flatten(1), bias.to(device, dtype)
