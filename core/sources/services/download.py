"""Search of a bounding box on an imagery service, and download of its images."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from core.common.errors import FileError, SightlineError
from core.common.files import atomic_replace
from core.common.progress import Progress, Task
from core.imaging.decode import read_image
from core.sources.record import ImageRecord, SkippedImage
from core.sources.services.base import ImageryService, RemoteImage
from core.sources.services.http import HttpClient, PermanentHttpError, TransientHttpError, map_concurrently
from core.sources.services.mapillary import Mapillary
from core.sources.services.panoramax import Panoramax
from core.sources.services.subsampling import DEFAULT_SPACING_M, subsample_by_distance
from core.sources.source import SourceConfig

SERVICES: dict[str, type[ImageryService]] = {"panoramax": Panoramax, "mapillary": Mapillary}
MAX_AREA_KM2 = 2500
MAX_IMAGE_COUNT = 3_000_000
MIN_BBOX_DEGREES = 2e-5  # About 2 m. Subsampling would drop what a response omits from a smaller box.
MAX_CONSECUTIVE_FAILURES = 16  # Each failure is counted after its own retries.


@dataclass(frozen=True)
class SearchResult:
    """The subsampled `images`, and the `total_count` before subsampling."""

    total_count: int
    images: list[RemoteImage]


@contextmanager
def open_service(source: SourceConfig) -> Iterator[ImageryService]:
    with closing(HttpClient()) as client:
        yield SERVICES[str(source.service)](client)


def search_area(service: ImageryService, source: SourceConfig) -> Task[SearchResult]:
    """Return the images in `source.bbox`, subsampled to `source.spacing`. A box with a truncated response is split."""
    search_bbox = source.bbox
    if search_bbox.area_km2 > MAX_AREA_KM2 or search_bbox.width > 5 or search_bbox.north - search_bbox.south > 5:
        raise FileError(source.name, f"the limit is {MAX_AREA_KM2:,} km² and 5° a side. Choose a smaller area")
    bbox_queue = deque(search_bbox.split_into_tiles(service.max_bbox_degrees))
    images_by_key: dict[str, RemoteImage] = {}
    done, total = 0, len(bbox_queue)
    with closing(map_concurrently(service.search_images, bbox_queue)) as completions:
        for completion in completions:
            if completion:
                bbox, future = completion
                try:
                    remote_images, is_truncated = future.result()
                except (PermanentHttpError, TransientHttpError) as error:
                    raise FileError(source.name, f"the area could not be listed: {error}") from None
                if is_truncated and max(bbox.width, bbox.north - bbox.south) > MIN_BBOX_DEGREES:
                    bbox_queue += bbox.split_into_grid(2, 2)
                    total += 4
                images_by_key |= {
                    remote_image.key: remote_image
                    for remote_image in remote_images
                    if search_bbox.contains(remote_image.record.lat, remote_image.record.lon)
                }
                done += 1
            if len(images_by_key) > MAX_IMAGE_COUNT:
                raise FileError(source.name, f"it has more than {MAX_IMAGE_COUNT:,} images. Choose a smaller area")
            yield Progress(f"Counting images on {service.title}", done, total)
    all_images, selected_images = list(images_by_key.values()), []
    spacing = DEFAULT_SPACING_M if source.spacing is None else source.spacing
    for done, index in enumerate(subsample_by_distance([remote_image.record for remote_image in all_images], spacing)):
        if index is not None:
            selected_images.append(all_images[index])
        if done % 2000 == 0:
            yield Progress("Selecting images", done, len(all_images))
    return SearchResult(len(all_images), sorted(selected_images, key=lambda remote_image: remote_image.key))


def download_images(
    service: ImageryService,
    remote_images: Sequence[RemoteImage],
    output_directory: Path,
    on_entry: Callable[[ImageRecord | SkippedImage], None],
) -> Task[int]:
    """Save the `remote_images` that are not yet in `output_directory`, and return the number of transient failures.

    `on_entry` receives a record or a SkippedImage for each image.
    """
    stage = f"Downloading {len(remote_images):,} images from {service.title}"
    done = failure_count = consecutive_failure_count = 0
    with closing(
        map_concurrently(
            lambda remote_image: _save_image(service, remote_image, output_directory), deque(remote_images)
        )
    ) as completions:
        for completion in completions:
            if completion:
                record, error = completion[0].record, completion[1].exception()
                record = replace(record, image_path=output_directory / record.image_path)
                if isinstance(error, OSError):
                    raise FileError(
                        output_directory, f"an image cannot be saved ({error.strerror}). Nothing is lost: resume"
                    )
                if error and not isinstance(error, SightlineError):
                    raise error
                on_entry(
                    SkippedImage(record.image_path, f"download failed: {error}", record.lat, record.lon)
                    if error
                    else record
                )
                is_transient = isinstance(error, TransientHttpError)
                done, failure_count, consecutive_failure_count = (
                    done + 1,
                    failure_count + is_transient,
                    (consecutive_failure_count + 1) * is_transient,
                )
                if consecutive_failure_count >= MAX_CONSECUTIVE_FAILURES:
                    raise SightlineError(f"{service.title} has stopped responding ({error}). Resume the build later.")
            yield Progress(stage, done, len(remote_images))
    return failure_count


def _save_image(service: ImageryService, remote_image: RemoteImage, output_directory: Path) -> None:
    """Download `remote_image` into `output_directory`. The file is created atomically, and only if it decodes."""
    path = output_directory / remote_image.record.image_path
    if path.is_file():
        return
    data = service.download_image(remote_image)
    output_directory.mkdir(parents=True, exist_ok=True)
    try:
        with atomic_replace(path, temp_name=f".{path.name}.part") as temp_path:
            temp_path.write_bytes(data)
            read_image(temp_path, 64)
    except FileError as error:  # A truncated response or a captive portal is as likely as a damaged original.
        raise TransientHttpError(error.cause) from None
