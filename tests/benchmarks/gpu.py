"""Speed and CPU agreement on a GPU: python -m tests.benchmarks.gpu [speed] [agreement] [scan]"""

import shutil
import sys
from itertools import cycle, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from core.common.progress import run_task
from core.features.device import select_device
from core.geo.geodesy import compute_distance_m
from core.imaging.views import read_views
from core.indexing.build import build_database
from core.localization.localizer import load_localizer
from core.localization.query_features import QueryFeatures
from core.search.binary_index import BinaryIndex
from tests.benchmarks.scale import (
    CITY_VIEW_COUNT,
    generate_synthetic_chunks,
    measure_search_seconds,
    read_global_descriptors,
)
from tests.benchmarks.shared_databases import ensure_database, read_london_references
from tests.benchmarks.speed import QUERY_PATHS, generate_phone_images, measure_locate_seconds, run_python
from tests.support.real_datasets import DATA_DIRECTORY, split_london_queries, write_manifest

LONDON_MANIFEST = DATA_DIRECTORY / "london" / "database.csv"
LARGE_BUILD_SIZE = 20_000


def measure_speed(directory):
    """Time `build` and `locate` through the command line. The large build indexes copies of London's references."""
    rows = [
        (shutil.copy(file, directory / f"{number}.jpg"), *pose)
        for number, (file, *pose) in enumerate(islice(cycle(read_london_references()), LARGE_BUILD_SIZE))
    ]
    small_seconds = run_python("main.py", "build", directory / "small.db", LONDON_MANIFEST)[0]
    large_seconds = run_python(
        "main.py", "build", directory / "large.db", write_manifest(directory / "large.csv", rows)
    )[0]
    print(
        f"Build, launch to exit: {small_seconds:.1f} s for 1,000 views, {large_seconds:.1f} s for {LARGE_BUILD_SIZE:,}"
    )
    print(f"Each further view: {(LARGE_BUILD_SIZE - 1000) / (large_seconds - small_seconds):.0f} a second")
    query_paths = [row[0] for row in split_london_queries()["held-out"]]
    print(f"Warm locate: {1000 * measure_locate_seconds(directory / 'small.db', query_paths):.0f} ms")
    phone_seconds = measure_locate_seconds(directory / "small.db", generate_phone_images())
    print(f"Warm locate, 12 megapixels: {1000 * phone_seconds:.0f} ms")


def measure_agreement(directory):
    """Compare the results of the held-out queries for each pair of build device and search device."""
    rows, devices, baseline = split_london_queries()["held-out"], ("cpu", "auto"), None
    for device in devices:
        run_task(build_database(directory / f"{device}.db", [LONDON_MANIFEST], select_device(device)))
    for build_device, search_device in product(devices, devices):
        localizer = run_task(load_localizer(directory / f"{build_device}.db", select_device(search_device)))
        results = [(a.candidates[0], a.verdict) for a in (run_task(localizer.localize_image(row[0])) for row in rows)]
        baseline = baseline or results
        is_correct = [
            compute_distance_m(*best.position, *row[1:3]) <= 25 for (best, _), row in zip(results, rows, strict=True)
        ]
        agreements = [
            (
                a.reference.image_path == b.reference.image_path,
                compute_distance_m(*a.position, *b.position) <= 25,
                verdict == other,
            )
            for (a, verdict), (b, other) in zip(results, baseline, strict=True)
        ]
        print(
            f"Built on {select_device(build_device)}, searched on {select_device(search_device)}:",
            f"R@1 {100 * np.mean(is_correct):.1f};",
            "same first view {:.1%}, place {:.1%}, verdict {:.1%}".format(*np.mean(agreements, axis=0)),
        )


def measure_index_scan(_):
    london = ensure_database("london", read_london_references())
    localizer = run_task(load_localizer(london, select_device()))
    queries = [
        QueryFeatures(localizer.method, query_path, read_views(query_path, localizer.method.min_side))
        .view_features[0]
        .global_descriptor
        for query_path in QUERY_PATHS
    ]
    for count in (CITY_VIEW_COUNT, 3_000_000):
        index = BinaryIndex(count, 1024, generate_synthetic_chunks(read_global_descriptors(london), count))
        index.use_device(localizer.method.device_config.device)
        seconds = measure_search_seconds(index, queries, count)
        print(f"Search among {count:,} synthetic descriptors: {1000 * seconds:.0f} ms")


if __name__ == "__main__":
    print(f"The product runs on {select_device()}.")
    for benchmark_name in sys.argv[1:] or ["speed", "agreement", "scan"]:
        with TemporaryDirectory() as temp_directory:
            {"speed": measure_speed, "agreement": measure_agreement, "scan": measure_index_scan}[benchmark_name](
                Path(temp_directory)
            )
