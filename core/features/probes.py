"""Bundled linear probes on a backbone's features, which detect transient objects and the rotation of an image."""

import json
from functools import cache

import torch
from torch import Tensor

from core.features.aggregation.pca import project_rows
from resources import get_resource_path

# A cell's weight rises from 0 to 1 between these probabilities of being static.
STATIC_RAMP = (0.4, 0.8)
MIN_STATIC_FRACTION = 0.05  # An image with fewer static cells is a close-up of an object, and is not reweighted.


@cache
def load_probe(backbone: str, name: str, device: torch.device) -> Tensor:
    """Return the (channels + 1, classes) affine map of the probe "transient" or "rotation"."""
    weights_by_class = json.loads(get_resource_path("probes.json").read_bytes())[backbone][name]
    return torch.tensor(weights_by_class, device=device).T.contiguous()


def predict_rotation(descriptors: Tensor, probe: Tensor) -> Tensor:
    """Return for (..., cells, channels) `descriptors` the probabilities of needing 0 to 3 clockwise quarter turns."""
    return project_rows(descriptors, probe).softmax(-1).mean(-2)


def compute_static_weights(descriptors: Tensor, probe: Tensor) -> Tensor:
    """Return a weight in [0, 1] for each of the (..., cells, channels) `descriptors`.

    People, vehicles, dashboards, watermarks and captions get 0. The probe's class 0 is the static scene.
    """
    min_probability, max_probability = STATIC_RAMP
    probabilities = project_rows(descriptors, probe).softmax(-1)[..., 0]
    weights = ((probabilities - min_probability) / (max_probability - min_probability)).clamp(0, 1)
    return torch.where(weights.mean(-1, keepdim=True) < MIN_STATIC_FRACTION, 1.0, weights)
