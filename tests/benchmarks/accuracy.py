"""Recall of the default method: python -m tests.benchmarks.accuracy [--half tuning]"""

import argparse

import numpy as np
from PIL import Image

from core.common.progress import run_task
from core.geo.geodesy import compute_distance_m
from core.localization.batch import QueryInput, localize_batch, smooth_batch
from core.localization.query_options import DEFAULT_OPTIONS
from core.localization.result import Verdict
from tests.benchmarks.shared_databases import BENCHMARK_DIRECTORY, load_caching_localizer, read_london_references
from tests.support.real_datasets import (
    DATA_DIRECTORY,
    list_gardens_point_rows,
    read_manifest_rows,
    split_gardens_point_queries,
    split_london_queries,
)

CROP_FRACTION = 0.55


def write_cropped_queries(rows):
    rng = np.random.default_rng(0)
    (BENCHMARK_DIRECTORY / "crops").mkdir(exist_ok=True)
    for file, *pose in rows:
        with Image.open(file) as image:
            corner = rng.uniform(0, 1 - CROP_FRACTION, 2)
            box = np.round(np.concatenate([corner, corner + CROP_FRACTION]) * (image.size * 2))
            image.crop(box.tolist()).save(path := BENCHMARK_DIRECTORY / "crops" / file.name, quality=95)
        yield path, *pose


def localize_rows(localizer, rows):
    return run_task(localize_batch(localizer, [QueryInput(row[0]) for row in rows], 20, DEFAULT_OPTIONS))


def print_metrics(title, results, rows):
    pairs = list(zip(results, rows, strict=True))
    hits = [[compute_distance_m(*c.position, *row[1:3]) <= 25 for c in result.candidates] for result, row in pairs]
    recall = 100 * np.maximum.accumulate(hits, axis=1).mean(0)
    errors = [compute_distance_m(result.estimate.lat, result.estimate.lon, *row[1:3]) for result, row in pairs]
    print(
        f"{title} ({len(rows)}): " + ", ".join(f"R@{n} {recall[n - 1]:.1f}" for n in (1, 5, 10, 20)),
        f"median error {np.median(errors):.0f} m,",
        f"{sum(result.verdict == Verdict.CONFIDENT for result in results)} confident,",
        f"{sum(bool(result.landmarks) for result in results)} with a landmark",
        flush=True,
    )


def main(half):
    selected_rows = set(split_london_queries()[half])
    rows = [
        row for row in read_manifest_rows(DATA_DIRECTORY / "london" / "queries.csv") if row in selected_rows
    ]  # In drive order.
    localizer = load_caching_localizer("london", read_london_references())
    print_metrics("London", results := localize_rows(localizer, rows), rows)
    print_metrics("London as a track", run_task(smooth_batch(localizer, results)), rows)
    print_metrics("London cropped", localize_rows(localizer, list(write_cropped_queries(rows))), rows)
    localizer = load_caching_localizer("gardens-point", list_gardens_point_rows("day_left"))
    rows = split_gardens_point_queries()[half]
    print_metrics("Gardens Point", results := localize_rows(localizer, rows), rows)
    print_metrics("Gardens Point as a track", run_task(smooth_batch(localizer, results)), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", default="held-out", choices=["tuning", "held-out"])
    main(parser.parse_args().half)
