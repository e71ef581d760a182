"""A video that is given as a list of pictures."""

import base64
import io
import os
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support.clips import numbered_clip, paint, painted_numbers
from tests.support.http import FileServer
from tests.support.pictures import saved

JPEGS = [saved(paint(number), "JPEG", quality=95) for number in range(6)]
FRAME_LIST = "data:video/jpeg;base64," + ",".join(base64.b64encode(data).decode() for data in JPEGS)


@pytest.fixture
def paths(tmp_path):
    for number, data in enumerate(JPEGS):
        (tmp_path / f"{number}.jpg").write_bytes(data)
    return sorted(tmp_path.glob("*.jpg"))


def test_every_kind_of_source_may_be_a_frame(paths):
    text = "data:image/jpeg;base64," + base64.b64encode(JPEGS[3]).decode()
    frames = [paths[0], str(paths[1]), JPEGS[2], text, io.BytesIO(JPEGS[4]), Image.open(io.BytesIO(JPEGS[5]))]
    clip = fw.load(frames)
    assert np.array_equal(clip.frames, [Image.open(io.BytesIO(data)) for data in JPEGS])
    assert (clip.timestamps.tolist(), clip.info.fps) == ([0, 1, 2, 3, 4, 5], 1)
    assert clip.report.repairs


def test_only_the_first_and_the_wanted_are_opened(paths):
    paths[2].unlink()
    assert painted_numbers(fw.load_video(paths, indices=[4, 1]).frames) == [4, 1]
    assert fw.plan(paths, indices=[4, 1]).frames_to_decode == 2
    with pytest.raises(FileNotFoundError, match=r"2\.jpg"):
        fw.load_video(paths)


def test_batches_count_the_bytes(paths):
    batches = list(fw.iter_video(paths, batch_size=4))
    assert [painted_numbers(batch.frames) for batch in batches] == [[0, 1, 2, 3], [4, 5]]
    assert batches[-1].report.bytes_read >= sum(map(len, JPEGS))


def test_each_is_held_to_the_limits():
    large = saved(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8), "PNG")
    for limits in (fw.Limits(max_source_bytes=50_000), fw.Limits(max_frame_pixels=30_000)):
        with pytest.raises(fw.LimitExceeded):
            fw.load_video([JPEGS[0], large], limits=limits)
    for limits in (fw.Limits(max_source_bytes=len(JPEGS[0]) * 2), fw.Limits(max_output_frames=3)):
        with pytest.raises(fw.LimitExceeded):
            fw.load_video(FRAME_LIST, limits=limits)


def test_what_is_no_picture_is_named(tmp_path):
    with pytest.raises(fw.InvalidMedia, match=r"Frame 1 .* no image in .*a\.mp4"):
        fw.load_video([JPEGS[0], numbered_clip(tmp_path / "a.mp4", 2)])
    with pytest.raises(fw.InvalidMedia, match=r"Frame 6 .* base64"):
        fw.load_video(FRAME_LIST + ",!")
    with pytest.raises(fw.InvalidRequest, match="load_video"):
        fw.load_image(FRAME_LIST)


def test_vllms_frame_list():
    clip = fw.load(FRAME_LIST)
    assert np.array_equal(clip.frames, fw.load_video(JPEGS).frames)
    assert (fw.probe(FRAME_LIST).num_frames, clip.info.fps) == (6, 1)
    assert painted_numbers(fw.load_video(",".join(FRAME_LIST.split(",")[:2])).frames) == [0]


def test_a_loader_applies_its_access_to_each(paths, tmp_path):
    with fw.Loader(1) as loader:
        assert painted_numbers(loader.load_video(FRAME_LIST).frames) == list(range(6))
        with pytest.raises(fw.AccessDenied):
            loader.load_video([JPEGS[0], paths[1]])
        access = fw.Access(allow_folders=[tmp_path])
        assert painted_numbers(loader.load_video(paths, num_frames=2, access=access).frames) == [0, 5]


def test_urls_are_fetched_once_and_only_where_allowed():
    with FileServer() as server:
        urls = [server.serve(f"/{number}.jpg", data) for number, data in enumerate(JPEGS)]
        with pytest.raises(fw.AccessDenied):
            fw.load_video([JPEGS[0], urls[1]], access=fw.Access.untrusted())
        assert server.seen == []
        clip = fw.load_video(urls, indices=[0, 3])
        assert painted_numbers(clip.frames) == [0, 3]
        assert clip.report.bytes_read == len(JPEGS[0]) + len(JPEGS[3])


def test_the_limit_on_bytes_is_for_all_that_are_read(paths):
    limits = fw.Limits(max_source_bytes=sum(map(len, JPEGS[:3])))
    assert len(fw.load_video(paths[:3], select="changes", limits=limits))
    assert len(fw.load_video(paths, first=3, limits=limits)) == 3
    with pytest.raises(fw.LimitExceeded, match="max_source_bytes"):
        fw.load_video(paths, limits=limits)


def test_pipes_may_be_read_twice():
    with ExitStack() as stack:
        pipes = []
        for data in JPEGS:
            reading, writing = os.pipe()
            os.write(writing, data)
            os.close(writing)
            pipes.append(stack.enter_context(os.fdopen(reading, "rb")))
        clip = fw.load_video(pipes, select="changes")
    assert len(clip) > 1
    assert painted_numbers(clip.frames) == clip.indices.tolist()


def test_headers_go_only_to_the_first_urls_origin():
    with FileServer() as first, FileServer() as other:
        urls = [it.serve(f"/{number}", JPEGS[number]) for number, it in enumerate((first, other, first))]
        for indices in ([2], [1, 2, 3]):
            fw.load_video([JPEGS[0], *urls], indices=indices, headers={"Authorization": "secret"})
        sent = [{"secret" in seen.headers.values() for seen in it.seen} for it in (first, other)]
    assert sent == [{True}, {False}]
