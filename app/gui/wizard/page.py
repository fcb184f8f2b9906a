"""The base class of the wizard's pages, and the state that they share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from core.database.build_config import BuildConfig
from core.export.output_files import InputFiles
from core.sources.source import SourceConfig

if TYPE_CHECKING:
    from core.indexing.build_report import BuildReport
    from core.sources.preview import SourcePreview

WizardMode = Literal["new", "add", "resume", "repair", "refit"]


@dataclass
class WizardState:
    """The user's input and the build's output. Each page sets the fields that it is responsible for."""

    mode: WizardMode
    database_path: Path | None = None
    build_config: BuildConfig = field(default_factory=BuildConfig)
    sources: list[SourceConfig] = field(default_factory=list)
    previews: list[SourcePreview] = field(default_factory=list)
    is_build_started: bool = False
    notices: list[str] = field(default_factory=list)  # `Progress.notice` values, for the report page.
    report: BuildReport | None = None

    def get_input_files(self) -> InputFiles:
        paths = [path for source in self.sources for path in (source.path, source.track) if path]
        return InputFiles(self.database_path, paths)


class WizardPage(QWidget):
    changed = Signal()  # `is_ready` or `can_go_back` may have changed.
    step_name: ClassVar[str]
    title: ClassVar[str]
    next_text: ClassVar[str] = "Next"
    close_text: ClassVar[str] = "Cancel"

    def __init__(self, state: WizardState) -> None:
        super().__init__()
        self.state = state

    @property
    def is_ready(self) -> bool:
        return True

    @property
    def can_go_back(self) -> bool:
        return True

    def on_enter(self) -> None:
        """Start the page's work. The wizard calls this each time that it shows the page."""
        return

    def commit_input(self) -> bool:
        """Write the page's input to `state` when the user clicks Next. Return False to stay on this page."""
        return True

    def on_leave(self) -> None:
        """Stop the page's background jobs. The wizard calls this on Back, on Next and when it closes."""
        return
