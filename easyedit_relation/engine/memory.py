"""Measuring how much memory work holds, and going on with less when it runs out."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

import psutil
import torch

from .hardware import MIN_TOKEN_BUDGET
from .network import Network

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_INTERVAL_SECONDS = 0.02


def halving(network: Network, work: Callable[[], Result]) -> Result:
    """Do work that can be repeated, with smaller passes each time that memory runs out."""
    from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

    while True:
        try:
            return work()
        except (RuntimeError, MemoryError) as error:
            full = isinstance(error, torch.OutOfMemoryError | MemoryError)
            # The other processes of a team would go on, and wait for this one in vain.
            can_halve = network.token_budget > MIN_TOKEN_BUDGET and network.team.size == 1
            if not (can_halve and (full or should_reduce_batch_size(error))):
                raise
        clear_device_cache(garbage_collection=True)
        network.token_budget //= 2
        log.warning("Out of memory; trying again with passes of %d tokens", network.token_budget)


class PeakMemory:
    """The peak in `bytes`: of CUDA's allocations if there are any, else of the whole process."""

    bytes = 0

    def __enter__(self) -> "PeakMemory":
        if torch.cuda.is_initialized():
            torch.cuda.reset_peak_memory_stats()
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._watcher.join()
        if torch.cuda.is_initialized():
            self.bytes = torch.cuda.max_memory_allocated() or self.bytes

    def _watch(self) -> None:
        process = psutil.Process()
        self.bytes = process.memory_info().rss
        while not self._done.wait(_INTERVAL_SECONDS):
            self.bytes = max(self.bytes, process.memory_info().rss)
