"""Files that appear whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from framewire._core.paths import checked_path
from framewire.errors import FramewireError, InvalidRequest, WriteFailed

PathLike = str | os.PathLike[str]


@contextmanager
def writing(what: object) -> Iterator[None]:
    """Translate the disk's and FFmpeg's errors. A caller's own code must not run inside this."""
    try:
        yield
    except FramewireError:
        raise
    # Only code that has imported av can raise its errors, and writing a plain file should not import it.
    except (OSError, getattr(sys.modules.get("av"), "FFmpegError", OSError)) as exc:
        error = WriteFailed(f"Could not write {what}: {exc.strerror or exc}.")
        error.errno = exc.errno
        raise error from exc


def to_path(path: PathLike) -> Path:
    name = checked_path("path", path)
    if name.endswith(("/", os.sep)) or Path(name).name in ("", ".."):
        raise InvalidRequest(f"{name!r} names a folder. Add a file name.")
    return Path(name)


def numbered(path: Path, number: int) -> Path:
    return path.with_stem(f"{path.stem}-{number:04d}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a new file beside `path`, which takes its place if the block succeeds and is removed if not."""
    with writing(path):
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise InvalidRequest(f"{path} exists and is not a regular file. Name a file to write.")
        # If a file is in the folder's place, the next step says so more plainly.
        with suppress(FileExistsError):
            target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".framewire-{secrets.token_hex(8)}.part")
        temporary.touch(exist_ok=False)
    try:
        yield temporary
        with writing(path):
            # Some file systems report a full disk only now, and a crash must not leave an empty file.
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(target, temporary)
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
