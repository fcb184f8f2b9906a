"""R-MAC: the sum of whitened MAC vectors of square regions (Tolias, Sicre and Jégou, 2016)."""

import torch
from torch import Tensor

from core.features.aggregation.pooling import compute_square_spans, max_pool_regions
from core.features.feature_map import FeatureMap
from core.methods.vgg_base import PooledMethod, SizedSettings, get_activations

LEVELS = (1, 2, 3)


class RMac(PooledMethod[SizedSettings]):
    name = "rmac"
    summary = "Baseline: whitened maxima of VGG's square regions, at three sizes."
    settings_type = SizedSettings

    def pool_features(self, conv5: FeatureMap) -> Tensor:
        grid = get_activations(conv5)
        return torch.cat(
            [max_pool_regions(grid, *compute_square_spans(conv5.rows, conv5.columns, level)) for level in LEVELS]
        )
