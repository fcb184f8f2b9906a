"""DELF's attention head, trained with weak supervision from the positions of the references."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from core.common.progress import Progress, Task
from core.features.tuple_mining import ViewPoses, mine_training_tuples

NEGATIVE_COUNT = 8
MIN_TUPLES = 60  # With fewer, the head overfits.
TRAINING_STEPS = 300
BATCH_SIZE = 32
TEMPERATURE = 0.03
ENTROPY_WEIGHT = 0.5  # Without the entropy term, attention collapses onto a few cells.


def predict_attention(inputs: Tensor, model: Mapping[str, Tensor]) -> Tensor:
    """Return a positive score per row of (..., channels) `inputs`: 1×1 convolution, ReLU, 1×1 convolution, softplus."""
    hidden = F.relu(inputs @ model["attention.hidden"] + model["attention.hidden_bias"])
    return F.softplus(hidden @ model["attention.output"]) + 1e-6


def has_attention_head(model: Mapping[str, Tensor]) -> bool:
    return "attention.hidden" in model


def train_attention(
    inputs: Sequence[Tensor], descriptors: Sequence[Tensor], similarity: Tensor, poses: ViewPoses, hidden_size: int
) -> Task[dict[str, Tensor]]:
    """Return the head's parameters by name, or none if the sample yields fewer than MIN_TUPLES training tuples.

    Per view, `inputs` (cells, channels) is the head's input and `descriptors` (cells, dimensions) is what is matched.
    A pair of views scores the attention-weighted mean of each cell's best match. A contrastive loss ranks positives
    above the hardest negatives by the (views, views) `similarity`, so attention goes to stable, distinctive cells.
    """
    tuples = mine_training_tuples(poses, similarity.cpu().numpy(), NEGATIVE_COUNT)
    if len(tuples) < MIN_TUPLES:
        return {}
    best_matches = []
    for index, (anchor, *others) in enumerate(tuples):
        best_matches.append(torch.stack([(descriptors[anchor] @ descriptors[i].T).amax(1) for i in others], 1))
        if index % 20 == 0:
            yield Progress("Comparing neighbouring views", index, len(tuples))

    generator = torch.Generator().manual_seed(0)
    channels = inputs[0].shape[1]
    initial_parameters = {
        "attention.hidden": torch.randn(channels, hidden_size, generator=generator) / (3 * channels) ** 0.5,
        "attention.hidden_bias": torch.zeros(hidden_size),
        "attention.output": torch.randn(hidden_size, generator=generator) / (3 * hidden_size) ** 0.5,
    }
    head = {name: tensor.to(inputs[0].device).requires_grad_() for name, tensor in initial_parameters.items()}
    optimizer = torch.optim.AdamW(head.values(), lr=3e-3, weight_decay=0.05)
    for step, batch in enumerate(np.random.default_rng(0).integers(len(tuples), size=(TRAINING_STEPS, BATCH_SIZE))):
        cells = pad_sequence([inputs[tuples[i, 0]] for i in batch], batch_first=True).float()
        matches = pad_sequence([best_matches[i] for i in batch], batch_first=True)
        optimizer.zero_grad()
        _compute_contrastive_loss(predict_attention(cells, head) * matches.any(2), matches).backward()
        optimizer.step()
        if step % 5 == 0:
            yield Progress("Training attention", step, TRAINING_STEPS)
    return {name: tensor.detach() for name, tensor in head.items()}


def _compute_contrastive_loss(attention: Tensor, best_matches: Tensor) -> Tensor:
    """Return the loss for (batch, cells) `attention` and (batch, cells, 2 positives + negatives) `best_matches`."""
    weights = F.normalize(attention, p=1, dim=1)
    scores = (weights[..., None] * best_matches).sum(1) / TEMPERATURE
    loss = F.softplus(scores[:, 2:].logsumexp(1, keepdim=True) - scores[:, :2]).mean()
    return loss + ENTROPY_WEIGHT * (weights * (weights + 1e-9).log()).sum(1).mean()
