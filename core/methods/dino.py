"""The default method: attentive DINOv2 features at several scales, aggregated into p-inv memory vectors."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from core.common.progress import Progress, Task
from core.features.aggregation.memory_vectors import aggregate_by_word
from core.features.aggregation.pca import fit_pca, fit_vocabulary, project_and_normalize, project_rows, sample_rows
from core.features.attention import has_attention_head, predict_attention, train_attention
from core.features.backbones.dinov2 import load_dinov2
from core.features.backbones.patch_grid import PATCH_SIZE, resize_to_grid
from core.features.feature_map import FeatureMap, FeaturePyramid, stack_feature_maps
from core.features.keypoints import select_keypoints
from core.features.probes import compute_static_weights, load_probe, predict_rotation
from core.features.tuple_mining import ViewPoses
from core.features.types import ImageFeatures, LocalFeatureSet
from core.imaging.views import Preprocessor
from core.matching.verification import VerificationConfig
from core.methods.base import MethodSettings, RetrievalMethod
from core.search.binary_index import BinaryIndex

QUERY_LEVELS = 3  # Each level has half the patches of the previous one, and matches references taken from further away.
LEVEL_WEIGHT = 0.7
REFERENCE_KEYPOINT_FRACTION = 0.55  # Of the cells. Those with the highest attention are kept for verification.
QUERY_KEYPOINT_FRACTION = 0.7


class DinoSettings(MethodSettings):
    patches: Annotated[
        int, Field(alias="patches", ge=100, le=2000, description="Patches per view at the finest scale")
    ] = 440
    words: Annotated[
        int, Field(alias="words", ge=8, le=512, description="Visual words; each adds 8 bytes to a global descriptor")
    ] = 128
    local_dimensions: Annotated[
        int, Field(alias="local_dimensions", ge=16, le=256, description="Bytes per local feature")
    ] = 96


class Dino(RetrievalMethod[DinoSettings]):
    name = "dino"
    summary = "DINOv2 small with attention learned from your own streets. Fast, accurate and recommended."
    settings_type = DinoSettings
    index_type = BinaryIndex

    @property
    def backbone(self) -> str:
        return "vit_small_patch14_reg4_dinov2.lvd142m"

    @property
    def min_side(self) -> int:
        return round(PATCH_SIZE * self.settings.patches**0.5)

    @property
    def preprocessor(self) -> Preprocessor:
        return partial(resize_to_grid, patch_count=self.settings.patches)

    @property
    def verification_config(self) -> VerificationConfig:
        return VerificationConfig(shortlist_size=100, finds_landmarks=True)

    def run_backbone(self, images: Sequence[Image.Image], *, is_query: bool) -> list[FeaturePyramid]:
        patch_counts = [self.settings.patches >> level for level in range(QUERY_LEVELS if is_query else 1)]
        return load_dinov2(self.backbone, self.weights_path, self.device_config).extract_features(images, patch_counts)

    def _load_probe(self, name: str) -> Tensor:
        return load_probe(self.backbone, name, self.device_config.device)

    def suppress_transients(self) -> None:
        self.model = {"transient_probe": self._load_probe("transient")} | self.model

    def fit(self, sample: Sequence[FeaturePyramid], poses: ViewPoses) -> Task[dict[str, Tensor]]:
        yield Progress("Learning the visual words")
        views = [pyramid[0].descriptors for pyramid in sample]
        rows = sample_rows(views, 40_000)
        model = {"local": fit_pca(rows, self.settings.local_dimensions, -0.25)}
        if np.isfinite(
            poses.points
        ).any():  # In instance retrieval, which has no positions, a vehicle may be the target.
            model["transient_probe"] = self._load_probe("transient")
        yield Progress("Learning the visual words")
        deep_rows = _get_deep_facet(rows)
        model["signature"] = fit_pca(deep_rows, 64, -0.25)  # The stored name of the global descriptor's projection.
        model["attention_input"] = fit_pca(deep_rows, 32, -0.5)
        yield Progress("Learning the visual words")
        model["words"] = fit_vocabulary(project_and_normalize(deep_rows, model["signature"]), self.settings.words)
        inputs, local_descriptors, global_descriptors = [], [], []
        for index, view in enumerate(views):
            inputs.append(project_rows(_get_deep_facet(view), model["attention_input"]))
            local_descriptors.append(project_and_normalize(view, model["local"]))
            targets = local_descriptors[-1].new_ones(len(view))
            global_descriptors.append(_compute_global_descriptor(view, targets, model))
            if index % 20 == 0:
                yield Progress("Finding look-alike places", index, len(views))
        vectors = torch.stack(global_descriptors).flatten(1)
        head = yield from train_attention(inputs, local_descriptors, vectors @ vectors.T, poses, hidden_size=64)
        return model | head

    def compute_descriptors(self, pyramid: FeaturePyramid, aspect: float, *, is_query: bool) -> ImageFeatures:
        features = self._compute_batch_descriptors([pyramid], [aspect], is_query)[0]
        if not is_query:
            return features
        probabilities = predict_rotation(pyramid[QUERY_LEVELS - 1].descriptors, self._load_probe("rotation"))
        return replace(features, rotation_probabilities=probabilities.cpu().numpy())

    def compute_reference_descriptors(
        self, pyramids: Sequence[FeaturePyramid], aspects: Sequence[float]
    ) -> list[ImageFeatures]:
        if self.device_config.device.type == "cpu":  # Batching is no faster, and rounding would depend on batch size.
            return super().compute_reference_descriptors(pyramids, aspects)
        indexes_by_grid: dict[tuple[int, int], list[int]] = defaultdict(list)
        for index, (finest, *_) in enumerate(pyramids):
            indexes_by_grid[finest.rows, finest.columns].append(index)
        features_by_index: dict[int, ImageFeatures] = {}
        for indexes in indexes_by_grid.values():
            batch = self._compute_batch_descriptors(
                [pyramids[i] for i in indexes], [aspects[i] for i in indexes], False
            )
            features_by_index.update(zip(indexes, batch, strict=True))
        return [features_by_index[index] for index in range(len(pyramids))]

    def _compute_batch_descriptors(
        self, pyramids: Sequence[FeaturePyramid], aspects: Sequence[float], is_query: bool
    ) -> list[ImageFeatures]:
        """Return the features of `pyramids`, which must have equal grids, computed as one batch."""
        levels = list(map(stack_feature_maps, zip(*pyramids, strict=True)))
        static_weights = list(map(self._compute_static_weights, levels))
        attentions = [self._compute_attention(*pair) for pair in zip(levels, static_weights, strict=True)]
        level_descriptors, level_keypoints = [], []
        for index, (level, attention) in enumerate(zip(levels, attentions, strict=True)):
            targets = attention if is_query else static_weights[index]
            descriptor = _compute_global_descriptor(level.descriptors, targets, self.model)
            level_descriptors.append(LEVEL_WEIGHT**index * descriptor)
            count = round(attention.shape[1] * (QUERY_KEYPOINT_FRACTION if is_query else REFERENCE_KEYPOINT_FRACTION))
            local_descriptors = project_rows(level.descriptors, self.model["local"])
            level_keypoints.append(select_keypoints(level.compute_cell_centers(), local_descriptors, attention, count))
        global_descriptors = _normalize_descriptor(torch.stack(level_descriptors).sum(0)).cpu().numpy()
        heatmaps = attentions[0].unflatten(1, (levels[0].rows, -1)).cpu().numpy()
        return [
            ImageFeatures(
                global_descriptors[index],
                LocalFeatureSet([batch.select_rows(index) for batch in level_keypoints], heatmaps[index], aspect),
            )
            for index, aspect in enumerate(aspects)
        ]

    def _compute_static_weights(self, level: FeatureMap) -> Tensor:
        if "transient_probe" not in self.model:
            return torch.ones_like(level.saliency)
        return compute_static_weights(level.descriptors, self.model["transient_probe"])

    def _compute_attention(self, level: FeatureMap, static_weights: Tensor) -> Tensor:
        """Return the attention of each cell, with a mean of 1 over the static ones and 0 on the transient ones."""
        attention = level.saliency
        if has_attention_head(self.model):  # The backbone measures saliency, and the head stability between views.
            inputs = project_rows(_get_deep_facet(level.descriptors), self.model["attention_input"])
            attention = (attention * predict_attention(inputs, self.model)).sqrt()
        attention = attention * static_weights
        return attention * (static_weights.mean(-1, keepdim=True) / attention.mean(-1, keepdim=True))


def _get_deep_facet(descriptors: Tensor) -> Tensor:
    """Return the deeper of the two facets in `descriptors`, which is the more invariant to viewpoint."""
    return descriptors.chunk(2, dim=-1)[1]


def _compute_global_descriptor(descriptors: Tensor, targets: Tensor, model: Mapping[str, Tensor]) -> Tensor:
    """Return (..., words, 64) memory vectors of (..., cells, channels) `descriptors` with (..., cells) `targets`."""
    rows = project_and_normalize(_get_deep_facet(descriptors), model["signature"])
    return _normalize_descriptor(aggregate_by_word(rows, model["words"], targets))


def _normalize_descriptor(descriptor: Tensor) -> Tensor:
    return descriptor / descriptor.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-12)
