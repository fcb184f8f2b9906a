"""The base classes of the methods on VGG. Their papers define no local features, so verification uses conv5 cells."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import Field
from torch import Tensor

from core.common.progress import Progress, Task
from core.features.aggregation.pca import fit_pca, fit_whitening, project_and_normalize, project_rows, sample_rows
from core.features.backbones.convnets import Size, limit_size, load_vgg
from core.features.feature_map import FeatureMap, FeaturePyramid
from core.features.keypoints import select_keypoints
from core.features.tuple_mining import ViewPoses
from core.features.types import ImageFeatures, LocalFeatureSet
from core.matching.types import RankingMode
from core.matching.verification import VerificationConfig
from core.methods.base import MethodSettings, RetrievalMethod
from core.search.flat_index import FlatIndex

LOCAL_CELLS = 600  # Larger feature maps are average-pooled to about this many cells for verification.
KEYPOINT_FRACTION = 0.7
LOCAL_DIMENSIONS = 64


class VggSettings(MethodSettings):
    backbone: Annotated[Literal["vgg16", "vgg19"], Field(alias="backbone", description="The ImageNet network")] = (
        "vgg16"
    )
    rerank: Annotated[
        bool, Field(alias="rerank", description="Order the shortlist by verification, not by global descriptor alone")
    ] = True


class SizedSettings(VggSettings):
    max_side: Annotated[
        int, Field(alias="max_side", ge=64, le=2048, description="Longer images are reduced to this, in pixels")
    ] = 1024


class VggMethod[V: VggSettings](RetrievalMethod[V]):
    """A method that aggregates VGG's last convolutional layer, conv5, at a single scale."""

    index_type = FlatIndex

    @property
    def backbone(self) -> str:
        return f"{self.settings.backbone}.tv_in1k"

    @property
    def min_side(self) -> int:
        return getattr(self.settings, "max_side", 448)

    @property
    def verification_config(self) -> VerificationConfig:
        return VerificationConfig(
            ranking=RankingMode.DEFAULT if self.settings.rerank else RankingMode.GLOBAL_DESCRIPTOR
        )

    def get_input_size(self, size: Size) -> Size:
        """Return the size to which an image of `size` is resized for the backbone."""
        return limit_size(size, self.min_side)

    def get_cache_key(self, size: Size, *, is_query: bool) -> str:
        return str([self.get_input_size(size)])

    def run_backbone(self, images: Sequence[Image.Image], *, is_query: bool) -> list[FeaturePyramid]:
        network = load_vgg(self.backbone, self.weights_path, self.device_config)
        return network.extract_features(images, [[self.get_input_size(image.size)] for image in images])

    def fit(self, sample: Sequence[FeaturePyramid], poses: ViewPoses) -> Task[dict[str, Tensor]]:
        yield Progress("Learning the projections")
        views, rows_per_view = [pyramid[0] for pyramid in sample], -(-30_000 // len(sample))
        rows = torch.cat([sample_rows([_compute_local_map(conv5).descriptors], rows_per_view) for conv5 in views])
        model = {"local": fit_pca(rows, LOCAL_DIMENSIONS, -0.25)}
        return model | (yield from self.fit_aggregation(views, poses))

    def compute_descriptors(self, pyramid: FeaturePyramid, aspect: float, *, is_query: bool) -> ImageFeatures:
        local_map = _compute_local_map(pyramid[0])
        attention = local_map.saliency / local_map.saliency.mean()
        descriptors = project_rows(local_map.descriptors, self.model["local"])
        keypoint_count = round(KEYPOINT_FRACTION * len(attention))
        keypoints = select_keypoints(local_map.compute_cell_centers(), descriptors, attention, keypoint_count)
        heatmap = attention.view(local_map.rows, -1).cpu().numpy()
        global_descriptor = self.compute_global_descriptor(pyramid[0]).cpu().numpy()
        return ImageFeatures(global_descriptor, LocalFeatureSet([keypoints], heatmap, aspect))

    @abstractmethod
    def fit_aggregation(self, sample: Sequence[FeatureMap], poses: ViewPoses) -> Task[dict[str, Tensor]]:
        """Return the tensors of `model` that `compute_global_descriptor` needs."""

    @abstractmethod
    def compute_global_descriptor(self, conv5: FeatureMap) -> Tensor:
        """Return `conv5` aggregated into one unit vector."""


class PooledMethod[V: VggSettings](VggMethod[V]):
    """A method that pools conv5 into one or more vectors, PCA-whitens each, and sums them."""

    dimensions: ClassVar[int] = 512
    power: ClassVar[float] = -0.5  # As in `fit_whitening`.

    @abstractmethod
    def pool_features(self, conv5: FeatureMap) -> Tensor:
        """Return `conv5` pooled to (vectors, channels)."""

    def fit_projection(self, rows: Tensor) -> Tensor | None:
        """Return the whitening of the pooled vectors `rows`, or None to apply none."""
        return fit_whitening(rows, self.dimensions, power=self.power)

    def fit_aggregation(self, sample: Sequence[FeatureMap], poses: ViewPoses) -> Task[dict[str, Tensor]]:
        pooled = []
        for index, conv5 in enumerate(sample):
            pooled.append(F.normalize(self.pool_features(conv5), dim=1))
            yield Progress("Learning the whitening", index, len(sample))
        projection = self.fit_projection(torch.cat(pooled))
        return {} if projection is None else {"whitening": projection}

    def compute_global_descriptor(self, conv5: FeatureMap) -> Tensor:
        vectors = F.normalize(self.pool_features(conv5), dim=1)
        if "whitening" in self.model:
            vectors = project_and_normalize(vectors, self.model["whitening"])
        return F.normalize(vectors.sum(0), dim=0)


def get_activations(conv5: FeatureMap, *, relu: bool = True) -> Tensor:
    """Return `conv5` as (rows, columns, channels) float32, after a ReLU if `relu` is set."""
    grid = conv5.descriptors.float().view(conv5.rows, conv5.columns, -1)
    return grid.relu() if relu else grid


def _compute_local_map(conv5: FeatureMap) -> FeatureMap:
    """Return at most about LOCAL_CELLS cells with square-rooted unit descriptors, and their norms as saliency."""
    grid = get_activations(conv5)
    if (scale := (LOCAL_CELLS / len(conv5.saliency)) ** 0.5) < 1:
        shape = max(1, round(conv5.rows * scale)), max(1, round(conv5.columns * scale))
        grid = F.adaptive_avg_pool2d(grid.permute(2, 0, 1)[None].cpu(), shape)[0].permute(1, 2, 0).to(grid.device)
    cells = grid.flatten(0, 1)
    return FeatureMap(F.normalize(cells.sqrt(), dim=1), cells.norm(dim=1).clamp(min=1e-6), *grid.shape[:2])
