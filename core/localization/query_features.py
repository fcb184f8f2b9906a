"""A query's views with their features, each computed once and only when it is needed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from core.features.types import ImageFeatures, LocalFeatureSet
from core.imaging.transforms import UPRIGHT, Orientation, TransformedView, as_transformed_views, orient_view
from core.imaging.views import View
from core.methods.base import RetrievalMethod


class QueryFeatures:
    def __init__(
        self, method: RetrievalMethod[Any], path: Path, views: Sequence[View], orientation: Orientation = UPRIGHT
    ) -> None:
        """`orientation` is what has been applied automatically to the `views` of the file at `path`."""
        self.method, self.path, self.views, self.orientation = method, path, as_transformed_views(views), orientation
        self._oriented: dict[Orientation, QueryFeatures] = {}

    @cached_property
    def view_features(self) -> list[ImageFeatures]:
        """The features of each view, at all of the method's scales."""
        pyramids = self.method.extract_features([view.image for view in self.views], is_query=True)
        return [
            _remove_masked(
                self.method.compute_descriptors(pyramid, view.image.width / view.image.height, is_query=True), view
            )
            for view, pyramid in zip(self.views, pyramids, strict=True)
        ]

    def get_oriented(self, orientation: Orientation) -> QueryFeatures:
        """Return the same query, mirrored or rotated."""
        if orientation not in self._oriented:
            views = [orient_view(view, orientation) for view in self.views]
            self._oriented[orientation] = QueryFeatures(self.method, self.path, views, orientation)
        return self._oriented[orientation]


def _remove_masked(features: ImageFeatures, view: TransformedView) -> ImageFeatures:
    if view.mask is None:
        return features
    local_features = features.local_features
    levels = [
        level.select_rows(keep) for level in local_features.levels if (keep := ~view.is_masked(level.points)).any()
    ]
    resized_mask = Image.fromarray(view.mask).resize(local_features.heatmap.shape[::-1], Image.Resampling.NEAREST)
    heatmap = local_features.heatmap * ~np.asarray(resized_mask)
    return replace(
        features, local_features=LocalFeatureSet(levels or local_features.levels, heatmap, local_features.aspect)
    )
