"""Benchmark datasets: their queries, and the scores of a ranking of references for each query."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from core.common.errors import FileError
from core.database.reader import ReferenceView
from core.evaluation.metrics import (
    MetricInterval,
    compute_average_precision,
    compute_ukb_score,
    estimate_mean,
    estimate_percentage,
    find_first_hit_rank,
)
from core.evaluation.protocols import CURVE_RANKS, RECALL_RANKS, Protocol
from core.geo.geodesy import compute_distance_m
from core.imaging.decode import read_image
from core.imaging.transforms import ImageTransform, read_transformed_views
from core.imaging.views import View, read_views
from core.localization.result import LocalizationResult
from core.sources.record import ImageRecord, SkippedImage

type RankedReferences = Sequence[ImageRecord] | Sequence[ReferenceView]  # Best first, one entry per image.
type Scores = dict[str, float]  # The scores of one ranking, by metric name.

VIEWS_PER_PANORAMA = 12  # In Tokyo 24/7, which stores each perspective crop as a separate image.
TOKYO_NAME = re.compile(r"(.+)_\d{3}_\d{3}")  # Panorama, pitch, yaw.
UKB_NAME = re.compile(r"ukbench(\d+)")


@dataclass(frozen=True)
class DatasetImage:
    record: ImageRecord
    box: tuple[float, ...] | None = None  # x1, y1, x2, y2 in the original's pixels.

    def load_views(self, min_side: int) -> Sequence[View]:
        record = self.record
        if self.box is None:
            return read_views(record.image_path, min_side, is_panorama=record.panorama, frame=record.frame)
        image = read_image(record.image_path)
        left, top, right, bottom = np.clip(np.round(self.box), 0, image.size * 2).astype(int).tolist()
        if right <= left or bottom <= top:
            raise FileError(record.image_path, f"the query's box {self.box} lies outside the image")
        return [View(image.crop((left, top, right, bottom)))]


@dataclass(frozen=True)
class Query(DatasetImage):
    positives: frozenset[str] = frozenset()  # File stems, for protocols without positions.
    junk: frozenset[str] = frozenset()

    def load_views(self, min_side: int) -> Sequence[View]:
        """Return the views that `locate` would use, unless the dataset specifies a box or a panorama flag."""
        if self.box is None and self.record.panorama is None:
            return read_transformed_views(self.record.image_path, min_side, ImageTransform(), self.record.frame)
        return super().load_views(min_side)


class Dataset(ABC):
    protocol: Protocol
    queries: list[Query]
    metrics: list[str]  # The metrics that tables show, the primary one first.
    depth: int | None  # The number of ranks that are scored, or None for all.
    decimals = 1
    skipped: Sequence[SkippedImage] = ()  # Queries that could not be used.

    @abstractmethod
    def score_ranking(self, query: Query, ranked: RankedReferences) -> Scores: ...

    def summarize_metric(self, scores: Iterable[Mapping[str, float]], metric: str) -> MetricInterval:
        """Return the mean of `metric` over the `scores` that contain it, with its 95% confidence interval."""
        values = [score[metric] for score in scores if metric in score] or [np.nan]
        return estimate_percentage(values) if self.protocol.uses_positions else estimate_mean(values)


class PlaceDataset(Dataset):
    def __init__(self, queries: Iterable[ImageRecord], radius_m: float, protocol: Protocol) -> None:
        self.protocol, self.radius_m = protocol, radius_m
        self.queries = [Query(record) for record in queries]
        self.metrics = [f"R@{rank}" for rank in RECALL_RANKS]
        self.depth: int = max(RECALL_RANKS) * (VIEWS_PER_PANORAMA if protocol == Protocol.TOKYO else 1)

    def measure_ranking_errors(self, query: Query, ranked: RankedReferences) -> np.ndarray:
        """Return the distance in metres from the ground truth to each entry that counts as a rank."""
        entries = ranked[: self.depth]
        if self.protocol == Protocol.TOKYO:
            positions = [panorama[:2] for panorama in dict.fromkeys(map(get_panorama_key, entries))]
        else:
            positions = [(entry.lat, entry.lon) for entry in entries]
        ground_truth = np.array([query.record.lat, query.record.lon], float)
        return np.nan_to_num(
            compute_distance_m(*np.array(positions, float).reshape(-1, 2).T, *ground_truth), nan=np.inf
        )

    def measure_position_error(self, query: Query, result: LocalizationResult) -> float:
        """Return the error of the estimated position in metres, or infinity if there is no estimate."""
        if result.estimate is None:
            return np.inf
        ground_truth = np.array([query.record.lat, query.record.lon], float)
        return float(compute_distance_m(result.estimate.lat, result.estimate.lon, *ground_truth))

    def score_ranking(self, query: Query, ranked: RankedReferences) -> Scores:
        first = find_first_hit_rank(self.measure_ranking_errors(query, ranked), self.radius_m)
        return {f"R@{rank}": first <= rank for rank in CURVE_RANKS}


class OxfordDataset(Dataset):
    """The Oxford and Paris protocol. Each query occurs twice: as the full image, and cropped to its box."""

    protocol = Protocol.OXFORD
    depth = None

    def __init__(self, ground_truth_directory: Path, images: Iterable[Path]) -> None:
        self.metrics = ["mAP full", "mAP cropped"]
        by_name = {image.stem: image for image in images}
        self.queries = [
            query
            for file in sorted(ground_truth_directory.glob("*_query.txt"))
            for query in _read_oxford_queries(file, by_name)
        ]
        if not self.queries:
            raise FileError(ground_truth_directory, "no *_query.txt files here")

    def score_ranking(self, query: Query, ranked: RankedReferences) -> Scores:
        precision = compute_average_precision(
            (_get_stem(entry.image_path) for entry in ranked), query.positives, query.junk
        )
        return {self.metrics[query.box is not None]: 100 * precision}


class UkbDataset(Dataset):
    protocol = Protocol.UKB
    depth = 4
    decimals = 2

    def __init__(self, directory: Path, images: Iterable[Path]) -> None:
        self.metrics = ["UKB score"]
        numbers = {image: int(name[1]) for image in images if (name := UKB_NAME.fullmatch(image.stem))}
        if not numbers:
            raise FileError(directory, "no images named like ukbench00000.jpg")
        self.queries = [
            Query(ImageRecord(image, None, None), None, frozenset(f"ukbench{number // 4 * 4 + i:05}" for i in range(4)))
            for image, number in numbers.items()
        ]

    def score_ranking(self, query: Query, ranked: RankedReferences) -> Scores:
        return {"UKB score": compute_ukb_score([_get_stem(entry.image_path) for entry in ranked[:4]], query.positives)}


def get_panorama_key(entry: ImageRecord | ReferenceView) -> tuple[float | None, float | None, str | None]:
    """Return the latitude, the longitude and, for a Tokyo 24/7 file name, the panorama ID.

    The ID is necessary because a few panoramas in that dataset share a position.
    """
    name = TOKYO_NAME.fullmatch(_get_stem(entry.image_path))
    return entry.lat, entry.lon, name[1] if name else None


def _read_oxford_queries(query_file: Path, images: Mapping[str, Path]) -> list[Query]:
    def read_tokens(kind: str) -> list[str]:
        path = query_file.with_name(f"{query_file.name.removesuffix('query.txt')}{kind}.txt")
        try:
            return path.read_text("utf-8-sig", errors="replace").split()
        except OSError as error:
            raise FileError(path, error.strerror or str(error)) from None

    try:
        name, left, top, right, bottom = read_tokens("query")
        box = tuple(np.asarray_chkfinite([left, top, right, bottom], float).tolist())
    except ValueError:
        raise FileError(query_file, "it must hold an image's name and four numbers") from None
    image, positives = images.get(name.removeprefix("oxc1_")), frozenset(read_tokens("good") + read_tokens("ok"))
    if image is None:
        raise FileError(query_file, f"its query image {name} is not among the references")
    if not positives:
        raise FileError(query_file, "its lists of good and ok images are empty")
    return [
        Query(ImageRecord(image, None, None), crop, positives, frozenset(read_tokens("junk"))) for crop in (None, box)
    ]


@cache
def _get_stem(image: str | Path) -> str:
    return Path(image).stem
