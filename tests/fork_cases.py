"""What a program may do before it forks. `test_forks.py` runs each case in a process of its own.

A case runs in a folder of test files, with the garbage collector off. No thread that it started may be left,
unless it is marked as `unfinished`. Then a child collects the garbage, reads a frame, and exits.
"""

import asyncio
import gc
import io
import json
import os
import select
import signal
import sys
import threading
import time
import traceback
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

import framewire as fw
from framewire import generate
from framewire._core.cancellation import Cancellation
from framewire.encode.video.codecs import FORMATS
from tests.support.generators import PATIENCE, Scripted, numbered
from tests.support.http import FileServer
from tests.support.live import piped
from tests.support.pictures import FFMPEG_STILLS
from tests.support.upstream import ScriptedBackend, upstream

FRAMES = numbered(0, 4, (64, 64))
# No encoder has this rate, so each resamples.
SOUND = {"audio": np.zeros((2, 5555), "f4"), "sample_rate": 11111}
VIDEOS = ("clip.mp4", "reordered.avi", "interlaced.mkv", "av1.mp4", "vp9.webm", "hevc.mov", "moving.gif")
ANIMATIONS = (
    "alpha.avif",
    "profile.avif",
    "plain.avif",
    "alpha.webp",
    "profile.png",
    "plain.png",
    "bare.gif",
)
PILLOW_STILLS = ("jpg", "png", "webp", "bmp", "tiff", "jp2", "avif", "gif")
# Errors and results stay referenced, as a caller's log or retry loop would keep them.
KEPT = []


class Case(NamedTuple):
    run: object
    covers: list[str]
    unfinished: bool
    needs: str | None


CASES = {}


def case(covers="", *, each=(None,), unfinished=False, needs=None):
    """`covers` lists public callables. `needs` is a module that the core install lacks."""

    def add(run):
        for value in each:
            name, bound = (
                (run.__name__, run) if value is None else (f"{run.__name__}-{value}", partial(run, value))
            )
            CASES[name] = Case(bound, covers.split(), unfinished, needs)
        return run

    return add


@contextmanager
def failing(kind):
    try:
        yield
    except kind as error:
        error.itself = error
        KEPT.append(error)
    else:
        raise AssertionError(f"No {kind.__name__} was raised.")


def abandon(thing):
    cycle = [thing]
    cycle.append(cycle)


def midway(act):
    return lambda done, total: done and act()


def fail():
    raise ZeroDivisionError


def failing_frames():
    yield from FRAMES
    fail()


class FailingFile(io.BytesIO):
    """Fails once `reads` are used up."""

    def __init__(self, name, reads):
        super().__init__(Path(name).read_bytes())
        self.reads = reads

    def _count(self):
        self.reads -= 1
        if self.reads < 0:
            fail()

    def read(self, *size):
        self._count()
        return super().read(*size)

    def readinto(self, buffer):
        self._count()
        return super().readinto(buffer)


@case("probe plan load load_video iter_video", each=VIDEOS)
def reading(name):
    KEPT.extend([fw.probe(name), fw.plan(name), fw.load(name), *fw.iter_video(name, batch_size=8)])
    KEPT.extend([fw.load_video(name, last=1, width=32), fw.load_video(name, select="changes")])


@case("watch Watch", each=("interlaced.mkv", "vp9.webm"))
def watching(name):
    with piped(Path(name).read_bytes()) as pipe:
        KEPT.extend([clips := fw.watch(pipe, width=32, drop=False), *clips])
    with piped(Path(name).read_bytes()) as pipe, failing(fw.InvalidRequest):
        next(fw.watch(pipe, crop=(0, 0, 9999, 9)))
    with fw.watch(name) as clips:
        KEPT.extend([clips, next(clips)])


@case("open_video VideoReader", each=VIDEOS)
def a_reader_is_closed_after_a_failure(name):
    with fw.open_video(name, threads=2) as video:
        KEPT.extend([video, video[2:6], video[6:10]])
        with failing(IndexError):
            video[999]
        with failing(ZeroDivisionError):
            video.read(progress=midway(fail))
        KEPT.extend(video)


@case(each=VIDEOS, unfinished=True)
def readers_are_left_open(name):
    video, cache = fw.open_video(name, threads=2), fw.Cache()
    for frames in (range(2, 6), range(6, 10)):
        KEPT.extend([video[frames], fw.load_video(name, indices=frames, cache=cache, threads=2)])
    abandon([video, cache])


@case("load_audio", each=("clip.mp4", "vp9.webm", "sound.flac"))
def reading_audio(name):
    KEPT.extend([fw.load_audio(name), fw.load_audio(name, sample_rate=8000, channels=1, start=0.1, end=0.2)])
    KEPT.append(fw.load(name, audio=True, sample_rate=8000))
    with failing(fw.LimitExceeded):
        fw.load_audio(name, sample_rate=8000, limits=fw.Limits(max_output_bytes=5000))
    with failing(fw.InvalidRequest):
        fw.load_audio(name, sample_rate=8000, start=99)


@case("load_subtitles Subtitles", each=("subtitled.mp4", "subtitled.mkv", "subtitled.mkv.1.srt"))
def reading_subtitles(name):
    KEPT.append(fw.load_subtitles(name))
    with failing(fw.LimitExceeded):
        fw.load_subtitles(name, limits=fw.Limits(max_output_bytes=1))


@case("find_shots Shots", each=VIDEOS)
def finding_shots(name):
    KEPT.extend([fw.find_shots(name, threads=2), fw.load_video(name, select="shots", num_frames=2)])


@case("cut", each=("clip.mp4", "interlaced.mkv", "hevc.mov"))
def cutting(name):
    fw.cut(name, "cut.mp4", copy="auto")
    fw.cut(name, "cut.mkv")
    with failing(ZeroDivisionError):
        fw.cut(name, "cut.mp4", progress=lambda done, total: fail())


@case("load_image encode_image save_images to_base64 to_data_url", each=("png", "jpeg", "webp"))
def images(format):
    data = fw.encode_image(FRAMES[0], format=format)
    KEPT.extend([fw.to_base64(data), fw.load_image(fw.to_data_url(data), width=8), fw.load(data)])
    KEPT.append(fw.load_video(fw.save_images(FRAMES, f"out.{format}")))
    with failing(ZeroDivisionError):
        fw.save_images(failing_frames(), f"out.{format}")


@case(each=("moving.gif", "still.avif"))
def images_that_ffmpeg_reads(name):
    KEPT.append(fw.load_image(name))


@case(each=ANIMATIONS)
def reading_an_animation_fails(name):
    KEPT.extend([fw.load_video(name, threads=2), fw.load_image(name), fw.probe(name)])
    with failing(fw.InvalidRequest):
        fw.load_video(name, indices=[999], threads=2)
    for limits in ({"max_output_frames": 1}, {"max_frame_pixels": 9}):
        with failing(fw.LimitExceeded):
            fw.load_video(name, limits=fw.Limits(**limits))
    with failing(ZeroDivisionError):
        fw.load_video(name, progress=midway(fail))
    with (cancellation := Cancellation()).in_force(), failing(fw.FramewireError):
        fw.load_video(name, progress=midway(cancellation.cancel))
    an_iterator_is_dropped_or_closed(name)
    keep_spoilt(name)


@case(each=(*PILLOW_STILLS, "heic", *FFMPEG_STILLS))
def reading_a_still_fails(suffix):
    name = f"still.{suffix}"
    KEPT.extend([fw.load_image(name), fw.load_video([name, name])])
    with failing(fw.LimitExceeded):
        fw.load_image(name, limits=fw.Limits(max_output_bytes=100))
    with failing(fw.InvalidRequest):
        fw.load_video(name, indices=[999], threads=2)
    keep_spoilt(name)


def keep_spoilt(name):
    """Whether these fail depends on the format."""
    data = Path(name).read_bytes()
    for spoilt in (data[:-30], data[:-30] + bytes(30), data[: len(data) * 2 // 3].ljust(len(data), b"\xff")):
        try:
            KEPT.append(fw.load_video(spoilt, strict=True))
        except fw.InvalidMedia as error:
            KEPT.append(error)


@case(each=VIDEOS[:4])
def a_callback_fails(name):
    with failing(ZeroDivisionError):
        fw.load_video(name, progress=midway(fail))
    with failing(KeyboardInterrupt):
        fw.load_video(name, progress=midway(partial(signal.default_int_handler, 0, None)))
    with failing(ZeroDivisionError):
        list(fw.iter_video(name, batch_size=2, progress=midway(fail)))


@case(each=VIDEOS[:2])
def a_read_is_stopped(name):
    with (cancellation := Cancellation()).in_force(), failing(fw.FramewireError):
        fw.load_video(name, progress=midway(cancellation.cancel))
    with failing(fw.DeadlineExceeded):
        fw.load_video(name, limits=fw.Limits(deadline_seconds=0.3), progress=midway(lambda: time.sleep(0.3)))
    with failing(fw.LimitExceeded):
        list(fw.iter_video(name, limits=fw.Limits(max_output_bytes=100)))


@case(each=("clip.mp4", "reordered.avi"))
def a_file_object_fails_at_any_read(name):
    for call in (
        fw.load_video,
        lambda file: list(fw.iter_video(file)),
        partial(fw.load_audio, sample_rate=8000),
    ):
        call(counter := FailingFile(name, 10**6))
        for reads in np.unique(np.linspace(0, 10**6 - counter.reads - 1, 8).astype(int)):
            with failing(Exception):
                call(FailingFile(name, reads))


@case()
def damage():
    data = bytearray(Path("clip.mp4").read_bytes())
    middle = (data.index(b"mdat") + data.index(b"moov")) // 2
    data[middle : middle + 1000] = bytes(1000)
    KEPT.append(fw.load_video(bytes(data)))
    with failing(fw.InvalidMedia):
        fw.load_video(bytes(data), strict=True)
    with failing(fw.InvalidMedia):
        list(fw.iter_video(bytes(data), strict=True))
    with failing(fw.InvalidMedia):
        fw.load(bytes(data[:middle]))


@case(each=VIDEOS[:4])
def an_iterator_is_dropped_or_closed(name):
    next(fw.iter_video(name, batch_size=2))
    KEPT.append(batches := fw.iter_video(name, batch_size=2))
    next(batches)
    batches.close()
    KEPT.append(batches := fw.iter_video(name, batch_size=2))
    next(batches)
    with failing(ZeroDivisionError):
        batches.throw(ZeroDivisionError())


@case(each=(*VIDEOS[:4], *ANIMATIONS[:4]), unfinished=True)
def an_iterator_is_left_in_a_cycle(name):
    next(batches := fw.iter_video(name, batch_size=2))
    abandon(batches)


@case(unfinished=True)
def another_thread_is_reading():
    reading, forked = threading.Event(), threading.Event()
    options = {"num_frames": 2, "width": 32, "progress": midway(lambda: (reading.set(), forked.wait()))}
    threading.Thread(target=fw.load_video, args=["clip.mp4"], kwargs=options, daemon=True).start()
    reading.wait()
    os.register_at_fork(after_in_parent=forked.set)


# Each format, and each codec.
@case("save_video encode_video", each=("h264.mp4", "hevc.mov", "av1.mkv", "vp9.webm", "gif.gif", "webp.webp"))
def writing(name):
    codec, format = name.split(".")
    options = {"fps": 8, "codec": codec, **(SOUND if FORMATS[format].audio_encoder else {})}
    fw.encode_video(FRAMES, format=format, **options)
    with failing(ZeroDivisionError):
        fw.save_video(failing_frames(), f"out.{format}", **options)


@case()
def a_write_is_refused():
    with failing(fw.InvalidRequest):
        fw.encode_video(FRAMES, fps=8, codec_options={"nonsense": 1})
    with failing(fw.InvalidRequest):
        fw.encode_video(FRAMES, fps=8, format="gif", codec_options={"max_colors": 1})
    with failing(fw.InvalidRequest):
        fw.encode_video(iter([FRAMES, FRAMES[:, :32]]), fps=8, **SOUND)
    with failing(fw.InvalidRequest):
        fw.encode_video(FRAMES, fps=8, format="gif", audio=lambda: SOUND["audio"], sample_rate=8000)
    with failing(ZeroDivisionError):
        fw.encode_video(FRAMES, fps=8, audio=fail)


@case()
def the_disk_fills_up():
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, usual[1]))
    for name, sound in ("out.mp4", SOUND), ("out.webm", SOUND), ("out.gif", {}):
        with failing(fw.WriteFailed):
            fw.save_video(FRAMES, name, fps=8, **sound)
    resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def live_stream(**options):
    stream = fw.StreamEncoder(fps=8, sample_rate=SOUND["sample_rate"], threads=2, **options)
    # x264 gives a thread to every few rows of blocks.
    return stream, np.zeros((4, 256, 64, 3), np.uint8)


@case("StreamEncoder")
def a_live_stream_ends():
    for end in (fw.StreamEncoder.close, fw.StreamEncoder.__exit__):
        stream, frames = live_stream()
        stream.write(frames, SOUND["audio"])
        with failing(fw.InvalidRequest):
            stream.write(FRAMES)
        KEPT.append((stream, end(stream)))
    live_stream()[0].write(frames, SOUND["audio"])


@case()
def a_live_stream_fails():
    for options in {"bf": 2}, {"x264-params": "annexb=0"}, {"nonsense": 1}:
        stream, frames = live_stream(codec_options=options)
        with failing(fw.InvalidRequest):
            stream.write(frames)
    stream, frames = live_stream()
    with failing(fw.InvalidRequest):
        stream.write(iter([frames, FRAMES]))


@case(unfinished=True)
def a_live_stream_is_left_in_a_cycle():
    stream, frames = live_stream()
    stream.write(frames, SOUND["audio"])
    abandon(stream)


@case(unfinished=True)
def another_thread_is_writing():
    writing, forked = threading.Event(), threading.Event()

    def frames():
        yield from [FRAMES] * 4
        writing.set()
        forked.wait()

    threading.Thread(target=fw.encode_video, args=[frames()], kwargs={"fps": 8, **SOUND}, daemon=True).start()
    writing.wait()
    os.register_at_fork(after_in_parent=forked.set)


@case("FrameEncoder FrameDecoder iter_pixels split_batch", each=("raw", "delta", "webp", "jpeg"))
def realtime_frames(format):
    (pixels,) = fw.iter_pixels(fw.split_batch(FRAMES[None])[0])
    KEPT.extend([encoder := fw.FrameEncoder(format), decoder := fw.FrameDecoder()])
    for batch in encoder.encode(pixels):
        decoder.decode(batch.header, batch.payload)


# OpenCV keeps one pool of threads for the whole process.
@case("Enhancer", needs="cv2", unfinished=True)
def enhancing():
    def enhance():
        enhancer = fw.Enhancer(fw.Enhancement(interpolation_exp=1, upscale=2))
        fw.encode_video(enhancer.filter(numbered(0, 2, (256, 192))), fps=8)

    enhance()
    return enhance


@case("Clip Audio")
def previews():
    clip = fw.load_video("clip.mp4", num_frames=2)
    KEPT.extend(
        [clip.contact_sheet(), clip._repr_jpeg_(), clip.to_pil(), clip.to_vllm(), clip.to_transformers()]
    )
    KEPT.append(fw.load_audio("clip.mp4")._repr_html_())


@case(each=("whole", "cut", "silent"))
def downloading(fault):
    with FileServer() as server:
        faults = [] if fault == "whole" else [fault] * 9
        url = server.serve("/clip", Path("reordered.avi").read_bytes(), faults=faults)
        limits = fw.Limits(deadline_seconds=0.2 if faults else None)
        with failing(fw.FramewireError) if faults else nullcontext():
            fw.load_video(url, limits=limits)


@case(unfinished=True)
def an_iterator_of_a_url_is_left_in_a_cycle():
    next(batches := fw.iter_video(FileServer().serve("/clip", Path("clip.mp4").read_bytes()), batch_size=2))
    abandon(batches)


@case("Cache", unfinished=True)
def caching():
    KEPT.append(cache := fw.Cache(folder=f"cache-{os.getpid()}"))
    for _ in range(2):
        fw.load_video("reordered.avi", cache=cache)


@case("Loader")
def a_loader_is_closed():
    with fw.Loader(1, access=fw.Access.trusted()) as loader:
        KEPT.extend([loader, loader.load_video("clip.mp4"), asyncio.run(loader.aload_audio("clip.mp4"))])
        with failing(fw.InvalidMedia):
            loader.probe(b"nothing")
        next(batches := loader.iter_video("clip.mp4", batch_size=2))
        abandon(batches)


# It keeps a Loader for the process.
@case("FrameSampler", unfinished=True)
def sampling_rows():
    assert fw.FrameSampler(num_frames=2)({"path": "clip.mp4"})["error"] == ""


@case("run_batch")
def batches():
    assert fw.run_batch(["clip.mp4"], f"batch-{os.getpid()}", workers=1, num_frames=2).written == 1


@case("ask grade parse_rubric EndpointHandler")
def asking():
    backend = ScriptedBackend()
    KEPT.append(fw.ask("clip.mp4", "What?", backend=backend).read())
    KEPT.append(fw.grade("clip.mp4", fw.parse_rubric("1. Open it"), backend=backend))
    video = fw.to_data_url(Path("clip.mp4").read_bytes())
    KEPT.append(fw.EndpointHandler(backend=backend, reader=fw).handle({"inputs": video, "prompt": "What?"}))


@case("open_backend Client")
def asking_a_server():
    with upstream() as server:
        KEPT.append(backend := fw.open_backend(upstream=server.url, transport="video"))
        assert fw.ask("clip.mp4", "What?", backend=backend).read() == "Fine."
        server.replies[:] = [(400, {}, "{}")]
        with fw.Client(server.url) as client, failing(fw.FramewireError):
            client.probe(f"{server.url}/clip.mp4")


class Collecting:
    def __getitem__(self, index):
        KEPT.clear()
        gc.collect()
        return fw.load_video("clip.mp4", indices=[index]).indices[0]


# torch keeps one pool of threads for the whole process.
@case("process_vision_info process_mm_info apply_chat_template", needs="transformers", unfinished=True)
def with_torch():
    from torch.utils.data import DataLoader

    from framewire.integrations.qwen import process_mm_info, process_vision_info
    from framewire.integrations.transformers import apply_chat_template
    from tests.presets.processors import processor

    def chat(*names):
        messages = [{"role": "user", "content": [{"type": "video", "path": name} for name in names]}]
        return apply_chat_template(processor("qwen3-vl"), messages, dtype="bfloat16")

    fw.load_audio("clip.mp4", sample_rate=8000)
    fw.encode_video(FRAMES, fps=8, format="gif")
    a_read_is_stopped("clip.mp4")
    loader = DataLoader(
        Collecting(), sampler=[3], num_workers=1, timeout=PATIENCE, multiprocessing_context="fork"
    )
    assert list(loader) == [3]
    part = {"video": "clip.mp4", "nframes": 2}
    KEPT.append(process_vision_info([{"role": "user", "content": [part]}], access=fw.Access.trusted()))
    KEPT.append(
        process_mm_info(
            [{"role": "user", "content": [{"type": "video", **part}]}], True, access=fw.Access.trusted()
        )
    )
    KEPT.append(chat("clip.mp4", "vp9.webm"))
    with failing(fw.SourceUnavailable):
        chat("interlaced.mkv", "missing.mp4")
    return partial(chat, "clip.mp4", "av1.mp4")


@case("Engine Job Stream")
def generating():
    def breaks_off(task):
        yield numbered(0, 3)
        fail()

    with generate.Engine(Scripted()) as engine:
        KEPT.extend([engine.generate("a", output="out.mp4"), engine.submit("a", output="out.gif").result()])
        KEPT.extend(engine.stream("a"))
    with generate.Engine(Scripted(breaks_off)) as engine, failing(fw.GenerationFailed):
        engine.generate("a", output="out.mp4")


# As diffusers' LTX-2 does with a reference image.
@case(unfinished=True)
def a_model_has_used_pyav():
    def script(task):
        av.VideoFrame(64, 64, "rgb24").reformat(format="yuv420p")
        return numbered(0, 6)

    KEPT.append(engine := generate.Engine(Scripted(script)))
    engine.generate("a")


def threads():
    return {task.name for task in Path("/proc/self/task").glob("*")}


def exit_code(child, ended):
    """`ended` is a pipe that only the child holds open."""
    if not select.select([ended], [], [], PATIENCE / 2)[0]:
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def outcome(case):
    before = threads()
    again = case.run()
    # The kernel may list a thread for a moment after it was joined.
    patience = time.monotonic() + 2
    while (left := not case.unfinished and threads() - before) and time.monotonic() < patience:
        time.sleep(0.005)
    ended, alive = os.pipe()
    if not (child := os.fork()):
        KEPT.clear()
        gc.collect()
        if again:
            again()
        clip = fw.load_video("clip.mp4", indices=[3], width=32)
        # The interpreter's own ending is slow, but frees whatever is left.
        (sys.exit if case.unfinished else os._exit)(int(clip.indices[0]) - 3)
    os.close(alive)
    return {"threads left": len(left or ()), "child's exit code": exit_code(child, ended)}


def serve():
    """Answer each name on standard input, from a fork of this process, which has only made the imports."""
    for name in ("load_video", "save_video", "StreamEncoder", "Loader", "grade"):
        getattr(fw, name)
    gc.collect()
    gc.freeze()
    gc.disable()
    while name := sys.stdin.readline().strip():
        if parent := os.fork():
            os.waitpid(parent, 0)
            print(flush=True)
            continue
        try:
            answer = outcome(CASES[name])
        except Exception:
            answer = traceback.format_exc()
        print(json.dumps(answer), end="", flush=True)
        os._exit(0)


if __name__ == "__main__":
    serve()
