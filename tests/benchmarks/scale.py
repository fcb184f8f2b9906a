"""Scaling on synthetic databases: xvfb-run -a python -m tests.benchmarks.scale [city] [growth]

Each synthetic global descriptor combines the words of four of London's 1,000 real ones, with random bit flips. The real
descriptors are included. `city` writes a 12 GB database to the cache directory, and deletes it afterwards.
"""

import resource
import shutil
import sqlite3
import statistics
import sys
import time
from contextlib import closing

import numpy as np

from core.common.progress import run_task
from core.features.device import select_device
from core.geo.geodesy import EnuFrame
from core.imaging.views import read_views
from core.localization.localizer import load_localizer
from core.localization.query_features import QueryFeatures
from core.search.binary_index import BinaryIndex
from tests.benchmarks.backbone_baseline import measure_baseline_seconds
from tests.benchmarks.shared_databases import BENCHMARK_DIRECTORY, ensure_database, read_london_references
from tests.benchmarks.speed import QUERY_PATHS, run_python

CITY_VIEW_COUNT = 314_664
CHUNK_SIZE = 8192


def generate_synthetic_chunks(real_descriptors, count):
    rng = np.random.default_rng(0)
    flips = np.packbits(rng.random((4096, 64)) < 0.1, axis=1).view(np.uint64)[:, 0]
    for start in range(0, count, CHUNK_SIZE):
        size = min(CHUNK_SIZE, count - start)
        parents = np.take_along_axis(
            rng.integers(len(real_descriptors), size=(size, 4)), rng.integers(4, size=(size, 128)), 1
        )
        codes = real_descriptors[parents, np.arange(128)]
        yield (codes ^ flips[rng.integers(4096, size=codes.shape)] * (codes != 0)).tobytes()


def read_global_descriptors(path):
    with closing(sqlite3.connect(path)) as connection:
        return np.frombuffer(
            b"".join(descriptor for (descriptor,) in connection.execute("SELECT signature FROM signatures")), "<u8"
        ).reshape(-1, 128)


def write_city(london_path, path):
    """Write a copy of `london_path` extended by a street grid with a view every 5 m, reusing its local features."""
    shutil.copy(london_path, path)
    steps = np.arange(CITY_VIEW_COUNT - 1000)
    along, street = steps % 1800 * 5.0, steps // 1800
    metres = np.where(street[:, None] % 2, np.c_[along, street * 50.0], np.c_[street * 50.0, along])
    lat, lon = EnuFrame(51.47, -0.2).to_geodetic(metres)
    descriptors = (
        chunk[offset : offset + 1024]
        for chunk in generate_synthetic_chunks(read_global_descriptors(london_path), len(steps))
        for offset in range(0, len(chunk), 1024)
    )
    ids = range(1001, CITY_VIEW_COUNT + 1)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.executemany(
            "INSERT INTO images (id, source_id, path, lat, lon, heading, status) VALUES (?, 1, ?, ?, ?, ?, 'indexed')",
            zip(
                ids,
                (f"synthetic/{i}.jpg" for i in ids),
                lat.tolist(),
                lon.tolist(),
                (street % 2 * 90).tolist(),
                strict=True,
            ),
        )
        connection.executemany(
            "INSERT INTO views (id, image_id, yaw, pitch) VALUES (?, ?, 0, 0)", ((i, i) for i in ids)
        )
        connection.executemany("INSERT INTO signatures VALUES (?, ?)", zip(ids, descriptors, strict=True))
        local_features = connection.execute("SELECT features, preview FROM details").fetchall()
        connection.executemany("INSERT INTO details VALUES (?, ?, ?)", ((i, *local_features[i % 1000]) for i in ids))


def measure_search_seconds(index, queries, count):
    rows, seconds = np.arange(count), []
    for query in queries:
        start = time.perf_counter()
        index.search(query, 100, rows)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def measure_city(london_path, baseline_seconds):
    path = BENCHMARK_DIRECTORY / "synthetic-city.sightline"
    try:
        write_city(london_path, path)
        print(f"{CITY_VIEW_COUNT:,} views: {path.stat().st_size / CITY_VIEW_COUNT / 1000:.1f} KB a view on disk")
        results = run_python("main.py", "locate", path, *QUERY_PATHS, "--json")[1]
        print(f"Peak memory of `locate`: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.2f} GB")
        print(f"Warm locate: {statistics.median(result['seconds'] for result in results) / baseline_seconds:.2f} R")
        start = time.perf_counter()
        run_task(load_localizer(path, select_device()))
        print(f"Opening: {(time.perf_counter() - start) / baseline_seconds:.1f} R")
        print("Window:", *run_python("-m", "tests.benchmarks.window_probe", path, *QUERY_PATHS, "--pan")[1], flush=True)
    finally:
        path.unlink(missing_ok=True)


def measure_index_growth(london_path, baseline_seconds):
    localizer = run_task(load_localizer(london_path, select_device()))
    real_descriptors = read_global_descriptors(london_path)
    queries = [
        QueryFeatures(localizer.method, query_path, read_views(query_path, localizer.method.min_side))
        .view_features[0]
        .global_descriptor
        for query_path in QUERY_PATHS[::2]
    ]
    for count in (30_000, CITY_VIEW_COUNT, 1_000_000, 3_000_000):
        chunks = (
            chunk
            for part in (
                [real_descriptors.tobytes()],
                generate_synthetic_chunks(real_descriptors, count - len(real_descriptors)),
            )
            for chunk in part
        )
        index, rows = BinaryIndex(count, 1024, chunks), np.arange(count)
        size = sum(array.nbytes for array in vars(index).values() if isinstance(array, np.ndarray))
        seconds = measure_search_seconds(index, queries, count)
        line = f"{count:,} descriptors: search {seconds / baseline_seconds:.3f} R, {size / 1e6:,.0f} MB"
        if count <= CITY_VIEW_COUNT:
            exact = [np.argsort(-index.compute_similarities(query, rows))[:100] for query in queries]
            is_retrieved = np.array(
                [np.isin(best, index.search(query, 100, rows)[0]) for best, query in zip(exact, queries, strict=True)]
            )
            top10_recall, top100_recall = is_retrieved[:, :10].mean(), is_retrieved.mean()
            line += f", finds {top10_recall:.1%} of the exact top 10 and {top100_recall:.1%} of the top 100"
        print(line, flush=True)
        del index


if __name__ == "__main__":
    print(f"R is {(baseline_seconds := measure_baseline_seconds()):.3f} s")
    for name in sys.argv[1:] or ["city", "growth"]:
        {"city": measure_city, "growth": measure_index_growth}[name](
            ensure_database("london", read_london_references()), baseline_seconds
        )
