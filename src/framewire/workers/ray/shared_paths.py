"""Local paths in a request that another machine serves. The same name there may be another file, or none."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from framewire.sources import inline
from framewire.sources.access import Access
from framewire.sources.opening import _file_url_path, _names_a_file, url_scheme

# Size and time of change: what two machines that mount one file agree on.
Stamp = tuple[int, int]


def path_named_by(source: object, access: Access) -> str | None:
    """The path that reading `source` would open, or None for a URL or content."""
    if isinstance(source, os.PathLike):
        source = os.fsdecode(source)
    elif not isinstance(source, str):
        return None
    elif scheme := url_scheme(source):
        source = _file_url_path(source.strip()) if scheme == "file" else None
    elif not _names_a_file(source, access):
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
