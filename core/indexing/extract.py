"""Feature extraction from image files. Decoding is overlapped with batched inference of the backbone."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from core.common.prefetch import prefetch
from core.database.writer import StoredView
from core.features.feature_map import FeaturePyramid
from core.features.types import ImageFeatures
from core.imaging.perspective import DEFAULT_LAYOUT
from core.indexing.adaptive_batch import AdaptiveBatcher
from core.indexing.preprocess import ImageRef, ViewMetadata, decode_image
from core.methods.base import RetrievalMethod


@dataclass(frozen=True)
class ExtractedView:
    """The backbone's output for one view. It omits the pixels, which would take gigabytes for a whole sample."""

    metadata: ViewMetadata
    pyramid: FeaturePyramid


@dataclass(frozen=True)
class ExtractedImage:
    """An image after the backbone. It has either `views` or a `skip_reason`."""

    image_ref: ImageRef
    skip_reason: str | None = None
    views: list[ExtractedView] = field(default_factory=list)


@dataclass(frozen=True)
class EncodedImage:
    """An image after the fitted model, serialized for storage. It has either `views` or a `skip_reason`."""

    image_ref: ImageRef
    skip_reason: str | None = None
    views: list[StoredView] = field(default_factory=list)


class Extractor:
    """Extracts features in this process; a subclass may distribute the work. Results are in input order."""

    def extract_images(
        self, method: RetrievalMethod[Any], image_refs: Iterable[ImageRef], layout: str
    ) -> Generator[ExtractedImage]:
        return extract_images(method, image_refs, layout)

    def extract_and_encode_images(
        self, method: RetrievalMethod[Any], image_refs: Iterable[ImageRef], layout: str
    ) -> Generator[EncodedImage]:
        with closing(extract_images(method, image_refs, layout)) as extracted_images:
            yield from encode_images(method, extracted_images)


LOCAL_EXTRACTOR = Extractor()


def extract_images(
    method: RetrievalMethod[Any], image_refs: Iterable[ImageRef], layout: str = DEFAULT_LAYOUT
) -> Generator[ExtractedImage]:
    """Decode each of `image_refs` into views, by `layout` for a panorama, and run the backbone on them."""
    batcher, is_on_gpu = AdaptiveBatcher(method.device_config), method.device_config.device.type != "cpu"
    decode = partial(decode_image, min_side=method.min_side, layout=layout, preprocessor=method.preprocessor)
    with closing(prefetch(decode, image_refs, 2 * batcher.batch_size, use_processes=is_on_gpu)) as decoded_images:
        for group in batcher.group_items(decoded_images, lambda image: image.view_images):
            view_images = [view_image for image in group for view_image in image.view_images]
            pyramids = batcher.map_batches(partial(method.extract_features, is_query=False), view_images)
            for image in group:
                views = [ExtractedView(metadata, next(pyramids)) for metadata in image.view_metadata]
                yield ExtractedImage(image.image_ref, image.skip_reason, views)


def encode_images(method: RetrievalMethod[Any], images: Iterable[ExtractedImage]) -> Generator[EncodedImage]:
    """Compute and serialize the descriptors of `images` with the fitted model of `method`."""

    def compute_descriptors(views: Sequence[ExtractedView]) -> list[ImageFeatures]:
        aspect_ratios = [view.metadata.aspect_ratio for view in views]
        return method.compute_reference_descriptors([view.pyramid for view in views], aspect_ratios)

    batcher = AdaptiveBatcher(method.device_config)
    for group in batcher.group_items(images, lambda image: image.views):
        features = batcher.map_batches(compute_descriptors, [view for image in group for view in image.views])
        for image in group:
            stored_views = [_encode_view(method, view.metadata, next(features)) for view in image.views]
            yield EncodedImage(image.image_ref, image.skip_reason, stored_views)


def _encode_view(method: RetrievalMethod[Any], metadata: ViewMetadata, features: ImageFeatures) -> StoredView:
    local_features = features.local_features
    if metadata.is_blank:  # Its patch descriptors encode only position, and would match any foggy or dark query.
        levels = [replace(level, descriptors=0 * level.descriptors) for level in local_features.levels]
        local_features = replace(local_features, levels=levels)
    global_descriptor = method.index_type.pack_descriptor(features.global_descriptor)
    return StoredView(
        metadata.yaw, metadata.pitch, metadata.fov, global_descriptor, local_features.to_bytes(), metadata.thumbnail
    )
