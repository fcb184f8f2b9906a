"""Databases that the benchmarks share, built once in the cache directory. Delete them after an engine change."""

from functools import cache

from core.common.paths import get_cache_directory
from core.common.progress import run_task
from core.features.cache import CachingDeviceConfig, FeatureCache
from core.features.device import select_device
from core.indexing.build import build_database
from core.localization.localizer import load_localizer
from tests.support.real_datasets import DATA_DIRECTORY, read_manifest_rows, write_manifest

BENCHMARK_DIRECTORY = get_cache_directory() / "benchmarks"
BENCHMARK_DIRECTORY.mkdir(exist_ok=True)


def ensure_database(name, rows):
    path = BENCHMARK_DIRECTORY / f"{name}.sightline"
    if not path.exists():
        run_task(build_database(path, [write_manifest(path.with_suffix(".csv"), rows)], select_device()))
    return path


def read_london_references():
    return read_manifest_rows(DATA_DIRECTORY / "london" / "database.csv")


@cache
def get_caching_runtime():
    """Return a device config that caches the backbone's features on disk, which makes it unsuitable for timing."""
    uncached = select_device()
    return CachingDeviceConfig(
        uncached.device, uncached.dtype, cache=FeatureCache(BENCHMARK_DIRECTORY / "features", 30e9)
    )


def load_caching_localizer(name, rows):
    return run_task(load_localizer(ensure_database(name, rows), get_caching_runtime()))
