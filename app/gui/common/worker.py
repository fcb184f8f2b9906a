"""Runs tasks on background threads and delivers their progress and results on the GUI thread."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakSet, ref

from PySide6.QtCore import QObject, Qt, Signal

from core.common.errors import SightlineError
from core.common.progress import Progress, Task, run_task


class _JobCancelledError(Exception):
    pass


@dataclass(frozen=True)
class _JobResult:
    value: Any


@dataclass(eq=False)
class _Job:
    task: Task[Any]
    on_result: Callable[[Any], object]
    is_cancelled: bool = False
    resume_event: threading.Event = field(default_factory=threading.Event)  # Cleared while the job is paused.


class Worker(QObject):
    """One thread that runs one job at a time. Starting a job cancels the previous one and discards its events.

    Use it for searches and for loading a panel's contents. A job that must finish belongs in a `JobPool`.
    Signals and results arrive on the GUI thread. A `SightlineError` emits `failed`; any other error is raised there.
    """

    progressed = Signal(object)  # A Progress.
    failed = Signal(str)  # The error message.
    busy_changed = Signal(bool)
    _event_posted = Signal(object, object)  # The job, and its progress, exception or result.

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="worker")
        self._job: _Job | None = None
        self._event_posted.connect(self._dispatch_event, Qt.ConnectionType.QueuedConnection)
        self.destroyed.connect(partial(_shut_down_executor, ref(self)))
        _workers.add(self)

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def start_task[T](self, task: Task[T], on_result: Callable[[T], object]) -> None:
        """Run `task` in the background and pass its return value to `on_result`."""
        self._discard_job()
        self._job = _Job(task, on_result)
        self._job.resume_event.set()
        self._executor.submit(self._run_job, self._job)
        self.busy_changed.emit(True)

    def call_function[T](self, function: Callable[[], T], on_result: Callable[[T], object]) -> None:
        """Run `function` as a task that reports no progress."""

        def wrap_function() -> Task[T]:
            yield from ()
            return function()

        self.start_task(wrap_function(), on_result)

    def set_paused(self, is_paused: bool) -> None:
        """Pause the job at its next progress report, or resume it."""
        if self._job:
            (self._job.resume_event.clear if is_paused else self._job.resume_event.set)()

    def cancel(self) -> None:
        if self.is_busy:
            self._discard_job()
            self.busy_changed.emit(False)

    def cancel_and_wait(self) -> None:
        """Cancel the job, and block until its current step and its thread have ended."""
        self._discard_job()
        self._executor.shutdown()
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="worker")

    def _discard_job(self) -> None:
        if self._job:
            self._job.is_cancelled = True
            self._job.resume_event.set()
        self._job = None

    def _run_job(self, job: _Job) -> None:
        def post_progress(progress: Progress) -> None:
            self._event_posted.emit(job, progress)
            job.resume_event.wait()
            if job.is_cancelled:
                raise _JobCancelledError

        if job.is_cancelled:
            return
        try:
            self._event_posted.emit(job, _JobResult(run_task(job.task, post_progress)))
        except Exception as error:
            self._event_posted.emit(job, error)

    def _dispatch_event(self, job: _Job, event: Progress | Exception | _JobResult) -> None:
        if job is not self._job:
            return
        if isinstance(event, Progress):
            self.progressed.emit(event)
            return
        self._job = None
        self.busy_changed.emit(False)
        if isinstance(event, SightlineError):
            self.failed.emit(str(event))
        elif isinstance(event, Exception):
            raise event
        else:
            job.on_result(event.value)


class JobPool(QObject):
    """Jobs that the user started. Each has its own worker, and runs until it ends or the user cancels it."""

    progressed = Signal(object)  # The Progress of the job that `cancel_newest` would stop, or None.
    failed = Signal(str)
    finished = Signal()  # The last running job has delivered its result.

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._workers: list[Worker] = []
        self._progress_by_worker: dict[Worker, Progress] = {}  # Running jobs that report progress, oldest first.

    @property
    def is_busy(self) -> bool:
        return any(worker.is_busy for worker in self._workers)

    def start_task[T](self, task: Task[T], on_result: Callable[[T], object]) -> None:
        worker = self._get_idle_worker()
        worker.start_task(task, partial(self._deliver_result, on_result))
        self._set_progress(worker, Progress("Starting"))

    def call_function[T](self, function: Callable[[], T], on_result: Callable[[T], object]) -> None:
        """Run `function` as a job that reports no progress and cannot be cancelled."""
        self._get_idle_worker().call_function(function, partial(self._deliver_result, on_result))

    def cancel_newest(self) -> None:
        if self._progress_by_worker:
            next(reversed(self._progress_by_worker)).cancel()

    def _get_idle_worker(self) -> Worker:
        worker = next((worker for worker in self._workers if not worker.is_busy), None)
        if worker is None:
            self._workers.append(worker := Worker(self))
            worker.progressed.connect(partial(self._set_progress, worker))
            worker.busy_changed.connect(lambda _: self._set_progress(worker, None))
            worker.failed.connect(self.failed)
        return worker

    def _deliver_result[T](self, on_result: Callable[[T], object], result: T) -> None:
        on_result(result)
        if not self.is_busy:
            self.finished.emit()

    def _set_progress(self, worker: Worker, progress: Progress | None) -> None:
        if progress:
            self._progress_by_worker[worker] = progress
        else:
            self._progress_by_worker.pop(worker, None)
        self.progressed.emit(next(reversed(self._progress_by_worker.values()), None))


_workers: WeakSet[Worker] = WeakSet()


def _shut_down_executor(worker_reference: ref[Worker], _: object = None) -> None:
    """End a destroyed worker's idle thread, since a reference cycle can keep the Python object alive much longer."""
    if worker := worker_reference():
        worker._executor.shutdown(wait=False)


def stop_all_workers() -> None:
    """Cancel every job first, so that they end concurrently, then wait for all threads."""
    for worker in _workers:
        worker._discard_job()
    for worker in list(_workers):
        worker.cancel_and_wait()
