"""Batching with a batch size that adapts to the device's memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized

import torch

from core.common.errors import SightlineError
from core.features.device import DeviceConfig

# Only CUDA raises a dedicated exception type. The CPU, MPS and oneDNN allocators raise a plain RuntimeError.
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")


class AdaptiveBatcher:
    """Permanently halves `batch_size`, a number of views, whenever a batch runs out of memory."""

    def __init__(self, device_config: DeviceConfig) -> None:
        self._device = device_config.device
        self.batch_size = device_config.batch_size

    def group_items[T](self, items: Iterable[T], get_views: Callable[[T], Sized]) -> Iterator[list[T]]:
        """Yield groups of `items`, each closed once it has `batch_size` views. The last group may be empty."""
        group, view_count = [], 0
        for item in items:
            group.append(item)
            view_count += len(get_views(item)) or 1
            if view_count >= self.batch_size:
                yield group
                group, view_count = [], 0
        yield group

    def map_batches[T, U](self, function: Callable[[Sequence[T]], list[U]], views: Sequence[T]) -> Iterator[U]:
        """Apply `function` to batches of `views`, and return one result per view. A failed batch is split."""
        results: list[U] = []
        while batch := views[len(results) : len(results) + self.batch_size]:
            try:
                results += function(batch)
            except (RuntimeError, MemoryError) as error:
                if not _is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise SightlineError(
                        f"The memory of {self._device} does not hold even one view. "
                        "Nothing is lost: close other programs or choose another device, and resume."
                    ) from None
                self.batch_size = len(batch) // 2
        return iter(results)


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES)
