"""Search the seven datasets under every scenario, and keep the evidence for `tests.benchmarks.verdict`.

python -m tests.benchmarks.verdict_samples [--queries 500] [--shard 0/1] [--method dino] [--basic]

It appends to a file in the cache directory after each query, so it can be stopped and resumed, and shards can run side
by side. Delete the cache's `benchmarks` directory after a change to the engine.
"""

import argparse
import pickle
from dataclasses import dataclass
from functools import cache

import numpy as np
from filelock import FileLock
from PIL import ImageOps

from core.common.progress import run_task
from core.database.stored_method import copy_model
from core.evaluation.calibration import STREET_RADIUS_M
from core.evaluation.calibration_samples import CalibrationSample
from core.geo.geodesy import compute_distance_m, compute_pairwise_distances, geodetic_to_ecef
from core.imaging.transforms import ImageTransform, read_transformed_views
from core.imaging.views import View
from core.indexing.build import build_database
from core.localization.batch import strip_images
from core.localization.localizer import CLAIM_SHORTLIST_SIZE, load_localizer
from core.localization.query_features import QueryFeatures
from core.localization.result import MATCH_RADIUS_M
from core.matching.types import CLUSTER_RADIUS_M
from core.sources.dispatch import read_source
from tests.benchmarks.overlays import add_news_caption
from tests.benchmarks.shared_databases import BENCHMARK_DIRECTORY, get_caching_runtime
from tests.support.real_datasets import DATA_DIRECTORY, list_gardens_point_rows, read_manifest_rows, write_manifest

DATASETS = ("london", "gardens-point", "timisoara", "berlin-kudamm", "berlin-halensee", "nordland", "essex")
SAMPLE_DIRECTORY = BENCHMARK_DIRECTORY / "verdict"
DEVELOPMENT_COUNTS = dict.fromkeys(DATASETS, 40) | {"london": 70}  # Queries on which the features were chosen.
SMALL_DATABASE_COUNT = 4  # Of each kind and dataset.
BASIC_REFERENCE_COUNT = 60
DECISIVE_LOGIT = 5  # No calibration would try other orientations of a result this certain.
FILTER_RADIUS_M, FALSE_CLAIM_M = 40, 150


@dataclass(frozen=True)
class Trial:
    dataset: str
    query_index: int
    scenario: str
    is_covered: bool
    sample: CalibrationSample
    first_errors_m: list  # Of each attempt's first candidate.
    claim: tuple | None = None
    result: object = None  # The stripped result of the given orientation, for the sequence benchmark.


@cache
def load_rows(dataset, split):
    if dataset == "gardens-point":
        return list_gardens_point_rows({"database": "day_left", "queries": "night_right"}[split])
    return read_manifest_rows(DATA_DIRECTORY / dataset / f"{split}.csv")


def get_points(rows):
    return geodetic_to_ecef(*np.array([row[1:3] for row in rows]).T)


def select_queries(dataset, reference_count):
    """Return shuffled indexes of the queries that the first references cover, without the development queries."""
    queries, references = load_rows(dataset, "queries"), load_rows(dataset, "database")[:reference_count]
    development = np.linspace(0, len(queries) - 1, DEVELOPMENT_COUNTS[dataset]).round()
    is_covered = compute_pairwise_distances(get_points(queries), get_points(references)).min(1) <= MATCH_RADIUS_M
    indexes = np.flatnonzero(is_covered | (reference_count is None))
    return np.random.default_rng(0).permutation(np.setdiff1d(indexes, development)).tolist()


def build_scenario_database(name, rows, method, model_source=None):
    path = SAMPLE_DIRECTORY / f"{method}-{name}.sightline"
    with FileLock(path.with_suffix(".building")):
        if not path.with_suffix(".done").exists():
            if model_source and not path.exists():
                copy_model(model_source, path, has_positions=True)
            run_task(
                build_database(path, [write_manifest(path.with_suffix(".csv"), rows)], get_caching_runtime(), method)
            )
            path.with_suffix(".done").touch()
    return path


@cache
def load_scenario_localizer(dataset, kind, variant, method):
    """Return a localizer on the whole dataset, on its first references, or on a small database of the named `kind`."""
    rows, model_source = load_rows(dataset, "database"), None
    rng, points = np.random.default_rng(variant), get_points(rows)
    by_distance = np.argsort(np.linalg.norm(points - points[rng.integers(len(rows))], axis=1), kind="stable")
    lund = sorted((record.image_path, record.lat, record.lon, "") for record in read_source(DATA_DIRECTORY / "lund"))[
        ::2
    ]
    if kind == "basic":
        rows = rows[:BASIC_REFERENCE_COUNT]
    elif kind in ("5 images", "30 images"):
        rows = [rows[index] for index in by_distance[: int(kind.split()[0])]]
    elif kind == "extended":  # Lund, with its model, and a few images of another town.
        rows = lund + [rows[index] for index in rng.choice(len(rows), (4, 12)[variant % 2], replace=False)]
        model_source = build_scenario_database("lund", lund, method)
    elif kind == "stale":  # A model that was fitted on one image.
        rows = [rows[index] for index in by_distance[:80]] if variant % 2 else lund
        model_source = build_scenario_database(f"one-image-{variant}", [lund[3 * variant]], method)
    path = build_scenario_database(f"{dataset}-{kind}-{variant}", rows, method, model_source)
    return run_task(load_localizer(path, get_caching_runtime()))


def crop_image(image, variant):
    """Return the centre of the image zoomed 1.8 times, or cut to 9:16 (16:9 if it is upright)."""
    if variant % 2:
        return ImageOps.crop(image, tuple(round(side * (1 - 1 / 1.8) / 2) for side in image.size))
    side = min(image.size)
    return ImageOps.fit(image, (side * 9 // 16, side) if image.width >= image.height else (side, side * 9 // 16))


ALTERATIONS = {
    "cropped": crop_image,
    "captioned": lambda image, _: add_news_caption(image),
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "rotated": lambda image, variant: image.rotate(90 * (1 + variant % 3), expand=True),
}


class QueryRunner:
    """Runs one query's scenarios, and collects their trials."""

    def __init__(self, dataset, query_index, method):
        self.dataset, self.query_index, self.method, self.trials = dataset, query_index, method, []
        self.tries_orientations = True
        self.path, *self.ground_truth, _ = load_rows(dataset, "queries")[query_index]

    def load_query(self, localizer, alter=lambda image: image):
        image = read_transformed_views(self.path, localizer.method.min_side, ImageTransform())[0].image
        return QueryFeatures(localizer.method, self.path, [View(alter(image))])

    def search_scenario(self, scenario, localizer, query, is_covered):
        """Return the rows searched and the attempts, with or without the references within 300 m of the truth."""
        distances = localizer.view_table.compute_distances(self.ground_truth)
        rows = np.flatnonzero(distances > (-1 if is_covered else STREET_RADIUS_M))
        if not len(rows) or (is_covered and scenario != "whole" and distances.min() > MATCH_RADIUS_M):
            return rows, []
        attempts = [(query, run_task(localizer.search_unfiltered(query, 1, rows)))]
        features = attempts[0][1].evidence.unfiltered.features
        if self.tries_orientations and localizer.classifier.calibration.predict_match_logit(features) < DECISIVE_LOGIT:
            attempts += run_task(localizer.search_orientations(query, 1, rows))
        self.record_trial(scenario, is_covered, [result for _, result in attempts])
        return rows, attempts

    def record_trial(self, scenario, is_covered, results, claim=None):
        sample = CalibrationSample([result.evidence for result in results], tuple(self.ground_truth))
        errors = [float(compute_distance_m(*result.shortlist[0].position, *self.ground_truth)) for result in results]
        stripped = strip_images(results[0]) if (scenario, is_covered) == ("whole", True) else None
        self.trials.append(Trial(self.dataset, self.query_index, scenario, is_covered, sample, errors, claim, stripped))

    def filter_around(self, scenario, localizer, rows, attempts, is_covered, claim=None):
        """Record the search near `claim`, or without one the search with a filter around each attempt's result."""
        results = []
        for query, result in attempts:
            centre, radius_m = (claim, CLUSTER_RADIUS_M) if claim else (result.shortlist[0].position, FILTER_RADIUS_M)
            nearby_rows = rows[localizer.view_table.compute_distances(centre, rows) <= radius_m]
            if not len(nearby_rows):
                return
            results.append(
                run_task(localizer.filter_result(query, result, 1, nearby_rows, claim and CLAIM_SHORTLIST_SIZE))
            )
        self.record_trial(scenario, is_covered, results, claim)

    def run_basic(self, datasets):
        """Search the first references of each of `datasets`, in the given orientation only."""
        self.tries_orientations = False
        for dataset in datasets:
            localizer = load_scenario_localizer(dataset, "basic", 0, self.method)
            query = self.load_query(localizer)
            for is_covered in (True, False):
                self.search_scenario(
                    "whole" if dataset == self.dataset else "another town", localizer, query, is_covered
                )

    def run_small_databases(self, rank, kinds):
        for kind in kinds:
            localizers = [
                load_scenario_localizer(self.dataset, kind, variant, self.method)
                for variant in range(SMALL_DATABASE_COUNT)
            ]
            localizer = localizers[rank // 2 % SMALL_DATABASE_COUNT]
            self.search_scenario(kind, localizer, self.load_query(localizer), is_covered=False)
            localizer = min(
                localizers,
                key=lambda candidate_localizer: candidate_localizer.view_table.compute_distances(
                    self.ground_truth
                ).min(),
            )
            self.search_scenario(kind, localizer, self.load_query(localizer), is_covered=True)

    def run_all(self, rank):
        localizer = load_scenario_localizer(self.dataset, "whole", 0, self.method)
        query = self.load_query(localizer)
        rows, attempts = self.search_scenario("whole", localizer, query, is_covered=True)
        # False claims: the best incorrect candidate, and the nearest reference beyond `FALSE_CLAIM_M`.
        distances, shortlist = localizer.view_table.compute_distances(self.ground_truth), attempts[0][1].shortlist
        row = np.where(distances > FALSE_CLAIM_M, distances, np.inf).argmin()
        incorrect_positions = (
            c.position for c in shortlist if compute_distance_m(*c.position, *self.ground_truth) > FALSE_CLAIM_M
        )
        claim = (
            next(incorrect_positions) if rank % 2 else (localizer.view_table.lat[row], localizer.view_table.lon[row])
        )
        self.filter_around("false claim", localizer, rows, attempts, True, claim)
        self.filter_around("true claim", localizer, rows, attempts, True, tuple(self.ground_truth))
        rows, attempts = self.search_scenario("whole", localizer, query, is_covered=False)
        self.filter_around("40 m filter", localizer, rows, attempts, False)
        self.filter_around("false claim", localizer, rows, attempts, False, attempts[0][1].shortlist[0].position)
        self.run_small_databases(rank, (("5 images", "stale"), ("30 images", "extended"))[rank % 2])
        selected_alteration = ("cropped", "captioned", "mirrored")[rank % 3]
        for name in {selected_alteration, *(("captioned", "mirrored", "rotated") if self.dataset == "london" else ())}:
            query = self.load_query(localizer, lambda image, name=name: ALTERATIONS[name](image, rank // 3))
            for is_covered in (True, False) if name == selected_alteration else (True,):
                self.search_scenario(name, localizer, query, is_covered)


def load_trials(method):
    trials = []
    for path in sorted(SAMPLE_DIRECTORY.glob(f"{method}.*.pickle")):
        with path.open("rb") as file:
            while file.peek(1):
                trials += [Trial(*fields) for fields in pickle.load(file)]
    return trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=DATASETS)
    parser.add_argument("--queries", type=int, default=500, help="at most this many of each dataset")
    parser.add_argument("--shard", default="0/1")
    parser.add_argument("--method", default="dino")
    parser.add_argument("--basic", action="store_true", help="fewer scenarios and references, for slow methods")
    arguments = parser.parse_args()
    SAMPLE_DIRECTORY.mkdir(exist_ok=True)
    shard, shard_count = map(int, arguments.shard.split("/"))
    completed_keys = {(trial.dataset, trial.query_index) for trial in load_trials(arguments.method)}
    reference_count = BASIC_REFERENCE_COUNT if arguments.basic else None
    jobs = [
        (rank, dataset, index)
        for dataset in arguments.datasets
        for rank, index in enumerate(select_queries(dataset, reference_count)[: arguments.queries])
    ]
    for rank, dataset, index in sorted(jobs)[shard::shard_count]:
        if (dataset, index) not in completed_keys:
            runner = QueryRunner(dataset, index, arguments.method)
            if arguments.basic:
                runner.run_basic(arguments.datasets)
            else:
                runner.run_all(rank)
            with (SAMPLE_DIRECTORY / f"{arguments.method}.{arguments.datasets[0]}.{shard}.pickle").open("ab") as file:
                file.write(pickle.dumps([tuple(vars(trial).values()) for trial in runner.trials]))
            print(dataset, rank, flush=True)


if __name__ == "__main__":
    main()
