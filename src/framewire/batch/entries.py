"""One video of a batch, and the names by which it is known."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from framewire._core.paths import is_path
from framewire.sources.base import store_label
from framewire.sources.opening import url_scheme
from framewire.workers.ray.shared_paths import Stamp

_LONGEST_STEM_BYTES = 200


@dataclass(frozen=True, kw_only=True)
class Entry:
    """`source` is an absolute path or a URL. `name` is the relative path that its output is named after."""

    source: str
    name: str
    id: str | None = None
    span: dict[str, float] = field(default_factory=dict)

    @property
    def is_local(self) -> bool:
        return url_scheme(self.source) is None

    @property
    def label(self) -> str:
        """The source without credentials, query or payload, for the manifest and for messages."""
        return self.source if self.is_local else url_label(self.source)

    @property
    def key(self) -> str:
        """Which item of the batch this is."""
        return _digest(self.source, self.span) if self.id is None else _digest(self.id)

    def version(self, stamp: Stamp | None) -> str:
        """Changes when the output would, as far as can be told without reading. Survives moving a folder."""
        return _digest(PurePosixPath(self.source).name if stamp else self.source, stamp, self.span)

    def output_names(self) -> Iterator[str]:
        """Names for the output, plainest first. None leads out of the output folder, or is hidden."""
        parts = self.name.split("/") if self.id is None else [self.id]
        *folders, name = (_safe(part) for part in parts)
        stem = name if self.id is not None else PurePosixPath(name).stem
        if self.span and self.id is None:
            start, end = self.span.get("start", 0), self.span.get("end")
            stem = name = f"{stem}-{start:.10g}-{'end' if end is None else format(end, '.10g')}"
        for choice in (stem, name, f"{stem}-{self.key[:8]}", self.key):
            yield "/".join([*folders, f"{choice}.npz"])


def url_label(url: str) -> str:
    if url_scheme(url) == "data":
        return "data:"
    # A password may hold what would otherwise end the host, as a secret key holds slashes.
    if re.match(r"[^/]*://[^/@:\[]*:(?!\d*[/?#])[^@/?#]*[/?#].*@", url):
        return store_label(url)
    return re.sub(r"(?<=://)[^/]*@", "", re.split(r"[?#]", url)[0])


def on_disk(name: str) -> str:
    """`name` as this locale can open it. Where it has no such letters, files are named in UTF-8."""
    if not is_path(name):
        with suppress(UnicodeError):
            return os.fsdecode(name.encode(errors="surrogateescape"))
    return name


def _safe(part: str) -> str:
    part = re.sub(r"[\0-\x1f/\\\ud800-\udc7f\udd00-\udfff]|^\.", "_", part) or "_"
    while len(part.encode(errors="surrogateescape")) > _LONGEST_STEM_BYTES:
        part = part[: min(_LONGEST_STEM_BYTES, len(part) - 1)]
    return part


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]
