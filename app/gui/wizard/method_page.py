"""The wizard page for the retrieval method and the database path, with an estimate of the build's cost."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QStandardPaths, Qt
from PySide6.QtWidgets import QFrame, QListWidget, QListWidgetItem

from app.gui.common import settings
from app.gui.common.form_fields import PathField, create_scroll_area, set_properties
from app.gui.common.widgets import create_button, create_column, create_label, create_row, prompt_save_path, set_role
from app.gui.common.worker import Worker
from app.gui.wizard.page import WizardPage, WizardState
from app.gui.wizard.settings_form import SettingsForm
from app.presentation import build_text
from core.common.progress import Progress, Task, map_progress
from core.database.build_config import BuildConfig

if TYPE_CHECKING:
    from core.indexing.cost_estimate import BuildCostEstimate
    from core.sources.preview import SourcePreview

DATABASE_SUFFIX = ".sightline"
REFIT_NOTE = "Every original is read again. The database keeps answering as it is until the new one is whole."

MethodSchemas = dict[str, tuple[str, dict[str, Any]]]  # The summary and the settings' JSON schema, by method name.


@dataclass(frozen=True)
class _MissingWeights:
    backbone: str


@dataclass(frozen=True)
class _WeightsDownload:
    """The `Progress.partial_result` that marks the progress of a weights download."""


class MethodPage(WizardPage):
    step_name, title, next_text = "Method", "Choose the method", "Build"

    def __init__(self, state: WizardState) -> None:
        super().__init__(state)
        self._initial_config = state.build_config
        self._methods: MethodSchemas = {}
        self.form: SettingsForm | None = None
        self._load_worker, self._estimate_worker = Worker(self), Worker(self)
        self._estimate_worker.progressed.connect(self._show_progress)
        self._estimate_worker.failed.connect(lambda message: self._show_message(message, "bad"))
        self.method_list = set_properties(QListWidget(), maximumWidth=200, spacing=2)
        self.method_list.currentItemChanged.connect(self._show_method)
        self._summary_label = create_label("Loading the methods…", "heading", wrap=True)
        self._settings_area = create_scroll_area()
        self.path_field = PathField(self._prompt_path)
        self.path_field.setEnabled(state.mode == "new")
        for widget in (self.method_list, self._settings_area):
            widget.setEnabled(state.mode != "add")
        self.cost_label = create_label(REFIT_NOTE if state.mode == "refit" else "", wrap=True)
        self.download_button = create_button(
            "Download now, for an estimate", lambda: self._start_estimate(allow_download=True)
        )
        self.cancel_download_button = create_button("Cancel the download", self._start_estimate)
        for download_button in (self.download_button, self.cancel_download_button):
            download_button.hide()
        cost_row = create_row(self.cost_label, self.download_button, self.cancel_download_button)
        cost_row.setStretch(0, 1)
        card = QFrame()
        card.setProperty("role", "card")
        card.setLayout(
            create_column(create_row(create_label("Database file"), self.path_field), cost_row, margin=12, spacing=10)
        )
        method_row = create_row(
            self.method_list, create_column(self._summary_label, self._settings_area, spacing=14), spacing=18
        )
        layout = create_column(method_row, card, spacing=12)
        layout.setStretch(0, 1)
        self.setLayout(layout)

    @property
    def is_ready(self) -> bool:
        return self.form is not None

    def on_enter(self) -> None:
        if not self.path_field.get_path():
            self.path_field.set_path(self.state.database_path or self._suggest_path())
        if self._methods:
            self._start_estimate()
        else:
            self._load_worker.call_function(_load_method_schemas, self._list_methods)

    def commit_input(self) -> bool:
        if self.state.mode == "new":
            path = self.path_field.get_path()
            path = path and (path if path.suffix == DATABASE_SUFFIX else path.with_name(path.name + DATABASE_SUFFIX))
            if path is None or not path.parent.is_dir():
                self._show_message("Choose a file for the database, in a folder that exists.", "bad")
                return False
            if path.exists() and not (self.state.is_build_started and path == self.state.database_path):
                self._show_message(f"{path.name} exists. Choose another name, or open it and add sources to it.", "bad")
                return False
            self.state.database_path = path
        self.state.build_config = self._get_build_config()
        return True

    def on_leave(self) -> None:
        self._load_worker.cancel()
        self._estimate_worker.cancel()

    def _get_build_config(self) -> BuildConfig:
        if self.state.mode == "add" or not self.form:
            return self.state.build_config
        name = self.method_list.currentItem().data(Qt.ItemDataRole.UserRole)
        return replace(self.state.build_config, method=name, settings=self.form.get_values(), is_stored=False)

    def _list_methods(self, methods: MethodSchemas) -> None:
        self._methods = methods
        for name in methods:
            item = QListWidgetItem(f"{name} (recommended)" if name == BuildConfig.method else name, self.method_list)
            item.setData(Qt.ItemDataRole.UserRole, name)
            if name == self._initial_config.method:
                self.method_list.setCurrentItem(item)

    def _show_method(self, item: QListWidgetItem) -> None:
        name = item.data(Qt.ItemDataRole.UserRole)
        summary, schema = self._methods[name]
        self._summary_label.setText(summary)
        self.form = SettingsForm(schema, self._initial_config.settings if name == self._initial_config.method else {})
        self.form.edited.connect(self._start_estimate)
        self._settings_area.setWidget(self.form)
        self._start_estimate()
        self.changed.emit()

    def _start_estimate(self, *, allow_download: bool = False) -> None:
        if self.state.previews:
            self._show_message("Timing a few of your pictures, to estimate time and disk…", "muted")
            self._estimate_worker.start_task(
                _estimate_cost(self.state.previews, self._get_build_config(), allow_download), self._show_estimate
            )

    def _show_progress(self, progress: Progress) -> None:
        if isinstance(progress.partial_result, _WeightsDownload):
            self._show_message(f"{progress.stage}: {progress.done:,} of {progress.total or 0:,}", "muted")
            self.cancel_download_button.show()
        else:
            self.cancel_download_button.hide()

    def _show_estimate(self, estimate: BuildCostEstimate | _MissingWeights | None) -> None:
        if isinstance(estimate, _MissingWeights):
            self._show_message(
                f"This method needs the model {estimate.backbone}, which the build will download.", "muted"
            )
            self.download_button.show()
            return
        if estimate is None:
            self._show_message("None of the sample pictures could be used, so there is no estimate.", "warning")
            return
        text = build_text.format_cost_estimate(estimate)
        self._show_message(text, "heading")
        with suppress(OSError):
            free_bytes = shutil.disk_usage((self.path_field.get_path() or Path()).parent).free
            if free_bytes < estimate.database_bytes + estimate.download_bytes:
                self._show_message(f"{text} That disk has only {build_text.format_size(free_bytes)} free.", "bad")

    def _show_message(self, text: str, role: str) -> None:
        self.cost_label.setText(text)
        set_role(self.cost_label, role)
        self.download_button.hide()
        self.cancel_download_button.hide()

    def _suggest_path(self) -> Path:
        """Return an unused path in the documents directory, named after the first source."""
        documents = Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation))
        source = self.state.sources[0]
        directory, stem = documents if documents.is_dir() else Path.home(), source.service or source.path.stem
        paths = (directory / f"{stem}{f' {number}' if number > 1 else ''}{DATABASE_SUFFIX}" for number in count(1))
        return next(path for path in paths if not path.exists())

    def _prompt_path(self) -> list[Path]:
        name = (self.path_field.get_path() or Path(f"database{DATABASE_SUFFIX}")).name
        path = prompt_save_path(self, "Save the database as", name, f"Databases (*{DATABASE_SUFFIX})")
        return [path] if path else []


def _load_method_schemas() -> MethodSchemas:
    from core.methods.registry import METHODS

    return {name: (method.summary, method.settings_type.model_json_schema()) for name, method in METHODS.items()}


def _estimate_cost(
    previews: list[SourcePreview], build_config: BuildConfig, allow_download: bool
) -> Task[BuildCostEstimate | _MissingWeights | None]:
    """Estimate the cost of building `previews`. Missing weights are downloaded only if `allow_download`."""
    from core.features.weights import fetch_weights, find_local_weights
    from core.indexing.cost_estimate import estimate_build_cost
    from core.methods.registry import create_method

    device_config = settings.get_device_config()
    backbone = create_method(build_config.method, build_config.settings, device_config).backbone
    if not (allow_download or device_config.weights_directory or find_local_weights(backbone, None)):
        return _MissingWeights(backbone)
    download = fetch_weights(backbone, device_config.weights_directory)
    yield from map_progress(download, lambda progress: replace(progress, partial_result=_WeightsDownload()))
    return (yield from estimate_build_cost(previews, device_config, build_config))
