"""Send Big Buck Bunny (720p, uint8) in chunks of 12 frames, as each realtime type and as fragmented MP4.

python -m benchmarks.write_live
"""

import sys
import time
import zlib

import av
import numpy as np

from benchmarks.workloads import real
from framewire.encode.live.realtime import FrameEncoder
from framewire.encode.live.realtime_decoder import FrameDecoder
from framewire.encode.live.stream import StreamEncoder

CHUNK, ROUNDS = 12, 3


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def realtime(format, chunks):
    """Seconds to encode and to decode, bytes sent, and whether every frame came back exactly."""
    encoder, decoder = FrameEncoder(format), FrameDecoder()
    encoding = decoding = size = 0
    exact = True
    for chunk in chunks:
        seconds, batches = timed(lambda chunk=chunk: encoder.encode(chunk))
        encoding += seconds
        seconds, parts = timed(lambda sent=batches: [decoder.decode(b.header, b.payload) for b in sent])
        decoding += seconds
        size += sum(len(batch.payload) for batch in batches)
        exact = exact and np.array_equal(np.concatenate(parts)[..., :3], chunk)
    return encoding, decoding, size, exact


def fragmented(chunks):
    stream = StreamEncoder(fps=25)
    seconds, parts = timed(lambda: [stream.write(chunk) for chunk in chunks])
    return seconds, sum(map(len, parts))


def plain_gzip(video):
    """The same deltas through zlib at its default level, to show what a slower search would gain."""
    deltas = (frame ^ (video[index - 1] if index else 0) for index, frame in enumerate(video))
    return timed(lambda: sum(len(zlib.compress(delta)) for delta in deltas))


def main():
    with av.open(real("bigbuckbunny.mp4")) as container:
        video = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    chunks = [video[start : start + CHUNK] for start in range(0, len(video), CHUNK)]

    def show(name, encoding, decoding, size, exact):
        rates = [f"{len(video) / seconds:.0f}" if seconds else "" for seconds in (encoding, decoding)]
        print(f"| {name} | {' | '.join(rates)} | {video.nbytes / size:.2f} | {'yes' if exact else 'no'} |")

    print("| Format | Encoded frames/s | Decoded frames/s | Times smaller than RGB | Lossless |")
    print("|---|---|---|---|---|")
    results = {}
    for format in ("raw", "delta", "rgba-delta", "jpeg", "webp"):
        attempts = [realtime(format, chunks) for _ in range(1 if format == "webp" else ROUNDS)]
        results[format] = tuple(map(min, zip(*attempts, strict=True)))
        show(format, *results[format])
    seconds, size = plain_gzip(video)
    show("deltas through zlib level 6", seconds, None, size, True)
    seconds, size = min(fragmented(chunks) for _ in range(ROUNDS))
    show("fragmented MP4", seconds, None, size, False)

    seconds, _, size, exact = results["delta"]
    targets = {
        "delta frames are lossless": exact,
        f"{video.nbytes / size:.2f}x smaller (target: 3x)": video.nbytes >= 3 * size,
        f"{len(video) / seconds:.0f} frames/s (target: 100)": len(video) >= 100 * seconds,
    }
    for text, met in targets.items():
        print("met:   " if met else "MISSED:", text)
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
