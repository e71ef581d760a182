"""Functions for workers to run, well behaved and otherwise."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np

from framewire._core import cpus
from framewire.limits import Deadline
from framewire.sources.opening import open_source
from framewire.workers.transport.shared_memory import shared_array

kept = []


def echo(value):
    return value


def wait_for(path, result=None):
    while not Path(path).exists():
        time.sleep(0.005)
    return result


def hang(started=None):
    """Block in native code without releasing the GIL, so that no thread or signal handler can run."""
    if started:
        Path(started).touch()
    ctypes.PyDLL(None).sleep(600)


def segfault():
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def hoard(megabytes, then_sleep=0):
    for _ in range(megabytes // 10):
        kept.append(np.ones(10 << 20, np.uint8))
    time.sleep(then_sleep)


def work_until_stopped(started):
    Path(started).touch()
    deadline = Deadline(None)
    while True:
        deadline.check()
        time.sleep(0.005)


def numbered(shape):
    array = shared_array(shape)
    array[:] = np.arange(len(array), dtype=np.uint8).reshape(-1, *[1] * (len(shape) - 1))
    return array


def fail_oddly():
    class Local(Exception):
        pass

    raise Local("odd")


def threads_given(gate, *, threads, **options):
    return wait_for(gate, threads)


def wait_for_share(count):
    with cpus.working():
        while cpus.fair_threads() != count:
            time.sleep(0.005)
    return count


def options_given(source, **options):
    return {name: value for name, value in options.items() if name != "cache"}


def read(source, *, access, limits, threads, cache, progress=None):
    deadline = Deadline(limits.deadline_seconds)
    with open_source(source, access=access, limits=limits, deadline=deadline, cache=cache) as data:
        data.will_read_all()
        content = data.read_at(0, data.size)
        if progress:
            progress(len(content), data.size)
        return content, os.getpid()
