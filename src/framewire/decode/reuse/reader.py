"""`open_video` and its `VideoReader`."""

import logging
import reprlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self, SupportsIndex, TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray

from framewire._core.options import field_names, pick, takes
from framewire._core.suggestions import refuse_unknown
from framewire.decode.audio.soundtrack import Soundtrack, with_audio_notes
from framewire.decode.context import start_read
from framewire.decode.options import (
    PROBE,
    VIDEO,
    Colors,
    Out,
    SoundOptions,
    VideoKeywords,
    sound_of,
    with_preset,
)
from framewire.decode.reuse.handle import REPLACED, VideoHandle, VideoSource
from framewire.decode.video.base import OpenedVideo
from framewire.decode.video.reading import ClipReader
from framewire.errors import FrameNotFound, InvalidRequest
from framewire.media import Clip, Indices, Pixels, Report, Seconds, VideoInfo
from framewire.sampling.conflicts import over_defaults
from framewire.sampling.options import Sampling, Sizing
from framewire.sampling.timeline import Timeline

T = TypeVar("T")
_log = logging.getLogger("framewire")
_KEYWORDS = field_names(*VIDEO)
_OF_CONTEXT, _OF_SIZING = frozenset((*field_names(Colors, *PROBE), "exact")), frozenset(field_names(Sizing))
_OF_SOUND = frozenset(field_names(SoundOptions))


class _Facts(NamedTuple):
    timeline: Timeline
    info: VideoInfo
    # None while the timeline is estimated.
    listed: tuple[Seconds, Indices] | None


class VideoReader:
    """An open video, as `open_video` gives it.

    `video[7]` is a frame, (H, W, 3). `video[10:74:4]` and `video[[3, 1]]` are frames, (T, H, W, 3). `read`
    gives a `Clip`, with times and a report. Threads may share a reader, and take turns. It can be pickled,
    and goes on working in a forked process.
    """

    @takes(*VIDEO)
    def __init__(self, source: VideoSource, **options: Unpack[VideoKeywords]) -> None:
        self._set_up(source, dict(with_preset(options)), {})
        try:
            self._handle.run(self._call, lambda clips: None)
        except BaseException:
            self.close()
            raise

    def _set_up(self, source: Any, defaults: dict[str, Any], findings: dict[str, bytes]) -> None:
        self._call = start_read(defaults, VIDEO)
        self._sampling, self._sizing = pick(Sampling, defaults), pick(Sizing, defaults)
        pick(SoundOptions, defaults)
        # As checked, since an iterator that was given has been used up.
        checked = vars(self._sampling) | vars(self._sizing)
        self._defaults = {name: checked.get(name, value) for name, value in defaults.items()}
        self._facts: _Facts | None = None
        self._logged: set[float] = set()
        self._handle = VideoHandle(source, findings, (self._sampling, self._sizing))
        weakref.finalize(self, self._handle.close).atexit = False

    def __getstate__(self) -> tuple[Any, ...]:
        # A progress function belongs to the process that it reports to.
        defaults = {name: value for name, value in self._defaults.items() if name != "progress"}
        return self._handle.portable_source(), defaults, dict(self._handle.findings)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._set_up(*state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the file, the decoders and their threads. Frames that were read stay valid."""
        self._handle.close()

    @property
    def info(self) -> VideoInfo:
        """What `probe` gives."""
        return self._current_facts().info

    @property
    def timestamps(self) -> Seconds:
        """The time of every frame, in seconds from the first. With `exact=False`, this scans the file."""
        return self._listed()[0]

    @property
    def keyframes(self) -> Indices:
        """The indices of the keyframes. With `exact=False`, this scans the file."""
        return self._listed()[1]

    @property
    def report(self) -> Report:
        """What the latest read cost, and all damage, repairs and fallbacks that are known so far."""
        return self._handle.report

    def __len__(self) -> int:
        return len(self._current_facts().timeline)

    def __repr__(self) -> str:
        if (info := self._handle.known_info()) is None:
            return "<VideoReader, not open>"
        return f"<VideoReader of {info.num_frames} frames, {info.width}x{info.height}, {info.codec}>"

    def __iter__(self) -> Iterator[Pixels]:
        self._listed()
        index = 0
        while True:
            try:
                yield self[index]
            except FrameNotFound:
                return
            index += 1

    def __getitem__(self, key: SupportsIndex | float | slice | Iterable[SupportsIndex | float]) -> Pixels:
        wanted = key if type(key) is int or isinstance(key, slice) else _whole_numbers(key)

        frames = self._handle.run(self._call, lambda clips: _frames(clips, wanted, self._sizing))
        report = self._handle.report
        if report.damage or report.repairs:
            self._log_notes(report)
        return frames

    @takes(*VIDEO)
    def read(self, *, out: Out = None, **options: Unpack[VideoKeywords]) -> Clip:
        """What `load_video` gives for these keywords, over those that the video was opened with."""
        refuse_unknown(options, _KEYWORDS, "out")
        keywords = with_preset(over_defaults(self._defaults, options))
        call = self._call if _OF_CONTEXT.isdisjoint(options) else start_read(keywords, VIDEO)
        sizing = self._sizing if _OF_SIZING.isdisjoint(options) else pick(Sizing, keywords)
        sampling = pick(Sampling, keywords)
        # A default form waits for the reads that ask for audio.
        sound = pick(SoundOptions, keywords) if _OF_SOUND.isdisjoint(options) else sound_of(keywords)
        if call.call.progress:
            # So that it may ask for them.
            self._current_facts()

        def read(clips: ClipReader) -> Clip:
            soundtrack = Soundtrack(*self._handle.reading, clips, sampling, sound)
            return soundtrack.add_to(clips.read(sampling, sizing, out))

        return with_audio_notes(self._handle.run(call, read))

    def _current_facts(self) -> _Facts:
        # A read may take long, and its progress function may ask for these.
        if self._facts is None or not self._handle.is_busy:
            self._facts = with_opened(self, self._facts_of)
        return self._facts

    def _facts_of(self, video: OpenedVideo) -> _Facts:
        if self._facts is not None and self._facts.timeline is video.timeline:
            return self._facts
        listed = (
            None if video.is_estimated else (_read_only(video.timeline.times), _read_only(video.keyframes()))
        )
        return _Facts(video.timeline, video.info(), listed)

    def _listed(self) -> tuple[Seconds, Indices]:
        while (listed := self._current_facts().listed) is None:
            with_opened(self, lambda video: video.scan("all of its frames were asked for"))
        return listed

    def _log_notes(self, report: Report) -> None:
        """An array has no report to carry them."""
        for damage in report.damage:
            if damage.start not in self._logged:
                self._logged.add(damage.start)
                _log.warning("The video is damaged, so the last good frame stands in: %s", damage)
        if REPLACED in report.repairs:
            _log.warning("Reading the video: %s", REPLACED)


@takes(*VIDEO)
def open_video(source: VideoSource, **options: Unpack[VideoKeywords]) -> VideoReader:
    """Open a video to read from it many times. The keywords are defaults for its reads.

    The reader keeps the index, the decoder and what it has fetched. Reading forward goes on from where the
    decoder stands, and a jump decodes only what the frame needs.
    """
    return VideoReader(source, **options)


def with_opened(video: VideoReader, use: Callable[[OpenedVideo], T]) -> T:
    """For the drop-ins, which tell more than a `VideoReader` does. `use` gets the final timeline."""

    def settled(clips: ClipReader) -> T:
        clips.video.settle()
        return use(clips.video)

    return video._handle.run(video._call, settled, is_read=False)


def _frames(clips: ClipReader, key: int | slice | Indices, sizing: Sizing) -> Pixels:
    video = clips.video
    video.settle()
    count = len(video.timeline.times)
    try:
        if isinstance(key, int):
            frames = clips.frame(_within(key, count), sizing)
        else:
            frames = clips.frames(_indices(key, count), sizing)
        if len(video.timeline.times) == count:
            return frames
    except InvalidRequest:
        if len(video.timeline.times) == count:
            raise
    # Decoding has shown the index to be wrong, so the key now names other frames, or none.
    return _frames(clips, key, sizing)


def _whole_numbers(key: Any) -> int | Indices:
    if isinstance(key, np.integer):
        return int(key)
    try:
        plain = key.tolist() if hasattr(key, "tolist") else key
        numbers = np.array(list(plain) if isinstance(plain, Iterator) else plain)
        is_whole = numbers.dtype.kind in "iuf" and bool(
            ((np.floor(numbers) == numbers) & (abs(numbers) < 2**53)).all()
        )
    except (TypeError, ValueError, RuntimeError):
        is_whole = False
    if not is_whole or numbers.ndim > 1 or isinstance(key, tuple):
        raise InvalidRequest(
            f"A video takes a whole number, a slice or a list of whole numbers, not {reprlib.repr(key)}. "
            "For times, use read(timestamps=...)."
        )
    return numbers.astype(np.int64) if numbers.ndim else int(numbers)


def _indices(key: slice | Indices, count: int) -> Indices:
    if isinstance(key, slice):
        try:
            parts = [it if it is None or it % 1 else int(it) for it in (key.start, key.stop, key.step)]
            return np.arange(*slice(*parts).indices(count))
        except (TypeError, ValueError, RuntimeError) as exc:
            raise InvalidRequest(f"A slice takes whole numbers, and a step other than 0, not {key}.") from exc
    return np.array([_within(index, count) for index in key.tolist()], np.int64)


def _within(index: int, count: int) -> int:
    if not -count <= index < count:
        raise FrameNotFound(f"Index {index} is outside the video: the frames are 0 to {count - 1}.")
    return index % count


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view
