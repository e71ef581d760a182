"""Whole videos, as bytes or as a file."""

import itertools
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from framewire._core.options import takes
from framewire._core.release import releasing
from framewire.encode.destination import PathLike, replacing, to_path, writing
from framewire.encode.options import EncodeKeywords, EncodeOptions, PixelOptions, Rate
from framewire.encode.tensors.audio import checked_sample_rate, to_audio
from framewire.encode.tensors.clips import timed_clips
from framewire.encode.tensors.pixels import PixelReader, is_chunked
from framewire.encode.tensors.shapes import is_list, split_pair
from framewire.encode.video.codecs import Format
from framewire.encode.video.encoder import set_up
from framewire.encode.video.muxer import NO_FRAMES, Muxer
from framewire.encode.video.timing import FrameTiming, timing_of
from framewire.errors import InvalidRequest
from framewire.media import Audio, Clip


@takes(PixelOptions, EncodeOptions)
def encode_video(
    video: Any,
    *,
    fps: Rate | None = None,
    audio: Any = None,
    sample_rate: int | None = None,
    **options: Unpack[EncodeKeywords],
) -> bytes:
    """The bytes of the file that `save_video` would write: an H.264 MP4, unless keywords say otherwise."""
    write = _prepare(video, fps, audio, sample_rate, options, suffix="")
    # FFmpeg moves the index to the front by reading its own output back, which it can only do by name.
    with writing("a temporary file"):
        folder = tempfile.TemporaryDirectory(prefix="framewire-")
    with folder:
        temporary = Path(folder.name, "video")
        write(temporary, "the video")
        return temporary.read_bytes()


@takes(PixelOptions, EncodeOptions)
def save_video(
    video: Any,
    path: PathLike,
    *,
    fps: Rate | None = None,
    audio: Any = None,
    sample_rate: int | None = None,
    **options: Unpack[EncodeKeywords],
) -> Path:
    """Write `video` to `path`, whole or not at all, in the format that its suffix names.

    `video` is an array, a tensor, a list of frames, a `(video, audio)` pair, or an iterator of any of
    them. `audio` is the audio of the whole video, or a function that gives it (or None) once the last
    frame has been read. `fps` may be a fraction, as in "30000/1001", and is kept exact.

    Without `fps`, a `Clip` or an iterator of them plays at its own timestamps. Its own audio is written too,
    unless other audio is given.
    """
    path = to_path(path)
    write = _prepare(video, fps, audio, sample_rate, options, suffix=path.suffix)
    with replacing(path) as temporary:
        write(temporary, path)
    return path


class _Part(NamedTuple):
    """`ends` and `origin` are those of a `TimedClip`."""

    frames: Any
    audio: Any = None
    ends: Iterator[float] | None = None
    origin: float | None = None


def _prepare(
    output: Any,
    fps: Rate | None,
    audio: Any,
    sample_rate: int | None,
    keywords: EncodeKeywords,
    *,
    suffix: str,
) -> Callable[[Path, object], None]:
    """Check all that can be checked before a frame is made or a folder created, and give the writer."""
    pixel_options, setup, format = set_up(keywords, 1 if fps is None else fps, suffix=suffix)
    sample_rate = checked_sample_rate(sample_rate)
    video, paired = split_pair(output)
    audio = either_audio(audio, paired)
    if isinstance(video, Clip) and audio is video.audio and format.audio_encoder:
        audio = None
    audio_start = _start_of(audio, video) if fps is None else Fraction(0)
    if audio is not None and not callable(audio):
        audio = to_audio(audio, sample_rate)
    if is_list(video) and len(video) and all(isinstance(part, Clip) for part in video):
        video = iter(video)
    chunked = is_chunked(video)
    if fps is None:
        timing, parts = _at_own_times(video)
        setup = replace(setup, rate=timing.rate, timing=timing)
    else:
        parts = (_Part(*split_pair(part)) for part in video) if chunked else iter([_Part(video)])

    def write(temporary: Path, label: object) -> None:
        reader = PixelReader(pixel_options)
        with writing(label):
            muxer = Muxer(temporary, setup, format, audio_may_follow=chunked or callable(audio))

        def add_audio(samples: Any, *start: Any) -> None:
            if samples is not None:
                with writing(label):
                    muxer.add_audio(to_audio(samples, sample_rate), *start)

        with releasing(), closing(muxer):
            if not callable(audio):
                add_audio(audio, audio_start)
            for part in parts:
                if either_audio(audio, part.audio) is None:
                    add_audio(*_own_audio(part, muxer.seconds, format))
                add_audio(part.audio, muxer.seconds)
                for chunk in reader.read_part(part.frames, whole=not chunked):
                    with writing(label):
                        muxer.add_frames(chunk, part.ends)
                if audio is None and fps is not None:
                    muxer.align_audio()
            if callable(audio):
                add_audio(audio())
            reader.warn()
            with writing(label):
                muxer.finish()

    return write


def _at_own_times(video: Any) -> tuple[FrameTiming, Iterator[_Part]]:
    clips = timed_clips(video)
    if (first := next(clips, None)) is None:
        raise InvalidRequest(NO_FRAMES)
    timing = timing_of(np.append(0.0, first.ends))
    if not isinstance(video, Clip):
        # The first clip does not speak for the others.
        timing = replace(timing, is_steady=False)
    parts = (
        _Part(it.clip, None, iter(it.ends.tolist()), it.origin) for it in itertools.chain([first], clips)
    )
    return timing, parts


def _start_of(audio: Any, video: Any) -> Fraction:
    """Audio that was read for a clip's span begins within a frame of it. Any other starts with the video."""
    if not (isinstance(audio, Audio) and isinstance(video, Clip) and len(video)):
        return Fraction(0)
    lead = audio.start - float(video.timestamps[0])
    return Fraction(lead if abs(lead) <= 1 / video.info.fps else 0)


def _own_audio(part: _Part, written: Fraction, format: Format) -> tuple[Audio | None, Fraction]:
    """A clip's audio and its time in the file. At another rate, only the clip's first frame is in step."""
    clip = part.frames
    if not isinstance(clip, Clip) or clip.audio is None or not len(clip):
        return None, written
    if format.audio_encoder is None:
        message = f"A {format.muxer} file holds no sound, so the clip's is left out."
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        return None, written
    origin = float(clip.timestamps[0] - written) if part.origin is None else part.origin
    return clip.audio, Fraction(clip.audio.start - origin)


def either_audio(audio: Any, paired: Any) -> Any:
    if audio is not None and paired is not None:
        raise InvalidRequest("There is audio both in a (video, audio) pair and in audio=. Give only one.")
    return paired if audio is None else audio
