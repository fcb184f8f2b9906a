"""An HTTP client with retries and a response size limit, and a helper for concurrent requests."""

import json
import threading
from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import httpx
import tenacity

from core.common.errors import SightlineError
from core.common.user_agent import get_user_agent

MAX_CONNECTIONS = 8
MAX_ATTEMPTS = 6
INITIAL_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 120.0
MAX_BYTES = 150_000_000  # The limit for one response body.


class PermanentHttpError(SightlineError):
    """A failure that a retry would not resolve. The message never contains the URL, which may be signed."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class TransientHttpError(SightlineError):
    """A failure that a retry may resolve. `retry_after` is the delay in seconds that the server requested."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class HttpClient:
    def __init__(self) -> None:
        self._http = httpx.Client(headers={"User-Agent": get_user_agent()}, timeout=20, follow_redirects=True)
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        self._http.close()

    def get_bytes(
        self, url: str, params: Mapping[str, Any] | None = None, headers: Mapping[str, str] | None = None
    ) -> bytes:
        """Return the response body. Retry with exponential backoff on 408, 429, 5xx and connection errors."""
        backoff = tenacity.wait_exponential(INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        jitter = tenacity.wait_random(0, INITIAL_BACKOFF_SECONDS)

        def compute_delay(state: Any) -> float:
            return max(backoff(state) + jitter(state), min(state.outcome.exception().retry_after, MAX_BACKOFF_SECONDS))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientHttpError),
            stop=tenacity.stop_after_attempt(MAX_ATTEMPTS) | tenacity.stop_when_event_set(self._closed),
            wait=compute_delay,
            sleep=tenacity.sleep_using_event(self._closed),
            reraise=True,
        )
        return retrying(self._get_once, url, params, headers)

    def get_json(
        self, url: str, params: Mapping[str, Any] | None = None, headers: Mapping[str, str] | None = None
    ) -> dict[str, Any]:
        try:
            return dict(json.loads(self.get_bytes(url, params, headers)))
        except ValueError, TypeError, RecursionError:
            raise PermanentHttpError("its response is not a JSON object") from None

    def _get_once(self, url: str, params: Mapping[str, Any] | None, headers: Mapping[str, str] | None) -> bytes:
        size_error = PermanentHttpError(f"it is over the limit of {MAX_BYTES // 10**6} MB")
        try:
            with self._http.stream("GET", url, params=params, headers=headers) as response:
                status_text = (
                    f"the server returned {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
                )
                if response.status_code in (408, 429) or response.is_server_error:
                    raise TransientHttpError(status_text, _parse_header_integer(response.headers.get("Retry-After")))
                if not response.is_success:
                    raise PermanentHttpError(status_text, response.status_code)
                if _parse_header_integer(response.headers.get("Content-Length")) > MAX_BYTES:
                    raise size_error
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise size_error
                return bytes(body)
        except httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects, UnicodeError:
            raise PermanentHttpError("its URL is invalid or redirects endlessly") from None
        except httpx.HTTPError as error:
            raise TransientHttpError(f"the connection failed: {type(error).__name__}") from None


def map_concurrently[T, U](function: Callable[[T], U], queue: deque[T]) -> Generator[tuple[T, Future[U]] | None]:
    """Yield each item of `queue` with its future on completion, and None after 0.2 s without one.

    The caller may extend `queue` during the iteration.
    """
    pool = ThreadPoolExecutor(MAX_CONNECTIONS, thread_name_prefix="download")
    running: dict[Future[U], T] = {}
    try:
        while queue or running:
            while queue and len(running) < MAX_CONNECTIONS:
                item = queue.popleft()
                running[pool.submit(function, item)] = item
            done, _ = wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
            yield from ((running.pop(future), future) for future in done)
            if not done:
                yield None
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _parse_header_integer(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 20 else 0
