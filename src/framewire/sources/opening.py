"""From whatever a caller passes to a `ByteSource`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias
from urllib.parse import unquote

import numpy as np

from framewire._core.checks import check_class
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.limits import Deadline, Limits
from framewire.sources import inline
from framewire.sources.access import Access, allows_path
from framewire.sources.base import ByteSource
from framewire.sources.cache.cache import Cache, CacheStore, store_of
from framewire.sources.local import MemorySource, open_file_object, open_path


class BinaryFile(Protocol):
    def read(self, size: int, /) -> bytes: ...


class ByteArray(Protocol):
    """A uint8 array or tensor of one axis that holds a file's bytes."""

    @property
    def ndim(self) -> int: ...
    def __array__(self) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryFile | ByteArray


def unwrap_bytes(source: Any) -> Any:
    """A `ByteArray` as a view of its bytes. Anything else stays as it is."""
    if getattr(source, "ndim", None) != 1 or not str(getattr(source, "dtype", "")).endswith("uint8"):
        return source
    return np.ascontiguousarray(source.cpu() if hasattr(source, "cpu") else source).data


def open_source(
    source: Source,
    *,
    access: Access,
    limits: Limits,
    deadline: Deadline,
    headers: Mapping[str, str] | None = None,
    cache: Cache | None = None,
) -> ByteSource:
    """Check `source` against the policy and the limits, and open it. The caller closes the result."""
    if not isinstance(access, Access):
        raise InvalidRequest(f"access must be an Access, not {type(access).__name__}.")
    check_class("cache", cache, Cache)
    store = None if cache is None else store_of(cache)
    source = unwrap_bytes(source)
    opened: ByteSource
    if isinstance(source, str) and url_scheme(source) not in (None, "data", "file"):
        from framewire.sources.remote.opening import open_remote

        opened = open_remote(source.strip(), headers, access, limits, deadline, store)
    elif isinstance(source, str):
        opened = _open_text(source, access, limits, deadline, store)
    elif isinstance(source, bytes | bytearray | memoryview):
        opened = MemorySource(source, "the data")
    elif hasattr(source, "read"):
        opened = open_file_object(source, limits, deadline)
    elif isinstance(source, os.PathLike):
        opened = open_path(os.fsdecode(source), access, limits, deadline, store)
    elif getattr(source, "ndim", None) == 1 and hasattr(source, "dtype"):
        raise InvalidRequest(f"An array of one axis holds a file's bytes, as uint8, not {source.dtype}.")
    else:
        raise InvalidRequest(
            f"A source is a path, a URL, base64, bytes or a binary file object, not {type(source).__name__}."
        )
    try:
        limits.check_source_bytes(opened.size)
    except BaseException:
        opened.close()
        raise
    return opened


def url_scheme(text: str) -> str | None:
    prefix = re.match(r"\s*(?:(data|file):|([a-z][a-z0-9+.:-]{1,30})://)", text, re.IGNORECASE)
    return (prefix[1] or prefix[2]).lower() if prefix else None


def _open_text(
    text: str, access: Access, limits: Limits, deadline: Deadline, cache: CacheStore | None
) -> ByteSource:
    scheme = url_scheme(text)
    if scheme == "data":
        return MemorySource(inline.decode_data_url(text, limits), "the data URL")
    if scheme == "file":
        return open_path(file_url_path(text.strip()), access, limits, deadline, cache)
    if not names_a_file(text, access):
        signature = inline.base64_signature(text)
        if signature is not None and signature.kind != "other":
            return MemorySource(inline.decode_base64(text, limits, "The source"), "the base64 data")
        if inline.looks_like_payload(text):
            found = f"base64 of {signature.name}" if signature else "neither a file nor base64 of known media"
            raise InvalidMedia(
                f"The source ({len(text):,} characters) is {found}. Send a video, an image or audio."
            )
    return open_path(text, access, limits, deadline, cache)


def names_a_file(text: str, access: Access) -> bool:
    try:
        return len(text) < 4096 and allows_path(access, text) and Path(text).exists()
    except (OSError, ValueError):
        return False


def file_url_path(url: str) -> str:
    match = re.match(r"file:(?://(?:localhost)?(?=/)|(?!//))([^?#]*)", url, re.IGNORECASE)
    if match is None:
        raise InvalidRequest("A file: URL cannot name another host. Write it as file:///folder/name.")
    return unquote(match[1], errors="surrogateescape")
