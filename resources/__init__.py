"""Data files: icons, the style sheet, the map's script, report templates and fitted parameters."""

from pathlib import Path


def get_resource_path(name: str) -> Path:
    return Path(__file__).parent / name
