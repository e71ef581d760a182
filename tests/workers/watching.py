import time

import psutil


def eventually(condition, seconds=60):
    gives_up_at = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < gives_up_at, "it never happened"
        time.sleep(0.01)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def allow_a_slow_stop(monkeypatch):
    """A busy machine may not run a willing worker within the usual time, and it would be killed."""
    monkeypatch.setattr("framewire.workers.local.supervisor.GRACE_SECONDS", 30)
