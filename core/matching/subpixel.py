"""Refining matches from the backbone's cell resolution to pixel accuracy, for display."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from core.matching.types import Matches

WORKING_PIXELS = 480 * 360  # Both images are resized to this area. The radii are in pixels at that size.
CELL_RADIUS = 10  # Half a cell at 440 patches.
TEMPLATE_RADIUS = 12
SEARCH_RADIUS = 20
MIN_CORRELATION = 0.35


@dataclass(frozen=True)
class RefinedMatches:
    """Arrays of shape (n, 2, 2): each match's x, y fractions in the query image, then in the reference image."""

    inliers: np.ndarray
    outliers: np.ndarray


def refine_keypoints(query_image: Image.Image, reference_image: Image.Image, matches: Matches) -> RefinedMatches:
    """Move each inlier to the strongest corner of its query cell, and find that in the reference by correlation."""
    scale = (WORKING_PIXELS / (query_image.width * query_image.height)) ** 0.5
    size = np.maximum(np.round(np.array(query_image.size) * scale), 1).astype(int)
    linear, offset = matches.transform[:2], matches.transform[2]
    query = _resize_to_gray(query_image, size)
    reference_scale = (WORKING_PIXELS / np.prod(reference_image.size)) ** 0.5
    reference_size = np.maximum(np.round(np.array(reference_image.size) * reference_scale), 1).astype(int)
    reference = _resize_to_gray(reference_image, reference_size)
    to_reference = linear / size[:, None] * reference_size
    warp = np.column_stack([to_reference.T, offset * reference_size + 0.5 * to_reference.sum(0) - 0.5])
    warped = cv2.warpAffine(
        reference, warp, tuple(size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    corner_response = np.sqrt(np.maximum(cv2.cornerMinEigenVal(query, 5), 0))
    query_edges, reference_edges = _compute_edge_orientation(query), _compute_edge_orientation(warped)

    pairs = np.stack([matches.query_points, matches.reference_points], 1)
    refined_pairs = []
    for query_point, reference_point in pairs[matches.inliers]:
        center = np.minimum(query_point * size, size - 1).astype(int)
        top_left = np.maximum(center - CELL_RADIUS, 0)
        cell = corner_response[top_left[1] : center[1] + CELL_RADIUS, top_left[0] : center[0] + CELL_RADIUS]
        corner = top_left + np.unravel_index(cell.argmax(), cell.shape)[::-1]
        predicted = corner + (reference_point - offset) @ np.linalg.pinv(linear) * size - query_point * size
        matched = _match_template(query_edges, corner, reference_edges, predicted)
        refined_pairs.append([(corner + 0.5) / size, np.clip((matched + 0.5) / size @ linear + offset, 0, 1)])
    return RefinedMatches(np.array(refined_pairs).reshape(-1, 2, 2), pairs[matches.outliers])


def _resize_to_gray(image: Image.Image, size: np.ndarray) -> np.ndarray:
    resized = image.resize((int(size[0]), int(size[1])), Image.Resampling.BICUBIC, reducing_gap=2)
    return np.asarray(resized.convert("L"), np.float32)


def _compute_edge_orientation(gray: np.ndarray) -> np.ndarray:
    """Return (height, width, 2) doubled-angle gradients, which ignore edge polarity and so match from day to night."""
    blurred = cv2.GaussianBlur(gray, (0, 0), 1)
    dx, dy = cv2.Sobel(blurred, cv2.CV_32F, 1, 0), cv2.Sobel(blurred, cv2.CV_32F, 0, 1)
    return np.dstack([dx * dx - dy * dy, 2 * dx * dy]) / ((np.hypot(dx, dy)[..., None] + 8) ** 1.5)


def _match_template(query: np.ndarray, corner: np.ndarray, reference: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the x, y pixel near `predicted` in `reference` that correlates best with `corner` in `query`."""
    predicted = np.round(predicted)
    template = _extract_patch(query, corner, TEMPLATE_RADIUS)
    search_area = _extract_patch(reference, predicted, TEMPLATE_RADIUS + SEARCH_RADIUS)
    scores = cv2.matchTemplate(search_area, template, cv2.TM_CCORR_NORMED)
    shifts = np.arange(-SEARCH_RADIUS, SEARCH_RADIUS + 1)
    scores = scores - 0.15 * (shifts[:, None] ** 2 + shifts**2) / SEARCH_RADIUS**2  # Prefers the nearer of equal peaks.
    y, x = np.unravel_index(scores.argmax(), scores.shape)
    return predicted + (shifts[[x, y]] if scores[y, x] > MIN_CORRELATION else 0)


def _extract_patch(image: np.ndarray, center: np.ndarray, radius: int) -> np.ndarray:
    size, point = (2 * radius + 1,) * 2, (float(center[0]), float(center[1]))
    return np.dstack(
        [cv2.getRectSubPix(np.ascontiguousarray(channel), size, point) for channel in image.transpose(2, 0, 1)]
    )
