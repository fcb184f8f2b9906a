"""The wizard's dialog, with its step labels and buttons. It is not modal, so the main window stays usable."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QDialog, QStackedWidget, QWidget

from app.gui.common.widgets import create_button, create_column, create_label, create_row, set_role
from app.gui.common.worker import Worker
from app.gui.wizard.build_page import BuildPage
from app.gui.wizard.method_page import MethodPage
from app.gui.wizard.page import WizardPage, WizardState
from app.gui.wizard.preview_page import PreviewPage
from app.gui.wizard.report_page import ReportPage
from app.gui.wizard.sources_page import SourcesPage
from core.sources.source import MissingOptionError

TITLES = {
    "new": "New database",
    "add": "Add sources",
    "resume": "Resume the build",
    "repair": "Check and repair",
    "refit": "Refit the model",
}


class Wizard(QDialog):
    def __init__(self, parent: QWidget, state: WizardState, build_worker: Worker) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowFlag(Qt.WindowType.Window)  # So that it can go behind the main window during a long build.
        self.setWindowTitle(TITLES[state.mode] + (f" – {state.database_path.stem}" if state.database_path else ""))
        self.state = state
        self.pages: list[WizardPage] = []
        if state.mode in ("new", "add"):
            self._sources_page, preview_page = SourcesPage(state), PreviewPage(state)
            preview_page.source_failed.connect(self._on_source_failed)
            self.pages += [self._sources_page, preview_page]
        if state.mode not in ("resume", "repair"):
            self.pages.append(MethodPage(state))
        build_page = BuildPage(state, build_worker)
        build_page.built.connect(self.advance_page)
        self.pages += [build_page, ReportPage(state)]

        self._stack, self._title_label = QStackedWidget(), create_label(role="title")
        self._step_labels = [create_label(f"{number}  {page.step_name}") for number, page in enumerate(self.pages, 1)]
        self.back_button = create_button("Back", lambda: self._show_page(self._stack.currentIndex() - 1))
        self.next_button, self.cancel_button = (
            create_button("", self.advance_page, "primary"),
            create_button("", self.close),
        )
        for page in self.pages:
            self._stack.addWidget(page)
            page.changed.connect(self._update_controls)
        header, footer = (
            create_row(self._title_label, None, *self._step_labels, spacing=18),
            create_row(self.cancel_button, None, self.back_button, self.next_button),
        )
        layout = create_column(header, self._stack, footer, margin=18, spacing=14)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.resize(self.screen().availableSize().boundedTo(QSize(1040, 660)))
        self.page.on_enter()
        self._update_controls()

    @property
    def page(self) -> WizardPage:
        return self.pages[self._stack.currentIndex()]

    def advance_page(self) -> None:
        if self.page is self.pages[-1]:
            self.accept()
        elif self.page.commit_input():
            self._show_page(self._stack.currentIndex() + 1)

    def done(self, result: int) -> None:
        self.page.on_leave()
        super().done(result)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Ignore `event`, so that an accidental Esc or Enter neither cancels nor starts a long build."""
        event.ignore()

    def _show_page(self, index: int) -> None:
        self.page.on_leave()
        self._stack.setCurrentIndex(index)
        self.page.on_enter()
        self._update_controls()

    def _on_source_failed(self, index: int, error: MissingOptionError) -> None:
        self._show_page(0)
        self._sources_page.show_source_error(index, error)

    def _update_controls(self) -> None:
        page = self.page
        self._title_label.setText(page.title)
        for step_label, other_page in zip(self._step_labels, self.pages, strict=True):
            set_role(step_label, "heading" if other_page is page else "muted")
        self.back_button.setVisible(page.can_go_back and page is not self.pages[0])
        self.next_button.setText(page.next_text)
        self.next_button.setVisible(bool(page.next_text))
        self.next_button.setEnabled(page.is_ready)
        self.cancel_button.setText(page.close_text)
