"""Measures event loop stalls while the wizard previews and scans a directory of many images.

xvfb-run python -m tests.benchmarks.wizard_scan [FILES]
"""

import os
import sys
import time
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from app.gui.application import prepare_qt
from tests.support.synthetic_images import make_exif, render_test_image


def write_image_directory(directory, count):
    """Write `count` JPEG files. A tenth have no position, so that the list of skipped files is also long."""
    rng = np.random.default_rng(0)
    for index in range(count):
        path = directory / f"drive {index // 20_000}" / f"{index}.jpg"
        if index % 20_000 == 0:
            path.parent.mkdir(parents=True)
        tags = make_exif(*rng.normal((51.44, 5.47), 0.02).tolist(), 90) if index % 10 else make_exif()
        render_test_image(index % 5).resize((48, 36)).save(file := BytesIO(), "JPEG", exif=tags)
        path.write_bytes(file.getvalue())


def measure_stalls(name, start, is_finished):
    from PySide6.QtCore import QEventLoop, Qt, QTimer

    loop, ticks = QEventLoop(), [time.perf_counter()]
    timer = QTimer(interval=10, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: (ticks.append(time.perf_counter()), is_finished() and loop.quit()))
    timer.start()
    start()
    loop.exec()
    timer.stop()
    gaps = 1000 * np.diff(ticks)
    print(
        f"{name}: {ticks[-1] - ticks[0]:.0f} s; between 10 ms ticks, 99th percentile {np.percentile(gaps, 99):.0f} ms, "
        f"longest {gaps.max():.0f} ms, {(gaps > 100).sum()} over 100 ms"
    )


def main(directory, count):
    os.environ["SIGHTLINE_HOME"] = str(directory / "home")
    write_image_directory(directory / "images", count)
    prepare_qt()
    from PySide6.QtWidgets import QApplication

    from app.gui.common.worker import Worker
    from app.gui.window.database_actions import DatabaseActions
    from app.gui.window.main_window import MainWindow

    _application, window = QApplication([]), MainWindow()
    window.show()
    actions = window.findChild(DatabaseActions)
    actions.new_action.trigger()
    wizard = actions.wizard
    wizard.page.add_sources([directory / "images"])

    def is_idle():
        return not any(worker.is_busy for worker in window.findChildren(Worker))

    measure_stalls("Opening", lambda: None, lambda: wizard.pages[1].map_view.is_ready)
    measure_stalls(f"Checking {count:,} files", wizard.advance_page, is_idle)
    measure_stalls("Loading the methods and estimating", wizard.advance_page, is_idle)
    wizard.page.path_field.set_path(directory / "city.sightline")
    measure_stalls(
        f"Scanning {count:,} files", wizard.advance_page, lambda: wizard.page.stage_label.text().startswith("Studying")
    )
    window.close()


if __name__ == "__main__":
    with TemporaryDirectory() as temp_directory:
        main(Path(temp_directory), int(sys.argv[1]) if sys.argv[1:] else 100_000)
