"""The reading calls through a Loader and over HTTP, checked by the numbers painted into the frames."""

import asyncio
import io
import sys
import time
import wave
from contextlib import ExitStack, closing
from types import MappingProxyType

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support.clips import numbered_clip, paint, painted_numbers
from tests.support.http import FileServer
from tests.support.needs import case
from tests.workers.watching import allow_a_slow_stop, eventually

LAYOUTS = {"index at the end": {}, "index first": {"movflags": "faststart"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("clips")


@pytest.fixture(scope="module")
def video(folder):
    return numbered_clip(folder / "a.mp4", 120, size=(192, 128), options={"g": "20"})


@pytest.fixture(scope="module")
def loader(folder, video):
    access = fw.Access.untrusted(allow_hosts=["127.0.0.1"], allow_folders=[folder])
    with (
        pytest.MonkeyPatch.context() as patch,
        fw.Loader(2, access=access, limits=fw.Limits(deadline_seconds=60)) as running,
    ):
        allow_a_slow_stop(patch)
        # Each worker imports what it needs now, and not within some test's short deadline.
        with FileServer() as server, ExitStack() as both_busy:
            for _ in range(2):
                batches = running.iter_video(server.serve("/warm", video.read_bytes()), batch_size=1)
                next(both_busy.enter_context(closing(batches)))
        eventually(lambda: running.stats().busy == 0)
        yield running


@pytest.fixture
def server():
    with FileServer() as running:
        yield running


@pytest.fixture(params=["sync", "async"])
def call(request, loader):
    def call(name, *args, **options):
        if request.param == "sync":
            return getattr(loader, name)(*args, **options)
        return asyncio.run(getattr(loader, "a" + name)(*args, **options))

    return call


def test_video_matches_the_plain_call(call, video):
    options = {"indices": [119, 0, 41, 41, 77, 3], "height": 120}
    clip, plain = call("load_video", video, **options), fw.load_video(video, **options)
    assert painted_numbers(clip.frames) == options["indices"]
    np.testing.assert_array_equal(clip.frames, plain.frames, strict=True)
    np.testing.assert_array_equal(clip.timestamps, plain.timestamps)
    assert clip.frames.flags.c_contiguous
    assert clip.frames.flags.writeable
    assert call("plan", video, **options).indices.tolist() == options["indices"]
    assert call("probe", video) == clip.info == plain.info
    assert painted_numbers(call("load", video.read_bytes(), last=5).frames) == [115, 116, 117, 118, 119]


def test_images_frames_and_sound(call):
    picture, png, wav = Image.fromarray(paint(9, (480, 320))), io.BytesIO(), io.BytesIO()
    picture.save(png, "PNG")
    assert call("load_image", png).tobytes() == call("load", png).tobytes() == picture.tobytes()
    assert painted_numbers(call("load_video", [picture, paint(5, (480, 320))], width=96).frames) == [9, 5]
    samples = np.arange(100_000).astype("<i2")
    with wave.open(wav, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(samples.tobytes())
    np.testing.assert_array_equal(call("load_audio", wav).samples, [samples / 32768])


def test_a_list_of_pictures_of_every_kind(call, folder, tmp_path):
    files = [fw.encode_image(paint(number)) for number in range(4)]
    (folder / "0.png").write_bytes(files[0])
    pictures = (folder / "0.png", files[1], memoryview(files[2]), io.BytesIO(files[3]))
    assert painted_numbers(call("load_video", pictures).frames) == [0, 1, 2, 3]
    (tmp_path / "0.png").write_bytes(files[0])
    with pytest.raises(fw.AccessDenied):
        call("load_video", [files[1], tmp_path / "0.png"])


@pytest.mark.parametrize("name", ["pq.avif", "no-end-marker.jpg"])
def test_an_opened_image_is_read_as_its_file_is(loader, name):
    with Image.open(case(name)) as image:
        assert loader.load_image(image).tobytes() == fw.load_image(case(name)).tobytes()


def test_out_and_progress(call, video):
    out, counts = np.zeros((6, 128, 192, 3), np.uint8), []
    clip = call("load_video", video, first=4, out=out, progress=lambda *pair: counts.append(pair))
    assert painted_numbers(out[:4]) == [0, 1, 2, 3]
    assert np.shares_memory(clip.frames, out)
    assert counts[-1] == (4, 4)


def test_errors_keep_their_types(call, video):
    for error, source, options in [
        (fw.AccessDenied, __file__, {}),
        (fw.InvalidMedia, b"not a video", {}),
        (fw.InvalidRequest, video, {"max_frame": 3}),
        (fw.InvalidRequest, 7, {}),
        (fw.SourceUnavailable, video.with_name("absent.mp4"), {}),
        (fw.LimitExceeded, video, {"limits": fw.Limits(max_output_frames=2)}),
    ]:
        with pytest.raises(error):
            call("load_video", source, **options)


def test_iterating_gives_every_frame(loader, video):
    async def gather():
        return [batch async for batch in loader.aiter_video(video, batch_size=7)]

    for batches in (list(loader.iter_video(video, batch_size=7)), asyncio.run(gather())):
        assert [number for batch in batches for number in painted_numbers(batch.frames)] == list(range(120))
    with pytest.raises(fw.InvalidMedia):
        next(loader.iter_video(b"not a video"))


@pytest.mark.slow
def test_a_slow_consumer_holds_the_worker_back_and_is_not_timed(loader, video):
    counts, limits = [0], fw.Limits(deadline_seconds=3)
    batches = loader.iter_video(
        video, batch_size=5, limits=limits, progress=lambda done, _: counts.append(done)
    )
    with closing(batches):
        next(batches)
        time.sleep(3.2)
        assert max(counts) <= 4 * 5
        assert [next(batches).indices[0] for _ in range(6)] == [5, 10, 15, 20, 25, 30]
    eventually(lambda: loader.stats().busy == 0)
    assert max(counts) < 120


def test_an_iterator_reports_a_worker_that_dies(video):
    with fw.Loader(1, access=fw.Access.trusted()) as loader:
        batches = loader.iter_video(video, batch_size=2)
        next(batches)
        loader._pool._supervisors[0].process._process.kill()
        with pytest.raises(fw.WorkerCrashed):
            list(batches)


def test_a_dripping_download_ends_at_the_deadline_and_spares_its_worker(loader, server, video):
    url, restarts = server.serve("/a", video.read_bytes(), faults=["drip"]), loader.stats().restarts
    with pytest.raises(fw.DeadlineExceeded):
        loader.load_video(url, limits=fw.Limits(deadline_seconds=1.5))
    eventually(lambda: loader.stats().busy == 0)
    assert loader.stats().restarts == restarts


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_remote_mp4_is_fetched_in_part(server, tmp_path, layout):
    lossless = {"g": "10", "qp": "0", "preset": "ultrafast"}
    path = numbered_clip(tmp_path / "a.mp4", 300, size=(288, 192), options=lossless, mux=LAYOUTS[layout])
    url = server.serve("/a", path.read_bytes())
    clip = fw.load_video(url, indices=[102, 251])
    assert painted_numbers(clip.frames) == [102, 251]
    np.testing.assert_array_equal(clip.frames, fw.load_video(path, indices=[102, 251]).frames)
    assert clip.report.bytes_read == server.bytes_sent < path.stat().st_size / 5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_second_question_fetches_nothing_twice(loader, server, tmp_path, name):
    path = numbered_clip(tmp_path / name, 120, size=(192, 128), options={"g": "20", "qp": "0"})
    url, hits = server.serve("/a", path.read_bytes()), loader.stats().cache_hits
    assert painted_numbers(loader.load_video(url, indices=[30, 100]).frames) == [30, 100]
    assert painted_numbers(loader.load_video(url, fps=1).frames) == [0, 30, 60, 90]
    assert server.bytes_sent <= path.stat().st_size
    assert loader.stats().cache_hits > hits


@pytest.mark.slow
def test_a_file_is_scanned_once_whichever_worker_is_asked(loader, folder):
    path = numbered_clip(
        folder / "long.mkv", 900, size=(192, 128), options={"g": "20", "qp": "0", "preset": "ultrafast"}
    )
    first, *later = (loader.load_video(path, indices=[number]) for number in (500, 700, 300))
    assert painted_numbers([clip.frames[0] for clip in later]) == [700, 300]
    assert all(clip.report.bytes_read < first.report.bytes_read / 2 for clip in later)


def test_a_download_that_fails_midway_is_not_taken_for_damage(server, tmp_path):
    path = numbered_clip(tmp_path / "a.mkv", 120, size=(192, 128), options={"qp": "0"})
    with pytest.raises(fw.SourceUnavailable, match="403"):
        fw.load_video(server.serve("/a", path.read_bytes(), faults=[None, *[403] * 20]))


def test_an_exit_from_progress_reaches_the_caller_and_costs_no_worker(loader, video):
    for _ in range(3):
        with pytest.raises(SystemExit):
            loader.load_video(video, num_frames=2, progress=lambda *_: sys.exit())
    assert len(loader.load_video(video, num_frames=2)) == 2


def test_headers_may_be_any_mapping(loader, server, video):
    loader.probe(server.serve("/a.mp4", video.read_bytes()), headers=MappingProxyType({"X-Key": "1"}))
    assert server.seen[0].headers["x-key"] == "1"


def test_uint16_comes_back_whole_from_bytes_in_an_array(loader, video):
    data, options = np.fromfile(video, np.uint8), {"stride": 50, "first": 4, "pad": True, "dtype": "uint16"}
    expected, out = fw.load_video(video, **options).frames, np.zeros((4, 128, 192, 3), np.uint16)
    assert np.array_equal(loader.load_video(data, **options).frames, expected)
    assert np.array_equal(next(loader.iter_video(data, **options)).frames, expected)
    loader.load_video(video, out=out, **options)
    assert np.array_equal(out, expected)
    with pytest.raises(fw.InvalidRequest, match="uint16"):
        loader.load_video(video, out=out.astype(np.uint8), **options)
