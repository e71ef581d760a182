"""The reading calls. docs/reading.md describes their keywords."""

import dataclasses
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any, Unpack

from PIL import Image

from framewire._core.checks import Count, Flag, checked
from framewire._core.cpus import working
from framewire._core.options import pick, takes
from framewire.decode import images, stills
from framewire.decode.audio import read_audio
from framewire.decode.choosing import chooser, every_frame, recipe_for
from framewire.decode.clips import ClipReader
from framewire.decode.coded import CodedVideo
from framewire.decode.container.demuxer import identify
from framewire.decode.index.listing import opening_frames
from framewire.decode.job import Job, start_job
from framewire.decode.opening import kind_of, open_video, opened
from framewire.decode.options import (
    AUDIO,
    IMAGE,
    MEDIA,
    PROBE,
    VIDEO,
    AudioKeywords,
    AudioOptions,
    ImageKeywords,
    MediaKeywords,
    Out,
    ProbeKeywords,
    VideoKeywords,
)
from framewire.decode.planning import plan_video
from framewire.decode.video import Video
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Audio, Clip, Pixels, Plan, VideoInfo
from framewire.sampling.options import Sampling, Sizing
from framewire.sources.base import ByteSource
from framewire.sources.opening import Source

ImageSource = Source | Image.Image | Pixels
VideoSource = ImageSource | Sequence[Image.Image | Pixels]


@takes(*PROBE)
def probe(source: VideoSource, *, exact: bool = True, **options: Unpack[ProbeKeywords]) -> VideoInfo:
    """Describe a video as a player shows it.

    With `exact=False` a file that has no index is not read through, and count, duration and rate are
    estimates.
    """
    checked("exact", exact, Flag)
    job = start_job(options, PROBE)
    with working(), open_video(job, source, None if exact else opening_frames(1, 0)) as video:
        if exact:
            video.settle()
        return video.info()


@takes(*VIDEO)
def load_video(source: VideoSource, *, out: Out = None, **options: Unpack[VideoKeywords]) -> Clip:
    """Read frames of a video, with their true times.

    Frames are chosen by `num_frames` (32 by default), `fps`, `indices`, `timestamps`, `first` or `last`, with
    `max_frames`, `start`, `end`, `spacing`, `repeat`, `tolerance` and `select`. They are sized by `width`,
    `height`, `fit`, `max_pixels` and `multiple_of`. `preset` follows a model's own rules for both, within
    `max_visual_tokens`. `out` is an array to decode into, or a function from a shape to one.
    """
    job = start_job(options, VIDEO)
    sampling, sizing = pick(Sampling, options), pick(Sizing, options)
    with working(), opened(job, source) as data:
        return _load_video(job, data, sampling, sizing, out)


def _load_video(job: Job, source: Any, sampling: Sampling, sizing: Sizing, out: Out = None) -> Clip:
    if sampling.first:
        with open_video(job, source, opening_frames(sampling.first, sampling.start or 0)) as video:
            clip = _read(job, video, sampling, sizing, out)
            # A longer listing can make up for frames that did not decode.
            is_partial = isinstance(video, CodedVideo) and not video.index.table.complete
            if len(clip) == sampling.first or not is_partial:
                return clip
    with open_video(job, source) as video:
        return _read(job, video, sampling, sizing, out)


def _read(job: Job, video: Video, sampling: Sampling, sizing: Sizing, out: Out) -> Clip:
    recipe = recipe_for(job, video, sampling, sizing)
    while True:
        clip = ClipReader(job, video, recipe.size, recipe.fit).read(chooser(job, video, recipe.sampling), out)
        # Decoding may have revised the timeline, on which a preset's size and token count depend.
        used, recipe = recipe, recipe_for(job, video, sampling, sizing)
        if recipe == used:
            return dataclasses.replace(clip, preset=sampling.preset)


@takes(*VIDEO)
def plan(source: VideoSource, **options: Unpack[VideoKeywords]) -> Plan:
    """Tell the frames, size, visual tokens and decoding cost of `load_video` with the same keywords.

    Only the index is read, and the first frame, which gives the displayed size.
    """
    job = start_job(options, VIDEO)
    sampling, sizing = pick(Sampling, options), pick(Sizing, options)
    enough = opening_frames(sampling.first, sampling.start or 0) if sampling.first else None
    with working(), open_video(job, source, enough) as video:
        return plan_video(job, video, sampling, sizing)


@takes(*VIDEO)
def iter_video(
    source: VideoSource, *, batch_size: int = 16, **options: Unpack[VideoKeywords]
) -> Generator[Clip, None, None]:
    """Read a video as clips of `batch_size` frames, in constant memory.

    Takes the keywords of `load_video`, but gives every frame unless they say otherwise. Limits on the result
    and the deadline apply to each batch.
    """
    batch_size = checked("batch_size", batch_size, Count)
    job = start_job(options, VIDEO)
    return _batches(job, source, pick(Sampling, options), pick(Sizing, options), batch_size)


def _batches(
    job: Job, source: Any, sampling: Sampling, sizing: Sizing, size: int
) -> Generator[Clip, None, None]:
    job.deadline.restart()
    with opened(job, source) as data, open_video(job, data) as video:
        is_dense = sampling == Sampling(start=sampling.start, end=sampling.end)
        choose = partial(every_frame, video, sampling.start, sampling.end) if is_dense else None
        if sampling.preset:
            video.settle()
        recipe = recipe_for(job, video, sampling, sizing)
        reader = ClipReader(job, video, recipe.size, recipe.fit)
        batches = reader.batches(choose or chooser(job, video, recipe.sampling), size)
        try:
            while True:
                # Between batches the time and the cores are the caller's.
                with working():
                    batch = next(batches, None)
                if batch is None:
                    return
                batch.report.bytes_read = getattr(data, "bytes_read", 0)
                yield dataclasses.replace(batch, preset=sampling.preset)
                job.deadline.restart()
        finally:
            batches.close()


@takes(*IMAGE)
def load_image(source: ImageSource, **options: Unpack[ImageKeywords]) -> Image.Image:
    """Read an image as upright RGB, sized as a video would be. An animation gives its first frame."""
    job = start_job(options, IMAGE)
    sizing = pick(Sizing, options)
    with opened(job, source) as data:
        return _load_image(job, data, sizing)


def _load_image(job: Job, source: Any, sizing: Sizing) -> Image.Image:
    if not isinstance(source, ByteSource):
        return images.resize(stills.given_picture(job, source), sizing, job.limits)
    signature = identify(source)
    if signature is None or signature.kind != "image":
        kind = kind_of(job, source)
        raise InvalidMedia(f"There is no image in {source.label}: it is {kind}. Read it with load_{kind}.")
    with images.translating_errors(source.label, signature.name):
        image = images.upright_rgb(images.open_image(source, signature.name, job.limits))
    job.deadline.check()
    return images.resize(image, sizing, job.limits)


@takes(*AUDIO)
def load_audio(source: Source, **options: Unpack[AudioKeywords]) -> Audio:
    """Read sound as float32, at `sample_rate` and with `channels` (the source's own by default).

    `start` and `end` are on the clock of the video's timestamps, so the same span gives the matching sound.
    """
    job = start_job(options, AUDIO)
    audio_options = pick(AudioOptions, options)
    with opened(job, source) as data:
        if not isinstance(data, ByteSource):
            raise InvalidRequest("Frames have no sound. Give a path, a URL, bytes or a file.")
        return read_audio(job, data, audio_options)


@takes(*MEDIA)
def load(source: VideoSource, **options: Unpack[MediaKeywords]) -> Clip | Image.Image | Audio:
    """Read a video, an image or audio, told by its content. Each kind uses the keywords that apply to it."""
    job = start_job(options, MEDIA)
    sampling, sizing, audio_options = (
        pick(Sampling, options),
        pick(Sizing, options),
        pick(AudioOptions, options),
    )
    with working(), opened(job, source) as data:
        kind = kind_of(job, data)
        if kind == "audio":
            return read_audio(job, data, audio_options)
        return _load_image(job, data, sizing) if kind == "image" else _load_video(job, data, sampling, sizing)
