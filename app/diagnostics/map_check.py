"""Checks that the map renders. It runs in a child process, because Qt aborts when it cannot start."""

import multiprocessing
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from app.gui.application import has_display, prepare_qt
from core.common.errors import SightlineError

TIMEOUT_S = 60.0
DOT_COLOR = (230, 20, 140)  # No theme has this RGB value, so only the page's script can have drawn it.


def check_map(screenshot_path: Path | None = None, timeout_s: float = TIMEOUT_S) -> str:
    """Render a test map within `timeout_s` and return a status, or raise `SightlineError` with a fix.

    The rendered image is saved to `screenshot_path`, if that is given, even when the check fails.
    """
    with TemporaryDirectory(ignore_cleanup_errors=True) as temp_directory:
        image_path, log_path = Path(temp_directory, "map.png"), Path(temp_directory, "log")
        log_path.touch()
        process = multiprocessing.get_context("spawn").Process(
            target=_render_map, args=(image_path, log_path, timeout_s), daemon=True
        )
        process.start()
        process.join(timeout_s + 10)
        process.kill()
        process.join()
        if screenshot_path and image_path.exists():
            _save_screenshot(image_path, screenshot_path)
        if not (image_path.exists() and _contains_dot(image_path)):
            log_text = log_path.read_text(errors="replace")
            last_lines = [line for line in log_text.splitlines() if line.strip()][-5:]
            summary = "The map stayed blank." if image_path.exists() else "Qt stopped before the map was drawn."
            raise SightlineError(
                "\n".join([summary, *(f"> {line}" for line in last_lines), _format_failure_hint(log_text)])
            )
    return "drawn" if has_display() else "drawn off screen. The window needs a display, and there is none here."


def _format_failure_hint(log_text: str) -> str:
    """Return the fix for the failure in `log_text`, which is all that Qt and Chromium report about it."""
    if "platform plugin" in log_text:
        return "Run this from your desktop, check DISPLAY or WAYLAND_DISPLAY, and unset QT_QPA_PLATFORM."
    if any(marker in log_text for marker in ("No usable sandbox", "namespace", "credentials.cc", "zygote_host")):
        return (
            "The map's sandbox needs user namespaces. On Ubuntu 24.04 and later install the .deb, whose AppArmor "
            "profile allows them. Elsewhere ask your administrator to allow them."
        )
    return (
        "Update the graphics driver, or draw without it by setting QTWEBENGINE_CHROMIUM_FLAGS=--disable-gpu and "
        "QT_QUICK_BACKEND=software. If that fails too, install Sightline again."
    )


def _save_screenshot(image_path: Path, screenshot_path: Path) -> None:
    from core.export.output_files import write_output

    write_output(screenshot_path, image_path.read_bytes())


def _contains_dot(image_path: Path) -> bool:
    """Return whether the centre pixel of the image at `image_path` has `DOT_COLOR`."""
    with Image.open(image_path) as image:
        centre = image.convert("RGB").getpixel((image.width // 2, image.height // 2))
    assert isinstance(centre, tuple)
    # Colour profiles shift the channel values.
    return all(abs(actual - expected) < 50 for actual, expected in zip(centre, DOT_COLOR, strict=True))


def _render_map(image_path: Path, log_path: Path, timeout_s: float) -> None:
    """Save screenshots of a test map to `image_path` until one contains the dot or `timeout_s` has passed.

    This runs in the child process, whose standard error goes to `log_path`.
    """
    os.dup2(os.open(log_path, os.O_WRONLY | os.O_APPEND), 2)
    if not has_display():
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    prepare_qt()
    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    import app.gui.window.main_window  # noqa: F401  A library that clashes with Qt's would stop the window here.
    from app.gui.map.shapes import Dot, Marker
    from app.gui.map.view import MapView

    application = QApplication(["sightline"])
    view = MapView()
    view.setWindowTitle("Sightline: testing the map")
    view.resize(480, 320)
    view.set_layer(
        "test", [Dot((0, 0), 20, color=f"rgb{DOT_COLOR}"), Marker((0, -0.001), "1"), Marker((0, 0.001), "2")]
    )
    view.fit_points([(0, -0.001), (0, 0.001)])
    view.page().renderProcessTerminated.connect(application.quit)
    view.show()
    deadline = time.monotonic() + timeout_s

    def capture_frame() -> None:
        image = view.grab().toImage()
        image.setText("Software", "Sightline")  # Marks it as an output that a later screenshot may replace.
        image.save(str(image_path))
        if _contains_dot(image_path) or time.monotonic() > deadline:
            application.quit()

    timer = QTimer(view)
    timer.timeout.connect(capture_frame)
    timer.start(200)
    application.exec()
