"""How near reading is to the decoder's own speed: python -m benchmarks.limit [WORKLOADS]

Records the packets that framewire decodes, and plays them into a bare PyAV decoder. Times are CPU seconds on
one thread. For H.264, whose headers name more pictures than a frame may really use, a sample of the decoded
reference frames is also spoilt, one at a time, to see whether any wanted pixel depends on it.
"""

import random
import sys
import time
from contextlib import suppress
from unittest import mock

import av

from benchmarks.contenders import ours
from benchmarks.turns import row
from benchmarks.workloads import WORKLOADS
from framewire import Limits
from framewire.decode.codec.spans import SpanDecoder
from framewire.decode.codec.track import Track
from framewire.decode.container.packet_reader import as_packet
from framewire.decode.pixels.converter import FrameConverter

SPOILT = 20


def record(workload):
    """Each run, with the decoder flags and the (number, bytes) that it was given."""
    runs, feed = {}, SpanDecoder._feed

    def recording(decoder, packet, number):
        if packet is not None:
            span = spans[decoder.first]
            runs.setdefault(span, (decoder.codec.context.flags, []))[1].append((number, bytes(packet)))
        feed(decoder, packet, number)

    def starting(decoder, span, *rest):
        spans[span.first] = span
        return decode(decoder, span, *rest)

    spans, decode = {}, SpanDecoder.decode
    with mock.patch.multiple(SpanDecoder, _feed=recording, decode=starting):
        ours(workload.path(), workload.num_frames, threads=1)
    return runs


def replay(decoder, flags, packets):
    decoder.flags = flags
    for packet in [*packets, None]:
        with suppress(av.InvalidDataError):
            yield from decoder.decode(packet)
    decoder.flush_buffers()


def decoder_alone(track, runs):
    decoder, seconds = track.new_decoder(1), 0
    for flags, sent in runs.values():
        packets = [as_packet(data, number) for number, data in sent]
        began = time.thread_time()
        for _ in replay(decoder, flags, packets):
            pass
        seconds += time.thread_time() - began
    return seconds


def whole_call(workload):
    """Our time, and the part of it that goes into resizing."""
    converting, convert = [], FrameConverter.convert

    def timed(*arguments):
        began = time.thread_time()
        convert(*arguments)
        converting.append(time.thread_time() - began)

    with mock.patch.object(FrameConverter, "convert", timed):
        began = time.process_time()
        ours(workload.path(), workload.num_frames, threads=1)
        return time.process_time() - began, sum(converting)


def really_used(track, runs):
    def wanted_pixels(run, spoilt=None):
        flags, sent = runs[run]
        packets = [
            as_packet(track.bitstream.headers_only(data) if n == spoilt else data, n) for n, data in sent
        ]
        frames = replay(track.new_decoder(1), flags, packets)
        return [hash(frame.to_ndarray().tobytes()) for frame in frames if frame.pts in run.wanted]

    passed = [
        (run, number)
        for run, (_, sent) in runs.items()
        for number, data in sent
        if number < max(run.wanted) and number not in run.wanted and track.bitstream.headers_only(data)
    ]
    sample = random.Random(0).sample(passed, min(SPOILT, len(passed)))
    intact = {run: wanted_pixels(run) for run in {run for run, _ in sample}}
    return (
        f"{sum(wanted_pixels(run, n) != intact[run] for run, n in sample)} of {len(sample)}" if sample else ""
    )


def main(names):
    row(
        "Workload",
        "Wanted",
        "Needed",
        "Decoded",
        "Really used",
        "Decoder alone",
        "Resizing",
        "Other overhead",
    )
    row(*["---"] * 8)
    for name in names:
        workload = WORKLOADS[name]
        runs = record(workload)
        decoded = sum(len(sent) for _, sent in runs.values())
        needed = len({n for run, (_, sent) in runs.items() for n, _ in sent if n <= max(run.wanted)})
        with av.open(str(workload.path())) as container:
            track = Track(container.streams.best("video"), Limits())
            rounds = range(1 if decoded > 5000 else 2 if decoded > 500 else 5)
            timings = [(decoder_alone(track, runs), whole_call(workload)) for _ in rounds]
            alone, (total, resizing) = (min(column) for column in zip(*timings, strict=True))
            used = really_used(track, runs) if track.codec == "h264" else ""
        shares = f"{resizing / alone:.0%}", f"{(total - resizing) / alone - 1:.0%}"
        row(name, workload.num_frames, needed, decoded, used, f"{alone:.3f} s", *shares)


if __name__ == "__main__":
    main("".join(sys.argv[1:]) or "ABCDEFG")
