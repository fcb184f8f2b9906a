"""A parallel map with a bounded buffer, which overlaps image decoding with feature extraction."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain, islice

CHUNK_SIZE = 8  # The number of items in one submission to a worker process.


def prefetch[T, U](
    function: Callable[[T], U], items: Iterable[T], buffer_size: int, *, use_processes: bool = False
) -> Generator[U]:
    """Yield `function(item)` for each of `items` in order, computed at most `buffer_size` items ahead of the consumer.

    Threads share the GIL, and cannot decode fast enough to saturate a GPU. `use_processes` selects a process pool if
    there are at least `buffer_size` items, which amortizes its start-up time.
    """
    iterator, core_count = iter(items), os.cpu_count() or 1
    first_items = list(islice(iterator, buffer_size))
    pool: Executor
    if use_processes and len(first_items) == buffer_size:
        chunk_size, context = CHUNK_SIZE, multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(max(1, min(buffer_size // chunk_size, core_count - 2)), context, _initialize_worker)
    else:
        chunk_size, pool = 1, ThreadPoolExecutor(min(buffer_size, core_count), thread_name_prefix="prefetch")
    remaining_items, futures = chain(first_items, iterator), deque[Future[list[U]]]()
    try:
        while chunk := list(islice(remaining_items, chunk_size)):
            futures.append(pool.submit(_map_chunk, function, chunk))
            if len(futures) * chunk_size > buffer_size:
                yield from futures.popleft().result()
        while futures:
            yield from futures.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _map_chunk[T, U](function: Callable[[T], U], chunk: list[T]) -> list[U]:
    return list(map(function, chunk))


def _initialize_worker() -> None:
    """Ignore SIGINT, which the parent process handles, and exit if the parent is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
