"""Spreading the spans of a read over threads: ours, which take a span each, and FFmpeg's frame threads."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing

import av

from framewire._core.cancellation import Cancellation
from framewire._core.cpus import usable_cpus
from framewire.decode.codec.checking import SeekFailure
from framewire.decode.codec.planning import PacketSpan, most_threads, schedule
from framewire.decode.codec.seeking import SeekingDecoder
from framewire.decode.codec.track import OnFrame
from framewire.decode.context import ReadContext
from framewire.media import Indices

# FFmpeg advises against more.
_MAX_FRAME_THREADS = 16
_MAX_AHEAD, _MAX_PIXELS_AHEAD = 16, 16 << 20


def decode_in_order(
    context: ReadContext, seeker: SeekingDecoder, wanted: Indices
) -> Generator[tuple[int, av.VideoFrame], None, PacketSpan | None]:
    """Yield the wanted frames with their numbers, up to the first span that fails, which is returned."""
    spans = seeker.plan(wanted, join=True)
    seeker.prefetch(spans)
    reached = 0
    for span in spans:
        threads = _frame_threads(seeker, context.threads()) if span.count > 1 else 1
        try:
            with closing(seeker.decode(span, threads)) as frames:
                for reached, frame in frames:
                    yield reached, frame
        except SeekFailure:
            # A joined span can be the whole file, so only the part that has not come out is examined.
            key = int(seeker.index.key_of[seeker.index.packet_of[reached]])
            return span._replace(first=max(span.first, key))
    return None


def decode_in_parallel(
    context: ReadContext, seeker: SeekingDecoder, wanted: Indices, frame_pixels: int, take: OnFrame
) -> list[PacketSpan]:
    """Call `take` for each wanted frame, in any order and from any thread. Returns the spans that failed."""
    cores, spans = context.threads(), seeker.begin_read(wanted)
    failed: list[PacketSpan] = []

    def decode(span: PacketSpan, share: int, stop: Cancellation | None = None) -> None:
        try:
            with closing(seeker.decode(span, _frame_threads(seeker, share), stop=stop)) as frames:
                for number, frame in frames:
                    take(number, frame)
        except SeekFailure:
            failed.append(span)

    if len(spans) == 1:
        seeker.prefetch(spans)
        decode(spans[0], _share_alone(seeker, spans[0], cores))
        return failed
    stop, queue = Cancellation(), deque(schedule(spans, seeker.index, frame_pixels, cores))
    seeker.prefetch([span for span, _ in queue])

    def work(rank: int) -> None:
        # A thread ends early when calls that began later need its core.
        while rank < context.threads() and not stop.cancelled:
            try:
                span, share = queue.popleft()
            except IndexError:
                return
            decode(span, min(share, context.threads()), stop)

    _in_threads(work, min(cores, len(queue)), stop)
    return failed


def decode_one(
    context: ReadContext, seeker: SeekingDecoder, number: int, frame_pixels: int
) -> av.VideoFrame | PacketSpan:
    """One frame of a local file, or the span that failed."""
    if ready := seeker.after_short_jump(number):
        return ready
    most = min(_MAX_AHEAD, _MAX_PIXELS_AHEAD // frame_pixels)
    if ready := seeker.decoded_ahead(number, most, lambda: _frame_threads(seeker, context.threads())):
        return ready
    span = seeker.begin_read_of(number)
    cores = _share_alone(seeker, span, context.threads())
    try:
        [(_, frame)] = seeker.decode(span, _frame_threads(seeker, cores))
    except SeekFailure:
        return span
    return frame


def _share_alone(seeker: SeekingDecoder, span: PacketSpan, cores: int) -> int:
    return cores if seeker.is_streaming else most_threads(span, cores)


def _frame_threads(seeker: SeekingDecoder, cores: int) -> int:
    if cores == 1 or seeker.starter.gpu is not None:
        return 1
    # Frame threads often wait for each other. Where every CPU is ours, two spare ones keep them busy.
    return min(cores + 2 * (cores == usable_cpus()), _MAX_FRAME_THREADS)


def _in_threads(work: Callable[[int], None], count: int, stop: Cancellation) -> None:
    """Run `work(rank)` on `count` threads, this one included. The first error cancels `stop`."""
    errors: list[BaseException] = []

    def guarded(rank: int) -> None:
        try:
            work(rank)
        except BaseException as exc:
            errors.append(exc)
            stop.cancel()

    others = [
        threading.Thread(target=guarded, args=(rank,), name="framewire-decode") for rank in range(1, count)
    ]
    try:
        for thread in others:
            thread.start()
        guarded(0)
        for thread in others:
            thread.join()
    except BaseException:
        stop.cancel()
        for thread in filter(threading.Thread.is_alive, others):
            thread.join()
        raise
    try:
        if errors:
            raise errors[0]
    finally:
        # The traceback leads back to this list, and that cycle would keep decoders and their threads alive.
        errors.clear()
