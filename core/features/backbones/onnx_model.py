"""Running ONNX models that the user trusts. A database stores only a model's hash, so it cannot name a file to run."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from core.common.errors import FileError, SightlineError
from core.common.paths import get_data_directory
from core.features.backbones.loading import images_to_batch
from core.features.backbones.onnx_files import hash_model
from core.features.weights import hash_weights

SHA256_PATTERN = re.compile("[0-9a-f]{64}")
MAX_DIMENSIONS = 65_536
CPU = torch.device("cpu")
CPU_PROVIDER = "CPUExecutionProvider"
GPU_PROVIDERS = {"cuda": "CUDAExecutionProvider", "mps": "CoreMLExecutionProvider"}


class OnnxModel:
    """A network that maps an ImageNet-normalized (1, 3, height, width) image to a global descriptor."""

    def __init__(self, path: Path, device: torch.device = CPU) -> None:
        if not path.is_file():
            raise FileError(path, "no such model file")
        self._path = path
        try:
            self._session = _create_session(path, device)
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            raise FileError(path, f"not an ONNX model that can be run ({error})") from None
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4:
            raise FileError(path, "the model must take one input, of shape (batch, 3, height, width)")
        self._input: Any = inputs[0]

    @property
    def uses_gpu(self) -> bool:
        return self._session.get_providers()[0] != CPU_PROVIDER

    def get_input_size(self, side: int) -> tuple[int, int]:
        """Return the input's width and height in pixels. `side` applies to a dynamic dimension."""
        height, width = (length if isinstance(length, int) else side for length in self._input.shape[2:])
        return width, height

    def compute_descriptor(self, image: Image.Image, side: int) -> np.ndarray:
        """Return the L2-normalized float32 descriptor of `image`, which is resized to `get_input_size(side)`."""
        width, height = self.get_input_size(side)
        pixels = images_to_batch([image], (width, height), CPU).contiguous()
        feed = {self._input.name: (pixels.half() if self._input.type == "tensor(float16)" else pixels).numpy()}
        try:
            vector = np.asarray(self._session.run(None, feed)[0], np.float32).squeeze()
        except Exception as error:
            raise FileError(self._path, f"the model failed on a {width}×{height} image ({error})") from None
        if vector.ndim != 1 or len(vector) > MAX_DIMENSIONS or not np.isfinite(vector).all():
            raise FileError(self._path, f"its first output must be one vector of at most {MAX_DIMENSIONS:,} numbers")
        return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _create_session(path: Path, device: torch.device) -> Any:
    """Return a session on `device` if ONNX Runtime can run the model there, and otherwise one on the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    if (provider := GPU_PROVIDERS.get(device.type)) in onnxruntime.get_available_providers():
        settings = {"device_id": device.index or 0} if device.type == "cuda" else {"ModelFormat": "MLProgram"}
        with suppress(Exception):
            return onnxruntime.InferenceSession(path, options, providers=[(provider, settings), CPU_PROVIDER])
    return onnxruntime.InferenceSession(path, options, providers=[CPU_PROVIDER])


def register_trusted_model(path: Path) -> str:
    """Record that the user trusts the model at `path`. Return its hash, which covers its external data files."""
    model_hash = hash_model(path)
    _get_trust_directory().mkdir(parents=True, exist_ok=True)
    for name in {model_hash, hash_weights(path)}:  # A database from 0.1.0 holds the hash of the graph's file alone.
        (_get_trust_directory() / name).write_text(str(path.absolute()), "utf-8")
    return model_hash


def find_trusted_model(model_hash: str, weights_directory: Path | None) -> Path:
    """Return the path of the model with `model_hash`, among the registered ones and those in `weights_directory`."""
    if not SHA256_PATTERN.fullmatch(model_hash):
        raise SightlineError("The database's ONNX model is not identified by a SHA-256 hash, so it is not opened.")
    entry_path = _get_trust_directory() / model_hash
    registered_paths = [Path(entry_path.read_text("utf-8"))] if entry_path.is_file() else []
    for path in [*registered_paths, *(weights_directory.glob("*.onnx") if weights_directory else [])]:
        with suppress(FileError):
            if path.is_file() and (model_hash == hash_weights(path) or model_hash == hash_model(path)):
                return path
    raise SightlineError(
        f"This database was built with an ONNX model that you have not chosen here (SHA-256 {model_hash}). "
        "Get the file from someone you trust and run `sightline trust-model FILE`, or put it in the weights folder."
    )


def _get_trust_directory() -> Path:
    """Return the directory with one file per trusted model, which is named by its hash and contains its path."""
    return get_data_directory() / "models"
