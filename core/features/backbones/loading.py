"""Loading and caching timm networks, and converting images to their input tensors."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from core.common.errors import FileError
from core.features.device import DeviceConfig

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
MAX_LOADED_NETWORKS = 3  # That of the open database, and the two that `neural-codes` needs.

type NetworkLoader[T] = Callable[[str, Path, DeviceConfig], T]  # Takes a timm model name and the path of its weights.


def cache_network[T](load: NetworkLoader[T]) -> NetworkLoader[T]:
    """Return `load` behind the one LRU cache that all backbones share."""
    return lambda backbone, path, config: _load_cached(load, backbone, path, config.device, config.dtype)


@lru_cache(MAX_LOADED_NETWORKS)
def _load_cached(
    load: NetworkLoader[Any], backbone: str, weights_path: Path, device: torch.device, dtype: torch.dtype
) -> Any:
    return load(backbone, weights_path, DeviceConfig(device, dtype))


def load_network(backbone: str, weights_path: Path) -> nn.Module:
    """Return the timm model `backbone` on the CPU, frozen and in evaluation mode."""
    import timm  # Slow to import, and the default method does not need it.

    with torch.device("meta"):  # Skips the random initialization that the weights would replace.
        network = timm.create_model(backbone, pretrained=False)
    try:
        network.load_state_dict(read_weights(backbone, weights_path), assign=True)
    except RuntimeError as error:
        raise make_weights_error(backbone, weights_path) from error
    return network.eval().requires_grad_(False)


def read_weights(backbone: str, weights_path: Path) -> dict[str, Tensor]:
    """Return the state dict in the safetensors file `weights_path`, or raise `FileError`."""
    try:
        return load_file(weights_path)
    except (SafetensorError, OSError) as error:
        raise make_weights_error(backbone, weights_path) from error


def make_weights_error(backbone: str, weights_path: Path) -> FileError:
    return FileError(weights_path, f"damaged, or not the weights of {backbone}. Download it again.")


def images_to_batch(images: Sequence[Image.Image], size: tuple[int, int], device: torch.device) -> Tensor:
    """Return `images`, resized to `size`, as an ImageNet-normalized (n, 3, height, width) tensor on `device`.

    The pixels are transferred as uint8, which is a quarter of the size of float32.
    """
    pixels = torch.empty(len(images), size[1], size[0], 3, dtype=torch.uint8, pin_memory=device.type == "cuda")
    for buffer, image in zip(pixels.numpy(), images, strict=True):
        buffer[:] = image if image.size == size else image.resize(size, Image.Resampling.BICUBIC)
    mean, std = _get_imagenet_statistics(device)
    return ((pixels.to(device, non_blocking=device.type == "cuda") / 255 - mean) / std).permute(0, 3, 1, 2)


@cache
def _get_imagenet_statistics(device: torch.device) -> Tensor:
    """Return the (2, 3) mean and standard deviation. They are cached, since a transfer would synchronize `device`."""
    return torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)
