"""The speed baseline R: the time that leading open systems spend in their backbone for one image."""

import statistics
import time

import timm
import torch


def measure_baseline_seconds(clock=time.perf_counter, passes=7):
    """Return the median seconds of a float32 DINOv2-base pass at 322×322. The weights do not affect the time."""
    network = timm.create_model("vit_base_patch14_reg4_dinov2", img_size=322).eval()
    pixels = torch.randn(1, 3, 322, 322)
    seconds = []
    with torch.inference_mode():
        for _ in range(passes + 1):
            start = clock()
            network(pixels)
            seconds.append(clock() - start)
    return statistics.median(seconds[1:])
