"""Measuring the most memory that a stretch of work holds at once."""

import threading

import psutil
import torch

_INTERVAL_SECONDS = 0.02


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
