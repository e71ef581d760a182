"""One worker process, as its parent sees it."""

import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from framewire.workers.transport.channel import SocketChannel

# A fresh interpreter, and not multiprocessing: that would run the caller's script again, or fork its
# threads, and it refuses to start children from a DataLoader's worker.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from framewire.workers.local.child import main; main(int(sys.argv[1]), sys.argv[2].split())"
)


class WorkerProcess:
    """On Linux it dies with the thread that made it, so that thread must outlast it."""

    def __init__(self, tick: Callable[[], None], modules: Iterable[str] = ()) -> None:
        """It imports `modules` before it says that it is ready."""
        paths = list(map(os.path.abspath, sys.path))
        with _starting:
            ours, theirs = socket.socketpair()
            self.channel = SocketChannel(ours, tick)
            _channels.add(self.channel)
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), " ".join(modules), *paths],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                    # Ctrl-C is for the parent, which may want to finish what is under way.
                    start_new_session=True,
                )
            except BaseException:
                ours.close()
                raise
            finally:
                theirs.close()
        self.pid = self._process.pid

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def is_suspended(self) -> bool:
        return self._proc_file("stat").rpartition(")")[2].startswith(" T")

    def memory_bytes(self) -> int:
        """Resident memory that is neither a library's nor shared with the parent; 0 without /proc."""
        pages = self._proc_file("statm").split()
        return (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE") if pages else 0

    def cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.1)
        code = self._process.returncode
        if code is None:
            return "it closed its connection"
        if code == -signal.SIGKILL:
            return "it was killed, perhaps for want of memory"
        return f"exit status {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"

    def kill(self) -> None:
        self._process.kill()
        self.channel.close()
        # A process stuck in the kernel, as on a dead network disk, does not end even now.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)

    def _proc_file(self, name: str) -> str:
        try:
            return Path(f"/proc/{self.pid}/{name}").read_text()
        except OSError:
            return ""


_channels: "weakref.WeakSet[SocketChannel]" = weakref.WeakSet()
# A process forked while a worker starts would keep that worker's ends of the socket and of Popen's pipe,
# and we would wait on both for as long as it lives.
_starting = threading.Lock()


def _after_fork() -> None:
    _starting.release()
    # A copy of our end of the socket would hide the parent's death from its workers.
    for channel in _channels:
        channel.close()


os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_after_fork)
