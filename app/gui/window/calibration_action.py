"""The action that calibrates the verdict of the open database."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from app.gui.common.widgets import prompt_open_paths
from app.gui.common.worker import JobPool
from app.gui.state.search_session import SearchSession
from app.gui.window.status_bar import Banner
from core.common.progress import Progress, Task
from core.sources.dispatch import read_source
from core.sources.record import ImageRecord

if TYPE_CHECKING:
    from core.localization.localizer import Localizer


def prompt_calibration(parent: QWidget, session: SearchSession, jobs: JobPool, banner: Banner) -> None:
    """Prompt for a table of queries with ground truth, calibrate on it in `jobs`, and reopen the database."""
    if not (localizer := session.localizer):
        banner.show_message("Open the database to calibrate first.")
        return

    def on_calibrated(summary: str) -> None:
        session.open_database(localizer.reader.path)
        banner.show_message(summary)

    file_filter = "Tables (*.csv *.tsv *.xlsx *.geojson);;All files (*)"
    if paths := prompt_open_paths(parent, "Choose a table of photos with their true positions", file_filter):
        jobs.start_task(_run_calibration(localizer, paths[0]), on_calibrated)


def _run_calibration(localizer: Localizer, queries_path: Path) -> Task[str]:
    """Calibrate the database, and return a summary of the cross-validated verdicts."""
    yield Progress("Reading the queries")
    from core.evaluation.calibration import Scenario, calibrate_database

    records = [entry for entry in read_source(queries_path) if isinstance(entry, ImageRecord)]
    counts = (yield from calibrate_database(localizer, records))[Scenario.COVERED]
    return (
        f"Calibrated on {counts.query_count} photos. Judged by fits that did not see them, "
        f"{counts.confident_count} are confident, and {counts.within_100_m_count} of those are within 100 m."
    )
