"""A preview of a source before a build: its positions, its skipped images and a few decoded samples."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np

from core.common.errors import FileError
from core.common.progress import Progress, Task
from core.imaging.views import View, read_views
from core.sources.dispatch import read_entries
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import GEOJSON_SUFFIXES, GIS_SUFFIXES, TABLE_SUFFIXES, SourceConfig
from core.sources.validation import CoordinateWarning, find_coordinate_warnings, get_location_label

SAMPLE_COUNTS = {True: 2, False: 6, None: 6}  # The sample count for each value of `ImageRecord.panorama`.
SAMPLE_SIDE = 160


@dataclass(frozen=True)
class PreviewSample:
    record: ImageRecord
    views: list[View]
    sample_weight: float  # The number of the source's images that this sample represents.


@dataclass(frozen=True)
class SourcePreview:
    source: SourceConfig
    lat: np.ndarray  # (n,) degrees, for each usable image; NaN in a database without positions.
    lon: np.ndarray
    skipped: list[SkippedImage]
    samples: list[PreviewSample]
    coordinate_warnings: list[CoordinateWarning]
    location_label: str | None
    remote_image_count: int | None = None  # The number of a service's images in the bounding box, before subsampling.
    hint: str | None = None

    @property
    def image_count(self) -> int:
        return len(self.lat)

    @property
    def view_count(self) -> int:
        """The number of views, extrapolated from the samples."""
        return self.image_count + round(sum((len(sample.views) - 1) * sample.sample_weight for sample in self.samples))


def preview_source(
    source: SourceConfig, temp_directory: Path, layout: str, require_positions: bool = True
) -> Task[SourcePreview]:
    """Return the preview of `source`. From a service, only the samples are downloaded, to `temp_directory`."""
    collector, remote_image_count = _EntryCollector(), None
    if source.service:
        remote_image_count = yield from _list_service(source, collector, temp_directory)
    else:
        yield from collector.add_entries(read_entries(source, require_positions), f"Reading {source.name}")
    samples = []
    for is_panorama, records in collector.samples.items():
        for record in records:
            yield Progress("Reading sample images")
            try:
                views = read_views(
                    record.image_path, SAMPLE_SIDE, layout=layout, is_panorama=is_panorama, frame=record.frame
                )
            except FileError as error:
                collector.reject_sample(record, error.cause)
                continue
            samples.append(PreviewSample(record, views, collector.record_counts[is_panorama] / len(records)))
    lat, lon = (np.delete(values, collector.rejected_indexes) for values in (collector.lat, collector.lon))
    warnings = [] if source.service else find_coordinate_warnings(lat, lon)
    location_label = get_location_label(lat, lon) if require_positions and len(lat) else None
    return SourcePreview(
        source,
        lat,
        lon,
        collector.skipped,
        samples,
        warnings,
        location_label,
        remote_image_count,
        _get_hint(source, collector),
    )


class _EntryCollector:
    """Collects coordinates and a reservoir sample of the records, so that millions of images fit in memory."""

    def __init__(self) -> None:
        self.lat, self.lon = array("d"), array("d")
        self.skipped: list[SkippedImage] = []
        self.record_counts: Counter[bool | None] = Counter()
        self.samples: dict[bool | None, list[ImageRecord]] = defaultdict(list)
        self.rejected_indexes: list[int] = []  # Into `lat` and `lon`.
        self._sample_indexes: dict[tuple[Path, float | None], int] = {}
        self._random = Random(0)

    def reject_sample(self, sample: ImageRecord, reason: str) -> None:
        """Count an undecodable `sample` as skipped. A service's samples have temporary paths, and are not counted."""
        if (index := self._sample_indexes.get((sample.image_path, sample.frame))) is not None:
            self.rejected_indexes.append(index)
            self.skipped.append(SkippedImage(sample.image_path, reason))

    def add_entries(self, entries: Iterable[ImageRecord | SkippedImage | None], stage: str) -> Task[None]:
        for step, entry in enumerate(entries):
            if isinstance(entry, SkippedImage):
                self.skipped.append(entry)
            elif entry:
                self._add_record(entry)
            if step % 100 == 0:
                yield Progress(stage, len(self.lat) + len(self.skipped))

    def _add_record(self, record: ImageRecord) -> None:
        self.lat.append(np.nan if record.lat is None else record.lat)
        self.lon.append(np.nan if record.lon is None else record.lon)
        self.record_counts[record.panorama] += 1
        reservoir = self.samples[record.panorama]
        if len(reservoir) < SAMPLE_COUNTS[record.panorama]:
            reservoir.append(record)
        elif (slot := self._random.randrange(self.record_counts[record.panorama])) < len(reservoir):
            reservoir[slot] = record
        else:
            return
        self._sample_indexes[record.image_path, record.frame] = len(self.lat) - 1


def _list_service(source: SourceConfig, collector: _EntryCollector, temp_directory: Path) -> Task[int]:
    from core.sources.services.download import download_images, open_service, search_area

    with open_service(source) as service:
        search_result = yield from search_area(service, source)
        yield from collector.add_entries(
            (remote_image.record for remote_image in search_result.images), "Selecting images"
        )
        sample_paths = {record.image_path for records in collector.samples.values() for record in records}
        remote_images = [
            remote_image for remote_image in search_result.images if remote_image.record.image_path in sample_paths
        ]
        yield from download_images(service, remote_images, temp_directory, lambda _: None)
    for records in collector.samples.values():
        records[:] = [replace(record, image_path=temp_directory / record.image_path) for record in records]
    return search_result.total_count


def _get_hint(source: SourceConfig, collector: _EntryCollector) -> str | None:
    """Return a hint if most images in a directory have no position, which suggests a separate manifest or track."""
    unpositioned_count = sum(entry.lacks_position for entry in collector.skipped)
    if unpositioned_count <= len(collector.lat) or source.kind != "photos" or not source.path.is_dir():
        return None
    suffixes = (TABLE_SUFFIXES | GEOJSON_SUFFIXES | GIS_SUFFIXES | {".gpx", ".mat"}) - {".txt", ".json"}
    manifest_names = sorted(path.name for path in source.path.glob("*.*") if path.suffix.lower() in suffixes)[:3]
    hint = "Most of these photos carry no position. Add the table that lists them instead, or name their GPX track."
    return f"{hint} The folder holds {', '.join(manifest_names)}." if manifest_names else hint
