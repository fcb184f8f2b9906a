"""Keypoint selection by attention."""

import torch
from torch import Tensor

from core.features.types import LocalFeatures


def select_keypoints(points: Tensor, descriptors: Tensor, attention: Tensor, count: int) -> LocalFeatures:
    """Return the `count` cells with the highest `attention`, with their descriptors quantized to int8.

    `points` is (cells, 2), `descriptors` (..., cells, dimensions) and `attention` (..., cells). A leading dimension
    is a batch of images that share `points`.
    """
    top_attention, indexes = attention.topk(min(count, attention.shape[-1]))
    selected = descriptors.take_along_dim(indexes[..., None], -2)
    quantized = (selected * (127 / selected.abs().amax(-1, keepdim=True).clamp(min=1e-12))).round().to(torch.int8)
    return LocalFeatures(points[indexes].cpu().numpy(), quantized.cpu().numpy(), top_attention.cpu().numpy())
