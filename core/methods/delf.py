"""Multiscale convolutional descriptor aggregation (Imbriaco, Bondarev and de With, 2019)."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import Field
from torch import Tensor

from core.common.progress import Progress, Task
from core.features.aggregation.memory_vectors import compute_p_inv_vector, compute_sum_vector
from core.features.aggregation.pca import fit_pca, project_and_normalize, project_rows, sample_rows
from core.features.attention import has_attention_head, predict_attention, train_attention
from core.features.backbones.convnets import Size, limit_size, load_resnet, scale_size
from core.features.feature_map import FeatureMap, FeaturePyramid
from core.features.keypoints import select_keypoints
from core.features.tuple_mining import ViewPoses
from core.features.types import ImageFeatures, LocalFeatureSet
from core.matching.types import RankingMode
from core.matching.verification import VerificationConfig
from core.methods.base import MethodSettings, RetrievalMethod
from core.search.flat_index import FlatIndex

SCALES = [2 ** (1 - level / 2) for level in range(7)]  # From 2 down to 0.25.
UNIT_SCALE_INDEX = SCALES.index(1)
CHANNELS = 1024
LOCAL_DIMENSIONS = 64
ATTENTION_RANK = 64  # The head's input is this many principal components, since a sample is too small to fit more.
RIDGE = 0.01
PCA_POWER = -0.25  # Halfway to whitening.


class DelfSettings(MethodSettings):
    dimensions: Annotated[
        Literal[128, 256, 512, 1024], Field(alias="dimensions", description="Kept by PCA before aggregation")
    ] = 1024
    vector: Annotated[Literal["p-inv", "sum"], Field(alias="vector", description="The kind of memory vector")] = "p-inv"
    aggregation: Annotated[
        Literal["per-scale", "naive"],
        Field(alias="aggregation", description="A memory vector for each scale, or one for all"),
    ] = "per-scale"
    mask: Annotated[
        Literal["identity", "tri-diagonal", "unrestricted"],
        Field(alias="mask", description="Which scales are compared"),
    ] = "identity"
    ranking: Annotated[
        Literal["inliers", "attention", "similarity"],
        Field(alias="ranking", description="What orders the 50 verified candidates"),
    ] = "inliers"
    features: Annotated[
        int, Field(alias="features", ge=10, le=2000, description="The most attended features that are kept")
    ] = 1000
    max_side: Annotated[
        int, Field(alias="max_side", ge=64, le=1024, description="Longer side at scale 1, at most, in pixels")
    ] = 512


class AttentiveFeatures(NamedTuple):
    """The features of an image with the highest attention, from all scales."""

    descriptors: Tensor  # (n, 1024) after PCA, so the first k columns are the PCA to k dimensions.
    scale_indexes: Tensor  # (n,) indexes into SCALES.
    local_features: LocalFeatureSet


class Delf(RetrievalMethod[DelfSettings]):
    name = "delf"
    summary = "Imbriaco et al.: attentive ResNet-50 features at seven scales, in memory vectors."
    settings_type = DelfSettings
    index_type = FlatIndex
    sample_size = 400  # Seven scales take up to 6 MB per view.

    @property
    def backbone(self) -> str:
        return "resnet50.tv_in1k"

    @property
    def min_side(self) -> int:
        return 2 * self.settings.max_side

    @property
    def verification_config(self) -> VerificationConfig:
        name = self.settings.ranking  # Databases store "similarity" for what `--ranking` calls "signature".
        ranking = RankingMode.GLOBAL_DESCRIPTOR if name == "similarity" else RankingMode(name)
        return VerificationConfig(
            shortlist_size=50, sampling="affine", weight_by_distinctiveness=False, ranking=ranking
        )

    def get_cache_key(self, size: Size, *, is_query: bool) -> str:
        return str(self._compute_input_sizes(size))

    def run_backbone(self, images: Sequence[Image.Image], *, is_query: bool) -> list[FeaturePyramid]:
        network = load_resnet(self.backbone, self.weights_path, self.device_config)
        return network.extract_features(images, [self._compute_input_sizes(image.size) for image in images])

    def fit(self, sample: Sequence[FeaturePyramid], poses: ViewPoses) -> Task[dict[str, Tensor]]:
        yield Progress("Learning the projections")
        rows = sample_rows([level.descriptors for pyramid in sample for level in pyramid[:5]], 30_000)
        model = {"pca": fit_pca(F.normalize(rows, dim=1), CHANNELS, PCA_POWER)}
        yield Progress("Learning the projections")
        views = [pyramid[UNIT_SCALE_INDEX] for pyramid in sample]
        rows = torch.cat([sample_rows([_restore_activations(view)], -(-20_000 // len(views))) for view in views])
        model["attention_input"] = fit_pca(rows, ATTENTION_RANK, -0.5)
        inputs, descriptors = [], []
        for index, view in enumerate(views):
            inputs.append(project_rows(_restore_activations(view), model["attention_input"]))
            normalized = F.normalize(view.descriptors.float(), dim=1)
            descriptors.append(project_and_normalize(normalized, model["pca"][:, :128]))
            yield Progress("Finding look-alike places", index, len(views))
        sums = torch.stack([compute_sum_vector(view_descriptors) for view_descriptors in descriptors])
        return model | (yield from train_attention(inputs, descriptors, sums @ sums.T, poses, hidden_size=512))

    def compute_descriptors(self, pyramid: FeaturePyramid, aspect: float, *, is_query: bool) -> ImageFeatures:
        features = self.select_features(pyramid, aspect)
        global_descriptor = aggregate_features(features, self.settings)
        global_descriptor = apply_scale_mask(global_descriptor, self.settings.mask) if is_query else global_descriptor
        return ImageFeatures(global_descriptor.cpu().numpy(), features.local_features)

    def select_features(self, pyramid: FeaturePyramid, aspect: float) -> AttentiveFeatures:
        """Return the `settings.features` cells of `pyramid` with the highest attention."""
        scores = [_compute_attention(level, self.model) for level in pyramid]
        attention = torch.cat(scores) / torch.cat(scores).mean()
        indexes = attention.topk(min(self.settings.features, len(attention))).indices
        rows = torch.cat([level.descriptors for level in pyramid])[indexes]
        descriptors = project_rows(F.normalize(rows.float(), dim=1), self.model["pca"])
        scale_indexes = torch.cat([torch.full_like(score, index) for index, score in enumerate(scores)])[indexes]
        # ResNet's padding centers a cell's receptive field on its first pixel, not on its middle.
        centers = [level.compute_cell_centers() for level in pyramid]
        points = torch.cat([level_centers - level_centers[0] for level_centers in centers])[indexes]
        keypoints = select_keypoints(points, descriptors[:, :LOCAL_DIMENSIONS], attention[indexes], len(indexes))
        heatmap = scores[UNIT_SCALE_INDEX].view(pyramid[UNIT_SCALE_INDEX].rows, -1)
        local_features = LocalFeatureSet([keypoints], (heatmap / heatmap.mean()).cpu().numpy(), aspect)
        return AttentiveFeatures(descriptors, scale_indexes, local_features)

    def _compute_input_sizes(self, size: Size) -> list[Size]:
        return [scale_size(limit_size(size, self.settings.max_side), scale) for scale in SCALES]


def aggregate_features(features: AttentiveFeatures, settings: DelfSettings) -> Tensor:
    """Return (scales, dimensions) memory vectors, or one row for naive aggregation. An empty scale gives zeros."""
    rows = F.normalize(features.descriptors[:, : settings.dimensions], dim=1)
    is_naive, is_p_inv = settings.aggregation == "naive", settings.vector == "p-inv"
    groups = [rows] if is_naive else [rows[features.scale_indexes == index] for index in range(len(SCALES))]
    vectors = [compute_p_inv_vector(group, RIDGE) if is_p_inv else compute_sum_vector(group) for group in groups]
    return torch.stack(vectors) / len(vectors) ** 0.5


def apply_scale_mask(descriptor: Tensor, mask: str) -> Tensor:
    """Return the query's (scales, dimensions) `descriptor` multiplied by the band matrix that `mask` names.

    The masked sum of scale-to-scale similarities is linear in the query, so a plain dot product then computes it.
    """
    bandwidth = {"identity": 0, "tri-diagonal": 1, "unrestricted": len(SCALES)}[mask]
    return descriptor.new_ones(len(descriptor), len(descriptor)).tril(bandwidth).triu(-bandwidth) @ descriptor


def _restore_activations(level: FeatureMap) -> Tensor:
    """Return the (cells, channels) activations, from their quantized directions and their norms."""
    rows = level.descriptors.float()
    return rows.mul_((level.saliency / rows.norm(dim=1).clamp(min=1))[:, None])


def _compute_attention(level: FeatureMap, model: Mapping[str, Tensor]) -> Tensor:
    """Return the attention of each cell, or its activation's norm if the database was too small to train a head."""
    if not has_attention_head(model):
        return level.saliency
    return predict_attention(project_rows(_restore_activations(level), model["attention_input"]), model)
