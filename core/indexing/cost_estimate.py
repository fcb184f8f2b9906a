"""Estimating the duration and disk usage of a build by indexing a few of its images."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from core.common.progress import Progress, Task
from core.database.build_config import BuildConfig
from core.features.device import DeviceConfig
from core.features.tuple_mining import ViewPoses
from core.indexing.extract import encode_images, extract_images
from core.indexing.preprocess import ImageRef
from core.methods.registry import create_method, load_weights
from core.sources.preview import SourcePreview

TIMED_VIEW_COUNT = 8
PAGE_OVERHEAD = 1.08  # The factor for SQLite's row headers, indexes and partly filled pages.
FIT_TIME_RATIO = 0.5  # The time to fit the model, divided by the time to extract its sample.


@dataclass(frozen=True)
class BuildCostEstimate:
    seconds: float  # It excludes downloads.
    database_bytes: int
    download_bytes: int


def estimate_build_cost(
    previews: Sequence[SourcePreview], device_config: DeviceConfig, config: BuildConfig
) -> Task[BuildCostEstimate | None]:
    """Return the cost of indexing the sources of `previews`, or None if none of their samples can be decoded."""
    method = yield from load_weights(create_method(config.method, config.settings, device_config))
    samples = [sample for preview in previews for sample in preview.samples]
    samples.sort(key=lambda sample: -sample.sample_weight)
    sample_count = 1 + int(np.searchsorted(np.cumsum([len(sample.views) for sample in samples]), TIMED_VIEW_COUNT))
    records = [sample.record for sample in samples[:sample_count]]
    image_refs = [ImageRef(0, record.image_path, record.frame, record.panorama) for record in records]
    for timed_refs in (image_refs[:1], image_refs):  # The first iteration is a warm-up.
        yield Progress("Timing a few images")
        start_time = perf_counter()
        extracted_images = list(extract_images(method, timed_refs, config.layout))
        elapsed_s = perf_counter() - start_time
    pyramids = [view.pyramid for image in extracted_images for view in image.views]
    if not pyramids:
        return None
    unknown_headings = np.full(len(pyramids), np.nan)
    poses = ViewPoses(np.full((len(pyramids), 3), np.nan), unknown_headings, np.arange(len(pyramids)))
    method.model = yield from method.fit(pyramids, poses)
    start_time = perf_counter()
    stored_views = [view for image in encode_images(method, extracted_images) for view in image.views]
    elapsed_s += perf_counter() - start_time
    bytes_per_view = np.mean(
        [len(view.global_descriptor) + len(view.local_features) + len(view.thumbnail) for view in stored_views]
    )
    model_bytes = sum(array.nbytes for array in method.model.values())
    view_count = sum(preview.view_count for preview in previews)
    downloads = (sample for preview in previews if preview.source.service for sample in preview.samples)
    return BuildCostEstimate(
        seconds=elapsed_s / len(stored_views) * (view_count + FIT_TIME_RATIO * min(view_count, method.sample_size)),
        database_bytes=round(PAGE_OVERHEAD * bytes_per_view * view_count + model_bytes),
        download_bytes=round(
            sum(sample.record.image_path.stat().st_size * sample.sample_weight for sample in downloads)
        ),
    )
