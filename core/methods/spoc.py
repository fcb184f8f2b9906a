"""SPoC: sum-pooled convolutional features with a centering prior (Babenko and Lempitsky, 2015)."""

import torch
from torch import Tensor

from core.features.feature_map import FeatureMap
from core.methods.vgg_base import PooledMethod, SizedSettings, get_activations

SIGMA = 1 / 6  # Of the Gaussian prior, as a fraction of the image: a third of the way from center to border.


class Spoc(PooledMethod[SizedSettings]):
    name = "spoc"
    summary = "Baseline: the sum of VGG's features, weighted towards the centre and whitened."
    settings_type = SizedSettings
    dimensions = 256

    def pool_features(self, conv5: FeatureMap) -> Tensor:
        prior = torch.exp(-(conv5.compute_cell_centers() - 0.5).square().sum(1) / (2 * SIGMA**2))
        return prior[None] @ get_activations(conv5).flatten(0, 1)
