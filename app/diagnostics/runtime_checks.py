"""Checks that the device computes and that the default model runs.

Each returns a description of what it found, or raises the cause and the fix. torch is imported inside the checks, so
that a broken installation is reported as a failed check.
"""

import shutil
from pathlib import Path

from core.common.errors import FileError, SightlineError
from core.common.progress import Task


def check_device(device: str) -> str:
    """Multiply two matrices on `device`, and return its description with the torch version."""
    import torch

    from core.features.device import select_device

    try:
        device_config = select_device(device)
        ones = torch.ones(8, 8, device=device_config.device, dtype=device_config.dtype)
        (ones @ ones).cpu()
    except (SightlineError, RuntimeError) as error:
        raise SightlineError(f"{error}\n{_format_gpu_hint()} Or use --device cpu.") from error
    description = f"{device_config}, torch {torch.__version__}"
    if device == "auto" and device_config.device.type == "cpu" and shutil.which("nvidia-smi"):
        return f"{description}\nNVIDIA's tools are installed, but no GPU is in use. {_format_gpu_hint()}"
    return description


def check_weights(weights_directory: Path | None) -> Task[str]:
    """Run the default model on one image, and return the path of its weights. Missing weights are downloaded."""
    from PIL import Image

    from core.features.device import select_device
    from core.methods.dino import Dino
    from core.methods.registry import create_method, load_weights

    method = yield from load_weights(create_method(Dino.name, {}, select_device("cpu", weights_directory)))
    (pyramid,) = method.extract_features([Image.radial_gradient("L").convert("RGB")], is_query=False)
    if not pyramid[0].descriptors.isfinite().all():
        raise FileError(method.weights_path, "damaged: the model's output is not a number. Download it again.")
    return str(method.weights_path)


def _format_gpu_hint() -> str:
    import torch

    if torch.version.cuda:
        return f"An NVIDIA GPU needs a driver for CUDA {torch.version.cuda} or later."
    return "An NVIDIA GPU needs Sightline's GPU edition, or a CUDA build of torch."
