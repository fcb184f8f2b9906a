"""NetVLAD (Arandjelović et al., 2016) on a frozen VGG, trained on the positions of the database's references."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from core.common.progress import Progress, Task
from core.features.aggregation.pca import fit_vocabulary, sample_rows
from core.features.aggregation.vlad import compute_vlad
from core.features.feature_map import FeatureMap
from core.features.tuple_mining import ViewPoses, mine_training_tuples
from core.methods.vgg_base import SizedSettings, VggMethod

MARGIN = 0.1
NEGATIVE_COUNT = 5
TRAINING_CELLS = 300  # Sampled per view.
TUPLES_PER_STEP = 4
MIN_TUPLES = 20


class NetVladSettings(SizedSettings):
    clusters: Annotated[
        int, Field(alias="clusters", ge=2, le=128, description="Each adds 1 KiB to a global descriptor")
    ] = 64
    epochs: Annotated[
        int, Field(alias="epochs", ge=0, le=30, description="Passes over the sample; 0 keeps the k-means start")
    ] = 2


class NetVlad(VggMethod[NetVladSettings]):
    name = "netvlad"
    summary = "Baseline: the NetVLAD layer on a frozen VGG, trained on your own positions."
    settings_type = NetVladSettings

    def fit_aggregation(self, sample: Sequence[FeatureMap], poses: ViewPoses) -> Task[dict[str, Tensor]]:
        yield Progress("Learning the visual words")
        views = [F.normalize(sample_rows([conv5.descriptors], TRAINING_CELLS), dim=1) for conv5 in sample]
        layer = initialize_layer(sample_rows(views, 30_000), self.settings.clusters)
        optimizer = torch.optim.Adam(
            [
                {"params": [layer["weight"].requires_grad_(), layer["bias"].requires_grad_()], "lr": 1e-2},
                {"params": [layer["centres"].requires_grad_()], "lr": 1e-3},
            ]
        )
        for epoch in range(self.settings.epochs):
            with torch.no_grad():  # Hard negatives are mined again in each epoch, since the layer changes.
                vectors = torch.stack([apply_netvlad(view, layer) for view in views])
            tuples = mine_training_tuples(poses, (vectors @ vectors.T).cpu().numpy(), NEGATIVE_COUNT)
            if len(tuples) < MIN_TUPLES:
                break
            batches = np.array_split(np.random.default_rng(epoch).permutation(tuples), len(tuples) // TUPLES_PER_STEP)
            for step, batch in enumerate(batches):
                yield Progress("Training NetVLAD", epoch * len(batches) + step, self.settings.epochs * len(batches))
                cells = pad_sequence([views[index] for index in batch.ravel()], batch_first=True)
                optimizer.zero_grad()
                compute_ranking_loss(apply_netvlad(cells, layer).unflatten(0, batch.shape)).backward()
                optimizer.step()
        return {name: tensor.detach() for name, tensor in layer.items()}

    def compute_global_descriptor(self, conv5: FeatureMap) -> Tensor:
        return apply_netvlad(F.normalize(conv5.descriptors.float(), dim=1), self.model)


def apply_netvlad(cells: Tensor, layer: Mapping[str, Tensor]) -> Tensor:
    """Return VLAD of the (..., n, channels) `cells`, softly assigned by a 1×1 convolution. A zero cell is padding."""
    assignments = (cells @ layer["weight"].T + layer["bias"]).softmax(-1) * cells.any(-1, keepdim=True)
    return compute_vlad(cells, assignments, layer["centres"])


def initialize_layer(rows: Tensor, cluster_count: int) -> dict[str, Tensor]:
    """Return parameters that approximate VLAD on `rows`: the nearest centroid weighs about 100 times the second."""
    centroids = fit_vocabulary(rows, cluster_count)
    squared_distances = torch.cdist(rows, centroids).square().topk(2, largest=False).values
    alpha = math.log(100) / max(float(squared_distances.diff().mean()), 1e-3)
    return {"centres": centroids, "weight": 2 * alpha * centroids, "bias": -alpha * centroids.square().sum(1)}


def compute_ranking_loss(vectors: Tensor) -> Tensor:
    """Return the weakly supervised triplet loss of (tuples, anchor + 2 potential positives + negatives, dimensions)."""
    distances = 2 - 2 * (vectors[:, :1] * vectors[:, 1:]).sum(-1)
    return F.relu(distances[:, :2].amin(1, keepdim=True) + MARGIN - distances[:, 2:]).sum(1).mean()
