"""A seeded mutation fuzzer for the parsers that are ours: `python -m tests.fuzz mp4 --seconds 600 --seed 1`.

Each case spoils a small file, mostly in the bytes that those parsers read, and gives it to the public calls.
The input is on disk while it runs, so it is still there after a failure, a crash or a hang.
"""

import argparse
import faulthandler
import io
import itertools
import random
import re
import resource
import struct
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import av

import framewire as fw
from tests.support import holes
from tests.support.clips import numbered_clip, remux
from tests.support.subtitles import ass, srt, subtitled, vtt

MAX_CASE_SECONDS = 10
MAX_MEMORY = 1 << 30
LIMITS = fw.Limits(max_frame_pixels=1 << 20, max_output_bytes=64 << 20, max_output_frames=1000)
FRAMES = 24
EDGES = (0, 1, 2, 7, 8, 0x7F, 0x80, 0xFF, 0x100, 0x7FFF, 0xFFFF, 1 << 24, (1 << 31) - 1, 1 << 31, -1, -2)
X264 = {"x264-params": "keyint=8:open-gop=1:bframes=2:b-adapt=0"}


def boxes(data):
    starts = (match.start() - 4 for match in re.finditer(b"ftyp|moov|moof|sidx|mfra", data))
    headers = [(match.start() - 4, match.end()) for match in re.finditer(b"mdat", data)]
    return [(at, at + int.from_bytes(data[at : at + 4])) for at in starts] + headers


def packets(data):
    with av.open(io.BytesIO(data)) as container:
        return [
            (packet.pos, packet.size) for packet in container.demux(video=0) if packet.size and packet.pos
        ]


def framing(data):
    """The file's header and its end, and what lies around the start of each packet."""
    places = [at for at, _ in packets(data)] or [len(data) // 2]
    return [(0, places[0]), (len(data) - 100, len(data)), *((max(0, at - 16), at + 16) for at in places)]


def codec_headers(data):
    """The container's parameter sets, the start of each packet, and that of each unit with a start code."""
    config = [(match.end(), match.end() + 120) for match in re.finditer(b"avcC|hvcC|av1C", data)]
    units = [(match.end(), match.end() + 20) for match in re.finditer(b"\0\0\1", data)] * (data[0] == 0x47)
    return config * 4 + (units or [(at, at + 40) for at, _ in packets(data)])


def with_clean_aperture(data):
    """For a file whose index comes last, so that no offset moves."""
    data, clap = bytearray(data), struct.pack(">I4s8i", 40, b"clap", 80, 1, 48, 1, 2, 1, -2, 1)
    at = data.rindex(b"moov")
    for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(kind, at)
        data[at - 4 : at] = (int.from_bytes(data[at - 4 : at]) + len(clap)).to_bytes(4)
    at = data.index(b"avcC", at) - 4
    return bytes(data[:at] + clap + data[at:])


def mp4(clip):
    def shift(packets):
        for packet in packets:
            packet.pts, packet.dts = packet.pts - 1500, packet.dts - 1500
        return packets

    plain = clip("a.mp4", options=X264)
    yield with_clean_aperture(plain.read_bytes())
    yield remux(plain, plain.with_name("edited.mp4"), shift).read_bytes()
    for flags in ("faststart", "frag_keyframe+empty_moov", "frag_keyframe+default_base_moof+global_sidx"):
        yield clip("a.mp4", options=X264, mux={"movflags": flags}).read_bytes()


def matroska(clip):
    plain = clip("a.mkv", options=X264, mux={"cluster_time_limit": "200"}).read_bytes()
    live = clip("a.webm", codec="libvpx", options={"g": "8"}, mux={"live": "1"}).read_bytes()
    # A crop takes the place of the display unit, which is as long.
    yield from (plain, live, plain.replace(b"\x54\xb2\x81\x04", b"\x54\xcc\x81\x04"), live + plain)


def h264(clip):
    return (clip(name, options=X264).read_bytes() for name in ("a.mp4", "a.ts"))


def hevc(clip):
    for name, settings in [
        ("a.mp4", "ref=3"),
        ("a.ts", "keyint=8"),
        ("a.mp4", "weightp=1:temporal-layers=2"),
    ]:
        options = {"preset": "ultrafast", "x265-params": f"log-level=none:pools=none:info=0:{settings}"}
        yield clip(name, codec="libx265", options=options).read_bytes()


def av1(clip):
    for name, gop in [("a.mp4", 250), ("a.ivf", 16)]:
        yield clip(name, codec="libsvtav1", options={"g": str(gop)}).read_bytes()


def containers(clip):
    folder = clip("a.mp4").parent
    for name, options in holes.KINDS.items():
        if not name.endswith((".mp4", ".mkv", ".webm", ".dv")):
            data = holes.write(folder / name, options, range(FRAMES)).read_bytes()
            yield from (data, data * 2) if name.endswith((".ts", ".flv", ".ogv", ".vob")) else [data]


def seek_indexes(clip):
    """Long enough for their starts not to be the whole."""
    times = range(0, 120 * 40, 40)
    yield clip("a.mkv", times=times, options=X264).read_bytes()
    yield clip("a.ts", times=times, options=X264, mux={"muxrate": "600000"}).read_bytes()
    for flags in ("frag_keyframe", "frag_keyframe+empty_moov+dash+global_sidx+skip_trailer"):
        yield clip("a.mp4", times=times, options=X264, mux={"movflags": flags}).read_bytes()


def subtitles(clip):
    video = clip("a.mp4", times=range(0, 4000, 200))
    yield from (write().encode() for write in (srt, vtt, ass))
    for name, codec in [("b.mp4", "mov_text"), ("b.mkv", "srt"), ("b.mkv", "ass")]:
        yield subtitled(video, video.with_name(name), codec=codec).read_bytes()


def indexes(data):
    return boxes(data) or [*framing(data), *[(len(data) - 400, len(data))] * 8]


# For each target, its files and where in them to aim.
TARGETS = {
    "mp4": (mp4, boxes),
    "matroska": (matroska, framing),
    "h264": (h264, codec_headers),
    "hevc": (hevc, codec_headers),
    "av1": (av1, codec_headers),
    "containers": (containers, framing),
    "seek": (seek_indexes, indexes),
    "subtitles": (subtitles, lambda data: boxes(data) or [(0, min(len(data), 1000))]),
}


def mutate(rng, data, aims):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        aim = (
            rng.choices(aims, [stop - start for start, stop in aims])[0]
            if rng.random() < 0.95
            else (0, len(data))
        )
        at, size, choice = min(rng.randrange(*aim), len(data) - 1), rng.choice([1, 2, 4, 4, 8]), rng.random()
        if choice < 0.4:
            data[at] ^= 1 << rng.randrange(8)
        elif choice < 0.7:
            data[at : at + size] = (rng.choice(EDGES) % (1 << 8 * size)).to_bytes(size)
        elif choice < 0.9:
            data[at : at + size] = rng.choice([rng.randbytes(size), bytes(rng.randrange(400))])[
                : len(data) - at
            ]
        elif choice < 0.97:
            other = rng.randrange(len(data))
            data[at : at + rng.randrange(64)] = data[other : other + rng.randrange(1, 64)]
        else:
            del data[at + 1 :]
    return bytes(data)


def call(rng, data, exact):
    """Few frames far apart make the header readers look for what can be left out."""
    options = {"limits": LIMITS, "threads": rng.choice([1, 1, 2])}
    options |= {} if exact else {"exact": False}
    requests = [{"num_frames": 3}, {"last": 1}, {"indices": [rng.randrange(FRAMES)]}, {"first": 2}, None]
    requests += [] if exact else [{"num_frames": 4, "tolerance": "auto"}, {"timestamps": [2.5]}]
    if request := rng.choice(requests):
        return fw.load_video(data, **request, **options).report
    fw.probe(data, limits=LIMITS)
    return list(fw.iter_video(data, fps=5, end=10, **options))[-1].report


def peak_memory():
    if sys.platform == "linux":
        # There `ru_maxrss` starts at the size of the parent process.
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def run(target, seed, kept, *, seconds, cases=None):
    """The outcomes, and the slowest case's seconds and number. A failure leaves its input in `kept`."""
    files, find_aims = TARGETS[target]
    with tempfile.TemporaryDirectory() as folder:
        made = files(lambda name, **options: numbered_clip(Path(folder, name), FRAMES, **options))
        seeds = [(data, find_aims(data)) for data in made]
    outcomes, slowest, ends_at = Counter(), (0.0, 0), time.monotonic() + seconds
    for number in itertools.islice(itertools.count(), cases):
        rng = random.Random(f"{target} {seed} {number}")
        kept.write_bytes(data := mutate(rng, *rng.choice(seeds)))
        began = time.monotonic()
        # A thread of its own, which ends a hang inside FFmpeg too.
        faulthandler.dump_traceback_later(MAX_CASE_SECONDS, exit=True)
        try:
            if target == "subtitles":
                report = fw.load_subtitles(data, limits=LIMITS).report
            else:
                report = call(rng, data, exact=target != "seek")
            outcomes["frames, with damage" if report.damage else "frames"] += 1
        except fw.FramewireError as error:
            outcomes[type(error).__name__] += 1
        except Exception as error:
            error.add_note(f"Case {number}: the input is in {kept}")
            raise
        finally:
            faulthandler.cancel_dump_traceback_later()
        slowest = max(slowest, (time.monotonic() - began, number))
        if peak_memory() > MAX_MEMORY:
            raise MemoryError(f"Case {number} took {peak_memory():,} bytes: the input is in {kept}")
        if time.monotonic() > ends_at:
            break
    kept.unlink()
    return outcomes, slowest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--cases", type=int, help="stop after so many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--keep", type=Path, default=Path("build/fuzz"), help="the folder for a failing input"
    )
    given = parser.parse_args()
    given.keep.mkdir(parents=True, exist_ok=True)
    kept = given.keep / f"{given.target}-{given.seed}.bin"
    print(f"An input that fails is left in {kept}", flush=True)
    faulthandler.enable()
    outcomes, (seconds, number) = run(
        given.target, given.seed, kept, seconds=given.seconds, cases=given.cases
    )
    print(f"{outcomes.total()} cases: {dict(outcomes.most_common())}")
    print(f"slowest: case {number}, {seconds:.2f} s; peak memory: {peak_memory() >> 20} MiB")


if __name__ == "__main__":
    main()
