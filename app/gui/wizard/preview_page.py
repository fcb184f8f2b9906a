"""The wizard page that previews the sources before the build."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QSize, Qt, QTemporaryDir, Signal
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QProgressBar, QTabWidget, QWidget

from app.gui.common.form_fields import create_scroll_area, set_properties
from app.gui.common.progress import RateEstimator, throttle_progress
from app.gui.common.widgets import (
    create_button,
    create_column,
    create_label,
    create_row,
    format_tooltip,
    to_qimage,
    update_progress_bar,
)
from app.gui.common.worker import Worker
from app.gui.map.shapes import Dot
from app.gui.map.view import MapView
from app.gui.wizard.page import WizardPage, WizardState
from app.gui.wizard.skipped_table import SkippedTable
from app.presentation import build_text
from core.common import formatting
from core.common.errors import FileError
from core.common.progress import Progress, Task
from core.database.build_config import BuildConfig
from core.imaging.views import is_panorama_view
from core.sources.source import MissingOptionError, SourceConfig

if TYPE_CHECKING:
    from core.sources.preview import SourcePreview
    from core.sources.validation import CoordinateWarning

ELIDE_MODE = Qt.TextElideMode.ElideRight
MAX_OUTLIER_DOTS = 500
MAX_THUMBNAILS = 60


@dataclass(frozen=True)
class _SourceFailure:
    source_index: int
    error: MissingOptionError


class PreviewPage(WizardPage):
    step_name, title = "Check", "Check what was found"
    source_failed = Signal(int, object)  # The index of the source, and its MissingOptionError.

    def __init__(self, state: WizardState) -> None:
        super().__init__(state)
        self._temporary_directory = QTemporaryDir()
        self._previewed_config: BuildConfig | None = None
        self._worker, self._rate_estimator = Worker(self), RateEstimator()
        self._worker.progressed.connect(self._show_progress)
        self._worker.failed.connect(self._on_failed)
        self._worker.busy_changed.connect(self.changed)
        self.map_view = MapView()
        self.status_label = create_label(wrap=True)
        self._progress_bar = set_properties(QProgressBar(), textVisible=False, maximumHeight=8)
        self.summary_area = create_scroll_area()
        self.sample_list = set_properties(
            QListWidget(), viewMode=QListWidget.ViewMode.IconMode, iconSize=QSize(160, 110), spacing=4
        )
        self.sample_list.setWrapping(False)
        self.sample_list.setMovement(QListWidget.Movement.Static)
        self.sample_list.setHorizontalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.skipped_table = SkippedTable()
        self.tabs = QTabWidget()
        self.tabs.setFixedHeight(214)
        self.tabs.addTab(self.sample_list, "Samples")
        self.tabs.addTab(self.skipped_table, "Skipped")
        top_row = create_row(
            self.map_view, create_column(self.status_label, self._progress_bar, self.summary_area), spacing=16
        )
        top_row.setStretch(0, 3)
        top_row.setStretch(1, 2)
        self.setLayout(create_column(top_row, self.tabs))

    @property
    def is_ready(self) -> bool:
        return not self._worker.is_busy and any(preview.image_count for preview in self.state.previews)

    def on_enter(self) -> None:
        build_config = BuildConfig(
            has_positions=self.state.build_config.has_positions, layout=self.state.build_config.layout
        )
        if (
            build_config == self._previewed_config
            and [preview.source for preview in self.state.previews] == self.state.sources
        ):
            return
        self._previewed_config = build_config
        self._show_previews([])
        self._show_progress(Progress("Reading the sources"))
        task = _preview_sources(list(self.state.sources), Path(self._temporary_directory.path()), build_config)
        self._worker.start_task(throttle_progress(task), self._on_result)

    def on_leave(self) -> None:
        self._worker.cancel()

    def _on_result(self, result: list[SourcePreview] | _SourceFailure) -> None:
        if isinstance(result, _SourceFailure):
            self.source_failed.emit(result.source_index, result.error)
        else:
            self._show_previews(result)

    def _show_progress(self, progress: Progress) -> None:
        self.status_label.setText(f"{progress.stage}…\n{self._rate_estimator.format_progress(progress, monotonic())}")
        self.status_label.show()
        update_progress_bar(self._progress_bar, progress)
        self._progress_bar.setVisible(bool(progress.total))

    def _on_failed(self, message: str) -> None:
        self.status_label.setText(message)
        self._progress_bar.hide()

    def _show_previews(self, previews: list[SourcePreview]) -> None:
        self.state.previews = previews
        self.status_label.hide()
        self._progress_bar.hide()
        lat, lon = (np.concatenate([[], *(getattr(preview, name) for preview in previews)]) for name in ("lat", "lon"))
        self.map_view.set_coverage(lat, lon)
        outlier_dots = (
            dot
            for preview in previews
            for dot in create_outlier_dots(preview.coordinate_warnings, preview.lat, preview.lon)
        )
        self.map_view.set_layer("outliers", outlier_dots)
        self.map_view.fit_arrays(lat, lon)
        skipped = [entry for preview in previews for entry in preview.skipped]
        self.skipped_table.set_entries(skipped, self.state.get_input_files())
        self.tabs.setTabText(1, f"Will be skipped ({len(skipped):,})")
        self.tabs.setCurrentIndex(int(bool(skipped) and not len(lat)))
        self._show_samples(previews)
        container = QWidget()
        container.setLayout(
            create_column(*(item for pair in enumerate(previews) for item in self._create_summary_widgets(*pair)), None)
        )
        self.summary_area.setWidget(container)
        self.changed.emit()

    def _create_summary_widgets(self, index: int, preview: SourcePreview) -> list[QWidget]:
        summary_label = create_label(
            f"{build_text.format_preview(preview)}.", None if preview.image_count else "bad", wrap=True
        )
        items: list[QWidget] = [create_label(preview.source.name, "heading", wrap=True), summary_label]
        if preview.hint:
            items.append(create_label(preview.hint, "warning", wrap=True))
        for warning in preview.coordinate_warnings:
            text = "Leave them out" if warning.inlier_bbox else "Swap latitude and longitude"
            items += [
                create_label(warning.message, "warning", wrap=True),
                create_button(text, partial(self._apply_correction, index, warning)),
            ]
        return items

    def _apply_correction(self, index: int, warning: CoordinateWarning) -> None:
        """Change the source at `index` so that `warning` no longer applies, and preview it again."""
        source = self.state.sources[index]
        self.state.sources[index] = (
            source.with_options(bbox_filter=warning.inlier_bbox)
            if warning.inlier_bbox
            else source.with_options(swap_axes=not source.swap_axes)
        )
        self.on_enter()

    def _show_samples(self, previews: Sequence[SourcePreview]) -> None:
        self.sample_list.clear()
        for preview in previews:
            samples = sorted(preview.samples, key=lambda sample: -len(sample.views))
            views = [(sample.record, view) for sample in samples for view in sample.views]
            for record, view in views[: MAX_THUMBNAILS // len(previews) + 1]:
                heading = None if record.heading is None else record.heading + view.yaw
                crop_caption = (
                    is_panorama_view(view) and f"cut at {formatting.format_heading(heading) or f'{view.yaw:.0f}°'}"
                )
                name = record.image_path.name if record.frame is None else f"{record.frame:.1f} s"
                attribution = formatting.join_parts(formatting.format_date(record.date), record.attribution)
                lines = (
                    self.fontMetrics().elidedText(line, ELIDE_MODE, 160)
                    for line in (crop_caption or name, attribution)
                    if line
                )
                caption = "\n".join(lines)
                item = QListWidgetItem(QIcon(QPixmap(to_qimage(view.image))), caption, self.sample_list)
                item.setToolTip(format_tooltip(formatting.join_parts(record.image_path.name, attribution)))


def create_outlier_dots(warnings: Sequence[CoordinateWarning], lat: np.ndarray, lon: np.ndarray) -> list[Dot]:
    """Return a dot for each outlier in `warnings`, whose indexes refer to the (N,) arrays `lat` and `lon`."""
    return [
        Dot((lat[index], lon[index]), 6, color="warning", tooltip=formatting.format_coordinates(lat[index], lon[index]))
        for warning in warnings
        for index in warning.indexes[:MAX_OUTLIER_DOTS]
        if warning.inlier_bbox
    ]


def _preview_sources(
    sources: list[SourceConfig], temp_directory: Path, build_config: BuildConfig
) -> Task[list[SourcePreview] | _SourceFailure]:
    """Return a preview of each of `sources`, or the failure of the first one that cannot be read."""
    from core.sources.preview import preview_source

    previews = []
    for index, source in enumerate(sources):
        try:
            previews.append(
                (yield from preview_source(source, temp_directory, build_config.layout, build_config.has_positions))
            )
        except MissingOptionError as error:
            return _SourceFailure(index, error)
        except FileError as error:
            return _SourceFailure(index, MissingOptionError(error.path, error.cause))
    return previews
