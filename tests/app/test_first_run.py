"""A fresh installation: the demo, the download of the weights, and the imports at start-up."""

import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from core.common.progress import run_task
from core.features.weights import fetch_weights
from tests.support.real_datasets import ROOT
from tests.support.small_scene import BACKBONE

# The script imports nothing before the application does, since the import order is what can break.
VERDICT_PRINTING_SCRIPT = """
import sys, threading, time, main

def wait_for_result_card():
    while not (card := sys.modules.get("app.gui.results.result_card")) or not hasattr(card, "ResultCard"):
        time.sleep(0.1)
    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    def print_verdict():
        for widget in QApplication.allWidgets():
            if isinstance(widget, card.ResultCard) and widget.verdict_label.text():
                print(widget.verdict_label.text())
                return widget.window().close()
        QTimer.singleShot(100, print_verdict)

    while not QApplication.instance():
        time.sleep(0.1)
    QTimer.singleShot(0, QApplication.instance(), print_verdict)

threading.Thread(target=wait_for_result_card, daemon=True).start()
main.main()
"""


@pytest.fixture
def hub_requests():
    return []


@pytest.fixture
def failing_hub_url(hub_requests):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub_requests.append(f"{self.path} {self.headers}")
            self.send_error(403)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_demo_runs_offline_with_cached_weights(demo_home):
    output = (demo_home / "output.txt").read_text("utf-8")
    assert "socket." not in output
    assert "synthetic" in output
    assert output.count(": Confident") == 3
    assert "show one landmark" in output


def test_failed_download_suggests_weights_option(
    run_sightline_process, town_database, town_query_paths, failing_hub_url, hub_requests, tmp_path
):
    hub_environment = {"HF_ENDPOINT": failing_hub_url, "HF_HUB_CACHE": str(tmp_path), "HF_HOME": str(tmp_path)}
    process = run_sightline_process("locate", town_database, town_query_paths["evening-street"], **hub_environment)
    assert process.exit_code == 1
    assert "could not be downloaded" in process.stderr
    assert "--weights" in process.stderr
    assert "Traceback" not in process.stderr
    assert hub_requests
    assert all(BACKBONE in request and "torch/" not in request for request in hub_requests)


def test_weights_load_from_directory(run_sightline, town_database, town_query_paths, tmp_path):
    command = ("locate", town_database, town_query_paths["evening-street"], "--weights", tmp_path)
    assert f"no {BACKBONE}.safetensors here" in run_sightline(*command).stderr
    shutil.copy(run_task(fetch_weights(BACKBONE, None)), tmp_path / f"{BACKBONE}.safetensors")
    assert "Confident" in run_sightline(*command).stdout


def test_help_and_info_import_neither_torch_nor_qt(run_sightline_process, town_database):
    for arguments in (["--help"], ["info", town_database]):
        process = run_sightline_process(*arguments, PYTHONPROFILEIMPORTTIME="1")
        imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
        assert (process.exit_code, "typer" in imported) == (0, True)
        assert not imported & {"torch", "PySide6", "cv2", "scipy"}


def test_window_localizes_query_in_fresh_process(town_database, town_query_paths):
    command = [sys.executable, "-c", VERDICT_PRINTING_SCRIPT, town_database, town_query_paths["evening-street"]]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=180)
    assert (process.returncode, process.stdout) == (0, "Confident\n"), process.stderr


@pytest.mark.parametrize("word", ["locat", "copy-modle", "copy_model", "locate2"])
def test_mistyped_command_opens_no_window(run_sightline, word, monkeypatch):
    monkeypatch.setattr("app.cli.gui.run_window", lambda *_, **__: pytest.fail("The window was opened."))
    process = run_sightline(word)
    assert process.exit_code == 2
    assert "No such command" in process.stderr
    assert run_sightline("--version").stdout.startswith("Sightline 0.")
