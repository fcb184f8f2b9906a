"""Runs the GUI in its own process, exercises it, and prints its timings as JSON.

python -m tests.benchmarks.window_probe DB [QUERY...] [--drops N] [--build SOURCE] [--pan]
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import threading
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path


def read_resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


PAN_SCRIPT = """
window.frameTimes = [];
(function step(last) {
  requestAnimationFrame((now) => {
    if (last) frameTimes.push(now - last);
    sightline.map.panBy([12, 5], { animate: false });
    if (frameTimes.length < 120) step(now);
  });
})();
"""


def exercise_window(window, arguments, timings):
    from PySide6.QtCore import QEventLoop, Qt, QTimer
    from PySide6.QtTest import QTest

    from app.gui.common import settings
    from app.gui.common.worker import Worker
    from tests.support.gui_driver import drop_files

    ticks = []
    tick_timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    tick_timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    tick_timer.start()

    def wait_until(condition):
        """Run the event loop until `condition` holds, and return the elapsed seconds and the longest stall."""
        ticks[:] = [time.perf_counter()]
        loop, poll = QEventLoop(), QTimer(interval=2)
        poll.timeout.connect(lambda: condition() and loop.quit())
        poll.start()
        loop.exec()
        poll.stop()
        ticks.append(time.perf_counter())
        return ticks[-1] - ticks[0], max(later - earlier for earlier, later in pairwise(ticks))

    workers = window.findChildren(Worker)

    def is_idle():
        return window.map_view.is_ready and not any(worker.is_busy for worker in workers)

    def evaluate_javascript(code):
        results = []
        window.map_view.page().runJavaScript(code, 0, results.append)
        wait_until(lambda: results)
        return results[0]

    timings["ready"], timings["stall_warming"] = wait_until(is_idle)
    latencies, stalls, memory = [], [], []
    for index in range(arguments.drops if arguments.query_paths else 0):
        drop_files(window, arguments.query_paths[index % len(arguments.query_paths)])
        seconds, stall = wait_until(lambda: window.session.result)
        latencies.append(seconds)
        stalls.append(max(stall, wait_until(is_idle)[1]))
        memory.append((round(read_resident_mb()), threading.active_count()))
    if latencies:
        timings |= {"drop": statistics.median(latencies), "stall_searching": max(stalls)}
        timings["mb_and_threads"] = memory[len(memory) // 10 :: max(1, len(memory) * 3 // 10 - 1)]
    if arguments.pan:
        for zoom in (12, 16):
            evaluate_javascript(f"sightline.map.setZoom({zoom}, {{animate: false}}); {PAN_SCRIPT}")
            while evaluate_javascript("frameTimes.length") < 120:
                QTest.qWait(500)
            frames = sorted(json.loads(evaluate_javascript("JSON.stringify(frameTimes)")))
            timings[f"frame_ms_at_zoom_{zoom}"] = {"median": round(frames[60]), "worst": round(frames[-1])}
    if arguments.build:
        from core.indexing.build import build_database

        with tempfile.TemporaryDirectory() as directory:
            window.background_jobs.start_task(
                build_database(Path(directory, "new.db"), [arguments.build], settings.get_device_config()), print
            )
            timings["stall_building"] = wait_until(is_idle)[1]
    window.close()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("database", type=Path)
    parser.add_argument("query_paths", type=Path, nargs="*")
    parser.add_argument("--drops", type=int, default=20)
    parser.add_argument("--build", type=Path)
    parser.add_argument("--pan", action="store_true")
    arguments, timings = parser.parse_args(), {}
    home = tempfile.TemporaryDirectory()
    os.environ["SIGHTLINE_HOME"] = home.name

    from app.gui.application import prepare_qt
    from main import main as sightline

    prepare_qt()
    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    from app.gui.common import settings
    from app.gui.window.main_window import MainWindow

    def on_shown(window):
        timings["shown_at"] = time.time()
        exercise_window(window, arguments, timings)
        QApplication.quit()

    start = MainWindow.run_startup
    MainWindow.run_startup = lambda window, *a, **k: (
        start(window, *a, **k),
        QTimer.singleShot(0, lambda: on_shown(window)),
    )
    settings.set_setting("basemap", "")
    sys.argv = ["sightline", str(arguments.database)]
    with suppress(SystemExit):
        sightline()
    print(json.dumps(timings), file=sys.stdout)


if __name__ == "__main__":
    main()
