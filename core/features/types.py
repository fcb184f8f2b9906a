"""The features of a view: a global descriptor for retrieval, local features for verification, and a heatmap."""

from dataclasses import dataclass

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save


@dataclass(frozen=True)
class LocalFeatures:
    """The keypoints of a view at one pyramid level."""

    points: np.ndarray  # (n, 2) x, y as fractions of the image.
    descriptors: np.ndarray  # (n, dimensions) int8. They are compared by cosine, so their norms are arbitrary.
    attention: np.ndarray  # (n,) relative to the image's mean.

    def select_rows(self, index: np.ndarray | int) -> LocalFeatures:
        """Return the features with `index` applied to the first axis of every array."""
        return LocalFeatures(self.points[index], self.descriptors[index], self.attention[index])


@dataclass(frozen=True)
class LocalFeatureSet:
    """The part of a view's features that is loaded only when the view is shortlisted."""

    levels: list[LocalFeatures]  # Each level of a query is verified separately. A reference has one level.
    heatmap: np.ndarray  # (rows, columns) attention, relative to the image's mean.
    aspect: float  # Width over height.

    def to_bytes(self) -> bytes:
        """Return a reference's features in the safetensors format that a database stores."""
        (features,) = self.levels
        float_arrays = {"points": features.points, "attention": features.attention, "heatmap": self.heatmap}
        arrays = {name: np.ascontiguousarray(array, np.float16) for name, array in float_arrays.items()}
        return save(arrays | {"descriptors": features.descriptors, "aspect": np.array([self.aspect], np.float32)})

    @classmethod
    def from_bytes(cls, data: bytes) -> LocalFeatureSet:
        """Invert `to_bytes`. Raise ValueError if it cannot have written `data`."""
        try:
            arrays = load(data)
            points, attention, heatmap = (arrays[key].astype(np.float32) for key in ("points", "attention", "heatmap"))
            descriptors, aspect = arrays["descriptors"], float(arrays["aspect"][0])
        except (SafetensorError, LookupError, TypeError) as error:
            raise ValueError(f"data is not a serialized feature set: {error}") from error
        if not (
            descriptors.dtype == np.int8
            and descriptors.ndim == heatmap.ndim == 2
            and (points.shape, attention.shape) == ((len(descriptors), 2), (len(descriptors),))
            and ((points >= 0) & (points <= 1)).all()
            and all(array.size and 0 <= array.min() <= array.max() < np.inf for array in (attention, heatmap))
            and 1e-6 < aspect < 1e6
        ):
            raise ValueError("data holds an array with a wrong type or shape, or with a value out of range")
        return cls([LocalFeatures(points, descriptors, attention)], heatmap, aspect)


@dataclass(frozen=True)
class ImageFeatures:
    """Everything that a retrieval method computes for one view."""

    global_descriptor: np.ndarray  # float32. The dot product of a query's and a reference's is their similarity.
    local_features: LocalFeatureSet
    rotation_probabilities: np.ndarray | None = None  # (4,) from `predict_rotation`, for a query of some methods.
