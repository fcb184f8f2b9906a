"""Rendering an attention map as a color image."""

import numpy as np
from PIL import Image

MAX_ATTENTION = 3.0  # The top of the color scale, as a multiple of the image's mean attention.
COLOR_STOPS = ((20, 15, 70), (95, 25, 125), (200, 55, 90), (250, 140, 25), (255, 245, 130))


def colorize_heatmap(attention: np.ndarray) -> Image.Image:
    """Return the (rows, columns) `attention` as an RGB image with 8 pixels per cell side.

    Values are interpolated before they are mapped, so that every color lies on the scale.
    """
    rows, columns = attention.shape
    upscaled = Image.fromarray(attention.astype(np.float32)).resize((columns * 8, rows * 8), Image.Resampling.BICUBIC)
    levels = np.linspace(0, MAX_ATTENTION, len(COLOR_STOPS))
    channels = [np.interp(np.asarray(upscaled), levels, channel) for channel in zip(*COLOR_STOPS, strict=True)]
    return Image.fromarray(np.stack(channels, -1).astype(np.uint8))
