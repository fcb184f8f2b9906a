"""Loading of benchmark datasets, with detection of their protocol."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.common.errors import FileError
from core.common.progress import Progress, Task
from core.evaluation.datasets import UKB_NAME, Dataset, OxfordDataset, PlaceDataset, UkbDataset
from core.evaluation.protocols import Protocol, is_tokyo
from core.sources.directory import list_image_files
from core.sources.dispatch import read_source
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import SourceConfig


@dataclass(frozen=True)
class EvaluationConfig:
    radius_m: float = 25.0
    protocol: Protocol | None = None  # None detects it from the query files.

    def detect_protocol(self, queries: Path) -> Protocol:
        if self.protocol:
            return self.protocol
        if is_tokyo(queries):
            return Protocol.TOKYO
        if any(queries.glob("*_query.txt")):
            return Protocol.OXFORD
        first_image = next(list_image_files(queries), queries)
        return Protocol.UKB if UKB_NAME.fullmatch(first_image.stem) else Protocol.PITTSBURGH


def read_records(
    sources: Sequence[SourceConfig], skipped: set[SkippedImage], *, positions: bool
) -> Task[list[ImageRecord]]:
    """Return the distinct records of `sources`, and add their unusable entries to `skipped`."""
    records: dict[tuple[Path, float | None], ImageRecord] = {}
    for source in sources:
        previous_count = len(records)
        for entry in read_source(source, require_positions=positions):
            if isinstance(entry, SkippedImage):
                skipped.add(entry)
                continue
            records[entry.image_path, entry.frame] = entry
            if len(records) % 100 == 0:
                yield Progress("Reading the sources", len(records))
        if len(records) == previous_count:
            example = next((f" ({entry.image_path.name}: {entry.reason})" for entry in skipped), "")
            raise FileError(source.location, f"no usable pictures{' with a position' * positions}{example}")
    return list(records.values())


def read_place_dataset(queries: SourceConfig, radius_m: float, protocol: Protocol) -> Task[PlaceDataset]:
    skipped: set[SkippedImage] = set()
    records = yield from read_records([queries.with_options(use_queries=True)], skipped, positions=True)
    dataset = PlaceDataset(records, radius_m, protocol)
    dataset.skipped = sorted(skipped, key=lambda entry: entry.image_path)
    return dataset


def read_dataset(queries: SourceConfig, references: Iterable[Path], config: EvaluationConfig) -> Task[Dataset]:
    """Return the dataset of `queries`. Only the Oxford protocol reads `references`, which contain its queries."""
    if not queries.path.exists():
        raise FileError(queries.path, "no such file or folder")
    protocol = config.detect_protocol(queries.path)
    if protocol == Protocol.OXFORD:
        return OxfordDataset(queries.path, references)
    if protocol == Protocol.UKB:
        return UkbDataset(queries.path, list_image_files(queries.path))
    return (yield from read_place_dataset(queries, config.radius_m, protocol))
