"""Selecting the device and the precision with which networks run."""

from dataclasses import dataclass
from pathlib import Path

import torch

from core.common.errors import SightlineError


@dataclass(frozen=True)
class DeviceConfig:
    """Where a backbone runs, and where its weights are looked up."""

    device: torch.device
    dtype: torch.dtype  # Of the backbone's matrix products.
    weights_directory: Path | None = None

    @property
    def batch_size(self) -> int:
        return {"cpu": 4, "cuda": 128}.get(self.device.type, 16)

    def __str__(self) -> str:
        return f"{self.device} ({str(self.dtype).removeprefix('torch.')})"


def _is_mps_usable() -> bool:
    """Return whether MPS can allocate memory. A virtual Mac may report a GPU that cannot."""
    try:
        return torch.backends.mps.is_available() and bool(torch.ones(1, device="mps").item())
    except RuntimeError:
        return False


def select_device(device: str = "auto", weights_directory: Path | None = None) -> DeviceConfig:
    """Return the configuration with the fastest dtype for `device`, which is auto, cpu, mps, cuda or cuda:N."""
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available += ["mps", "cpu"] if _is_mps_usable() else ["cpu"]
    name = {"auto": available[0], "cuda": "cuda:0"}.get(device, device)
    if name not in available:
        raise SightlineError(f"Device {device!r} is not available. This machine has: {', '.join(available)}.")
    if name != "cpu":
        dtype = torch.float16
        # cuDNN attention builds a plan for each new input shape, which takes as long as a whole query.
        torch.backends.cuda.enable_cudnn_sdp(False)
    elif torch.cpu._is_avx512_bf16_supported():  # Elsewhere bfloat16 is emulated, and slower than float32.
        dtype = torch.bfloat16
    else:
        dtype = torch.float32
    return DeviceConfig(torch.device(name), dtype, weights_directory)
