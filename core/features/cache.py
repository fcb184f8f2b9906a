"""A disk cache of backbone outputs, so that an experiment runs each backbone once for all methods that use it."""

import hashlib
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from core.common.files import atomic_replace
from core.features.device import DeviceConfig
from core.features.feature_map import FeatureMap, FeaturePyramid

MIN_FREE_BYTES = 5 * 10**9  # Left free on the disk, regardless of the budget.
ENTRY_NAME_PATTERN = re.compile(r"[0-9a-f]{64}(-\w*)?")


class FeatureCache:
    """Entries are keyed by a hash of the pixels, so a modified or cropped image never hits stale features."""

    def __init__(self, directory: Path, budget_bytes: float, code_version: str = "") -> None:
        """Open the cache in `directory`, and delete the entries that another `code_version` wrote."""
        directory.mkdir(parents=True, exist_ok=True)
        self._suffix = f"-{code_version}"
        for entry in list(directory.iterdir()):
            if ENTRY_NAME_PATTERN.fullmatch(entry.name) and not entry.name.endswith(self._suffix):
                entry.unlink(missing_ok=True)
        self._directory = directory
        self._remaining_bytes = budget_bytes - sum(entry.stat().st_size for entry in directory.iterdir())

    def get_or_compute(
        self,
        images: Sequence[Image.Image],
        keys: Sequence[str],
        compute: Callable[[list[Image.Image]], list[FeaturePyramid]],
        device: torch.device,
    ) -> list[FeaturePyramid]:
        """Return the features of `images` on `device`, calling `compute` for those that are not cached.

        Each of `keys` identifies everything besides the pixels that determines the features of its image.
        """
        paths = [self._get_entry_path(image, key) for image, key in zip(images, keys, strict=True)]
        pyramids = [_read_pyramid(path, device) for path in paths]
        missing = [index for index, pyramid in enumerate(pyramids) if not pyramid]
        for index, pyramid in zip(missing, compute([images[i] for i in missing]) if missing else [], strict=True):
            pyramids[index] = pyramid
            if self._remaining_bytes > 0 and shutil.disk_usage(self._directory).free > MIN_FREE_BYTES:
                self._remaining_bytes -= _write_pyramid(paths[index], pyramid)
        return pyramids

    def _get_entry_path(self, image: Image.Image, key: str) -> Path:
        digest = hashlib.sha256(f"{key} {image.size}".encode() + image.tobytes())
        return self._directory / f"{digest.hexdigest()}{self._suffix}"


@dataclass(frozen=True)
class CachingDeviceConfig(DeviceConfig):
    """A device configuration whose retrieval methods store their backbone outputs in `cache`."""

    cache: FeatureCache | None = None


def _read_pyramid(path: Path, device: torch.device) -> FeaturePyramid:
    """Return the pyramid in the file `path`, or an empty one if the file is missing or corrupt."""
    try:
        tensors = load_file(path, str(device))
    except FileNotFoundError, SafetensorError:
        return []
    global_descriptor = tensors.pop("global_descriptor", None)
    saliencies = [tensors[f"saliency{level}"] for level in range(len(tensors) // 2)]
    pyramid = [FeatureMap(tensors[f"descriptors{i}"], grid.flatten(), *grid.shape) for i, grid in enumerate(saliencies)]
    if global_descriptor is not None:
        pyramid[0] = replace(pyramid[0], global_descriptor=global_descriptor)
    return pyramid


def _write_pyramid(path: Path, pyramid: FeaturePyramid) -> int:
    """Write `pyramid` to the file `path`, and return its size in bytes."""
    tensors = {}
    for index, level in enumerate(pyramid):
        tensors[f"descriptors{index}"] = level.descriptors.contiguous().clone()
        tensors[f"saliency{index}"] = level.saliency.reshape(level.rows, level.columns).contiguous().clone()
    if pyramid[0].global_descriptor is not None:
        tensors["global_descriptor"] = pyramid[0].global_descriptor
    with atomic_replace(path, durable=False) as temp_path:
        save_file(tensors, temp_path)
    return path.stat().st_size
