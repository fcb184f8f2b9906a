"""The interface of a retrieval method. Indexing, search, verification and inspection are shared by all methods."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args, get_origin

from PIL import Image
from pydantic import ConfigDict, ValidationInfo, field_validator
from torch import Tensor

from core.common.progress import Task
from core.common.stored_model import StoredModel
from core.features.cache import CachingDeviceConfig
from core.features.device import DeviceConfig
from core.features.feature_map import FeaturePyramid
from core.features.tuple_mining import ViewPoses
from core.features.types import ImageFeatures
from core.features.weights import hash_weights
from core.imaging.views import Preprocessor
from core.matching.verification import VerificationConfig
from core.search.binary_index import DescriptorIndex


class MethodSettings(StoredModel):
    """The settings that a database stores. Every field needs bounds, because the file is untrusted input."""

    model_config = ConfigDict(extra="forbid")

    @field_validator("*", mode="before")
    @classmethod
    def _parse_choice(cls, value: Any, info: ValidationInfo) -> Any:
        """Convert a command-line string such as "128" to the `Literal` value 128, which pydantic does not."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        choices = get_args(annotation) if get_origin(annotation) is Literal else ()
        return next((choice for choice in choices if str(choice) == value), value)


class RetrievalMethod[S: MethodSettings](ABC):
    """Turns images into features in two stages: a frozen backbone, then a model that is fitted to the database."""

    name: ClassVar[str]  # The value of `--method`.
    summary: ClassVar[str]
    settings_type: type[S]
    index_type: ClassVar[type[DescriptorIndex]]
    sample_size: ClassVar[int] = 600  # The number of views whose features are held in memory for `fit`.

    def __init__(self, settings: S, device_config: DeviceConfig) -> None:
        self.settings = settings
        self.device_config = device_config
        self.notice = ""  # A warning for the user, set by `load_resources`.
        self.weights_path = Path()  # The backbone's weights, set by `load_weights`.
        self.model: dict[str, Tensor] = {}  # The result of `fit`, on `device_config.device`.

    @property
    @abstractmethod
    def backbone(self) -> str:
        """The timm model name."""

    @property
    @abstractmethod
    def min_side(self) -> int:
        """The shorter side in pixels beyond which decoding an image at a higher resolution gains nothing."""

    @property
    def preprocessor(self) -> Preprocessor | None:
        """The resizing that `run_backbone` applies to a reference, for decoder processes to run. It must pickle."""
        return None

    @property
    def verification_config(self) -> VerificationConfig:
        return VerificationConfig()

    @classmethod
    def resolve_user_settings(cls, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the user's `settings` in the form that a database stores. Never call it on stored settings."""
        return settings

    def load_resources(self) -> None:
        """Load what the method needs besides its backbone."""
        return

    def get_cache_key(self, size: tuple[int, int], *, is_query: bool) -> str:
        """Return what determines the backbone's output for an image of `size`, besides the pixels and the weights.

        Methods that return the same key share cached features.
        """
        return f"{self.name} {self.settings!r} {is_query}"

    def extract_features(self, images: Sequence[Image.Image], *, is_query: bool) -> list[FeaturePyramid]:
        """Return the result of `run_backbone`, through the feature cache if `device_config` has one."""
        config = self.device_config
        if not isinstance(config, CachingDeviceConfig) or config.cache is None:
            return self.run_backbone(images, is_query=is_query)
        prefix = f"{hash_weights(self.weights_path)} {config.dtype}"
        keys = [f"{prefix} {self.get_cache_key(image.size, is_query=is_query)}" for image in images]
        return config.cache.get_or_compute(images, keys, partial(self.run_backbone, is_query=is_query), config.device)

    @abstractmethod
    def run_backbone(self, images: Sequence[Image.Image], *, is_query: bool) -> list[FeaturePyramid]:
        """Return a pyramid for each of `images`. It must not depend on `model`, so that it can be cached."""

    def suppress_transients(self) -> None:
        """Give people, vehicles and overlays zero weight from now on, if the backbone has a probe for them."""
        return

    @abstractmethod
    def fit(self, sample: Sequence[FeaturePyramid], poses: ViewPoses) -> Task[dict[str, Tensor]]:
        """Return the model's tensors by name, fitted deterministically to a `sample` of one or more reference views."""

    @abstractmethod
    def compute_descriptors(self, pyramid: FeaturePyramid, aspect: float, *, is_query: bool) -> ImageFeatures:
        """Apply `model` to the `pyramid` of an image whose width over height is `aspect`."""

    def compute_reference_descriptors(
        self, pyramids: Sequence[FeaturePyramid], aspects: Sequence[float]
    ) -> list[ImageFeatures]:
        """Return `compute_descriptors` for each reference view. A method overrides this if batching is faster."""
        return [
            self.compute_descriptors(pyramid, aspect, is_query=False)
            for pyramid, aspect in zip(pyramids, aspects, strict=True)
        ]
