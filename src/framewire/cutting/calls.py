"""`cut`, and its two halves for a worker, which has the source but not the destination."""

import os
import tempfile
import zlib
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack, get_args

from framewire._core.cpus import working
from framewire._core.options import field_names, pick, takes
from framewire._core.suggestions import refuse_unknown
from framewire.cutting.options import CUT, CutFormat, CutKeywords, CutOptions
from framewire.cutting.output import CutTarget
from framewire.cutting.writer import write_cut
from framewire.decode.context import start_read
from framewire.decode.options import CallOptions
from framewire.decode.reuse.handle import VideoSource
from framewire.decode.video.opening import opened
from framewire.encode.destination import PathLike, replacing, to_path, writing
from framewire.encode.video.codecs import FORMATS, Format, choose
from framewire.errors import InvalidRequest
from framewire.media import Report
from framewire.sources.opening import file_url_path, url_scheme

_CHUNK_BYTES = 4 << 20


@dataclass(frozen=True, kw_only=True)
class Cut:
    """What `cut` wrote.

    `start` and `end` are the seconds of the source at which the file begins and ends. `copied` says that its
    frames were not re-encoded. `report` tells what was left out, changed or damaged.
    """

    path: Path
    start: float
    end: float
    num_frames: int
    copied: bool
    report: Report


@takes(*CUT)
def cut(source: VideoSource, path: PathLike, **options: Unpack[CutKeywords]) -> Cut:
    """Write the frames from `start` to `end` to `path`, whole or not at all.

    They are the frames that `load_video` gives with `stride=1`, with their own times, audio, rotation and
    colour. The suffix names the format: mp4, mov, mkv or webm.

    Without `limits`, a cut may be of any length, and the default deadline applies to each frame.
    """
    path = checked_destination(source, path, options)
    with replacing(path) as temporary:
        return _cut(source, temporary, path, options)


def checked_destination(source: Any, path: PathLike, keywords: Mapping[str, Any]) -> Path:
    """Refuse what is wrong whatever the source holds, before a folder is made."""
    refuse_unknown(keywords, field_names(*CUT))
    if isinstance(path, str) and (path == "-" or "://" in path):
        raise InvalidRequest(
            "A cut is written to a local file, not to a URL or standard output. Give a path."
        )
    path = to_path(path)
    pick(CallOptions, keywords)
    _format_of(pick(CutOptions, keywords), path)
    if any(_is_same_file(it, path) for it in (source if isinstance(source, list | tuple) else [source])):
        raise InvalidRequest(f"{path} is the source itself. Write to another name.")
    return path


class SentCut(NamedTuple):
    """What follows a file's chunks. `checksum` is their CRC-32."""

    cut: Cut
    checksum: int


def cut_in_chunks(source: Any, *, path: Path, **keywords: Any) -> Generator[bytes | SentCut, None, None]:
    """The file that `cut` would write to `path`, which may be on another machine."""
    with _nameless_file() as temporary:
        result, checksum = _cut(source, temporary, path, keywords), 0
        with writing(path), temporary.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                checksum = zlib.crc32(chunk, checksum)
                yield chunk
    yield SentCut(result, checksum)


def _cut(source: Any, temporary: Path, path: Path, keywords: Mapping[str, Any]) -> Cut:
    options = pick(CutOptions, keywords)
    context = start_read(keywords, CUT)
    is_unbounded = context.call.limits is None
    if is_unbounded:
        # The defaults bound a result that is held in memory, and a request that hangs.
        context.limits = replace(context.limits, max_output_frames=None, max_output_bytes=None)

    def advance(done: int, total: int) -> None:
        if is_unbounded:
            context.deadline.restart()
        context.deadline.check()
        if context.call.progress:
            context.call.progress(done, total)

    target = CutTarget(temporary, path, _format_of(options, path), advance)
    with working(), opened(context, source) as data:
        span, count, copied = write_cut(context, data, options, target)
    return Cut(
        path=path, start=span.start, end=span.end, num_frames=count, copied=copied, report=context.report
    )


def _format_of(options: CutOptions, path: Path) -> Format:
    _, format = choose(options.encoding(), path.suffix)
    if not any(format is FORMATS[name] for name in get_args(CutFormat)):
        raise InvalidRequest(
            f"A cut is an mp4, mov, mkv or webm file, not {format.muxer}. "
            "For an animation, give save_video the clip that load_video reads."
        )
    return format


def _is_same_file(source: Any, path: Path) -> bool:
    with suppress(OSError, ValueError, AttributeError):
        if isinstance(source, str) and url_scheme(source) == "file":
            source = file_url_path(source.strip())
        place = source if isinstance(source, str | os.PathLike) else source.fileno()
        return os.path.samestat(os.stat(place), path.stat())  # noqa: PTH116 (it may be a descriptor)
    return False


@contextmanager
def _nameless_file() -> Iterator[Path]:
    """A file that is gone even if this process is killed, where the system can open one by a path.

    FFmpeg moves an MP4's index to the front by opening its own output again, which it can only do by name.
    """
    descriptors = Path("/proc/self/fd")
    with writing("a temporary file"):
        make = tempfile.TemporaryFile if descriptors.is_dir() else tempfile.NamedTemporaryFile
        file = make(prefix="framewire-")
    with file:
        yield descriptors / str(file.name) if isinstance(file.name, int) else Path(file.name)
