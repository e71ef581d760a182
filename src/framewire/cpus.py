"""How many CPUs this process may really use, and how concurrent calls share them."""

import math
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path


def usable_cpus() -> int:
    """The smaller of the affinity mask and the cgroup quota. `os.cpu_count` knows neither."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _own_quota()
    return allowed if quota >= allowed else max(1, math.ceil(quota))


@cache
def _own_quota() -> float:
    try:
        return cgroup_quota(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup").read_text())
    except OSError:
        return math.inf


def cgroup_quota(root: Path, membership: str) -> float:
    """The tightest CPU quota on the process's group or any group above it, under cgroup v1 or v2."""
    quota = math.inf
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for level in (group, *group.parents):
            # A missing file and the word "max" both mean that this level sets no quota.
            with suppress(OSError, ValueError):
                text = " ".join((root / controllers / level / name).read_text() for name in names)
                allowed, period = map(int, text.split())
                if allowed > 0:
                    quota = min(quota, allowed / period)
    return quota


class CoreBudget:
    """Lends the usable CPUs to pieces of work, first come first served."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[object] = deque()
        self._lent = 0

    @contextmanager
    def lease(self, wanted: int, timeout: float | None = None) -> Iterator[int]:
        """Wait for one core, and take up to `wanted` if nobody else waits. Gives 0 if the time runs out."""
        granted = self._take(wanted, timeout)
        try:
            yield granted
        finally:
            with self._changed:
                self._lent -= granted
                self._changed.notify_all()

    def _take(self, wanted: int, timeout: float | None) -> int:
        ticket = object()
        total = usable_cpus()
        with self._changed:
            self._waiting.append(ticket)
            try:
                if not self._changed.wait_for(
                    lambda: self._waiting[0] is ticket and self._lent < total, timeout
                ):
                    return 0
                granted = max(1, min(wanted, total - self._lent - (len(self._waiting) - 1)))
                self._lent += granted
                return granted
            finally:
                self._waiting.remove(ticket)
                self._changed.notify_all()


cores = CoreBudget()
if hasattr(os, "register_at_fork"):
    # The threads that held cores do not exist in a forked child.
    os.register_at_fork(after_in_child=cores.reset)
