"""A cut that a worker makes. The caller's process writes the file, and takes its bytes without parsing them.

So the worker needs no way to the destination, and leaves nothing there if it dies.
"""

import zlib
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from framewire.cutting.calls import Cut, SentCut
from framewire.encode.destination import replacing, writing
from framewire.errors import WorkerCrashed
from framewire.limits import Limits


class CutReceiver(AbstractContextManager["CutReceiver"]):
    """Within its block, `take` each item of `cut_in_chunks`, and then `commit`."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self._path, self._limits = path, limits
        self._size = self._checksum = 0
        self._sent: SentCut | None = None
        self._stack = ExitStack()
        self._temporary = self._stack.enter_context(replacing(path))

    def take(self, item: bytes | SentCut) -> None:
        if isinstance(item, SentCut):
            self._sent = item
            return
        self._size, self._checksum = self._size + len(item), zlib.crc32(item, self._checksum)
        self._limits.check_output_bytes(self._size)
        # Not "ab": after a cancellation this may run late, and must not make the file again.
        with writing(self._path), self._temporary.open("rb+") as file:
            file.seek(self._size - len(item))
            file.write(item)

    def commit(self) -> Cut:
        # A Ray worker that takes over goes on from the next chunk, though its encoder may give other bytes.
        if self._sent is None or self._sent.checksum != self._checksum:
            raise WorkerCrashed("The worker was lost while it sent the cut. Ask again.")
        self._stack.pop_all().close()
        return self._sent.cut

    def __exit__(self, *exc_info: Any) -> None:
        self._stack.__exit__(*exc_info)
