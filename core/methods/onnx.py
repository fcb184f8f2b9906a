"""A global descriptor from the user's own ONNX model, with the default method's verification."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import torch
from PIL import Image
from pydantic import Field

from core.common.errors import SightlineError
from core.features.backbones.onnx_model import SHA256_PATTERN, OnnxModel, find_trusted_model, register_trusted_model
from core.features.feature_map import FeaturePyramid
from core.features.types import ImageFeatures
from core.methods.dino import Dino, DinoSettings
from core.search.flat_index import FlatIndex


class OnnxSettings(DinoSettings):
    model: Annotated[
        str,
        Field(alias="model", max_length=4096, description="The .onnx file", json_schema_extra={"format": "file-path"}),
    ] = ""
    side: Annotated[
        int, Field(alias="side", ge=32, le=1024, description="Input size in pixels, unless the model fixes it")
    ] = 322


class Onnx(Dino):
    name = "onnx"
    summary = "Your own global-descriptor model, such as MegaLoc, with Sightline's verification."
    settings_type = OnnxSettings
    index_type = FlatIndex  # type: ignore[assignment]
    settings: OnnxSettings

    @classmethod
    def resolve_user_settings(cls, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return `settings` with the path in `model` replaced by the file's hash, and register the file as trusted."""
        model = str(settings.get("model") or "")
        if not model:
            raise SightlineError("The method onnx needs a model file. On the command line: --set model=FILE.onnx")
        if SHA256_PATTERN.fullmatch(model):
            return settings
        path, side = Path(model).expanduser(), OnnxSettings.model_validate({**settings, "model": model}).side
        # A trial run makes an unusable model fail before a database is created.
        OnnxModel(path).compute_descriptor(Image.radial_gradient("L").convert("RGB"), side)
        return {**settings, "model": register_trusted_model(path)}

    @property
    def min_side(self) -> int:
        return max(super().min_side, *self._network.get_input_size(self.settings.side))

    @property
    def preprocessor(self) -> None:  # type: ignore[override]
        """None, because the ONNX model must receive references and queries with the same resampling."""
        return None

    def load_resources(self) -> None:
        device = self.device_config.device
        self._network = OnnxModel(find_trusted_model(self.settings.model, self.device_config.weights_directory), device)
        if device.type != "cpu" and not self._network.uses_gpu:
            advice = " Install onnxruntime-gpu in place of onnxruntime." if device.type == "cuda" else ""
            self.notice = f"The ONNX model runs on the CPU, because ONNX Runtime cannot run it on {device}.{advice}"

    def run_backbone(self, images: Sequence[Image.Image], *, is_query: bool) -> list[FeaturePyramid]:
        pyramids = super().run_backbone(images, is_query=is_query)
        for image, pyramid in zip(images, pyramids, strict=True):
            descriptor = torch.from_numpy(self._network.compute_descriptor(image, self.settings.side))
            pyramid[0] = replace(pyramid[0], global_descriptor=descriptor)
        return pyramids

    def _compute_batch_descriptors(
        self, pyramids: Sequence[FeaturePyramid], aspects: Sequence[float], is_query: bool
    ) -> list[ImageFeatures]:
        batch_features = super()._compute_batch_descriptors(pyramids, aspects, is_query)
        for index, (finest, *_) in enumerate(pyramids):
            assert finest.global_descriptor is not None  # `run_backbone` sets it.
            descriptor = finest.global_descriptor.cpu().numpy()
            batch_features[index] = replace(batch_features[index], global_descriptor=descriptor)
        return batch_features
