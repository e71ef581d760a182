"""Local paths in a request that another machine serves. The same name there may be another file, or none."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from framewire.errors import InvalidRequest, LimitExceeded, SourceUnavailable
from framewire.sources import inline
from framewire.sources.access import Access, check_path
from framewire.sources.live.opening import is_pipe
from framewire.sources.local import open_path
from framewire.sources.opening import file_url_path, names_a_file, url_scheme
from framewire.sources.signatures import is_playlist
from framewire.workers.pool import WorkItem
from framewire.workers.transport.files import SentFile

# A file that is sent is held whole, here and on the worker.
MAX_SENT_BYTES = 1 << 30
# Size and time of change: what two machines that mount one file agree on.
Stamp = tuple[int, int]


def path_named_by(source: object, access: Access) -> str | None:
    """The path that reading `source` would open, or None for a URL or content."""
    if isinstance(source, os.PathLike):
        source = os.fsdecode(source)
    elif not isinstance(source, str):
        return None
    elif scheme := url_scheme(source):
        source = file_url_path(source.strip()) if scheme == "file" else None
    elif not names_a_file(source, access):
        signature = inline.base64_signature(source)
        if (signature and signature.kind != "other") or inline.looks_like_payload(source):
            return None
    return source if source and "\0" not in source else None


def stamp_of(path: str | Path) -> Stamp | None:
    """None unless `path` is a regular file on this machine."""
    with suppress(OSError, ValueError):
        facts = Path(path).stat()
        if stat.S_ISREG(facts.st_mode):
            return facts.st_size, facts.st_mtime_ns
    return None


def locate(work: WorkItem) -> tuple[Any, tuple[str, Stamp] | None]:
    """The source as a worker should get it, and the file that it must find if that is a path."""
    source = work.args[0] if work.args else None
    if work.is_live and is_pipe(source, work.keywords["access"]):
        raise InvalidRequest(
            "A pipe cannot reach a Ray worker. Watch it with a Loader, or serve it over HTTP."
        )
    if isinstance(source, SentFile):
        _check_size(source.size, "The file object")
    if isinstance(source, list):
        return _with_contents(work, source), None
    if (path := _allowed_path(work, source)) is None:
        return source, None
    if stamp := stamp_of(path):
        return path, (str(path), stamp)
    try:
        is_here = path.exists()
    except (OSError, ValueError):
        is_here = False
    # A pipe can only be read here. What is not here at all may be on the workers' own disks.
    return content_of(work, path) if is_here else path, None


def _allowed_path(work: WorkItem, source: object) -> Path | None:
    access = work.keywords.get("access")
    if access is None or (named := path_named_by(source, access)) is None:
        return None
    check_path(access, named, named if named.isprintable() else ascii(named))
    return Path(named).absolute()


def _with_contents(work: WorkItem, pictures: list[Any]) -> list[Any]:
    """Pictures are small, so those that are files here are sent rather than looked for."""
    sent: list[Any] = []
    size = 0
    for picture in pictures:
        if (path := _allowed_path(work, picture)) and stamp_of(path):
            sent.append(content_of(work, path))
            _check_size(size := size + len(sent[-1]), "The list of pictures")
        else:
            sent.append(path or picture)
    return sent


def content_of(work: WorkItem, path: Path) -> bytes:
    with open_path(str(path), work.keywords["access"], work.keywords["limits"], work.deadline, None) as data:
        work.keywords["limits"].check_source_bytes(data.size)
        if is_playlist(data):
            raise SourceUnavailable(
                f"The Ray workers cannot see {data.label}, and a playlist is of no use without its segments. "
                "Give a URL, or a path that is mounted on every node."
            )
        _check_size(data.size, f"The Ray workers cannot see {data.label}, and it")
        return data.read_at(0, data.size)


def _check_size(size: int, subject: str) -> None:
    if size > MAX_SENT_BYTES:
        raise LimitExceeded(
            f"{subject} has {size:,} bytes, of which at most {MAX_SENT_BYTES:,} can be sent to a worker. "
            "Give a URL, or a path that is mounted on every node."
        )
