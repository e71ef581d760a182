"""The frames and times that `watch` gives, and what it leaves undecoded."""

import io
import itertools
import threading

import av
import numpy as np
import pytest

import framewire as fw
from tests.decode.live.conftest import STREAMS
from tests.support.clips import ffmpeg, numbered_clip, paint, painted_numbers, plain_decode, remux
from tests.support.live import gaps_in, joined, piped
from tests.support.needs import media


def watched(*script, **options):
    with piped(*script) as pipe:
        return list(fw.watch(pipe, drop=False, **options))


@pytest.mark.parametrize("name", STREAMS)
def test_every_frame_comes_with_its_time(stream, name, tmp_path):
    clips = watched(stream(name), batch_size=4)
    numbers, times, indices = joined(clips)
    assert numbers == indices == list(range(90))
    assert times == pytest.approx(np.arange(90) / 30, abs=0.001)
    (path := tmp_path / name).write_bytes(stream(name))
    pixels, _ = plain_decode(path)
    assert np.abs(np.concatenate([clip.frames for clip in clips]).astype(int) - pixels).mean() < 3
    assert [len(clip) for clip in clips] == [4] * 22 + [2]
    assert not any(clip.report.notes() or clip.report.frames_dropped for clip in clips)
    info = clips[-1].info
    assert (info.width, info.num_frames, info.exact) == (96, 90, False)
    assert (info.fps, info.duration) == pytest.approx((30, 3), rel=0.03)


@pytest.mark.parametrize("name", [name for name in STREAMS if name != "head-start.mp4"])
@pytest.mark.parametrize("fps", [0.7, 4, 13, 50])
def test_a_rate_gives_the_pixels_that_a_file_would(stream, name, fps):
    clips, whole = watched(stream(name), fps=fps), fw.load_video(stream(name), fps=fps)
    numbers, times, indices = joined(clips)
    on_screen = sorted({int(tick * 30 / fps + 1e-6) for tick in range(int(np.ceil(3 * fps)))})
    assert numbers == indices == on_screen
    assert times == pytest.approx(np.array(on_screen) / 30, abs=0.001)
    assert np.array_equal(np.concatenate([clip.frames for clip in clips]), whole.frames)


@pytest.mark.parametrize(
    ("name", "fps", "most"), [("plain.ts", 1, 32), ("h264.ts", 3, 80), ("jpeg.avi", 2, 7)]
)
def test_frames_that_nothing_wanted_depends_on_are_not_decoded(stream, name, fps, most):
    # What is held at the end is decoded too. One clip, which comes after that, counts it all.
    (clip,) = watched(stream(name), fps=fps, batch_size=90)
    assert clip.report.frames_decoded <= most


def test_a_variable_rate_gives_the_frame_on_screen_at_each_tick(tmp_path, uneven_times):
    path = numbered_clip(tmp_path / "a.mkv", times=np.rint(uneven_times * 1000), options={"bf": "2"})
    numbers, times, _ = joined(watched(path.read_bytes(), fps=2))
    on_screen = np.unique(np.searchsorted(uneven_times, np.arange(0, 66.2, 0.5) + 1e-6) - 1)
    assert numbers == on_screen.tolist()
    assert times == pytest.approx(uneven_times[on_screen])


@pytest.mark.parametrize(
    "times", [[0, 3000, *range(3533, 4500, 33), 9000], [*range(0, 4801, 1200), *range(4833, 7000, 33)]]
)
def test_a_still_screen_that_starts_to_move_is_not_expected_to_stay_still(tmp_path, times):
    path = numbered_clip(tmp_path / "a.mkv", times=times, options={"bf": "0"})
    on_screen = np.unique(np.searchsorted(times, range(0, times[-1] + 33, 1000), side="right") - 1)
    assert joined(watched(path.read_bytes(), fps=1))[0] == on_screen.tolist()


def test_the_last_frame_before_a_still_stretch_does_not_wait_for_the_next(tmp_path):
    path = numbered_clip(tmp_path / "a.webm", 8, codec="libvpx", mux={"live": "1"})
    with piped(path.read_bytes(), threading.Event()) as pipe, fw.watch(pipe, fps=3) as clips:
        assert joined([next(clips), next(clips)])[0] == [0, 7]


@pytest.mark.parametrize(("name", "held"), [("plain.ts", 2), ("vp8.webm", 0), ("relative.mp4", 2)])
def test_a_frame_comes_while_those_after_it_are_unwritten(stream, name, held):
    data = stream(name)
    with av.open(io.BytesIO(data)) as container:
        cut = [packet.pos for packet in container.demux(video=0)][40]
    with piped(data[:cut], threading.Event()) as pipe, fw.watch(pipe, drop=False, timeout=5) as clips:
        assert joined(list(itertools.islice(clips, 40 - held)))[0] == list(range(40 - held))
        assert not pipe.written.is_set()


@pytest.mark.parametrize("name", ["h264.ts", "open.ts", "hevc.ts", "mpeg2.ts", "refresh.ts"])
def test_joining_midway_starts_at_the_first_whole_frame(stream, name):
    data = stream(name)
    clips = watched(data[len(data) // 3 + 7 :])
    numbers, times, indices = joined(clips)
    assert 30 <= numbers[0] <= 62
    assert numbers == list(range(numbers[0], 90))
    assert times == pytest.approx(np.array(indices) / 30, abs=1e-4)
    assert indices == list(range(len(numbers)))
    assert np.array_equal(clips[0].frames, fw.load_video(data, indices=numbers[:1]).frames)


@pytest.mark.parametrize("name", ["h264.ts", "hevc.ts", "plain.mkv"])
def test_after_a_hole_no_frame_is_given_until_one_is_right(stream, name, tmp_path):
    if name == "plain.mkv":
        # Whole frames are missing, of which this container has no count.
        (whole := tmp_path / "a.ts").write_bytes(data := stream("plain.ts"))
        holed = remux(whole, tmp_path / name, lambda packets: packets[:35] + packets[38:]).read_bytes()
    else:
        at = len(data := stream(name)) // 188 // 2 * 188
        holed = data[:at] + data[at + 5 * 188 :]
    clips = watched(holed)
    numbers, times, _ = joined(clips)
    assert np.array_equal(
        np.concatenate([it.frames for it in clips]), fw.load_video(data, indices=numbers).frames
    )
    assert times == pytest.approx(np.array(numbers) / 30, abs=0.001)
    lost = np.setdiff1d(np.arange(90), numbers) / 30
    assert 0 < len(lost) <= 25
    assert all(any(gap.start - 0.002 <= each < gap.end for gap in gaps_in(clips)) for each in lost)


@pytest.mark.parametrize("name", ["plain.ts", "h264.mp4", "vp8.webm"])
def test_time_runs_on_when_a_pipe_s_writer_starts_again(stream, name):
    clips = watched(stream(name), stream(name))
    numbers, times, _ = joined(clips)
    assert numbers[:85] == list(range(85))
    assert numbers[-90:] == list(range(90))
    assert np.all(np.diff(times) > 0.03)
    assert times[-90:] - times[-90] == pytest.approx(np.arange(90) / 30, abs=0.001)
    assert any(clip.report.notes() for clip in clips)


def test_the_silence_before_a_writer_starts_again_is_a_gap(stream):
    data, all_read = stream("plain.ts"), threading.Event()
    with piped(data, all_read, 1.2, data) as pipe, fw.watch(pipe, drop=False) as watch:
        clips = list(itertools.islice(watch, 88))
        all_read.set()
        clips += watch
    (gap,) = gaps_in(clips)
    assert (gap.reason, gap.end) == ("the source started again", clips[-90].timestamps[0])
    assert gap.end > 3.5


def test_a_broadcast_clock_may_wrap_or_leap(stream, tmp_path):
    (whole := tmp_path / "a.ts").write_bytes(stream("plain.ts"))

    def moved(packets):
        for number, packet in enumerate(packets):
            shift = 2**33 - 90_000 + (number >= 60) * 90_000_000
            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
        return packets

    clips = watched(remux(whole, tmp_path / "b.ts", moved).read_bytes())
    assert joined(clips)[1] == pytest.approx(np.arange(90) / 30, abs=1e-4)
    assert [note for clip in clips for note in clip.report.repairs if "jump" in note]


def test_sizes_and_crops_are_those_of_a_file(stream):
    for options in (
        {"crop": (8, 4, 60, 40), "width": 30},
        {"width": 50, "height": 50, "fit": "pad", "dtype": "uint16"},
        {"preset": "qwen3-vl"},
    ):
        clip = watched(stream("h264.ts"), batch_size=4, end=0.13, **options)[0]
        whole = fw.load_video(stream("h264.ts"), first=4, **options)
        assert np.array_equal(clip.frames, whole.frames)
        assert clip.visual_tokens == whole.visual_tokens


def test_a_new_size_keeps_the_first_and_gets_bars(stream, tmp_path):
    square = numbered_clip(tmp_path / "a.mp4", 5, size=(64, 64), mux={"movflags": "frag_keyframe+empty_moov"})
    last = watched(stream("h264.mp4"), square.read_bytes())[-1].frames
    assert last.shape == (1, 64, 96, 3)
    assert not last[:, :, :16].any()
    assert painted_numbers(last[:, :, 16:80]) == [4]


@pytest.mark.parametrize("is_file", [False, True])
def test_changes_gives_each_picture_once_and_no_noise(tmp_path, is_file):
    noise = np.random.default_rng(0).normal(0, 3, (90, 64, 96, 1))
    pictures = np.stack([paint(1 + 7 * (at >= 20) + 9 * (at >= 50) + 20 * (at == 89)) for at in range(90)])
    (raw := tmp_path / "a.rgb").write_bytes(np.clip(pictures + noise, 0, 255).astype(np.uint8).tobytes())
    reading = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "96x64", "-r", 30, "-i", raw)
    data = ffmpeg(*reading, "-g", 15, "-c", "libx264", "-pix_fmt", "yuv420p", "-f", "mpegts", "-")
    clips = list(fw.watch(data, select="changes")) if is_file else watched(data, select="changes")
    numbers, times, _ = joined(clips)
    assert numbers == [1, 8, 17, 37]
    assert times == pytest.approx([0, 0.7, 1.7, 89 / 30], abs=0.001)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["chrome57.webm", "firefox55nightly.webm", "hevc.ts", "partly-fragmented.mp4"]
)
def test_real_recordings_through_a_pipe(name):
    clips = watched(media(name).read_bytes(), width=64, batch_size=8, end=2)
    whole = fw.load_video(media(name), stride=1, width=64, end=2)
    assert np.array_equal(np.concatenate([clip.frames for clip in clips]), whole.frames)
    assert joined(clips)[1] == pytest.approx(whole.timestamps, abs=1e-6)
    ticks = watched(media(name).read_bytes(), width=64, fps=7, end=2)
    assert joined(ticks)[2] == fw.load_video(media(name), fps=7, width=64, end=2).indices.tolist()


def test_a_finished_file_loses_no_frame_to_a_slow_caller(clip):
    clips = list(fw.watch(clip, fps=10, batch_size=3, end=1, width=48))
    assert joined(clips)[0] == list(range(0, 30, 3))
    assert sum(each.report.frames_decoded for each in clips) <= 40


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_frames": 8}, "does not apply to a live source"),
        ({"select": "shots"}, "select must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"timeout": 0}, "timeout must be"),
        ({"reconect": False}, "Did you mean reconnect"),
        ({"sample_rate": 8000}, "audio=True"),
        ({"access": "all"}, "access must be"),
    ],
)
def test_a_senseless_keyword_is_refused_by_the_call_itself(options, words):
    with pytest.raises(fw.InvalidRequest, match=words):
        fw.watch("nothing.ts", **options)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"limits": fw.Limits(max_frame_pixels=1000)}, fw.LimitExceeded),
        ({"limits": fw.Limits(max_output_bytes=40_000), "batch_size": 3}, fw.LimitExceeded),
        ({"limits": fw.Limits(max_source_bytes=500)}, fw.LimitExceeded),
        ({"crop": (0, 0, 200, 10)}, fw.InvalidRequest),
        ({"stream": 3}, fw.InvalidRequest),
    ],
)
def test_what_the_stream_rules_out_is_an_error(stream, options, error):
    with pytest.raises(error):
        watched(stream("h264.ts"), **options)


def test_the_limit_on_a_source_is_for_each_frame_and_not_for_the_endless_whole(stream):
    data = stream("jpeg.avi")
    assert len(watched(data, limits=fw.Limits(max_source_bytes=len(data) // 2))) == 90
