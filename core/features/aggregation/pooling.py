"""Regional max pooling of a (rows, columns, channels) feature map."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def compute_even_spans(length: int, count: int, overlap: float) -> list[slice]:
    """Return `count` equal spans that cover `length` cells, each sharing the fraction `overlap` with the next."""
    width = length / (count - (count - 1) * overlap)
    offsets = [index * width * (1 - overlap) for index in range(count)]
    starts = [min(round(offset), length - 1) for offset in offsets]
    return [slice(start, max(start + 1, round(offset + width))) for start, offset in zip(starts, offsets, strict=True)]


def compute_square_spans(rows: int, columns: int, level: int) -> tuple[list[slice], list[slice]]:
    """Return the row spans and the column spans of R-MAC's square regions at `level`, which counts from 1.

    The longer side gets the number of extra regions that brings the overlap closest to 40%.
    """
    short, long = sorted((rows, columns))
    extra_count = 0 if short == long else min(range(1, 7), key=lambda n: abs(1 - (long - short) / n / short - 0.4))
    side = max(1, math.floor(2 * short / (level + 1)))

    def compute_spans(length: int) -> list[slice]:
        count = level + extra_count * (length == long)
        starts = [index * (length - side) // max(1, count - 1) for index in range(count)]
        return [slice(start, start + side) for start in starts]

    return compute_spans(rows), compute_spans(columns)


def max_pool_regions(grid: Tensor, row_spans: Sequence[slice], column_spans: Sequence[slice]) -> Tensor:
    """Return the (regions, channels) maxima of `grid` for every pair of spans, in row-major order."""
    row_maxima = torch.stack([grid[span].amax(0) for span in row_spans])
    return torch.stack([row_maxima[:, span].amax(1) for span in column_spans], 1).flatten(0, 1)
