"""framewire encode: arrays, images or a video, as a video file."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer

import framewire as fw
from framewire._core.logs import escaped
from framewire._core.options import pick
from framewire.cli.flags import given, with_flags
from framewire.cli.progress import progress_bar
from framewire.cli.reading import same_file, warn
from framewire.encode.destination import numbered, to_path
from framewire.encode.options import EncodeOptions, PixelOptions, frame_rate
from framewire.encode.tensors.audio import CHANNEL_LAYOUTS, to_audio
from framewire.encode.tensors.pixels import PixelReader, packed
from framewire.encode.tensors.retime import at_constant_rate, tick_count
from framewire.encode.tensors.saved import is_array_file, list_images, load_saved
from framewire.encode.tensors.shapes import frame_count, split_batch, split_pair
from framewire.enhance.options import Enhancement
from framewire.errors import FramewireError, InvalidRequest
from framewire.limits import Limits
from framewire.media import Audio, Clip, Pixels

# Frames pass through a few at a time, and the command's user can stop it.
_LIMITS = Limits(deadline_seconds=None, max_output_frames=None)
CodecOptionsFlag = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="An option for FFmpeg's encoder; repeatable.")
]


@dataclass(frozen=True)
class _Input:
    frames: Any
    count: int
    fps: Fraction
    # Its own audio, which is read only if it is wanted.
    audio: Callable[[], Audio] | None = None


@with_flags(PixelOptions, EncodeOptions, Enhancement)
def command(
    source: Annotated[
        str, typer.Argument(help="A .npy, a .npz, a folder of images, or a video's path or URL.")
    ],
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="FILE", help="The file to write. Its suffix is the format."),
    ],
    fps: Annotated[
        str | None,
        typer.Option(
            metavar="RATE", help="Frames a second, before interpolation. Default: the source's own."
        ),
    ] = None,
    audio: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Audio to use: any file that has some, or a .npy of samples."),
    ] = None,
    no_audio: Annotated[bool, typer.Option("--no-audio", help="Leave the source's own audio out.")] = False,
    sample_rate: Annotated[
        int | None, typer.Option(metavar="N", help="The rate of samples in an array.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which array of a .npz is the video.")
    ] = None,
    codec_options: CodecOptionsFlag = None,
    **flags: Any,
) -> None:
    """Write arrays, images or a video as MP4, WebM, GIF or WebP, with audio, interpolation and upscaling."""
    from framewire.encode.video.codecs import choose  # It imports av, which --help must not.

    flags = given(flags) | {"codec_options": named_values("--codec-options", codec_options)}
    pixels, options = pick(PixelOptions, flags), pick(EncodeOptions, flags)
    enhancement = pick(Enhancement, flags)
    path = to_path(output)
    _, format = choose(options, path.suffix)
    if audio is not None and no_audio:
        raise InvalidRequest("--audio and --no-audio contradict each other. Give only one.")
    if same_file(path, source):
        raise InvalidRequest(f"{output} is the source itself. Write to another name.")

    with warnings.catch_warnings():
        warnings.showwarning = warn
        inputs = _read(source, None if fps is None else frame_rate(fps), key, sample_rate, pixels)
        dubbed = None if audio is None else _read_audio(audio, sample_rate)
        for number, item in enumerate(inputs):
            track = dubbed
            if item.audio and track is None and not no_audio:
                if format.audio_encoder:
                    track = item.audio()
                else:
                    warn(f"A {format.muxer} file holds no sound, so the source's is left out.")
            target = numbered(path, number) if len(inputs) > 1 else path
            with progress_bar(target.name) as progress:
                fw.save_video(
                    _chunks(item, pixels, enhancement, progress),
                    target,
                    fps=item.fps * enhancement.rate_multiplier,
                    audio=track,
                    layout="THWC",
                    **vars(options),
                )
            print(escaped(target))


def named_values(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not name or not equals:
            example = ", as in crf=18" if flag == "--codec-options" else ""
            raise InvalidRequest(f"{flag} takes NAME=VALUE{example}, not {text!r}.")
        pairs[name] = value
    return pairs


def _chunks(
    item: _Input, pixels: PixelOptions, enhancement: Enhancement, progress: Callable[[int, int | None], None]
) -> Iterator[Pixels]:
    chunks = PixelReader(pixels).read(item.frames)
    if enhancement != Enhancement():
        chunks = fw.Enhancer(enhancement).filter(packed(chunk, 3) for chunk in chunks)
    done = 0
    for chunk in chunks:
        yield chunk
        done += len(chunk)
        progress(done, enhancement.frame_count(item.count))


def _read(
    source: str, fps: Fraction | None, key: str | None, sample_rate: int | None, pixels: PixelOptions
) -> list[_Input]:
    if _is_array_file(source):
        return _read_arrays(Path(source), fps, key, sample_rate, pixels)
    is_folder = os.path.isdir(source)  # noqa: PTH112 (it does not raise for a long data URL)
    item = _read_folder(Path(source), _stated(fps)) if is_folder else _read_video(source, fps)
    if key is not None or pixels != PixelOptions():
        raise InvalidRequest("--key, --layout and --value-range describe arrays, and the source holds none.")
    return [item]


def _is_array_file(source: str) -> bool:
    return os.path.exists(source) and is_array_file(Path(source))  # noqa: PTH110 (a data URL may be too long)


def _stated(fps: Fraction | float | None) -> Fraction:
    if fps is None:
        raise InvalidRequest("The source does not say how fast it plays. Add --fps, as in --fps 24.")
    return frame_rate(fps)


def _read_arrays(
    path: Path, fps: Fraction | None, key: str | None, sample_rate: int | None, pixels: PixelOptions
) -> list[_Input]:
    saved = load_saved(path, key)
    rate = _stated(fps or saved.fps)

    def as_input(video: Any, samples: Any) -> _Input:
        audio = None if samples is None else lambda: to_audio(samples, sample_rate or saved.sample_rate)
        return _Input(video, frame_count(video, pixels.layout), rate, audio)

    batch = split_batch(saved.video if saved.audio is None else (saved.video, saved.audio))
    if not batch:
        raise InvalidRequest(f"{path} holds an empty batch.")
    return [as_input(*split_pair(output)) for output in batch]


def _read_folder(folder: Path, fps: Fraction) -> _Input:
    images, others = list_images(folder)
    if others:
        warn(f"Passing over {others[0]}{f' and {len(others) - 1} more' if others[1:] else ''}: not images.")

    def frames() -> Iterator[Any]:
        size = None
        for file in images:
            try:
                image = fw.load_image(file)
            except FramewireError as exc:
                raise type(exc)(f"{file.name}: {exc}") from exc
            if image.size != (size := size or image.size):
                raise InvalidRequest(
                    f"{file.name} is {image.width}x{image.height}, but {images[0].name} is "
                    f"{size[0]}x{size[1]}. Resize it, or move it out of the folder."
                )
            yield image

    return _Input(frames(), len(images), fps)


def _read_video(source: str, fps: Fraction | None) -> _Input:
    info = fw.probe(source, limits=_LIMITS)
    rate = _stated(fps or info.fps or None)

    def clips() -> Iterator[Clip]:
        told = set()
        for clip in fw.iter_video(source, batch_size=8, limits=_LIMITS):
            for finding in map(str, (*clip.report.repairs, *clip.report.damage)):
                if finding not in told:
                    told.add(finding)
                    warn(finding)
            yield clip

    audio = (lambda: _read_audio(source, None)) if info.has_audio else None
    frames = at_constant_rate(clips(), rate, warn=fps is None)
    return _Input(frames, tick_count(info.duration, rate), rate, audio)


def _read_audio(source: str, sample_rate: int | None) -> Audio:
    if _is_array_file(source):
        return to_audio(load_saved(Path(source)).video, sample_rate)
    audio = fw.load_audio(source, limits=_LIMITS)
    if len(audio.samples) not in CHANNEL_LAYOUTS:
        warn(f"The audio's {len(audio.samples)} channels are mixed down to stereo.")
        return fw.load_audio(source, channels=2, limits=_LIMITS)
    return audio
