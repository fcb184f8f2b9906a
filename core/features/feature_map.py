"""The output of a backbone, before any fitted model is applied."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class FeatureMap:
    """The dense features of one image at one scale. Cells are in row-major order."""

    descriptors: Tensor  # (rows * columns, channels)
    saliency: Tensor  # (rows * columns,) positive attention from the backbone itself, without a trained head.
    rows: int
    columns: int
    global_descriptor: Tensor | None = None  # (dimensions,) on the finest level, if a network computes it directly.

    def compute_cell_centers(self) -> Tensor:
        """Return the (rows * columns, 2) cell centers as x, y fractions of the image."""
        device = self.descriptors.device
        xs = (torch.arange(self.columns, device=device) + 0.5) / self.columns
        ys = (torch.arange(self.rows, device=device) + 0.5) / self.rows
        return torch.cartesian_prod(ys, xs).flip(1)


type FeaturePyramid = list[FeatureMap]  # Finest scale first.


def stack_feature_maps(maps: Sequence[FeatureMap]) -> FeatureMap:
    """Return the dense features of `maps`, which share one grid, with a leading batch dimension."""
    descriptors, saliency = torch.stack([m.descriptors for m in maps]), torch.stack([m.saliency for m in maps])
    return FeatureMap(descriptors, saliency, maps[0].rows, maps[0].columns)
