"""The wizard page that displays the build report."""

import numpy as np

from app.gui.common.widgets import create_column, create_label, create_row
from app.gui.map.shapes import Dot
from app.gui.map.view import MapView
from app.gui.wizard.page import WizardPage, WizardState
from app.gui.wizard.preview_page import create_outlier_dots
from app.gui.wizard.skipped_table import SkippedTable
from app.presentation import build_text
from core.common import formatting

MAX_GAP_DOTS = 3000


class ReportPage(WizardPage):
    step_name, title, next_text, close_text = "Report", "The result", "Open the database", "Close"

    def __init__(self, state: WizardState) -> None:
        super().__init__(state)
        self.skipped_table = SkippedTable()
        self.headline_label, self.stats_label = create_label(role="heading", wrap=True), create_label(wrap=True)
        self.warnings_label = create_label(role="warning", wrap=True)
        self._content_layout = create_row(
            create_column(self.headline_label, self.stats_label, self.warnings_label, self.skipped_table), spacing=16
        )
        self._content_layout.setStretch(0, 1)
        self.setLayout(self._content_layout)

    @property
    def can_go_back(self) -> bool:
        return False

    def on_enter(self) -> None:
        report, path = self.state.report, self.state.database_path
        assert report and path
        stats = report.stats
        gap_dots = [
            Dot((entry.lat, entry.lon), color="bad", tooltip=f"{entry.image_path.name}: {entry.reason}")
            for entry in report.skipped
            if entry.lat is not None and entry.lon is not None
        ]
        self.headline_label.setText(
            f"{path.stem} is {'ready' if stats.is_complete and not gap_dots else 'built, with gaps'}"
        )
        location_text = f" Its pictures are {report.location_label}." if report.location_label else ""
        self.stats_label.setText(
            f"{build_text.format_stats(stats)}; {build_text.format_size(path.stat().st_size)} on disk.{location_text}"
        )
        messages = [*self.state.notices, *(warning.message for warning in report.coordinate_warnings)]
        if gap_dots:
            messages.append(f"Red dots mark the gaps left by {formatting.format_count(len(gap_dots), 'picture')}.")
        if not stats.is_complete:
            messages.append("Some downloads failed. “Resume the build” tries them again.")
        if stats.needs_refit:
            messages.append(build_text.NEEDS_REFIT_MESSAGE)
        self.warnings_label.setText("\n".join(messages))
        self.warnings_label.setVisible(bool(messages))
        self.skipped_table.set_entries(report.skipped, self.state.get_input_files())
        gap_dots = gap_dots[:: len(gap_dots) // MAX_GAP_DOTS + 1]
        self.map_view = MapView()  # Created late, since each map view starts a renderer process.
        self._content_layout.insertWidget(0, self.map_view, 1)
        self.map_view.set_coverage(report.lat, report.lon)
        self.map_view.set_layer("gaps", gap_dots)
        self.map_view.set_layer("outliers", create_outlier_dots(report.coordinate_warnings, report.lat, report.lon))
        self.map_view.fit_arrays(
            np.append(report.lat, [dot.position[0] for dot in gap_dots]),
            np.append(report.lon, [dot.position[1] for dot in gap_dots]),
        )
