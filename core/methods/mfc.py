"""MFC: multi-scale fully convolutional retrieval (Hao, Wang, Dong and Tan, 2017)."""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from core.features.aggregation.pca import fit_whitening
from core.features.aggregation.pooling import compute_even_spans, max_pool_regions
from core.features.backbones.convnets import Size, limit_size, scale_size
from core.features.feature_map import FeatureMap
from core.methods.vgg_base import PooledMethod, SizedSettings, get_activations

# For each value of the setting `pyramid`, the number of regions per side at each level.
PYRAMIDS = {"1": (1,), "2": (1, 2), "3": (1, 2, 3), "4-v1": (1, 2, 3, 4), "4-v2": (1, 2, 3, 5), "4-v3": (1, 2, 3, 6)}
OVERLAP = 0.4  # As a fraction of a region's side. The paper gives no value, so this is R-MAC's.


class MfcSettings(SizedSettings):
    relu: Annotated[bool, Field(alias="relu", description="Take the last convolution after its ReLU")] = True
    resizing: Annotated[
        Literal["free", "one-fixed", "two-fixed"],
        Field(alias="resizing", description="Keep the image's size, or set its shorter side or both sides"),
    ] = "free"
    fixed_size: Annotated[
        int, Field(alias="fixed_size", ge=64, le=1024, description="Pixels, for one-fixed and two-fixed resizing")
    ] = 800
    pyramid: Annotated[
        Literal["1", "2", "3", "4-v1", "4-v2", "4-v3"],
        Field(alias="pyramid", description="Levels of regions; the fourth has 4×4 (v1), 5×5 (v2) or 6×6 (v3)"),
    ] = "4-v3"
    overlap: Annotated[
        Literal["none", "s2", "s3", "s2+s3"], Field(alias="overlap", description="Levels whose regions overlap")
    ] = "s2+s3"
    weighting: Annotated[
        bool, Field(alias="weighting", description="Give finer levels more weight, as spatial pyramids do")
    ] = False
    combination: Annotated[
        Literal["sum", "concatenate-levels", "concatenate-regions"],
        Field(alias="combination", description="How regions make one vector"),
    ] = "sum"
    whitening: Annotated[
        Literal["shrunk", "exact", "none"],
        Field(alias="whitening", description="PCA-whitening; exact needs many more images than dimensions"),
    ] = "shrunk"
    dimensions: Annotated[int, Field(alias="dimensions", ge=8, le=512, description="Kept by the whitening")] = 512


class Mfc(PooledMethod[MfcSettings]):
    name = "mfc"
    summary = "Hao et al.: a pyramid of max-pooled VGG regions. Made for finding objects and landmarks."
    settings_type = MfcSettings

    def get_input_size(self, size: Size) -> Size:
        side = self.settings.fixed_size
        if self.settings.resizing == "two-fixed":
            return side, side
        if self.settings.resizing == "one-fixed":  # The limit affects only aspect ratios above 4.
            return limit_size(scale_size(size, side / min(size)), 4 * side)
        return limit_size(size, self.settings.max_side)

    @property
    def min_side(self) -> int:
        return max(self.settings.max_side, self.settings.fixed_size * (self.settings.resizing != "free"))

    def pool_features(self, conv5: FeatureMap) -> Tensor:
        return compute_multi_scale_feature(get_activations(conv5, relu=self.settings.relu), self.settings)[None]

    def fit_projection(self, rows: Tensor) -> Tensor | None:
        if self.settings.whitening == "none":
            return None
        return fit_whitening(rows, self.settings.dimensions, shrink=self.settings.whitening == "shrunk")


def compute_multi_scale_feature(grid: Tensor, settings: MfcSettings) -> Tensor:
    """Return the unit vector of the paper's section 3.3 for the (rows, columns, channels) activations `grid`."""
    vectors = []
    for level, count in enumerate(PYRAMIDS[settings.pyramid], 1):
        overlap = OVERLAP * (f"s{level}" in settings.overlap)
        row_spans, column_spans = (compute_even_spans(length, count, overlap) for length in grid.shape[:2])
        regions = max_pool_regions(grid, row_spans, column_spans)
        if settings.combination == "concatenate-regions":
            vectors.append(F.normalize(regions, dim=1).flatten())
        else:
            vectors.append(F.normalize(regions.sum(0), dim=0))
    if settings.weighting:
        weights = compute_pyramid_weights(len(vectors))
        vectors = [weight * vector for weight, vector in zip(weights, vectors, strict=True)]
    return F.normalize(torch.stack(vectors).sum(0) if settings.combination == "sum" else torch.cat(vectors), dim=0)


def compute_pyramid_weights(level_count: int) -> list[float]:
    """Return the weight of each level, coarsest first, by the paper's equation 5."""
    return [1 / 2 ** (level_count - 1), *(1 / 2 ** (level_count - level + 1) for level in range(2, level_count + 1))]
