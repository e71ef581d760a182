"""The readers that a `Cache` keeps for plain calls."""

import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import framewire as fw
from framewire.sources.cache.cache import store_of
from tests.support.clips import numbered_clip, painted_numbers, plain_decode, remux


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    options = {"x264-params": "keyint=50:scenecut=0"}
    return numbered_clip(tmp_path_factory.mktemp("cached") / "a.mp4", 150, options=options)


def was_opened(result):
    return "index" in result.report.stage_seconds


def test_later_calls_go_on_with_the_same_reader(path):
    cache, pixels = fw.Cache(), plain_decode(path)[0]
    fw.probe(path, cache=cache)
    clips = [fw.load_video(path, indices=[index], cache=cache, threads=1) for index in range(60, 100)]
    assert np.array_equal([clip.frames[0] for clip in clips], pixels[60:100])
    assert not any(map(was_opened, [*clips, fw.plan(path, cache=cache), fw.load(str(path), cache=cache)]))
    assert sum(clip.report.frames_decoded for clip in clips) < 75
    assert 0 < sum(clip.report.bytes_read for clip in clips) < path.stat().st_size
    assert was_opened(fw.load_video(path, cache=cache, strict=True))


def test_each_call_is_judged_by_its_own_access_and_limits(path):
    cache = fw.Cache()
    for refusal, keywords in [
        (fw.AccessDenied, {"access": fw.Access()}),
        (fw.LimitExceeded, {"limits": fw.Limits(max_source_bytes=100)}),
        (fw.LimitExceeded, {"limits": fw.Limits(max_frame_pixels=100), "width": 4}),
        (fw.LimitExceeded, {"limits": fw.Limits(max_output_frames=1)}),
    ]:
        assert len(fw.load_video(path, num_frames=2, cache=cache)) == 2
        with pytest.raises(refusal):
            fw.load_video(path, num_frames=2, cache=cache, **keywords)


def test_a_replaced_or_deleted_file_is_not_served(path, tmp_path):
    cache, copy = fw.Cache(), shutil.copy(path, tmp_path / "a.mp4")
    assert painted_numbers(fw.load_video(copy, last=1, cache=cache).frames) == [149]
    numbered_clip(copy, 10)
    assert painted_numbers(fw.load_video(copy, last=1, cache=cache).frames) == [9]
    copy.unlink()
    with pytest.raises(FileNotFoundError):
        fw.load_video(copy, cache=cache)


def test_a_reader_that_listed_only_the_start_serves_only_that(path, tmp_path):
    cache, scanned = fw.Cache(), remux(path, tmp_path / "a.mkv")
    reads = [
        fw.load_video(scanned, cache=cache, **keywords)
        for keywords in ({"first": 9}, {"first": 2}, {"first": 2, "start": 3}, {"last": 1}, {"first": 1})
    ]
    assert [painted_numbers(clip.frames)[-1] for clip in reads] == [8, 1, 91, 149, 0]
    assert list(map(was_opened, reads)) == [True, False, True, True, False]


def test_damage_that_one_call_met_does_not_change_the_next(path, tmp_path):
    def spoil(packets):
        packets[50].update(bytes(packets[50])[:8] + b"\xff" * (packets[50].size - 8))
        return packets

    cache, damaged = fw.Cache(), remux(path, tmp_path / "a.mp4", spoil)
    assert fw.load_video(damaged, cache=cache).report.damage
    assert not fw.load_video(damaged, indices=[3], cache=cache).report.damage


def test_many_files_stay_within_the_bounds(path, tmp_path):
    paths = [shutil.copy(path, tmp_path / f"{number}.mp4") for number in range(36)]
    for max_bytes, fit in ((8 << 20, True), (100 << 10, False), (0, False)):
        cache, files_before = fw.Cache(max_bytes), psutil.Process().num_fds()
        for _ in range(2):
            clips = [fw.load_video(it, indices=[n % 3], cache=cache, threads=1) for n, it in enumerate(paths)]
            assert painted_numbers([clip.frames[0] for clip in clips]) == [0, 1, 2] * 12
            assert store_of(cache).counts()[2] <= max_bytes
        assert {was_opened(clip) for clip in clips} == {not fit}
        assert psutil.Process().num_fds() <= files_before


def test_decoders_stay_only_with_files_that_calls_come_back_to(path, tmp_path):
    paths = [shutil.copy(path, tmp_path / f"{number}.mp4") for number in range(8)]
    cache = fw.Cache()

    def read(path, index):
        fw.probe(path, cache=cache)
        return fw.load_video(path, indices=[index], cache=cache, threads=1)

    read(paths[0], 0)
    for_one = store_of(cache).counts()[2]
    for other in paths[1:]:
        read(other, 0)
    assert store_of(cache).counts()[2] < 2 * for_one
    cameras = [read(camera, index) for index in range(60, 90) for camera in paths[:3]]
    assert sum(clip.report.frames_decoded for clip in cameras) < 2 * len(cameras)


def test_threads_may_read_one_file_through_one_cache(path):
    cache = fw.Cache()
    with ThreadPoolExecutor(4) as pool:
        clips = pool.map(lambda index: fw.load_video(path, indices=[index], cache=cache), range(40))
        assert painted_numbers([clip.frames[0] for clip in clips]) == list(range(40))


def read_in_child(path, cache):
    clip = fw.load_video(path, indices=[70], cache=cache, threads=2)
    assert painted_numbers(clip.frames) == [70] and not was_opened(clip)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_keeps_the_index(path):
    cache = fw.Cache()
    fw.load_video(path, indices=range(60, 70), cache=cache, threads=2)
    child = multiprocessing.get_context("fork").Process(target=read_in_child, args=(path, cache), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_loaders_worker_keeps_its_readers(path):
    with fw.Loader(1, access=fw.Access(allow_folders=[path.parent])) as loader:
        clips = [loader.load_video(path, indices=[index]) for index in (70, 71, 3)]
        assert painted_numbers([clip.frames[0] for clip in clips]) == [70, 71, 3]
        assert list(map(was_opened, clips)) == [True, False, False]
        assert loader.stats().cache_hits == 2
        assert was_opened(loader.load_video(path, indices=[4], cache=None))
