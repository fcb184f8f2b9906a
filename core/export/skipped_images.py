"""CSV export of the images that a build skipped."""

from collections.abc import Sequence
from pathlib import Path

from core.common.csv_format import format_csv
from core.export.output_files import InputFiles, write_output
from core.sources.record import SkippedImage


def export_skipped(path: Path, skipped: Sequence[SkippedImage], inputs: InputFiles) -> None:
    """Write the path, reason and position of each of `skipped` to `path`, which must not be one of `inputs`."""
    rows = ((str(entry.image_path), entry.reason, entry.lat, entry.lon) for entry in skipped)
    write_output(path, format_csv(("file", "reason", "lat", "lon"), rows), inputs)
