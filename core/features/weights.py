"""Locating a backbone's weights: in the user's directory, or else bundled, cached or downloaded, in that order."""

import hashlib
import io
import threading
from concurrent.futures import Future, wait
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from tqdm import tqdm

from core.common.errors import FileError, SightlineError
from core.common.progress import Progress, Task
from resources import get_resource_path

HUB_FILE = "model.safetensors"
MAX_TIMEOUT_SECONDS = (2**31 - 1) // 1000  # poll() takes milliseconds as a C int, and the client passes any value on.


class _DownloadCancelledError(Exception):
    pass


def find_local_weights(backbone: str, weights_directory: Path | None) -> Path | None:
    """Return the path of the weights of the timm model `backbone`, or None if they are not on this machine."""
    if weights_directory:
        paths = (weights_directory / name for name in (f"{backbone}.safetensors", f"{backbone}/{HUB_FILE}", HUB_FILE))
        return next((path for path in paths if path.is_file()), None)
    if (bundled_path := get_resource_path("weights") / f"{backbone}.safetensors").is_file():
        return bundled_path
    cached_path = try_to_load_from_cache(f"timm/{backbone}", HUB_FILE)
    return Path(cached_path) if isinstance(cached_path, str) else None


def fetch_weights(backbone: str, weights_directory: Path | None) -> Task[Path]:
    """Return the path of the weights of `backbone`. Missing ones are downloaded only without `weights_directory`."""
    if path := find_local_weights(backbone, weights_directory):
        return path
    url = f"https://huggingface.co/timm/{backbone}/resolve/main/{HUB_FILE}"
    if weights_directory:  # A user who names a directory may be offline on purpose.
        raise FileError(
            weights_directory, f"no {backbone}.safetensors here. Download {url} and save it under that name."
        )
    try:
        return (yield from _download_weights(backbone))
    except Exception as error:  # The hub client raises the exceptions of several libraries.
        raise SightlineError(
            f"The model's weights could not be downloaded ({str(error).partition(chr(10))[0]}).\n"
            f"Check the connection and try again. Or download {url} on another machine, save it in a folder as "
            f"{backbone}.safetensors, and name that folder with --weights, or in the window's Settings menu."
        ) from error


def hash_weights(path: Path) -> str:
    """Return the SHA-256 of the file `path`. It is cached until the file changes, since VGG's takes half a second."""
    status = path.stat()
    return _compute_sha256(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _compute_sha256(path: Path, *file_fingerprint: int) -> str:
    """Return the hex digest of the file `path`. `file_fingerprint` is part of the cache key."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _configure_hub_client() -> None:
    constants.HF_HUB_DISABLE_TELEMETRY = True  # Otherwise the client reports what else runs on this machine.
    constants.HF_HUB_DISABLE_XET = True  # A Xet transfer runs in native threads, which a callback cannot stop.
    constants.DOWNLOAD_CHUNK_SIZE = 2**20  # Progress and cancellation take effect once per chunk.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)


def _download_weights(backbone: str) -> Task[Path]:
    _configure_hub_client()
    progress_bars: list[tqdm] = []
    cancelled = threading.Event()

    class SilentProgressBar(tqdm):
        """The hub client's only hook for progress and cancellation is its `tqdm_class`."""

        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})
            progress_bars.append(self)

        def update(self, n: float | None = 1) -> bool | None:
            if cancelled.is_set():
                raise _DownloadCancelledError
            return super().update(n)

    future: Future[str] = Future()

    def run_download() -> None:
        try:
            future.set_result(hf_hub_download(f"timm/{backbone}", HUB_FILE, token=False, tqdm_class=SilentProgressBar))
        except Exception as error:
            future.set_exception(error)

    # The thread is a daemon, because a stalled connection must not block cancellation or exit.
    threading.Thread(target=run_download, name="download", daemon=True).start()
    try:
        while not wait([future], timeout=0.1).done:
            done, total = (progress_bars[-1].n, progress_bars[-1].total or 0) if progress_bars else (0, 0)
            yield Progress("Downloading the model (MB)", int(done // 10**6), int(total // 10**6) or None)
    finally:
        cancelled.set()
    return Path(future.result())
