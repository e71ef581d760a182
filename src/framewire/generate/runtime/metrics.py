"""Time by stage, and peak memory."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Stopwatch:
    """Counts every moment under one stage, or under none while it waits."""

    def __init__(self, stage: str | None) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._stage, self._since = stage, time.perf_counter()

    def switch(self, stage: str | None) -> None:
        now = time.perf_counter()
        if self._stage is not None:
            self._seconds[self._stage] += now - self._since
        self._stage, self._since = stage, now

    @contextmanager
    def during(self, stage: str | None) -> Iterator[None]:
        before = self._stage
        self.switch(stage)
        try:
            yield
        finally:
            self.switch(before)

    def read(self) -> dict[str, float]:
        self.switch(self._stage)
        return dict(self._seconds)


def reset_peak_memory() -> None:
    if cuda := _cuda_in_use():
        cuda.reset_peak_memory_stats()


def peak_memory_mb() -> float | None:
    if cuda := _cuda_in_use():
        return float(cuda.max_memory_allocated() / 2**20)
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _cuda_in_use() -> Any:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda is not None and cuda.is_initialized() else None
