"""A video that stays open. Seeded sequences of reads are in codec/test_properties.py and test_joins.py."""

import copy
import gc
import io
import itertools
import logging
import multiprocessing
import os
import pickle
import random
import shutil
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import psutil
import pytest

import framewire as fw
from tests.support.clips import numbered_clip, paint, painted_numbers, plain_decode, remux
from tests.support.http import FileServer
from tests.support.needs import media
from tests.support.sequences import check_any_sequence, random_keys

GOP_40 = {"x264-params": "keyint=40:scenecut=0:b-adapt=0"}
ENCODINGS = {
    "h264.mp4": ("libx264", GOP_40),
    "open.mkv": ("libx264", {"x264-params": "keyint=40:scenecut=0:open-gop=1"}),
    "plain.ts": ("libx264", {"g": "40", "bf": "0"}),
    "hevc.mp4": ("libx265", {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:keyint=40"}),
    "av1.mp4": ("libsvtav1", {"g": "40"}),
    "fallback.avi": ("libx264", GOP_40),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    return {
        name: numbered_clip(folder / name, 120, codec=codec, options=options)
        for name, (codec, options) in ENCODINGS.items()
    }


@pytest.fixture(scope="module")
def path(files):
    return files["h264.mp4"]


@pytest.fixture(scope="module")
def pixels(path):
    return plain_decode(path)[0]


@pytest.fixture(scope="module")
def shorter(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("shorter") / "a.mp4", 20, size=(128, 64))


def test_it_is_a_sequence_of_frames(path, pixels):
    with fw.open_video(path) as video:
        assert repr(video) == "<VideoReader of 120 frames, 96x64, h264>"
        assert (len(video), video.info) == (120, fw.probe(path))
        assert video.timestamps == pytest.approx(np.arange(120) / 30)
        assert video.keyframes.tolist() == [0, 40, 80]
        keys = 7, -1, np.int32(3), slice(10, 74, 4), slice(None, None, -50), slice(5, 5), [3, -1, 3], range(3)
        for key in keys:
            frames = video[key]
            assert np.array_equal(frames, pixels[key]), key
            assert frames.dtype == np.uint8 and frames.flags.c_contiguous and frames.flags.writeable
        assert np.array_equal(video[np.linspace(0, 10, 3)], pixels[[0, 5, 10]])
        assert np.array_equal(video[7.0], pixels[7])
        assert np.array_equal(video[2.0 : np.float32(9) : 3], pixels[2:9:3])
        assert np.array_equal(list(video), pixels)
        with pytest.raises(ValueError, match="read-only"):
            video.timestamps[0] = 1
    with pytest.raises(fw.InvalidRequest, match="closed"):
        video[0]


def test_a_frame_is_the_callers_own(path, pixels):
    video = fw.open_video(path)
    first = video[5]
    video[5][:] = 0
    assert np.array_equal(video[5], pixels[5])
    video[6]
    video.close()
    assert np.array_equal(first, pixels[5])


def test_a_bad_index_is_refused_and_harms_nothing(path, pixels):
    video = fw.open_video(path)
    for key in (120, -121, [0, 120]):
        with pytest.raises(IndexError, match="frames are 0 to 119") as caught:
            video[key]
        assert isinstance(caught.value, fw.InvalidRequest)
    for key in (1.5, "1", None, True, (1, 2), [[1]], [True], np.nan, np.inf, slice(0.5, 2), slice(0, 4, 0)):
        with pytest.raises(fw.InvalidRequest, match="whole number"):
            video[key]
    with pytest.raises(fw.InvalidRequest, match="A VideoReader is no source"):
        fw.load_video(video)
    assert np.array_equal(video[119], pixels[119])


def test_its_keywords_are_defaults(path):
    video = fw.open_video(path, num_frames=4, spacing="time", width=48)
    for given, whole in [
        ({}, {"num_frames": 4, "spacing": "time", "width": 48}),
        ({"timestamps": [1.5, 1.6]}, {"timestamps": [1.5, 1.6], "width": 48}),
        ({"first": 3, "stride": 2, "width": None}, {"first": 3, "stride": 2}),
        ({"last": 1, "short_side": 16, "dtype": "uint16"}, {"last": 1, "short_side": 16, "dtype": "uint16"}),
        ({"strict": True, "threads": 1}, {"num_frames": 4, "spacing": "time", "width": 48}),
    ]:
        ours, theirs = video.read(**given), fw.load_video(path, **whole)
        assert np.array_equal(ours.frames, theirs.frames), given
        assert ours.timestamps.tolist() == theirs.timestamps.tolist()
    assert np.array_equal(video[9], fw.load_video(path, indices=[9], width=48).frames[0])
    with pytest.raises(fw.InvalidRequest, match="Did you mean width"):
        video.read(widht=3)
    with pytest.raises(fw.AccessDenied):
        video.read(access=fw.Access())
    with pytest.raises(fw.LimitExceeded):
        video.read(limits=fw.Limits(max_frame_pixels=100))
    assert len(video.read()) == 4


def test_a_read_may_name_another_stream():
    path = media("pixel-motion-photo-2-hevc-tracks.mp4")
    with fw.open_video(path, first=1, width=32) as video:
        for stream in (*video.info.video_streams, None):
            expected = fw.load_video(path, first=1, width=32, stream=stream)
            assert np.array_equal(video.read(stream=stream).frames, expected.frames)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", ENCODINGS)
def test_reading_forward_decodes_each_frame_about_once(files, name, threads):
    video = fw.open_video(files[name], threads=threads)
    decoded, numbers = 0, []
    assert len(video) == 120
    for index in range(120):
        numbers += painted_numbers([video[index]])
        decoded += video.report.frames_decoded
    assert numbers == list(range(120))
    # With threads, a decoder that has them takes over once.
    assert decoded <= (122 if threads == 1 else 150)
    decoded = sum(video.read(indices=range(at, at + 8)).report.frames_decoded for at in range(0, 120, 8))
    assert decoded <= (125 if threads == 1 else 170)


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mp4", "av1.mp4"])
def test_a_jump_decodes_no_more_than_a_single_call(files, name):
    video = fw.open_video(files[name], threads=1)
    for index in (0, 110, 70, 30, 100, 45):
        alone = fw.load_video(files[name], indices=[index], threads=1).report.frames_decoded
        report = video.read(indices=[index]).report
        assert report.frames_decoded == alone <= index % 40 + 9
        assert "index" not in report.stage_seconds


def test_any_source_can_be_opened_and_pickled(files, tmp_path, monkeypatch):
    path = files["open.mkv"]
    data, pixels = path.read_bytes(), plain_decode(path)[0]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a", data)
    read_end, write_end = os.pipe()
    threading.Thread(target=lambda: (os.write(write_end, data), os.close(write_end))).start()
    monkeypatch.chdir(path.parent)
    with FileServer() as server, zipfile.ZipFile(tmp_path / "a.zip") as archive:
        with path.open("rb") as file, os.fdopen(read_end, "rb") as pipe:
            sources = path.name, data, fw.to_data_url(data), io.BytesIO(data), archive.open("a"), file, pipe
            videos = [
                fw.open_video(it, progress=lambda *_: None) for it in (*sources, server.serve("/a", data))
            ]
        videos += [fw.open_video(pixels), fw.open_video(list(pixels))]
        monkeypatch.chdir(tmp_path)
        for video in videos:
            for each in (video, pickle.loads(pickle.dumps(video)), copy.copy(video)):
                assert np.array_equal(each[[90, 3]], pixels[[90, 3]])
                each.read(first=1)
            video.close()


def test_a_copy_does_not_scan_or_decode_everything_again(files):
    video = fw.open_video(files["fallback.avi"], threads=1)
    assert len(video) == 120
    other = pickle.loads(pickle.dumps(video))
    assert painted_numbers([other[2]]) == [2]
    assert other.report.frames_decoded == 3
    assert "decoded from the start" in other.report.fallback


def test_a_url_is_fetched_once_and_only_where_it_is_read():
    path = media("bigbuckbunny.mp4")
    with FileServer() as server, fw.open_video(server.serve("/a", path.read_bytes()), width=64) as video:
        frames = video[3:9]
        assert np.array_equal(frames, fw.load_video(path, indices=range(3, 9), width=64).frames)
        assert server.bytes_sent < path.stat().st_size / 2
        video[4]
        assert np.array_equal(video[3:9], frames)
        asked = [request.headers["range"] for request in server.seen]
        assert len(asked) == len(set(asked))


def test_a_url_that_fails_or_is_replaced_is_opened_again(shorter):
    data = media("bigbuckbunny.mp4").read_bytes()
    with FileServer() as server, fw.open_video(server.serve("/a", data), width=48) as video:
        server.resources["/a"].faults = [404] * 20
        with pytest.raises(fw.SourceUnavailable):
            video[100]
        server.resources["/a"].faults = []
        assert np.array_equal(video[3], fw.load_video(data, indices=[3], width=48).frames[0])
        server.serve("/a", shorter.read_bytes())
        clip = video.read(last=1)
        assert painted_numbers(clip.frames) == [19]
        assert "replaced" in clip.report.notes()[0]


@pytest.mark.parametrize("how", [os.replace, shutil.copyfile])
def test_a_replaced_file_is_noticed(path, shorter, tmp_path, how, caplog):
    video = fw.open_video(shutil.copy(path, tmp_path / "a.mp4"))
    video[10]
    how(shutil.copy(shorter, tmp_path / "b.mp4"), tmp_path / "a.mp4")
    assert (len(video), video.info.width) == (20, 128)
    assert np.array_equal(video[11], plain_decode(shorter)[0][11])
    assert "replaced" in caplog.text
    assert video.read(first=1).report.notes() == []
    (tmp_path / "a.mp4").write_bytes(b"")
    with pytest.raises(fw.InvalidMedia, match="empty"):
        video[0]
    shutil.copyfile(path, tmp_path / "a.mp4")
    assert len(video) == 120


def test_a_deleted_file_is_still_read(path, pixels, tmp_path):
    video = fw.open_video(shutil.copy(path, tmp_path / "a.mp4"))
    (tmp_path / "a.mp4").unlink()
    assert np.array_equal(video[50], pixels[50])
    assert np.array_equal(pickle.loads(pickle.dumps(video))[51], pixels[51])
    assert video.report.notes() == []


def test_threads_may_share_it(path, pixels):
    video = fw.open_video(path)

    def read(seed):
        keys = list(random_keys(random.Random(seed), 120, 6))
        return all(np.array_equal(video[key], pixels[key]) and len(video) == 120 for key in keys)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(read, range(8)))


def test_each_read_has_its_own_deadline_and_progress(path, pixels):
    video = fw.open_video(path, limits=fw.Limits(deadline_seconds=0.5), threads=1)
    seen = []
    video.read(first=2, progress=lambda done, total: seen.append((done, total, len(video))))
    assert seen == [(1, 2, 120), (2, 2, 120)]
    with pytest.raises(fw.DeadlineExceeded):
        video.read(first=50, progress=lambda *_: time.sleep(0.6))
    with pytest.raises(fw.InvalidRequest, match="not from a callback"):
        video.read(first=1, progress=lambda *_: video[0])
    assert np.array_equal(video[2:60], pixels[2:60])


def test_an_interrupt_at_any_call_leaves_it_usable(path, pixels):
    """Python raises KeyboardInterrupt as a function begins, and after one of C has returned."""
    video, hasty = fw.open_video(path, threads=1), fw.Limits(deadline_seconds=5)
    for chosen in itertools.count():
        points = itertools.count(-chosen)

        def interrupt(frame, event, _, points=points):
            is_ours = frame.f_code.co_filename.endswith(("handle.py", "context.py"))
            if is_ours and event in ("call", "c_return") and next(points) == 0:
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            video[1]
        except KeyboardInterrupt:
            pass
        else:
            break
        finally:
            sys.setprofile(None)
        with ThreadPoolExecutor(1) as pool:
            clip = pool.submit(video.read, indices=[2], limits=hasty).result()
        assert np.array_equal(clip.frames, pixels[2:3])
    assert chosen > 5


def read_in_child(videos):
    # A failure becomes the exit code.
    for video in videos:
        assert painted_numbers([video[index] for index in (61, 62, 5)]) == [61, 62, 5]
        video.close()
    gc.collect()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_it_survives_a_fork_even_in_the_middle_of_a_read(files, path):
    started, forked = threading.Event(), threading.Event()
    with FileServer() as server, path.open("rb") as file:
        sources = *files.values(), file, io.BytesIO(path.read_bytes()), server.serve("/a", path.read_bytes())
        videos = [fw.open_video(source, threads=2) for source in (*sources, path)]
        for video in videos:
            video[40:50], video[50:61]
        progress = lambda *_: (started.set(), forked.wait(60))  # noqa: E731
        busy = threading.Thread(target=videos[-1].read, kwargs={"first": 30, "progress": progress})
        busy.start()
        started.wait(60)
        child = multiprocessing.get_context("fork").Process(target=read_in_child, args=(videos,), daemon=True)
        child.start()
        forked.set()
        busy.join()
        read_in_child(videos)
        child.join(60)
    assert child.exitcode == 0


def test_a_reader_that_is_dropped_leaves_no_file_or_thread(files):
    process = psutil.Process()
    gc.collect()
    files_before, threads_before = process.num_fds(), {thread.id for thread in process.threads()}
    gc.disable()
    try:
        for path in files.values():
            video = fw.open_video(path, threads=2)
            video[40:50], video[50:60]
        del video
        assert process.num_fds() <= files_before
        # A thread that was joined may be listed a moment longer.
        time.sleep(0.05)
        assert {thread.id for thread in process.threads()} <= threads_before
    finally:
        gc.enable()


@pytest.fixture(scope="module")
def damaged(path, tmp_path_factory):
    """Frames from about 50 to 79 are lost."""

    def spoil(packets):
        packet = next(it for it in packets[50:] if it.pts == max(other.pts for other in packets[:54]))
        packet.update(bytes(packet)[:8] + b"\xff" * (packet.size - 8))
        return packets

    return remux(path, tmp_path_factory.mktemp("damaged") / "a.mp4", spoil)


@pytest.mark.parametrize("threads", [1, 2])
def test_damage_is_met_as_by_a_single_call_and_reported(damaged, pixels, threads, caplog):
    whole = fw.load_video(damaged, indices=range(120), threads=1)
    assert 40 < len(set(whole.indices)) < 100
    video = fw.open_video(damaged, threads=threads)
    with caplog.at_level(logging.WARNING, "framewire"):
        assert np.array_equal(list(video), pixels[whole.indices])
    assert len(caplog.records) == 1 and "damaged" in caplog.text
    video.report.damage.clear()
    assert video.read(first=1).report.damage == whole.report.damage


def test_strict_fails_each_time_and_only_at_the_damage(damaged, pixels):
    video = fw.open_video(damaged, strict=True)
    for _ in range(2):
        assert np.array_equal([video[index] for index in range(30, 48)], pixels[30:48])
        with pytest.raises(fw.InvalidMedia, match="Damage"):
            video[60]


def test_it_ends_where_a_misleading_index_turns_out_to_end(files, tmp_path):
    def end_without_frames(packets):
        header = packets[0].stream.codec_context.extradata[4:]
        for number in range(17, 20):
            old, packets[number] = packets[number], av.Packet(header)
            packets[number].pts, packets[number].dts, packets[number].time_base = (
                old.pts,
                old.dts,
                old.time_base,
            )
        return packets[:20]

    data = remux(files["av1.mp4"], tmp_path / "a.mp4", end_without_frames).read_bytes()
    whole = fw.load_video(data, stride=1)
    video = fw.open_video(data)
    assert len(video) > whole.info.num_frames
    with pytest.raises(IndexError):
        video[range(len(video))]
    assert len(list(video)) == len(video) == whole.info.num_frames
    assert np.array_equal(fw.open_video(data)[:], whole.frames)


def test_a_frame_that_is_cut_short_does_not_spoil_later_reads():
    video = fw.open_video(media("annex-b.mp4"), threads=1)
    first = video[0]
    video[-1]
    assert "cut short" in video.report.notes()[0]
    assert np.array_equal(video[0], first)


@pytest.mark.parametrize("b_frames", [0, 3])
def test_going_on_into_another_recording_keeps_each_ones_colours(tmp_path, b_frames):
    untagged, tagged = (
        numbered_clip(
            tmp_path / "a.ts", 22, options={"x264-params": f"bframes={b_frames}:{tags}"}
        ).read_bytes()
        for tags in ("ref=3", "colormatrix=bt709")
    )
    pieces = untagged, tagged, untagged
    expected = [fw.load_video(piece, stride=1, color_matrix="bt2020").frames for piece in pieces]
    video = fw.open_video(b"".join(pieces), color_matrix="bt2020", threads=1)
    assert np.array_equal(list(video), np.concatenate(expected))


@pytest.mark.parametrize(("codec", "suffix"), [("libx264", "mp4"), ("libx264", "mkv"), ("libsvtav1", "mp4")])
def test_random_frames_between_close_keyframes(tmp_path, codec, suffix):
    """As robots' datasets are stored and read. One keyframe is then damaged."""

    def spoil(packets):
        # Zeros, since a run of 0xff may be valid AV1.
        packets[20].update(bytes(packets[20])[:24] + bytes(packets[20].size - 24))
        return packets

    path = numbered_clip(tmp_path / f"a.{suffix}", 40, codec=codec, options={"g": "2", "bf": "0"})
    pixels, order = plain_decode(path)[0], random.Random(0).sample(range(40), 40)
    video = fw.open_video(path)
    assert np.array_equal([video[index] for index in order], pixels[order])
    damaged = remux(path, tmp_path / f"b.{suffix}", spoil)
    video, expected = fw.open_video(damaged), fw.load_video(damaged, indices=order)
    assert np.array_equal([video[index] for index in order], expected.frames)
    assert video.report.damage == expected.report.damage != []


@pytest.mark.parametrize("spoilt", [[7], [7, 8]])
def test_damage_without_b_frames_renumbers_nothing(tmp_path, spoilt):
    def spoil(packets):
        for number in spoilt:
            packets[number].update(b"\xff" * packets[number].size)
        return packets

    path = numbered_clip(tmp_path / "a.mp4", 16, options={"x264-params": "keyint=4:bframes=0:scenecut=0"})
    damaged, after = remux(path, tmp_path / "b.mp4", spoil), 4 + 4 * len(spoilt)
    expected = [*range(7), *[6] * (after - 7), *range(after, 16)]
    video, clip = fw.open_video(damaged), fw.load_video(damaged, indices=range(16))
    assert painted_numbers(list(video)) == painted_numbers(clip.frames) == expected
    assert video.report.fallback is clip.report.fallback is None


def test_times_that_hide_a_reordering_are_found_out_by_jumps(tmp_path):
    def in_stored_order(packets):
        for packet, pts in zip(packets, sorted(packet.pts for packet in packets), strict=True):
            packet.pts = packet.dts = pts
        return packets

    path = numbered_clip(tmp_path / "a.mp4", 40, options={"x264-params": "keyint=4:b-adapt=0:scenecut=0"})
    video = fw.open_video(remux(path, tmp_path / "b.mp4", in_stored_order), threads=1)
    order = [0, 32, 8, 21, 2, 14]
    assert painted_numbers([video[index] for index in order]) == order


def test_a_last_packet_that_holds_two_frames_is_found_out(tmp_path):
    def join_last_two(packets):
        *earlier, first, second = packets
        both = av.Packet(bytes(first) + bytes(second))
        both.pts, both.dts, both.time_base, both.is_keyframe = first.pts, first.dts, first.time_base, True
        return [*earlier, both]

    path = numbered_clip(tmp_path / "a.mp4", 4, codec="libsvtav1", options={"g": "2"})
    clip = fw.load_video(remux(path, tmp_path / "b.mkv", join_last_two), last=2, threads=1)
    assert painted_numbers(clip.frames) == [2, 3]
    assert "decoded from the start" in clip.report.fallback


def test_an_animation_is_read_in_any_order(tmp_path):
    frames = np.stack([paint(number) for number in range(12)])
    images = [av.VideoFrame.from_ndarray(frame, format="rgb24").to_image() for frame in frames]
    images[0].save(tmp_path / "a.webp", save_all=True, append_images=images[1:], lossless=True, duration=40)
    check_any_sequence(random.Random(0), tmp_path / "a.webp", frames)
