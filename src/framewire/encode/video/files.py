"""Whole videos, as bytes or as a file."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, Unpack

from framewire._core.options import takes
from framewire._core.release import releasing
from framewire.encode.destination import PathLike, replacing, to_path, writing
from framewire.encode.options import EncodeKeywords, EncodeOptions, PixelOptions, Rate
from framewire.encode.tensors.audio import checked_sample_rate, to_audio
from framewire.encode.tensors.pixels import PixelReader, is_chunked
from framewire.encode.tensors.shapes import split_pair
from framewire.encode.video.encoder import set_up
from framewire.encode.video.muxer import Muxer
from framewire.errors import InvalidRequest


@takes(PixelOptions, EncodeOptions)
def encode_video(
    video: Any,
    *,
    fps: Rate,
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
    fps: Rate,
    audio: Any = None,
    sample_rate: int | None = None,
    **options: Unpack[EncodeKeywords],
) -> Path:
    """Write `video` to `path`, whole or not at all, in the format that its suffix names.

    `video` is an array, a tensor, a list of frames, a `(video, audio)` pair, or an iterator of any of
    them. `audio` is the audio of the whole video, or a function that gives it (or None) once the last
    frame has been read. `fps` may be a fraction, as in "30000/1001", and is kept exact.
    """
    path = to_path(path)
    write = _prepare(video, fps, audio, sample_rate, options, suffix=path.suffix)
    with replacing(path) as temporary:
        write(temporary, path)
    return path


def _prepare(
    output: Any, fps: Rate, audio: Any, sample_rate: int | None, keywords: EncodeKeywords, *, suffix: str
) -> Callable[[Path, object], None]:
    """Check all that can be checked before a frame is made or a folder created, and give the writer."""
    pixel_options, setup, format = set_up(keywords, fps, suffix=suffix)
    sample_rate = checked_sample_rate(sample_rate)
    video, paired = split_pair(output)
    audio = either_audio(audio, paired)
    if audio is not None and not callable(audio):
        audio = to_audio(audio, sample_rate)
    chunked = is_chunked(video)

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
                add_audio(audio)
            for frames, paired in map(split_pair, video) if chunked else [(video, None)]:
                either_audio(audio, paired)
                add_audio(paired, muxer.seconds)
                for chunk in reader.read_part(frames, whole=not chunked):
                    with writing(label):
                        muxer.add_frames(chunk)
                if audio is None:
                    muxer.align_audio()
            if callable(audio):
                add_audio(audio())
            reader.warn()
            with writing(label):
                muxer.finish()

    return write


def either_audio(audio: Any, paired: Any) -> Any:
    if audio is not None and paired is not None:
        raise InvalidRequest("There is audio both in a (video, audio) pair and in audio=. Give only one.")
    return paired if audio is None else audio
