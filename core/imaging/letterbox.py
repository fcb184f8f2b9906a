"""Detection of letterbox and pillarbox borders, as in a screenshot."""

import numpy as np
from PIL import Image

GRAY_TOLERANCE = 10  # Gray levels, to allow for JPEG noise.
MIN_UNIFORM_FRACTION = 0.7  # Of a border's line. The remainder may be a clock, icons or a caption.
MIN_CONTENT_FRACTION = 0.15


def find_content_box(image: Image.Image) -> tuple[float, float, float, float]:
    """Return the box inside the uniform borders of `image`, as x1, y1, x2, y2 fractions.

    A border ends in a straight edge across the whole image, which distinguishes it from a black or white sky.
    """
    gray = np.asarray(image.convert("L"), np.int16)
    top, bottom, left, right = 0, gray.shape[0], 0, gray.shape[1]
    for _ in range(2):  # Side borders may be detectable only after the top and bottom ones are removed.
        top, bottom = top + np.array(_find_content_span(gray[top:bottom, left:right]))
        left, right = left + np.array(_find_content_span(gray[top:bottom, left:right].T))
    return left / image.width, top / image.height, right / image.width, bottom / image.height


def _find_content_span(lines: np.ndarray) -> tuple[int, int]:
    """Return the start and end index of the content along the first axis of the gray levels `lines`."""
    start, end = _measure_letterbox_depth(lines), len(lines) - _measure_letterbox_depth(lines[::-1])
    return (start, end) if end - start >= max(MIN_CONTENT_FRACTION * len(lines), 16) else (0, len(lines))


def _measure_letterbox_depth(lines: np.ndarray) -> int:
    """Return the number of leading `lines` that belong to a border."""
    border_level = np.median(lines[0])
    if np.mean(np.abs(lines[0] - border_level) <= GRAY_TOLERANCE) < MIN_UNIFORM_FRACTION:
        return 0
    is_uniform = np.abs(lines - border_level) <= GRAY_TOLERANCE
    uniformity = is_uniform.mean(1)
    # The content begins at the first long run of non-uniform lines. Shorter runs are text on the border.
    run_length = max(4, len(lines) // 12)
    is_run_start = np.convolve(uniformity < MIN_UNIFORM_FRACTION, np.ones(run_length), "valid") == run_length
    start = int(is_run_start.argmax())
    blank_lines = np.flatnonzero(uniformity[max(start - 3, 0) : start] > 0.98)
    return start + 1 if is_run_start.any() and start > 3 and len(blank_lines) and uniformity[start + 1] < 0.6 else 0
