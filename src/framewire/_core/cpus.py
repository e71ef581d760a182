"""How many CPUs this process may really use, and how concurrent calls share them."""

import math
import os
import sys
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


# One entry for each call at work. Adding to and removing from a set needs no lock.
_calls: set[object] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_calls.clear)


class working:
    """Count the caller among those that share the CPUs. A class, since every frame of a loop passes it."""

    def __enter__(self) -> None:
        _calls.add(self)

    def __exit__(self, *exc_info: object) -> None:
        _calls.discard(self)


def fair_threads(at_most: int | None = None) -> int:
    """The threads that a call inside `working` may keep busy just now.

    Nobody waits for a turn: a call that is stuck on a slow download must not hold up the others.
    """
    if at_most == 1:
        return 1
    share = math.ceil(usable_cpus() / max(1, len(_calls)) / _data_loader_workers())
    return min(share, at_most or share)


def _data_loader_workers() -> int:
    """In a worker of torch's DataLoader, how many there are, since each reads all the time."""
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return getattr(get_worker_info and get_worker_info(), "num_workers", 1)


@contextmanager
def keeping_priority() -> Iterator[None]:
    """Undo a change to this thread's scheduling, here and in the threads that began meanwhile.

    Where it may, as under root, SVT-AV1 gives the thread that opens it real-time priority for good. Children
    inherit that, and one that spins can stop the whole machine.
    """
    if not hasattr(os, "sched_getscheduler"):
        yield
        return
    policy, priority, earlier = os.sched_getscheduler(0), os.sched_getparam(0), _thread_ids()
    try:
        yield
    finally:
        if os.sched_getscheduler(0) != policy:
            for thread in (0, *_thread_ids() - earlier):
                with suppress(OSError):
                    os.sched_setscheduler(thread, policy, priority)


def _thread_ids() -> set[int]:
    return {int(path.name) for path in Path("/proc/self/task").glob("*")}
