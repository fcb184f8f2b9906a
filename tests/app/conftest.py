"""Qt is initialized only here, so that tests/core runs on a machine without it."""

import pytest

from app.gui.application import prepare_qt

prepare_qt()


@pytest.fixture
def window(qtbot, qapp):
    """The main window at 1280×720 with no database open. tests/support/gui_driver.py simulates input on it."""
    from app.gui.common.theme import theme
    from app.gui.map.scheme_handler import get_scheme_handler
    from app.gui.window.main_window import MainWindow

    qapp.setStyle("Fusion")
    theme.apply_colors()
    get_scheme_handler().set_basemap(None)
    window = MainWindow()
    qtbot.addWidget(window)
    window.resize(1280, 720)
    window.show()
    return window


def pytest_sessionfinish():
    """Delete the last test's window while Qt is intact. A web view that lives until the interpreter exits crashes."""
    from PySide6.QtCore import QCoreApplication, QEvent

    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
