"""The DINOv2 forward pass, which returns value facets for many images and scales in one batch."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from math import isqrt
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from core.features.backbones.loading import cache_network, images_to_batch, make_weights_error, read_weights
from core.features.backbones.patch_grid import PATCH_SIZE, compute_patch_grid
from core.features.device import DeviceConfig
from core.features.feature_map import FeatureMap, FeaturePyramid

HEAD_WIDTH = 64
FACET_BLOCKS = (9, 10)  # Zero-based. Nothing after the value projection of the last one is computed.


class DinoV2:
    """Runs timm's weights without timm, whose import takes longer than localizing ten images."""

    def __init__(self, backbone: str, weights_path: Path, device_config: DeviceConfig) -> None:
        self._device_config = device_config
        state_dict = read_weights(backbone, weights_path)
        if not state_dict.keys() >= {"reg_token", f"blocks.{FACET_BLOCKS[-1]}.ls2.gamma"}:
            raise make_weights_error(backbone, weights_path)
        device, dtype = device_config.device, device_config.dtype
        # The residual stream and its norms stay float32, because a few of its channels are too large for 16 bits.
        self._weights = {
            name: tensor.to(device, dtype if ".attn." in name or ".mlp." in name else torch.float32)
            for name, tensor in state_dict.items()
        }
        # Not a bound method, whose reference cycle would keep an evicted network in memory.
        self._get_position_embedding = lru_cache(maxsize=32)(partial(_resample_positions, self._weights["pos_embed"]))

    @torch.no_grad()
    def extract_features(self, images: Sequence[Image.Image], patch_counts: Sequence[int]) -> list[FeaturePyramid]:
        """Return a pyramid per image, with a level for each of `patch_counts`.

        A descriptor is the concatenation of the two L2-normalized facets, and saliency is the class token's attention.
        """
        groups: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        for index, image in enumerate(images):
            for level, patch_count in enumerate(patch_counts):
                groups[compute_patch_grid(image.size, patch_count)].append((index, level))
        tokens = [self._embed_images([images[index] for index, _ in members], grid) for grid, members in groups.items()]
        maps = {
            member: FeatureMap(descriptors, saliency, *grid)
            for (grid, members), outputs in zip(groups.items(), self._run_blocks(tokens), strict=True)
            for member, descriptors, saliency in zip(members, *outputs, strict=True)
        }
        return [[maps[index, level] for level in range(len(patch_counts))] for index in range(len(images))]

    def _get_layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _apply_layer_norm(self, stream: Tensor, name: str) -> Tensor:
        return F.layer_norm(stream, stream.shape[1:], *self._get_layer(name), eps=1e-6).to(self._device_config.dtype)

    def _apply_linear(self, inputs: Tensor, name: str) -> Tensor:
        return F.linear(inputs, *self._get_layer(name))

    def _embed_images(self, images: list[Image.Image], grid: tuple[int, int]) -> Tensor:
        """Return the (images, tokens, width) class, register and patch tokens for a `grid` of rows and columns."""
        pixels = images_to_batch(images, (grid[1] * PATCH_SIZE, grid[0] * PATCH_SIZE), self._device_config.device)
        patches = F.conv2d(pixels, *self._get_layer("patch_embed.proj"), PATCH_SIZE).flatten(2).mT
        patches = patches + self._get_position_embedding(grid)
        prefix = torch.cat([self._weights["cls_token"], self._weights["reg_token"]], 1)
        return torch.cat([prefix.expand(len(images), -1, -1), patches], 1)

    def _run_blocks(self, groups: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Return the descriptors and the saliency for each of the (images, tokens, width) `groups`.

        The groups are concatenated for every matrix product except that of self-attention.
        """
        prefix_length, shapes = 1 + self._weights["reg_token"].shape[1], [group.shape[:2] for group in groups]
        token_counts = [shape.numel() for shape in shapes]
        stream = torch.cat([group.flatten(0, 1) for group in groups])
        facets = []
        for index in range(FACET_BLOCKS[-1] + 1):
            block = f"blocks.{index}"
            qkv = self._apply_linear(self._apply_layer_norm(stream, f"{block}.norm1"), f"{block}.attn.qkv")
            heads = [
                part.view(*shape, 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
                for part, shape in zip(qkv.split(token_counts), shapes, strict=True)
            ]
            if index in FACET_BLOCKS:
                facets.append(F.normalize(qkv.chunk(3, 1)[2].float(), dim=1).half())
            if index < FACET_BLOCKS[-1]:
                attended = torch.cat(
                    [_apply_attention(*group).transpose(1, 2).flatten(2).flatten(0, 1) for group in heads]
                )
                stream.addcmul_(self._apply_linear(attended, f"{block}.attn.proj"), self._weights[f"{block}.ls1.gamma"])
                hidden = F.gelu(
                    self._apply_linear(self._apply_layer_norm(stream, f"{block}.norm2"), f"{block}.mlp.fc1")
                )
                stream.addcmul_(self._apply_linear(hidden, f"{block}.mlp.fc2"), self._weights[f"{block}.ls2.gamma"])
        descriptors = torch.cat(facets, 1).split(token_counts)
        return [
            (part.view(*shape, -1)[:, prefix_length:], _compute_class_attention(query, key)[:, prefix_length:])
            for part, shape, (query, key, _) in zip(descriptors, shapes, heads, strict=True)
        ]


load_dinov2 = cache_network(DinoV2)


def _resample_positions(embedding: Tensor, grid: tuple[int, int]) -> Tensor:
    """Return the (1, patches, width) position `embedding` of a square grid, interpolated to `grid`."""
    transposed = embedding.cpu().mT
    square = transposed.unflatten(2, (isqrt(transposed.shape[2]), -1))
    return F.interpolate(square, grid, mode="bicubic", antialias=True).flatten(2).mT.to(embedding.device)


def _apply_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.device.type == "cpu" and query.dtype == torch.bfloat16:  # The fused kernel is half as fast in this case.
        return ((query * query.shape[-1] ** -0.5) @ key.mT).softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value)


def _compute_class_attention(query: Tensor, key: Tensor) -> Tensor:
    """Return the class token's (images, tokens) attention, averaged over the heads."""
    logits = (query[:, :, :1].float() * key.float()).sum(-1) * query.shape[-1] ** -0.5
    # The rounding of a matrix product depends on the batch size, and a resumed build must equal an uninterrupted one.
    return (sum(logits.softmax(-1).unbind(1), logits.new_zeros(())) / query.shape[1]).clamp(min=1e-9)
