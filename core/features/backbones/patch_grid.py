"""The patch grid of a vision transformer. This module avoids torch, so that decoder processes start quickly."""

from PIL import Image

PATCH_SIZE = 14
MAX_ASPECT = 5.0


def compute_patch_grid(size: tuple[int, int], patch_count: int) -> tuple[int, int]:
    """Return the rows and columns of a grid of about `patch_count` cells with the aspect ratio of `size`."""
    rows = size[1] // PATCH_SIZE
    # A size that `resize_to_grid` has produced keeps its grid.
    if not rows or size != (PATCH_SIZE * round(patch_count / rows), PATCH_SIZE * rows):
        aspect = min(max(size[0] / size[1], 1 / MAX_ASPECT), MAX_ASPECT)
        rows = round((patch_count / aspect) ** 0.5)
    return rows, round(patch_count / rows)


def resize_to_grid(image: Image.Image, patch_count: int) -> Image.Image:
    """Return `image` resized to a grid of about `patch_count` whole patches."""
    rows, columns = compute_patch_grid(image.size, patch_count)
    return image.resize((columns * PATCH_SIZE, rows * PATCH_SIZE), Image.Resampling.BICUBIC)
