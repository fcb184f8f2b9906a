"""The main window. It creates the state objects and the widgets, connects them, and dispatches opened files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QMimeData, QSize, Qt
from PySide6.QtGui import QCloseEvent, QCursor, QDragEnterEvent, QDropEvent, QGuiApplication, QImage
from PySide6.QtWidgets import QMainWindow, QSizePolicy, QSplitter, QStackedWidget, QWidget

from app.gui.common import settings
from app.gui.common.form_fields import prompt_directory
from app.gui.common.widgets import create_column, prompt_open_paths
from app.gui.common.worker import JobPool, Worker, stop_all_workers
from app.gui.inspector.inspector import Inspector
from app.gui.map.basemap_dialog import BasemapDialog
from app.gui.map.scheme_handler import get_scheme_handler
from app.gui.results.candidate_list import CandidateGallery
from app.gui.results.map_toolbar import MapToolbar
from app.gui.results.results_map import ResultsMap
from app.gui.results.sidebar import Sidebar
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.batch_session import BatchSession
from app.gui.state.search_session import SearchSession
from app.gui.window.annotations_dialog import AnnotationsDialog
from app.gui.window.calibration_action import prompt_calibration
from app.gui.window.database_actions import DatabaseActions
from app.gui.window.drop_handler import DATABASE_SUFFIXES, DropHandler, is_database
from app.gui.window.export_actions import ExportActions
from app.gui.window.menus import MenuCallbacks, Menus
from app.gui.window.status_bar import Banner, StatusBar
from app.gui.window.welcome_page import WelcomePage
from core.common.errors import SightlineError
from core.common.progress import Progress, Task
from core.geo.basemap import open_basemap
from core.imaging.decode import IMAGE_SUFFIXES
from core.imaging.video import VIDEO_SUFFIXES
from core.localization.batch import is_video

if TYPE_CHECKING:
    from app.gui.evaluation.panel import EvaluationPanel
    from core.demo.prepare import DemoFiles


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("Sightline")
        self.setAcceptDrops(True)
        self._drop_handler = DropHandler()
        self.session = session = SearchSession(self)
        self.annotation_state = annotation_state = AnnotationState(session, self._drop_handler.pasted_directory)
        self.batch = batch = BatchSession(session, annotation_state)
        self.background_jobs = jobs = JobPool(self)
        self._basemap_worker, self._paste_worker = Worker(self), Worker(self)
        self._is_quit_requested = False

        self.banner, self.status_bar = Banner(), StatusBar(session, batch, jobs, self.cancel_activity)
        self.map_view = ResultsMap(session, annotation_state, batch)
        self.gallery = CandidateGallery(session, annotation_state)
        self.map_toolbar = MapToolbar(session, annotation_state, self.map_view)
        self.inspector = Inspector(session, annotation_state, batch)
        self.sidebar = Sidebar(session, annotation_state)
        self.result_card, self.candidate_list = self.sidebar.result_card, self.sidebar.candidate_list
        self.welcome_page = WelcomePage(session)
        self._evaluation_panel: EvaluationPanel | None = None
        self._create_layout()
        self.export_actions = ExportActions(self, session, annotation_state, batch, jobs, self.banner)
        self.menus = Menus(self.menuBar(), self, session, batch, self.export_actions, self._create_menu_callbacks())
        self.database_actions = DatabaseActions(self, session, self.menus.database_menu, self.status_bar, self.banner)

        self.welcome_page.demo_requested.connect(self.run_demo)
        self.welcome_page.new_database_requested.connect(self.database_actions.new_action.trigger)
        self.welcome_page.open_database_requested.connect(self.prompt_database)
        self.result_card.landmark_requested.connect(self.inspector.show_landmark_tab)
        self.inspector.export_requested.connect(lambda: self.menus.export_menu.popup(QCursor.pos()))
        for error_source in (session, jobs, self._basemap_worker):
            error_source.failed.connect(self.banner.show_message)
        session.database_changed.connect(self._show_database)
        session.progressed.connect(self._show_notice)

    def run_startup(self, paths: Sequence[Path], *, demo: bool = False) -> None:
        """Load the basemap, then open the demo or `paths`. If none is a database, the most recent one is opened."""
        if (basemap_location := settings.get_setting("basemap")) is None:
            settings.set_setting("basemap", "")  # The dialog opens only once, even if it is cancelled.
            self.prompt_basemap()
        else:
            self._basemap_worker.call_function(lambda: open_basemap(basemap_location), get_scheme_handler().set_basemap)
        if demo:
            self.run_demo()
            return
        recent_paths = [path for path in settings.get_recent_databases()[:1] if path.exists()]
        self.open_paths(paths if any(map(is_database, paths)) else [*recent_paths, *paths])

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open the first database in `paths`, and localize the images, videos and directories among them."""
        self.banner.hide()
        database_paths = [path for path in paths if is_database(path)]
        query_paths = [path for path in paths if path not in database_paths]
        if database_paths:
            self.session.open_database(database_paths[0])
        if not query_paths:
            return
        first_path = query_paths[0]
        if len(query_paths) > 1 or first_path.is_dir() or is_video(first_path):
            self.batch.start(query_paths)
        else:
            self._localize_single_query(first_path)
        if not self.session.database and not self.session.is_busy:
            self.banner.show_message(
                f"Open or build a database of the area, and {first_path.name} will be located in it."
            )

    def run_demo(self) -> None:
        def open_demo(demo: DemoFiles) -> None:
            self.open_paths([demo.database_path, demo.query_paths[0]])
            actions = {
                path.stem.replace("-", " ").capitalize(): partial(self._localize_single_query, path)
                for path in demo.query_paths
            }
            self.banner.show_message("This town is synthetic: its pictures are rendered. Try another photo:", actions)

        self.background_jobs.start_task(_prepare_demo(), open_demo)

    def prompt_query_files(self) -> None:
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in sorted({*IMAGE_SUFFIXES, *VIDEO_SUFFIXES}))
        self.open_paths(prompt_open_paths(self, "Open photos", f"Photos and videos ({patterns});;All files (*)"))

    def prompt_query_directory(self) -> None:
        if directories := prompt_directory(self, "Open a folder of photos"):
            self.open_paths(directories)

    def prompt_database(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in DATABASE_SUFFIXES)
        if paths := prompt_open_paths(self, "Open a database", f"Sightline databases ({patterns});;All files (*)"):
            self.banner.hide()
            self.session.open_database(paths[0])

    def prompt_basemap(self) -> None:
        BasemapDialog(self).open()

    def open_annotations_dialog(self) -> AnnotationsDialog:
        dialog = AnnotationsDialog(self, self.session, self.annotation_state, self.batch)
        dialog.open()
        return dialog

    def open_evaluation_panel(self) -> EvaluationPanel:
        """Show the evaluation panel, which is imported and created on first use to keep start-up fast."""
        from app.gui.evaluation.panel import EvaluationPanel

        if self._evaluation_panel is None:
            self._evaluation_panel = EvaluationPanel(self.session, self.map_view, self)
            self.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self._evaluation_panel)
        self._evaluation_panel.show()
        self._evaluation_panel.raise_()
        return self._evaluation_panel

    def paste_clipboard(self) -> None:
        self._open_mime_data(QGuiApplication.clipboard().mimeData())

    def cancel_activity(self) -> None:
        """Deactivate the map tool, or else cancel the one activity that the status bar shows."""
        if self.map_view.is_picking:
            self.map_view.stop_picking()
        elif self.session.is_busy:
            self.session.cancel_search()
        elif self.batch.worker.is_busy:
            self.batch.worker.cancel()
        else:
            self.background_jobs.cancel_newest()

    def reset_layout(self) -> None:
        self._horizontal_splitter.setSizes([340, max(self.width() - 340, 340)])
        self._vertical_splitter.setSizes([4900, 5100])

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if self._drop_handler.can_accept(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)  # After a MoveAction, the file manager would delete the file.
        event.accept()
        self._open_mime_data(event.mimeData())

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.background_jobs.is_busy and not self._is_quit_requested:
            event.ignore()
            self._confirm_quit()
            return
        settings.set_setting("layout/window", self.saveGeometry())
        if self.session.database:
            settings.set_setting("layout/columns", self._horizontal_splitter.saveState())
            settings.set_setting("layout/rows", self._vertical_splitter.saveState())
        for child in self.findChildren(QWidget):
            if child.isWindow():
                child.close()
        self.hide()
        get_scheme_handler().discard_requests()
        stop_all_workers()
        self.annotation_state.delete_unused_pasted_image()
        self._drop_handler.remove_pasted_images()

    def _confirm_quit(self) -> None:
        def quit_now() -> None:
            self._is_quit_requested = True
            self.close()

        def quit_when_finished() -> None:
            self.banner.show_message("Sightline will quit when the work has finished.", {"Stop it and quit": quit_now})
            if self.background_jobs.is_busy:
                self.background_jobs.finished.connect(self.close, Qt.ConnectionType.SingleShotConnection)
            else:
                self.close()

        actions = {"Quit when it has finished": quit_when_finished, "Stop it and quit": quit_now}
        self.banner.show_message("An export or other work that you started is still running.", actions)

    def _show_notice(self, progress: Progress | None) -> None:
        if progress and progress.notice:
            self.banner.show_message(progress.notice)

    def _localize_single_query(self, query_path: Path) -> None:
        self.batch.close()
        self.session.localize_image(query_path)

    def _open_mime_data(self, mime_data: QMimeData) -> None:
        try:
            content = self._drop_handler.read_mime_data(mime_data)
        except SightlineError as error:
            self.banner.show_message(str(error))
            return
        if isinstance(content, QImage):
            self._paste_worker.call_function(lambda: [self._drop_handler.save_pasted_image(content)], self.open_paths)
        else:
            self.open_paths(content)

    def _create_menu_callbacks(self) -> MenuCallbacks:
        return MenuCallbacks(
            prompt_query_files=self.prompt_query_files,
            prompt_query_directory=self.prompt_query_directory,
            open_annotations_dialog=self.open_annotations_dialog,
            close_window=self.close,
            paste_clipboard=self.paste_clipboard,
            copy_coordinates=self.result_card.copy_coordinates,
            cancel_activity=self.cancel_activity,
            prompt_database=self.prompt_database,
            run_demo=self.run_demo,
            step_selection=self.candidate_list.step_selection,
            fit_map=self.map_view.fit_all,
            reset_layout=self.reset_layout,
            prompt_calibration=partial(prompt_calibration, self, self.session, self.background_jobs, self.banner),
            open_evaluation_panel=self.open_evaluation_panel,
            prompt_basemap=self.prompt_basemap,
        )

    def _create_layout(self) -> None:
        map_panel = QWidget()
        map_panel.setLayout(create_column(self.map_toolbar, self.map_view, self.gallery, spacing=0))
        self.map_view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.map_view.setMinimumHeight(130)
        self._vertical_splitter = _create_splitter(Qt.Orientation.Vertical, map_panel, self.inspector)
        self._horizontal_splitter = _create_splitter(Qt.Orientation.Horizontal, self.sidebar, self._vertical_splitter)
        self._horizontal_splitter.setStretchFactor(1, 1)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome_page)
        self._pages.addWidget(self._horizontal_splitter)
        central_widget = QWidget()
        layout = create_column(self.banner, self._pages, spacing=0)
        layout.setStretch(1, 1)
        central_widget.setLayout(layout)
        self.setCentralWidget(central_widget)
        self.setStatusBar(self.status_bar)

        self.resize(self.screen().availableSize().boundedTo(QSize(1440, 900)))
        self.restoreGeometry(settings.get_setting("layout/window", b""))
        self.reset_layout()
        self._horizontal_splitter.restoreState(settings.get_setting("layout/columns", b""))
        self._vertical_splitter.restoreState(settings.get_setting("layout/rows", b""))

    def _show_database(self) -> None:
        if database := self.session.database:
            self._pages.setCurrentWidget(self._horizontal_splitter)
            for widget in (self.map_toolbar, self.map_view):
                widget.setVisible(database.stats.has_positions)
            self.gallery.setVisible(not database.stats.has_positions)
            self.setWindowTitle(f"{database.reader.path.stem} – Sightline")


def _create_splitter(orientation: Qt.Orientation, first_widget: QWidget, second_widget: QWidget) -> QSplitter:
    splitter = QSplitter(orientation)
    splitter.addWidget(first_widget)
    splitter.addWidget(second_widget)
    splitter.setHandleWidth(1)
    splitter.setChildrenCollapsible(False)
    return splitter


def _prepare_demo() -> Task[DemoFiles]:
    yield Progress("Loading the model")
    from core.demo.prepare import prepare_demo

    return (yield from prepare_demo(settings.get_device_config()))
