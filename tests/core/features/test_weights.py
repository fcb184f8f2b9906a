"""Downloading weights, from a local mock of the model hub."""

import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler

import pytest
from huggingface_hub import constants, hf_hub_download

from core.common.progress import run_task
from core.features.weights import fetch_weights, find_local_weights
from tests.support.local_server import serve_http

CHUNK = bytes(2**20)


class HubHandler(BaseHTTPRequestHandler):
    chunk_count: int
    disconnected: threading.Event

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{"b" * 64}"')
        self.send_header("Content-Length", str(self.chunk_count * len(CHUNK)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        try:
            for _ in range(self.chunk_count):
                self.wfile.write(CHUNK)
                time.sleep(0.05)
        except ConnectionError:
            self.disconnected.set()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    handler_type = type("Handler", (HubHandler,), {"chunk_count": 2, "disconnected": threading.Event()})
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with serve_http(handler_type) as url:
        monkeypatch.setattr("core.features.weights.hf_hub_download", partial(hf_hub_download, endpoint=url))
        yield handler_type


def test_download_accepts_timeout_beyond_poll_limit(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**10)
    assert run_task(fetch_weights("backbone", None)).read_bytes() == 2 * CHUNK


def test_cancelling_download_closes_connection(hub):
    hub.chunk_count = 200
    download = fetch_weights("backbone", None)
    next(progress for progress in download if progress.done)
    download.close()
    assert hub.disconnected.wait(timeout=20)
    assert find_local_weights("backbone", None) is None
