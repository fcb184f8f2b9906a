"""MAC: the maximum activation of each channel (Razavian et al., 2014)."""

from torch import Tensor

from core.features.feature_map import FeatureMap
from core.methods.vgg_base import PooledMethod, SizedSettings, get_activations


class Mac(PooledMethod[SizedSettings]):
    name = "mac"
    summary = "Baseline: each VGG channel's maximum, whitened."
    settings_type = SizedSettings

    def pool_features(self, conv5: FeatureMap) -> Tensor:
        return get_activations(conv5).amax((0, 1))[None]
