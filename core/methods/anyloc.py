"""AnyLoc (Keetha et al., 2023): VLAD over DINOv2's value facet, with the default method's verification."""

from collections.abc import Sequence
from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor

from core.common.progress import Progress, Task
from core.features.aggregation.pca import assign_words, fit_vocabulary, sample_rows
from core.features.aggregation.vlad import compute_vlad
from core.features.feature_map import FeaturePyramid
from core.features.tuple_mining import ViewPoses
from core.features.types import ImageFeatures
from core.methods.dino_base import DinoBase
from core.search.flat_index import FlatIndex

CLUSTER_COUNT = 32


class AnyLoc(DinoBase):
    name = "anyloc"
    summary = "Baseline: VLAD over DINOv2 base, with a vocabulary from your own images."
    index_type = FlatIndex  # type: ignore[assignment]

    def fit(self, sample: Sequence[FeaturePyramid], poses: ViewPoses) -> Task[dict[str, Tensor]]:
        yield Progress("Learning the vocabulary")
        rows = sample_rows([_get_finest_facet(pyramid) for pyramid in sample], 30_000)
        return {"vlad_centres": fit_vocabulary(rows, CLUSTER_COUNT)} | (yield from super().fit(sample, poses))

    def _compute_batch_descriptors(
        self, pyramids: Sequence[FeaturePyramid], aspects: Sequence[float], is_query: bool
    ) -> list[ImageFeatures]:
        batch_features = super()._compute_batch_descriptors(pyramids, aspects, is_query)
        return [
            replace(features, global_descriptor=self._compute_vlad(pyramid).cpu().numpy())
            for pyramid, features in zip(pyramids, batch_features, strict=True)
        ]

    def _compute_vlad(self, pyramid: FeaturePyramid) -> Tensor:
        rows, centroids = _get_finest_facet(pyramid).float(), self.model["vlad_centres"]
        return compute_vlad(rows, F.one_hot(assign_words(rows, centroids), len(centroids)).float(), centroids)


def _get_finest_facet(pyramid: FeaturePyramid) -> Tensor:
    """Return the deeper of the two facets at the finest scale, as (cells, channels)."""
    return pyramid[0].descriptors.chunk(2, dim=1)[1]
