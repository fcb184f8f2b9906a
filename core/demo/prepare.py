"""Creating the demo's database and query images in the cache directory."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from core.common.errors import FileError
from core.common.paths import get_cache_directory
from core.common.progress import Task
from core.database.reader import DatabaseReader
from core.database.writer import delete_database
from core.demo.dataset import QUERY_SPECS, REFERENCE_SPECS, write_images
from core.features.device import DeviceConfig
from core.indexing.build import build_database


@dataclass(frozen=True)
class DemoFiles:
    database_path: Path
    query_paths: list[Path]


def prepare_demo(device_config: DeviceConfig) -> Task[DemoFiles]:
    """Render and index whatever the cache lacks, and return the paths."""
    directory = get_cache_directory() / f"demo-{version('sightline')}"
    manifest_path = yield from write_images(directory / "references", REFERENCE_SPECS)
    yield from write_images(directory / "photos", QUERY_SPECS, (960, 720))
    database_path = directory / "Synthetic town.sightline"
    try:
        DatabaseReader(database_path)
    except FileError:  # The file is only a cache, so an unreadable one is rebuilt.
        delete_database(database_path)
    yield from build_database(database_path, [manifest_path], device_config)
    return DemoFiles(database_path, [directory / "photos" / f"{name}.jpg" for name in QUERY_SPECS])
