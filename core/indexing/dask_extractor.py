"""Feature extraction on a Dask cluster. Workers receive the image bytes, and never access the database or its disk."""

import json
import os
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import torch
from safetensors.torch import load, save

from core.common.errors import FileError, SightlineError
from core.common.progress import run_task
from core.features.device import select_device
from core.features.weights import hash_weights
from core.imaging.decode import open_image
from core.imaging.video import read_video_frame
from core.indexing.extract import LOCAL_EXTRACTOR, EncodedImage, ExtractedImage, Extractor
from core.indexing.preprocess import ImageRef
from core.methods.base import RetrievalMethod
from core.methods.registry import METHODS, load_weights

CONNECT_TIMEOUT_S = 10
NO_WORKER_TIMEOUT_S = 120.0
MAX_CHUNK_IMAGES = 8
MAX_CHUNK_BYTES = 32_000_000


@dataclass(frozen=True)
class ImagePayload:
    """An image for a worker: either the encoded file or the reason why it could not be read."""

    image_ref: ImageRef
    content: bytes = b""
    skip_reason: str | None = None


class Chunk:
    """The images of one Dask task. It is a plain class, because Dask searches lists and dataclasses for subtasks."""

    def __init__(self, payloads: list[ImagePayload]) -> None:
        self.payloads = payloads


@dataclass(frozen=True)
class WorkerConfig:
    """What a worker needs, besides the fitted model, to compute the same features as the client."""

    method: str
    settings_json: str
    weights_sha256: str
    layout: str


@contextmanager
def connect_cluster(address: str) -> Iterator[Extractor]:
    """Yield an extractor that runs on the Dask scheduler at `address`."""
    try:
        from distributed import Client  # An optional dependency.
    except ImportError:
        raise SightlineError("Building on a cluster needs Dask: pip install distributed") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise SightlineError(f"No Dask scheduler answers at {address} ({error}).") from None
    try:
        yield DaskExtractor(client, address)
    finally:
        with suppress(OSError):
            client.close()


class DaskExtractor(Extractor):
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address

    def extract_images(
        self, method: RetrievalMethod[Any], image_refs: Iterable[ImageRef], layout: str
    ) -> Generator[ExtractedImage]:
        for image in self._map_chunks(method, image_refs, layout, None):
            yield _copy_to_device(image, method.device_config.device)

    def extract_and_encode_images(
        self, method: RetrievalMethod[Any], image_refs: Iterable[ImageRef], layout: str
    ) -> Generator[EncodedImage]:
        model_blob = save({name: array.cpu().contiguous().clone() for name, array in method.model.items()})
        return self._map_chunks(method, image_refs, layout, model_blob)

    def _map_chunks(
        self, method: RetrievalMethod[Any], image_refs: Iterable[ImageRef], layout: str, model_blob: bytes | None
    ) -> Generator[Any]:
        """Yield the results of `_process_chunk` in input order, with about two tasks in flight per worker thread."""
        from distributed import KilledWorker

        config = WorkerConfig(method.name, method.settings.model_dump_json(), hash_weights(method.weights_path), layout)
        futures: deque[Any] = deque()
        try:
            model_future = None if model_blob is None else self._submit_task(bytes, model_blob)
            for chunk in _iterate_chunks(image_refs):
                futures.append(self._submit_task(_process_chunk, config, model_future, chunk))
                if len(futures) > 2 * sum(self._client.nthreads().values()):
                    yield from self._wait_for_result(futures.popleft())
            while futures:
                yield from self._wait_for_result(futures.popleft())
        except (CancelledError, OSError, KilledWorker, ImportError) as error:
            raise self._make_error(f"{type(error).__name__}: {error}") from None
        finally:
            for future in futures:
                future.release()

    def _submit_task(self, *task: Any) -> Any:
        """Submit a function with its data in the task graph. Scattered data would be lost if its worker died."""
        self._check_connected()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*task, pure=False)

    def _wait_for_result(self, future: Any) -> Any:
        """Return the result of `future`, unless the cluster has no workers for `NO_WORKER_TIMEOUT_S`."""
        last_worker_time = monotonic()
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=1)
            self._check_connected()
            if self._client.nthreads():
                last_worker_time = monotonic()
            elif monotonic() - last_worker_time > NO_WORKER_TIMEOUT_S:
                raise self._make_error("it has no workers")

    def _check_connected(self) -> None:
        if self._client.status != "running":
            raise self._make_error("the connection to its scheduler was lost")

    def _make_error(self, cause: str) -> SightlineError:
        return SightlineError(f"The cluster at {self._address} failed ({cause}). Nothing is lost: resume the build.")


def _iterate_chunks(image_refs: Iterable[ImageRef]) -> Iterator[Chunk]:
    payloads: list[ImagePayload] = []
    for image_ref in image_refs:
        try:
            payloads.append(ImagePayload(image_ref, _read_image_bytes(image_ref)))
        except FileError as error:
            payloads.append(ImagePayload(image_ref, skip_reason=error.cause))
        if len(payloads) >= MAX_CHUNK_IMAGES or sum(len(payload.content) for payload in payloads) >= MAX_CHUNK_BYTES:
            yield Chunk(payloads)
            payloads = []
    if payloads:
        yield Chunk(payloads)


def _read_image_bytes(image_ref: ImageRef) -> bytes:
    """Return the encoded image. It is validated first, so that an untrusted database cannot upload other files."""
    if image_ref.frame is None:
        with open_image(image_ref.path):
            return image_ref.path.read_bytes()
    buffer = BytesIO()
    read_video_frame(image_ref.path, image_ref.frame).save(buffer, "BMP")
    return buffer.getvalue()


def _process_chunk(config: WorkerConfig, model_blob: bytes | None, chunk: Chunk) -> list[Any]:
    """Return one EncodedImage per payload, or one ExtractedImage if `model_blob` is None. It runs on a worker."""
    from distributed import get_worker

    method = _load_worker_method(config, model_blob)
    # Dask cleans up `local_directory` after a killed worker.
    with TemporaryDirectory(dir=get_worker().local_directory) as directory:
        local_refs: list[ImageRef] = []
        for payload in chunk.payloads:
            if payload.skip_reason is None:
                local_refs.append(replace(payload.image_ref, path=Path(directory, str(len(local_refs))), frame=None))
                local_refs[-1].path.write_bytes(payload.content)
        if model_blob is None:
            extracted_images = LOCAL_EXTRACTOR.extract_images(method, local_refs, config.layout)
            results: list[Any] = [_copy_to_device(image, torch.device("cpu")) for image in extracted_images]
        else:
            results = list(LOCAL_EXTRACTOR.extract_and_encode_images(method, local_refs, config.layout))
    result_type = ExtractedImage if model_blob is None else EncodedImage
    return [
        replace(results.pop(0), image_ref=payload.image_ref)
        if payload.skip_reason is None
        else result_type(payload.image_ref, payload.skip_reason)
        for payload in chunk.payloads
    ]


@lru_cache(2)
def _load_worker_method(config: WorkerConfig, model_blob: bytes | None) -> RetrievalMethod[Any]:
    weights_directory = os.environ.get("SIGHTLINE_WEIGHTS")
    device_name = os.environ.get("SIGHTLINE_DEVICE", "auto")
    device_config = select_device(device_name, Path(weights_directory) if weights_directory else None)
    method_type = METHODS[config.method]
    method = method_type(method_type.settings_type.model_validate(json.loads(config.settings_json)), device_config)
    run_task(load_weights(method))
    if hash_weights(method.weights_path) != config.weights_sha256:
        cause = "a worker has other weights than this machine, so its features would be wrong"
        raise FileError(method.weights_path, cause)
    arrays = {} if model_blob is None else load(model_blob)
    method.model = {name: array.to(device_config.device) for name, array in arrays.items()}
    return method


def _copy_to_device(image: ExtractedImage, device: torch.device) -> ExtractedImage:
    """Return `image` with its tensors copied to `device`. Without the copy, a slice would pickle its whole batch."""

    def copy_level(level: Any) -> Any:
        tensors = {name: value for name, value in vars(level).items() if isinstance(value, torch.Tensor)}
        return replace(level, **{name: tensor.to(device, copy=True) for name, tensor in tensors.items()})

    views = [replace(view, pyramid=[*map(copy_level, view.pyramid)]) for view in image.views]
    return replace(image, views=views)
