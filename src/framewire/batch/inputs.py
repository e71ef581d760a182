"""From folders, globs, lists, files and URLs to entries, in an order that is the same every time."""

import glob
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from framewire._core.paths import checked_path
from framewire.batch.entries import Entry, on_disk
from framewire.batch.lists import LIST_SUFFIXES, entry_for_url, read_list
from framewire.errors import InvalidRequest, SourceNotFound, SourceUnavailable
from framewire.sources.opening import url_scheme
from framewire.sources.signatures import holds_video

# A file with one of these names is tried whatever it holds, so that a broken video is reported.
_VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .gif .ivf .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv .y4m".split()  # noqa: SIM905
)
# Audio in containers that look like a video's, and our own outputs.
_OTHER_SUFFIXES = frozenset((".m4a", ".m4b", ".mka", ".oga", ".ogg", ".opus", ".weba", ".wma", ".npz"))


class InputFinder:
    """`ignored` counts the files in folders and globs that are not videos."""

    def __init__(self, column: str | None) -> None:
        self.ignored = 0
        self._column = column

    def entries(self, given: str) -> Iterator[Entry]:
        if url_scheme(given):
            yield entry_for_url(given)
            return
        if not given:
            raise InvalidRequest("An input is a folder, a glob, a list, a video or a URL. This one is empty.")
        given = checked_path("An input", on_disk(given))
        path = Path(os.path.abspath(given))  # noqa: PTH100
        # Path.exists would raise for a name that is too long, or in a folder that we may not read.
        if not os.path.exists(path):  # noqa: PTH110
            yield from self._matches(given)
        elif path.is_dir():
            yield from self._videos(_walk(path, set()), path)
        elif path.suffix.lower() in LIST_SUFFIXES:
            yield from read_list(path, self._column)
        else:
            yield Entry(source=str(path), name=path.name)

    def _matches(self, pattern: str) -> Iterator[Entry]:
        matches = sorted(map(os.path.abspath, glob.iglob(pattern, recursive=True)))  # noqa: PTH207
        if not matches:
            raise SourceNotFound(f"Nothing is found at {pattern}. Name a folder, a glob, a list or a video.")
        fixed = itertools.takewhile(lambda part: glob.escape(part) == part, Path(pattern).parts)
        root = Path(os.path.abspath(Path(*fixed)))  # noqa: PTH100
        for path in map(Path, matches):
            if not path.is_dir():
                # A stream has several playlists, so they count only where the pattern asks for them.
                yield from self._videos([path], root, is_named=pattern.lower().endswith(".m3u8"))
            elif "**" not in pattern:
                yield from self._videos(_walk(path, set()), root)

    def _videos(self, paths: Iterable[Path], root: Path, *, is_named: bool = False) -> Iterator[Entry]:
        for path in paths:
            if is_named or _is_video(path):
                name = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
                yield Entry(source=str(path), name=name)
            else:
                self.ignored += 1


def _walk(folder: Path, above: set[str]) -> Iterator[Path]:
    """Files in order of name, without hidden ones. Links are followed, except in a cycle."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        with os.scandir(folder) as listing:
            children = sorted((child.name, child.is_dir()) for child in listing if child.name[0] != ".")
    except OSError as exc:
        raise SourceUnavailable(f"Cannot list {folder}: {exc.strerror}.") from exc
    for name, is_folder in children:
        yield from _walk(folder / name, above | {real}) if is_folder else [folder / name]


def _is_video(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in _VIDEO_SUFFIXES or suffix in _OTHER_SUFFIXES:
        return suffix in _VIDEO_SUFFIXES
    return os.path.isfile(path) and holds_video(path)  # noqa: PTH113 (never raises)
