"""Process setup for Qt, and the entry point of the main window."""

import ctypes
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from core.common.errors import SightlineError
from resources import get_resource_path

THREAD_STACK_BYTES = 16 * 2**20  # The macOS default of 512 KB overflows in BLAS.
GIL_SWITCH_INTERVAL_S = 0.0005  # While a worker is busy, the GUI thread waits this long after each call to Qt.


def prepare_qt() -> None:
    """Configure threads, library load order and the map's URL scheme. Call it before creating a QApplication."""
    import pyexpat  # noqa: F401  Python's expat fails to load after Qt has loaded the system's older one.

    threading.stack_size(THREAD_STACK_BYTES)
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_S)
    if sys.platform == "win32" and (torch_spec := find_spec("torch")) and torch_spec.origin:
        ctypes.CDLL(str(Path(torch_spec.origin).parent / "lib" / "c10.dll"))  # It can fail to load after Qt.
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        os.environ.setdefault("QTWEBENGINE_DISABLE_SANDBOX", "1")  # Chromium's sandbox does not run as root.
    # torchvision imports triton, which is unused here, and whose LLVM crashes once Mesa's is loaded for the map.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    try:
        from app.gui.map.scheme_handler import register_scheme
    except ImportError as error:
        raise SightlineError(f"Qt cannot start ({error}). `sightline doctor` says what to install.") from error
    register_scheme()


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))


def run_window(paths: Sequence[Path], overrides: Mapping[str, object], *, demo: bool = False) -> int:
    """Open `paths` in the main window and return the exit code. `overrides` replace stored settings for this run."""
    if not has_display():
        raise SightlineError("There is no display to open the window on. `sightline --help` lists what works without.")
    prepare_qt()
    from PySide6.QtGui import QIcon

    from app.gui.common import settings
    from app.gui.common.crash_handler import install_crash_handler
    from app.gui.common.file_open import FileOpenApplication
    from app.gui.common.theme import theme
    from app.gui.window.main_window import MainWindow

    application = FileOpenApplication(["sightline"])
    application.setApplicationName("Sightline")
    application.setDesktopFileName("sightline")
    application.setWindowIcon(QIcon(str(get_resource_path("icon.svg"))))
    application.setStyle("Fusion")
    application.styleHints().colorSchemeChanged.connect(theme.apply_colors)
    settings.overrides.update(overrides)
    install_crash_handler()
    theme.apply_colors()
    window = MainWindow()
    application.files_opened.connect(window.open_paths)
    window.show()
    window.run_startup(paths, demo=demo)
    return application.exec()
