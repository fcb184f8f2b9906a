"""Neural codes: the first fully connected layer, compressed by PCA (Babenko et al., 2014)."""

import torch.nn.functional as F
from torch import Tensor

from core.features.backbones.convnets import Size, load_fc6
from core.features.feature_map import FeatureMap
from core.methods.vgg_base import PooledMethod, VggSettings, get_activations


class NeuralCodes(PooledMethod[VggSettings]):
    name = "neural-codes"
    summary = "Baseline: VGG's first fully connected layer, on a 224×224 copy."
    settings_type = VggSettings
    power = 0.0

    def get_input_size(self, size: Size) -> Size:
        return 224, 224

    def pool_features(self, conv5: FeatureMap) -> Tensor:
        weight, bias = load_fc6(self.backbone, self.weights_path, self.device_config)
        pool5 = F.max_pool2d(get_activations(conv5).permute(2, 0, 1), 2)
        return F.linear(pool5.reshape(1, -1).to(weight.dtype), weight, bias).float()
