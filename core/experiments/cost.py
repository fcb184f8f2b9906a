"""Measurement of a retrieval method's run time, memory and disk space."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from core.common.errors import FileError
from core.common.progress import Progress, Task, run_task
from core.evaluation.datasets import DatasetImage
from core.features.device import DeviceConfig
from core.imaging.views import View
from core.localization.localizer import load_localizer
from core.localization.query_features import QueryFeatures
from core.localization.query_options import QueryOptions

TIMING_SAMPLE_SIZE = 7


class MethodCost(NamedTuple):
    """The cost per image. Times are medians, and include reading the file."""

    reference_seconds: float
    query_seconds: float
    descriptor_bytes: int  # In memory.
    stored_bytes: int  # On disk: the global descriptor, local features and thumbnail, without the model.


def measure_cost(
    database: Path,
    references: Sequence[DatasetImage],
    queries: Sequence[DatasetImage],
    device_config: DeviceConfig,
    clock: Callable[[], float] = time.perf_counter,
) -> Task[MethodCost]:
    """Return the cost, timed on evenly spaced samples of `references` and `queries` without the feature cache."""
    localizer = yield from load_localizer(
        database, DeviceConfig(device_config.device, device_config.dtype, device_config.weights_directory)
    )
    method, image_count = localizer.method, localizer.stats.image_count

    def index_views(views: Sequence[View]) -> None:
        for view, pyramid in zip(
            views, method.extract_features([view.image for view in views], is_query=False), strict=True
        ):
            method.compute_descriptors(pyramid, view.image.width / view.image.height, is_query=False)

    def localize_views(views: Sequence[View]) -> None:
        run_task(localizer.localize_query(QueryFeatures(method, Path(), views), 10, QueryOptions(auto_orient=False)))

    medians = []
    for images, process_views in ((references, index_views), (queries, localize_views)):
        seconds = []
        for image in images[:: -(-len(images) // TIMING_SAMPLE_SIZE)]:
            yield Progress(f"{method.name}: timing")
            with suppress(FileError):
                start = clock()
                process_views(image.load_views(method.min_side))
                seconds.append(clock() - start)
        medians.append(statistics.median(seconds or [float("nan")]))
    descriptor_bytes, model_bytes = localizer.reader.read_blob_sizes()
    return MethodCost(
        medians[0], medians[1], descriptor_bytes // image_count, (database.stat().st_size - model_bytes) // image_count
    )
