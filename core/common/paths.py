"""The application's cache and data directories. For portable use, SIGHTLINE_HOME sets a common parent for both."""

import os
from pathlib import Path

from platformdirs import PlatformDirs

_PLATFORM_DIRECTORIES = PlatformDirs("sightline", appauthor=False)


def get_cache_directory() -> Path:
    """Create and return the directory for reproducible files: the demo, map tiles and cached features."""
    return _create_directory("cache", _PLATFORM_DIRECTORIES.user_cache_path)


def get_data_directory() -> Path:
    """Create and return the directory for persistent files: settings, annotations and the log."""
    return _create_directory("data", _PLATFORM_DIRECTORIES.user_data_path)


def _create_directory(name: str, default_directory: Path) -> Path:
    home = os.environ.get("SIGHTLINE_HOME")
    directory = Path(home, name) if home else default_directory
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory
