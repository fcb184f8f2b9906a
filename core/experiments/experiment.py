"""The dataset, working directory and feature cache that `compare` and `ablate` run on."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from core.common.errors import FileError, SightlineError
from core.common.files import get_file_fingerprint
from core.common.progress import Task, map_progress
from core.database.build_config import BuildConfig, serialize_build_config
from core.database.stored_method import load_method
from core.database.writer import DatabaseWriter, acquire_write_lock, create_database
from core.evaluation.dataset_loading import EvaluationConfig, read_dataset, read_records
from core.evaluation.datasets import Dataset, PlaceDataset
from core.experiments.checkpoint import CheckpointStore
from core.experiments.code_version import compute_code_version
from core.features.cache import CachingDeviceConfig, FeatureCache
from core.features.device import DeviceConfig
from core.indexing.extract import LOCAL_EXTRACTOR
from core.indexing.index_images import index_pending_images
from core.indexing.scan import scan_sources
from core.methods.base import RetrievalMethod
from core.methods.registry import create_method, load_weights
from core.sources.record import ImageRecord, SkippedImage
from core.sources.source import SourceConfig


@dataclass(frozen=True)
class Experiment:
    sources: Sequence[SourceConfig]
    references: list[ImageRecord]
    dataset: Dataset
    runs_directory: Path
    device_config: DeviceConfig
    skipped: set[SkippedImage]
    references_id: str
    queries_id: str

    @property
    def description(self) -> str:
        dataset = self.dataset
        radius = f" at {dataset.radius_m:g} m" if isinstance(dataset, PlaceDataset) else ""
        counts = f"{len(self.references):,} references, {len(dataset.queries):,} queries, {len(self.skipped):,} skipped"
        return f"{dataset.protocol.title()} protocol{radius}: {counts}"

    def get_run_path(self, label: str, suffix: str, *identity: object) -> Path:
        """Return a path whose name depends on the code, the references and `identity`, so no stale file is resumed."""
        return (
            self.runs_directory
            / f"{re.sub(r'[^a-z0-9]+', '-', label)[:40]}-{compute_digest([self.references_id, *identity])}{suffix}"
        )

    def open_checkpoint(self, label: str, *identity: object) -> CheckpointStore:
        return CheckpointStore(self.get_run_path(label, ".notes", self.queries_id, *identity))

    def load_unfitted_method(self, name: str, settings: Mapping[str, Any]) -> Task[RetrievalMethod[Any]]:
        return load_weights(create_method(name, settings, self.device_config))

    def get_database_path(self, name: str, settings: Mapping[str, Any]) -> Path:
        return self.get_run_path(name, ".sightline", create_method(name, settings, self.device_config).settings)

    def load_fitted_method(self, name: str, settings: Mapping[str, Any]) -> Task[RetrievalMethod[Any]]:
        """Return the method with its fitted model. Only the fitting sample is indexed; `compare` resumes the rest."""
        path = self.get_database_path(name, settings)
        with acquire_write_lock(path):
            if not path.exists():
                build_config = BuildConfig(name, settings, self.dataset.protocol.uses_positions)
                create_database(
                    path, first_sources=self.sources, **serialize_build_config(build_config, self.device_config)
                )
            writer = DatabaseWriter(path)
            yield from prefix_progress(scan_sources(writer), name)
            method = yield from prefix_progress(load_method(writer, self.device_config), name)
            yield from prefix_progress(index_pending_images(writer, method, LOCAL_EXTRACTOR, image_ids=()), name)
        if not method.model:
            raise SightlineError(f"No reference could be read, {self.references[0].image_path} for one.")
        return method


def open_experiment(
    sources: Sequence[SourceConfig],
    queries: SourceConfig,
    config: EvaluationConfig,
    directory: Path,
    device_config: DeviceConfig,
    cache_bytes: float,
) -> Task[Experiment]:
    """Read the references and queries, and create the run and feature cache directories under `directory`."""
    skipped: set[SkippedImage] = set()
    references = yield from read_records(
        sources, skipped, positions=config.detect_protocol(queries.path).uses_positions
    )
    dataset = yield from read_dataset(queries, (record.image_path for record in references), config)
    skipped.update(dataset.skipped)
    try:
        (directory / "runs").mkdir(parents=True, exist_ok=True)
        cache = FeatureCache(directory / "features", cache_bytes, compute_code_version())
    except OSError as error:
        raise FileError(directory, f"cannot write there ({error.strerror})") from None
    ground_truths = [(query.box, sorted(query.positives), sorted(query.junk)) for query in dataset.queries]
    queries_id = compute_digest(
        [
            compute_records_digest(query.record for query in dataset.queries),
            ground_truths,
            dataset.protocol,
            config.radius_m,
        ]
    )
    caching_config = CachingDeviceConfig(**vars(device_config), cache=cache)
    references_id = compute_digest([compute_code_version(), device_config.dtype, compute_records_digest(references)])
    return Experiment(
        sources, references, dataset, directory / "runs", caching_config, skipped, references_id, queries_id
    )


def prefix_progress[T](task: Task[T], label: str) -> Task[T]:
    """Return `task` with `label` prefixed to the stage of each progress report."""
    return map_progress(
        task, lambda progress: replace(progress, stage=f"{label}: {progress.stage[:1].lower()}{progress.stage[1:]}")
    )


def compute_digest(values: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(map(repr, values)).encode(errors="replace")).hexdigest()[:12]


def compute_records_digest(records: Iterable[ImageRecord]) -> str:
    return compute_digest(
        (
            record.image_path,
            get_file_fingerprint(record.image_path),
            record.lat,
            record.lon,
            record.heading,
            record.frame,
        )
        for record in records
    )
