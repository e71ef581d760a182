"""`find_shots` and `select="shots"` on each kind of video, source and reader."""

import asyncio
import io
import time
from itertools import pairwise

import av
import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support.clips import ffmpeg, remux
from tests.support.http import FileServer
from tests.support.needs import media
from tests.support.scenes import WIDTH, cuts_of, scene, scenes, view, write

LENGTHS, CUTS, MIDDLES = (20, 60, 10, 20), [20, 80, 90], [10, 50, 85, 100]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write(tmp_path_factory.mktemp("shots") / "four.mp4", scenes(*LENGTHS))


def assert_tiled(path, shots, **span):
    read = [fw.load_video(path, start=it.start, end=it.end, stride=1).indices.tolist() for it in shots]
    whole = fw.load_video(path, stride=1, **span).indices.tolist()
    assert read == [[at for at in whole if it.first_index <= at <= it.last_index] for it in shots]
    assert [at for each in read for at in each] == whole
    assert all((a.end, a.last_index + 1) == (b.start, b.first_index) for a, b in pairwise(shots))


def test_shots_have_their_times_and_frames(video):
    shots = fw.find_shots(video)
    assert shots[1] == fw.Shot(start=0.8, end=3.2, first_index=20, last_index=79)
    assert (cuts_of(shots), shots[-1].end, shots.report.frames_decoded) == (CUTS, pytest.approx(4.4), 110)


@pytest.mark.parametrize(
    ("span", "cuts"),
    [
        ({}, CUTS),
        ({"start": 0.81, "end": 3.7}, [80, 90]),
        ({"start": 0.8, "end": 3.2}, []),
        ({"start": 0.76, "end": 0.81}, [20]),
        ({"start": 1.01, "end": 1.02}, []),
        ({"start": 4, "end": 99}, []),
    ],
)
def test_shots_tile_the_span(video, span, cuts):
    shots = fw.find_shots(video, **span)
    assert cuts_of(shots) == cuts
    assert_tiled(video, shots, **span)


@pytest.mark.parametrize("seed", range(3))
def test_a_variable_rate(tmp_path, seed):
    times = np.cumsum(np.random.default_rng(seed).choice([2, 17, 33, 40, 100, 700], 110))
    path = write(tmp_path / "a.mkv", scenes(*LENGTHS), times=times)
    shots = fw.find_shots(path)
    assert cuts_of(shots) == CUTS
    assert_tiled(path, shots)


def test_frames_that_share_a_time_stay_in_one_shot(tmp_path):
    def repeat_a_time(packets):
        packets[10].pts = packets[10].dts = packets[9].pts
        return packets

    plain = write(tmp_path / "a.mkv", scenes(10, 10), codec="ffv1")
    path = remux(plain, tmp_path / "b.mkv", repeat_a_time)
    shots = fw.find_shots(path)
    assert cuts_of(shots) == [9]
    assert_tiled(path, shots)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hdr.mkv", "-c:v ffv1 -pix_fmt yuv420p10le -color_trc smpte2084 -color_primaries bt2020"),
        ("rgb.mkv", "-c:v ffv1 -pix_fmt bgr0"),
        ("grey.mkv", "-c:v ffv1 -pix_fmt gray"),
        ("full-range.avi", "-c:v mjpeg -pix_fmt yuvj422p"),
        ("from-the-start.avi", "-c:v msmpeg4"),
        ("odd.mkv", "-c:v ffv1 -s 37x23"),
        ("interlaced.ts", "-c:v mpeg2video -flags +ildct+ilme"),
        ("palette.gif", "-s 72x48"),
    ],
)
def test_other_formats_are_decoded_once(video, tmp_path, name, options):
    ffmpeg("-i", video, *options.split(), path := tmp_path / name)
    shots = fw.find_shots(path)
    assert (cuts_of(shots), shots.report.frames_decoded) == (CUTS, 110)
    assert_tiled(path, shots)


def test_damage_is_reported_and_passed_over(video, tmp_path):
    with av.open(str(video)) as container:
        packet = next(it for it in container.demux() if it.pts * it.time_base >= 1.5)
    data = bytearray(video.read_bytes())
    data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    (path := tmp_path / "damaged.mp4").write_bytes(data)
    shots = fw.find_shots(path)
    assert cuts_of(shots) == CUTS
    assert [(1 <= it.start < 1.7, it.end) for it in shots.report.damage] == [(True, 2)]
    assert_tiled(path, shots)
    clip = fw.load_video(path, select="shots", num_frames=40)
    assert np.array_equal(clip.frames, fw.load_video(video, indices=clip.indices).frames)
    assert len(set(clip.indices)) == 40
    with pytest.raises(fw.InvalidMedia, match="Drop strict"):
        fw.find_shots(path, strict=True)


@pytest.mark.parametrize("most", [10, 30, 60])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_video_that_is_too_long_to_hold_is_decoded_once(video, monkeypatch, most, threads):
    monkeypatch.setattr("framewire.decode.video.cuts._MOST_HELD", most)
    shots = fw.find_shots(video, threads=threads)
    assert (cuts_of(shots), shots.report.frames_decoded) == (CUTS, pytest.approx(110, abs=4))


def test_each_kind_of_source(video):
    data, cache = video.read_bytes(), fw.Cache()
    with FileServer() as server:
        url = server.serve("/a.mp4", data)
        for source in (data, io.BytesIO(data), fw.to_data_url(data), url, video, video):
            assert cuts_of(fw.find_shots(source, cache=cache)) == CUTS
    assert cuts_of(fw.find_shots(scenes(3, 1, 1, 1, 4))) == [3, 4, 5, 6]
    assert fw.find_shots(np.stack(scenes(3, 3)))[1] == fw.Shot(start=3, end=6, first_index=3, last_index=5)
    assert len(fw.find_shots(Image.fromarray(view(0)))) == 1


@pytest.mark.slow
def test_a_loader_gives_the_same(video):
    with fw.Loader(1, access=fw.Access.trusted()) as loader:
        shots = loader.find_shots(video, start=1)
        assert asyncio.run(loader.afind_shots(video, start=1)) == shots == fw.find_shots(video, start=1)
        assert loader.load_video(video, select="shots", num_frames=4).indices.tolist() == MIDDLES
    assert (type(shots), shots.report.frames_decoded) == (fw.Shots, 85)


def test_progress_counts_frames_and_the_limits_on_a_result_do_not_apply(video):
    told, limits = [], fw.Limits(max_output_frames=1, max_output_bytes=1)
    assert cuts_of(fw.find_shots(video, limits=limits, progress=lambda *it: told.append(it))) == CUTS
    assert told == [(done, 110) for done in range(1, 111)]
    assert len(fw.load_video(video, select="shots", num_frames=4, limits=fw.Limits(max_output_frames=4))) == 4


def test_the_deadline_holds(video):
    with pytest.raises(fw.DeadlineExceeded):
        fw.find_shots(video, limits=fw.Limits(deadline_seconds=0.1), progress=lambda *_: time.sleep(0.02))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"start": 9}, "ends at 4.4"), ({"start": 2, "end": 1}, "must come after"), ({"fps": 1}, "fps")],
)
def test_a_bad_request_is_refused(video, options, message):
    with pytest.raises(fw.InvalidRequest, match=message):
        fw.find_shots(video, **options)


def test_each_way_of_reading_selects_the_same_true_frames(video, tmp_path):
    asked, plain = {"select": "shots", "num_frames": 4}, fw.load_video(video, stride=1).frames
    ffmpeg("-i", video, "-c", "copy", unindexed := tmp_path / "a.mkv")
    with fw.open_video(video) as reader:
        clips = [reader.read(**asked), fw.load_video(video, **asked), *fw.iter_video(video, **asked)]
        assert np.array_equal(reader.read(stride=1).frames, plain)
    for clip in (*clips, fw.load_video(unindexed, exact=False, **asked)):
        assert clip.indices.tolist() == MIDDLES
        assert np.array_equal(clip.frames, plain[MIDDLES])


def test_a_span_and_padding(video):
    clip = fw.load_video(video, select="shots", num_frames=2, start=3, end=3.6)
    assert clip.indices.tolist() == [77, 85]
    clip = fw.load_video(video, select="shots", num_frames=4, end=0.1, pad=True)
    assert clip.indices.tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize("options", [{}, {"num_frames": 5}, {"max_visual_tokens": 60}])
def test_a_plan_bounds_the_read_of_a_preset(video, options):
    asked = {"select": "shots", "preset": "qwen3-vl", **options}
    plan, clip = fw.plan(video, **asked), fw.load_video(video, **asked)
    assert (plan.exact, plan.indices, plan.num_frames) == (False, None, len(clip))
    assert clip.visual_tokens <= plan.visual_tokens <= options.get("max_visual_tokens", 9999)
    assert clip.report.frames_decoded <= plan.frames_to_decode
    assert set(np.searchsorted(CUTS, clip.indices, "right")) == {0, 1, 2, 3}


@pytest.mark.parametrize("pixels", ["yuv420p", "rgb24"])
@pytest.mark.parametrize("is_turned", [False, True])
def test_only_the_cuts_within_a_crop_count(tmp_path, pixels, is_turned):
    frames = [np.hstack(pair) for pair in zip(scenes(4, 26), scene(5, 24) + scene(6, 6), strict=True)]
    path = write(
        tmp_path / "a.mp4", frames, codec="libx264rgb" if pixels == "rgb24" else "libx264", pix_fmt=pixels
    )
    crops = [(0, 0, WIDTH, 96), (WIDTH, 0, WIDTH, 96)]
    if is_turned:
        ffmpeg("-i", path, "-c", "copy", "-metadata:s:v", "rotate=90", path := tmp_path / "b.mp4")
        crops = [(0, WIDTH, 96, WIDTH), (0, 0, 96, WIDTH)]
    picks = [fw.load_video(path, select="shots", num_frames=2, crop=it).indices.tolist() for it in crops]
    assert picks == [[2, 17], [12, 27]]


@pytest.mark.parametrize("rate", [50, 120])
def test_repeats_that_the_encoder_refines_make_no_cuts_in_fast_motion(tmp_path, rate):
    ffmpeg(
        "-t",
        4.5,
        "-i",
        media("bikes.mp4"),
        "-vf",
        f"scale=320:-2,fps={rate}",
        "-preset",
        "ultrafast",
        tmp_path / "a.mp4",
    )
    assert [shot.start for shot in fw.find_shots(tmp_path / "a.mp4")] == pytest.approx(
        [0, 1.2, 3.04], abs=0.01
    )


def test_each_plain_colour_in_a_list_is_a_shot():
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255), (0, 0, 0)]
    assert cuts_of(fw.find_shots([np.full((48, 64, 3), it, np.uint8) for it in colours])) == [1, 2, 3, 4]
