"""The reading calls."""

import dataclasses
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, Unpack, cast

from PIL import Image

from framewire._core.checks import Count, Flag, checked
from framewire._core.cpus import working
from framewire._core.options import pick, takes
from framewire.decode.audio.reading import read_audio
from framewire.decode.audio.soundtrack import Soundtrack, check_order, with_audio_notes
from framewire.decode.container.demuxer import identify
from framewire.decode.context import ReadContext, start_read
from framewire.decode.images.files import read_image
from framewire.decode.images.given import read_given
from framewire.decode.options import (
    AUDIO,
    IMAGE,
    PROBE,
    SCAN_KEYWORD,
    VIDEO,
    AudioKeywords,
    AudioOptions,
    ImageKeywords,
    Out,
    ProbeKeywords,
    SoundOptions,
    VideoKeywords,
    sound_of,
    with_preset,
)
from framewire.decode.pixels import images
from framewire.decode.reuse.cached import reader_for
from framewire.decode.reuse.handle import ImageSource as ImageSource
from framewire.decode.reuse.handle import VideoSource as VideoSource
from framewire.decode.subtitles.loading import load_subtitles as load_subtitles
from framewire.decode.video.opening import kind_of, opened
from framewire.decode.video.reading import ClipReader, open_reader
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Audio, Clip, Plan, VideoInfo
from framewire.sampling.options import Sampling, Sizing
from framewire.sources.base import ByteSource
from framewire.sources.opening import Source


@takes(*PROBE)
def probe(source: VideoSource, *, exact: bool = True, **options: Unpack[ProbeKeywords]) -> VideoInfo:
    """Describe a video as a player shows it.

    With `exact=False` a file that has no index is not read through, and count, duration and rate are
    estimates.
    """
    checked("exact", exact, Flag)
    context = start_read(options, PROBE, "exact")
    with working(), reader_for(context, source) if exact else open_reader(context, source, 1) as reader:
        return reader.info(exact=exact)


@takes(*VIDEO)
def load_video(source: VideoSource, *, out: Out = None, **options: Unpack[VideoKeywords]) -> Clip:
    """Read frames of a video, with their true times.

    Frames are chosen by `num_frames` (32 by default), `fps`, `indices`, `timestamps`, `first` or `last`, with
    `max_frames`, `start`, `end`, `spacing`, `repeat`, `tolerance` and `select`. They are sized by `width`,
    `height`, `fit`, `max_pixels` and `multiple_of`. `preset` follows a model's own rules for both, within
    `max_visual_tokens`. `out` is an array to decode into, or a function from a shape to one.

    With `audio=True`, `clip.audio` is what `load_audio` gives for the same span, or None for a silent video.
    For `first`, `last`, `indices` and `timestamps`, that span is from when the earliest frame appears until
    the latest leaves the screen.

    A list of pictures, as paths, URLs, bytes, PIL images or arrays, is a video of one frame a second. With a
    `cache`, a local file's reader is kept for the next call, as `open_video` would keep it.
    """
    options = with_preset(options)
    context = start_read(options, VIDEO, "out")
    sampling, sizing, sound = pick(Sampling, options), pick(Sizing, options), sound_of(options)
    with working(), opened(context, source, (sampling, sizing)) as data:
        return _load_video(context, data, sampling, sizing, sound, out)


def _load_video(
    context: ReadContext, data: Any, sampling: Sampling, sizing: Sizing, sound: SoundOptions, out: Out = None
) -> Clip:
    with reader_for(context, data, sampling.frames_from_start, sampling.start) as reader:
        clip = Soundtrack(context, data, reader, sampling, sound).add_to(reader.read(sampling, sizing, out))
    return with_audio_notes(clip)


@takes(*VIDEO)
def plan(source: VideoSource, **options: Unpack[VideoKeywords]) -> Plan:
    """Tell the frames, size, visual tokens and decoding cost of `load_video` with the same keywords.

    Only the index is read, and the first frame, which gives the displayed size.
    """
    options = with_preset(options)
    context = start_read(options, VIDEO)
    sampling, sizing, sound = pick(Sampling, options), pick(Sizing, options), sound_of(options)
    with (
        working(),
        opened(context, source, (sampling, sizing)) as data,
        reader_for(context, data, sampling.frames_from_start, sampling.start) as reader,
    ):
        return Soundtrack(context, data, reader, sampling, sound).add_to_plan(reader.plan(sampling, sizing))


@takes(*VIDEO)
def iter_video(
    source: VideoSource, *, batch_size: int = 16, **options: Unpack[VideoKeywords]
) -> Generator[Clip, None, None]:
    """Read a video as clips of `batch_size` frames, in constant memory.

    Takes the keywords of `load_video`, but gives every frame unless they say otherwise. Limits on the result
    and the deadline apply to each batch. With `audio=True`, each batch has the audio up to the next one's
    first frame, so that they join with no gap or overlap.
    """
    batch_size = checked("batch_size", batch_size, Count)
    is_scan = cast(dict[str, Any], options).pop(SCAN_KEYWORD, False)
    options = with_preset(options)
    context = start_read(options, VIDEO, "batch_size")
    sampling, sizing, sound = pick(Sampling, options), pick(Sizing, options), sound_of(options)
    check_order(sampling, sound)

    def read(data: Any, reader: ClipReader) -> Generator[Clip, None, None]:
        if is_scan:
            return reader.scan(sampling)
        soundtrack = Soundtrack(context, data, reader, sampling, sound)
        return soundtrack.add_to_batches(reader.batches(sampling, sizing, batch_size))

    return _batches(context, source, sampling, sizing, read)


def _batches(
    context: ReadContext,
    source: Any,
    sampling: Sampling,
    sizing: Sizing,
    read: Callable[[Any, ClipReader], Generator[Clip, None, None]],
) -> Generator[Clip, None, None]:
    context.deadline.restart()
    with (
        opened(context, source, (sampling, sizing)) as data,
        open_reader(context, data) as reader,
        closing(read(data, reader)) as batches,
    ):
        while True:
            # Between batches the time and the cores are the caller's.
            with working():
                batch = next(batches, None)
            if batch is None:
                return
            batch.report.bytes_read = getattr(data, "bytes_read", batch.report.bytes_read)
            yield dataclasses.replace(with_audio_notes(batch), preset=sampling.preset)
            context.deadline.restart()


@takes(*IMAGE)
def load_image(source: ImageSource, **options: Unpack[ImageKeywords]) -> Image.Image:
    """Read an image as a browser shows it, in RGB, sized as a video would be.

    An animation gives its first frame. `info["repairs"]` lists any flaw that was passed over.
    """
    context = start_read(options, IMAGE)
    sizing = pick(Sizing, options)
    with opened(context, source) as data:
        return _load_image(context, data, sizing)


def _load_image(context: ReadContext, source: Any, sizing: Sizing) -> Image.Image:
    def resize(image: Image.Image) -> Image.Image:
        context.deadline.check()
        return images.resize(image, sizing, context.limits)

    if not isinstance(source, ByteSource | list | tuple):
        image = read_given(context, source, lambda picture: picture.shown(resize))
    elif isinstance(source, ByteSource) and (signature := identify(source)) and signature.kind == "image":
        image = read_image(context, source, signature.name, lambda picture: picture.shown(resize))
    elif isinstance(source, ByteSource):
        kind = kind_of(context, source)
        raise InvalidMedia(f"There is no image in {source.label}: it is {kind}. Read it with load_{kind}.")
    else:
        raise InvalidRequest("A list of frames is a video. Read it with load_video, or give one of them.")
    if notes := context.report.notes():
        image.info["repairs"] = notes
    return image


@takes(*AUDIO)
def load_audio(source: Source, **options: Unpack[AudioKeywords]) -> Audio:
    """Read audio as float32, at `sample_rate` and with `channels` (the source's own by default).

    `start` and `end` are on the clock of the video's timestamps, so the same span gives the matching audio.
    """
    context = start_read(options, AUDIO)
    audio_options = pick(AudioOptions, options)
    with opened(context, source) as data:
        if not isinstance(data, ByteSource):
            raise InvalidRequest("Frames have no audio. Give a path, a URL, bytes or a file.")
        return read_audio(context, data, audio_options)


@takes(*VIDEO)
def load(source: VideoSource, **options: Unpack[VideoKeywords]) -> Clip | Image.Image | Audio:
    """Read a video, an image or audio, told by its content. Each kind uses the keywords that apply to it."""
    options = with_preset(options)
    context = start_read(options, VIDEO)
    sampling, sizing = pick(Sampling, options), pick(Sizing, options)
    audio_options, sound = pick(AudioOptions, options), pick(SoundOptions, options)
    with working(), opened(context, source, (sampling, sizing)) as data:
        kind = kind_of(context, data)
        if kind == "audio":
            return read_audio(context, data, audio_options)
        if kind == "image":
            return _load_image(context, data, sizing)
        return _load_video(context, data, sampling, sizing, sound)
