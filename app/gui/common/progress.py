"""Throttling and formatting of progress reports. Any change repaints the whole of a window that contains a map."""

from collections import deque
from time import monotonic

from app.presentation import build_text
from core.common import formatting
from core.common.progress import Progress, Task, map_progress

UPDATE_INTERVAL_S = 0.3
RATE_WINDOW_S = 60.0  # The rate is averaged over this period.


def throttle_progress[T](task: Task[T]) -> Task[T]:
    """Return `task` with at most one report per `UPDATE_INTERVAL_S`. New stages and notices are never dropped."""
    stage, next_update_time = "", 0.0

    def filter_progress(progress: Progress) -> Progress | None:
        nonlocal stage, next_update_time
        if progress.stage == stage and monotonic() < next_update_time and not progress.notice:
            return None
        stage, next_update_time = progress.stage, monotonic() + UPDATE_INTERVAL_S
        return progress

    return map_progress(task, filter_progress)


class RateEstimator:
    """Estimates the rate and the remaining time of the current stage."""

    def __init__(self) -> None:
        self._stage = ""
        self._samples: deque[tuple[float, int]] = deque()  # Time in seconds, and items done.

    def format_progress(self, progress: Progress, now: float) -> str:
        """Record `progress` at time `now`, in seconds, and return its count, rate and remaining time as text."""
        if progress.stage != self._stage:
            self._stage, self._samples = progress.stage, deque([(now, progress.done)])
        if now - self._samples[-1][0] >= 1:
            self._samples.append((now, progress.done))
        while len(self._samples) > 2 and now - self._samples[0][0] > RATE_WINDOW_S:
            self._samples.popleft()
        (start_time, start_count), (end_time, end_count) = self._samples[0], self._samples[-1]
        if progress.total:
            count_text = f"{progress.done:,} of {progress.total:,}"
        else:
            count_text = f"{progress.done:,}" if progress.done else ""
        if end_count <= start_count:
            return count_text
        rate = (end_count - start_count) / (end_time - start_time)
        remaining_text = None
        if progress.total:
            remaining_text = f"{build_text.format_duration((progress.total - progress.done) / rate)} left"
        return formatting.join_parts(count_text, f"{rate:,.{int(rate < 20)}f} a second", remaining_text)
