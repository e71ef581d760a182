"""A clip's audio: which span it has, and that it is the same by every way of reading."""

import asyncio
import itertools
import random
import re
import subprocess
import tracemalloc

import av
import numpy as np
import pytest

import framewire as fw
from framewire._core import pyav
from framewire.decode.audio import reading
from tests.support.clips import ffmpeg, paint, painted_numbers
from tests.support.http import FileServer
from tests.support.needs import case, media
from tests.support.sounds import slice_of
from tests.support.talks import RATE, heard_between, talk

AAC = ("aac", "-aac_coder", "fast")
CONTAINERS = {
    "index-last.mp4": "",
    "index-first.mp4": "-movflags faststart",
    "fragments.mp4": "-movflags frag_keyframe+empty_moov",
    "cues.mkv": "",
    "broadcast.ts": "",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("soundtrack")


@pytest.fixture(scope="module")
def lossless(folder):
    """Six seconds at ten frames a second."""
    return talk(folder / "lossless.mov")


@pytest.fixture(scope="module")
def lossy(folder):
    return talk(folder / "lossy.mp4", 6, *AAC)


@pytest.fixture(scope="module")
def large(folder):
    """40 seconds and over 3 MB in each container, so that a read takes many requests."""
    picture, tone = "color=s=64x48:r=10:d=40,noise=alls=100:allf=t", "sine=d=40:r=16000"
    sources = ("-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", tone)
    ffmpeg(*sources, "-preset", "ultrafast", "-qp", 0, "-g", 10, "-c:a", *AAC, first := folder / "large.mp4")
    copies = (
        word for name, mux in CONTAINERS.items() for word in ("-c", "copy", *mux.split(), folder / name)
    )
    ffmpeg("-i", first, *copies)
    return folder


@pytest.fixture(scope="module")
def damaged(lossy, folder):
    """Only the audio is, from three seconds on for a few packets."""
    data = bytearray(lossy.read_bytes())
    with av.open(str(lossy)) as container:
        places = [(it.pos, it.size, it.pts * it.time_base) for it in container.demux(audio=0) if it.size]
    for name, start, end in (("some", 3, 3.1), ("all", -1, 99)):
        for at, size, seconds in places:
            if start <= seconds < end:
                data[at : at + size] = b"\xff" * size
        (folder / f"{name}-damaged.mp4").write_bytes(data)
    return folder / "some-damaged.mp4", folder / "all-damaged.mp4"


def joined(batches):
    parts = [batch.audio for batch in batches]
    for before, after in itertools.pairwise(parts):
        assert after.start == pytest.approx(before.start + before.duration, abs=1e-9)
    return np.concatenate([part.samples for part in parts], axis=1)


SPANS = [
    ({}, 0, 6),
    ({"fps": 1, "start": 1.25, "end": 4.55}, 1.25, 4.55),
    ({"num_frames": 1, "start": 5}, 5, 6),
    ({"select": "changes", "num_frames": 3, "end": 2}, 0, 2),
    ({"preset": "qwen3-vl", "start": 2, "end": 99}, 2, 6),
    ({"first": 3}, 0, 0.3),
    ({"first": 3, "stride": 5, "start": 1.01}, 1.1, 2.2),
    ({"first": 30, "start": 1, "end": 1.25}, 1, 1.25),
    ({"first": 1, "start": 1.02, "end": 1.07}, 1.02, 1.07),
    ({"last": 4}, 5.6, 6),
    ({"indices": [40, 7, 7]}, 0.7, 4.1),
    ({"timestamps": [2.55]}, 2.5, 2.6),
]


@pytest.mark.parametrize(("options", "start", "end"), SPANS, ids=str)
def test_the_audio_is_what_ffmpeg_hears_in_the_frames_span(options, start, end, lossless):
    clip = fw.load_video(lossless, audio=True, **options)
    assert (clip.audio.start, clip.audio.sample_rate) == (start, RATE)
    assert np.array_equal(clip.audio.samples, heard_between(lossless, start, end))
    assert np.array_equal(clip.frames, fw.load_video(lossless, **options).frames)
    planned = fw.plan(lossless, audio=True, **options)
    assert planned.audio_bytes == clip.audio.samples.nbytes
    assert planned.output_bytes >= clip.frames.nbytes + planned.audio_bytes


def test_a_frame_that_stays_on_screen_keeps_its_audio(folder):
    path = talk(folder / "held.mov", times=[0, 100, 200, 4000, 4100])
    audio = fw.load_video(path, indices=[2], audio=True).audio
    assert np.array_equal(audio.samples, heard_between(path, 0.2, 4))


@pytest.mark.parametrize(
    ("name", "exact"), [("index-last.mp4", True), *itertools.product(list(CONTAINERS)[2:], [True, False])]
)
def test_it_equals_load_audio_in_any_container(name, exact, large):
    form = {"sample_rate": 22_050, "channels": 2}
    for options in ({"num_frames": 2, "start": 33.3, "end": 35}, {"first": 3, "start": 2}, {"last": 2}):
        clip = fw.load_video(large / name, audio=True, exact=exact, **options, **form)
        start = options["start"] if "end" in options else clip.timestamps[0]
        alone = fw.load_audio(
            large / name, start=start, end=options.get("end", clip.timestamps[-1] + 0.1), **form
        )
        assert clip.audio.start == alone.start
        assert np.array_equal(clip.audio.samples, alone.samples)
        assert np.abs(alone.samples).max() > 0.05


@pytest.mark.parametrize("name", ["chrome57.webm", "hevc.ts", "sample_edit_list.mp4"])
def test_it_equals_load_audio_in_real_files(name):
    clip = fw.load_video(media(name), first=2, start=0.5, width=32, audio=True)
    alone = fw.load_audio(media(name), start=clip.audio.start, end=clip.audio.start + clip.audio.duration)
    assert np.array_equal(clip.audio.samples, alone.samples)


def test_silent_sources_and_reads_that_do_not_ask_have_none(clip, lossless):
    for source in (clip, [paint(1), paint(2)], case("hole.gif")):
        assert fw.load_video(source, audio=True).audio is None
        assert {batch.audio for batch in fw.iter_video(source, audio=True)} == {None}
        assert fw.plan(source, audio=True).audio_bytes == 0
    assert fw.load_video(lossless).audio is fw.load_video(lossless, audio=False, channels=1).audio is None


def test_load_gives_each_kind_its_own(lossless):
    assert fw.load(lossless, audio=True, channels=1, end=1).audio.samples.shape == (1, RATE)
    assert fw.load(lossless, channels=1).audio is None
    assert fw.load(lossless.with_suffix(".wav"), audio=True, start=5).start == 5


@pytest.mark.parametrize("call", [fw.load_video, fw.plan, fw.iter_video])
def test_a_form_without_audio_is_refused(call, lossless):
    with pytest.raises(fw.InvalidRequest, match="Add audio=True"):
        call(lossless, sample_rate=16_000)


def test_stream_names_the_video_whose_clock_the_audio_is_on(lossless, folder):
    late = ("-itsoffset", 1.5, "-i", lossless, "-map", "0:v", "-map", "0:a", "-map", "1:v")
    ffmpeg("-i", lossless, *late, "-c", "copy", path := folder / "two.mkv")
    clip = fw.load_video(path, stream=2, end=1, audio=True)
    assert np.array_equal(clip.audio.samples, heard_between(lossless, 1.5, 2.5))


def test_each_programme_of_a_broadcast_has_its_own_audio(lossless, folder):
    tones = [word for hertz in (400, 1000) for word in ("-f", "lavfi", "-i", f"sine={hertz}:d=6")]
    streams = [word for name in ("0:v", "1:a", "0:v", "2:a") for word in ("-map", name)]
    programmes = ("-program", "st=0:st=1", "-program", "st=2:st=3")
    ffmpeg("-i", lossless, *tones, *streams, *programmes, "-c:v", "copy", path := folder / "two.ts")
    for stream, hertz in ((0, 400), (2, 1000)):
        samples = fw.load_video(path, stream=stream, start=1, end=2, audio=True).audio.samples
        assert np.abs(np.fft.rfft(samples[0])).argmax() == hertz


def test_damage_to_the_audio_is_reported_or_raised(damaged):
    some, everything = damaged
    clip = fw.load_video(some, audio=True)
    (damage,) = clip.audio.report.damage
    assert (damage.start, damage.end) == pytest.approx((3, 3.1), abs=0.03)
    assert list(map(str, clip.report.damage)) == [f"audio: {damage}"]
    with pytest.raises(fw.InvalidMedia, match="Drop strict"):
        fw.load_video(some, audio=True, strict=True)
    with pytest.raises(fw.InvalidMedia, match=r"No audio .* decodes.* Without audio=True"):
        fw.load_video(everything, audio=True)
    with pytest.raises(fw.InvalidMedia, match=r"No audio .* decodes"):
        next(fw.iter_video(everything, audio=True))


def test_the_audios_notes_stay_with_the_read_that_met_them(damaged):
    cache = fw.Cache()
    with fw.open_video(damaged[0], audio=True, channels=1) as video:
        for read in (
            video.read,
            lambda **given: fw.load_video(damaged[0], cache=cache, **{"audio": True} | given),
        ):
            spans = ({}, {}, {"end": 2}, {"audio": False})
            assert [len(read(**span).report.damage) for span in spans] == [1, 1, 0, 0]
        assert painted_numbers(video[3:5]) == [3, 4]
    batches = fw.iter_video(damaged[0], batch_size=20, audio=True)
    assert [len(batch.report.damage) for batch in batches] == [0, 1, 0]


def test_an_open_video_takes_a_default_form(lossless):
    with fw.open_video(lossless, sample_rate=8000) as video:
        assert video.read(first=1).audio is None
        audio = video.read(start=2, end=3, audio=True).audio
    assert np.array_equal(audio.samples, fw.load_audio(lossless, start=2, end=3, sample_rate=8000).samples)


def test_the_output_limit_counts_frames_and_audio_together(lossless):
    clip = fw.load_video(lossless, audio=True)
    size = clip.frames.nbytes + clip.audio.samples.nbytes
    fw.load_video(lossless, audio=True, limits=fw.Limits(max_output_bytes=size))
    with pytest.raises(fw.LimitExceeded, match="max_output_bytes"):
        fw.load_video(lossless, audio=True, limits=fw.Limits(max_output_bytes=size - 1))
    each = 10 * 96 * 64 * 3 + RATE * 2 * 4
    batches = fw.iter_video(lossless, batch_size=10, audio=True, limits=fw.Limits(max_output_bytes=each))
    assert len(list(batches)) == 6
    with pytest.raises(fw.LimitExceeded):
        next(fw.iter_video(lossless, batch_size=10, audio=True, limits=fw.Limits(max_output_bytes=each - 1)))


# Batches


@pytest.mark.parametrize("seed", range(8))
def test_batches_join_to_the_whole_reads_audio(seed, lossy):
    choice = random.Random(seed).choice
    options = choice([{"stride": 1}, {"fps": 1.7}, {"fps": 25, "repeat": True}, {"first": 17}, {"last": 9}])
    options |= choice([{}, {"start": 0.77}, {"start": 1.3, "end": 4.01}])
    options |= choice([{}, {"sample_rate": 16_000, "channels": 1}, {"sample_rate": 44_100}])
    batches = list(fw.iter_video(lossy, batch_size=choice([1, 4, 16]), audio=True, **options))
    whole = fw.load_video(lossy, audio=True, **options).audio
    assert batches[0].audio.start == whole.start
    assert np.array_equal(joined(batches), whole.samples)
    for batch in batches[1:]:
        assert batch.audio.start == pytest.approx(max(batch.timestamps[0], whole.start), abs=1e-4)


def test_batches_go_on_across_joined_recordings(lossy, folder):
    for name, rate in (("a.ts", 48_000), ("b.ts", 32_000)):
        ffmpeg("-i", lossy, "-t", 3, "-c:v", "copy", "-ar", rate, folder / name)
    data = (folder / "a.ts").read_bytes() + (folder / "b.ts").read_bytes()
    samples, whole = joined(fw.iter_video(data, batch_size=4, audio=True)), fw.load_audio(data).samples
    assert whole.shape[1] > 5.9 * RATE
    assert np.array_equal(samples, whole)


def test_batches_after_the_audios_end_are_silent(lossless, folder):
    ffmpeg(
        "-i",
        lossless,
        "-c:v",
        "copy",
        "-af",
        "atrim=end=2",
        "-c:a",
        "pcm_s16le",
        path := folder / "short.mov",
    )
    samples = joined(fw.iter_video(path, batch_size=7, audio=True))
    assert np.array_equal(samples, np.pad(heard_between(lossless, 0, 2), ((0, 0), (0, 4 * RATE))))


@pytest.mark.slow
def test_batches_take_one_pass_and_little_memory(large, monkeypatch):
    passes, begin = [], reading.TrackPass
    monkeypatch.setattr(reading, "TrackPass", lambda *given: passes.append(1) or begin(*given))
    batches = fw.iter_video(large / "cues.mkv", batch_size=5, width=16, audio=True, sample_rate=96_000)
    size = next(batches).audio.samples.nbytes
    tracemalloc.start()
    try:
        size += sum(batch.audio.samples.nbytes for batch in batches)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(passes), size // (96_000 * 4)) == (1, 40)
    assert peak < size / 5


def test_batches_that_go_back_in_time_are_refused(lossless):
    with pytest.raises(fw.InvalidRequest, match="indices go back"):
        fw.iter_video(lossless, indices=[5, 2], audio=True)


@pytest.mark.slow
def test_a_loader_gives_the_same(lossless):
    options, expected = {"start": 1, "end": 4, "audio": True}, heard_between(lossless, 1, 4)

    async def read(loader):
        batches = [batch async for batch in loader.aiter_video(lossless, **options)]
        return await loader.aload_video(lossless, **options), await loader.aload(lossless, **options), batches

    with fw.Loader(1, access=fw.Access.trusted()) as loader:
        *clips, batches = asyncio.run(read(loader))
        clips.append(loader.load_video(lossless, out=np.empty((32, 64, 96, 3), np.uint8), **options))
        assert np.array_equal(joined(loader.iter_video(lossless, **options)), expected)
        assert loader.plan(lossless, **options).audio_bytes == expected.nbytes
    assert np.array_equal(joined(batches), expected)
    for clip in clips:
        assert clip.audio.start == 1
        assert np.array_equal(clip.audio.samples, expected)


# One download


def ranges_sent(server):
    starts = [
        int(re.match(r"bytes=(\d+)", it.headers["range"])[1]) if it.status == 206 else 0 for it in server.seen
    ]
    return sorted((start, start + it.sent) for start, it in zip(starts, server.seen, strict=True))


def assert_no_byte_twice(server):
    for (_, stop), (start, _) in itertools.pairwise(ranges_sent(server)):
        assert stop <= start


@pytest.mark.parametrize("name", [*CONTAINERS, "chrome57.webm"])
@pytest.mark.parametrize(
    "behaviour",
    [{}, {"ranges": False}, {"ranges": False, "length": False}],
    ids=["ranges", "none", "chunked"],
)
def test_frames_and_audio_over_http_fetch_no_byte_twice(name, behaviour, large):
    path = large / name if name in CONTAINERS else media(name)
    span = {"start": 32, "end": 35} if name in CONTAINERS else {"start": 2, "end": 3}
    for options in [{}] if behaviour else [{}, {**span, "exact": False}]:
        with FileServer() as server:
            url = server.serve("/video", path.read_bytes(), **behaviour)
            clip = fw.load_video(url, num_frames=3, width=32, audio=True, **options)
        assert_no_byte_twice(server)
        assert clip.report.bytes_read <= server.bytes_sent <= path.stat().st_size
        alone = fw.load_audio(path, start=options.get("start"), end=options.get("end"))
        assert np.array_equal(clip.audio.samples, alone.samples)


def test_two_calls_do_fetch_bytes_twice(large):
    with FileServer() as server:
        url = server.serve("/video", (large / "index-first.mp4").read_bytes())
        fw.load_video(url, num_frames=3), fw.load_audio(url)
    with pytest.raises(AssertionError):
        assert_no_byte_twice(server)


def test_batches_and_an_open_videos_reads_fetch_no_byte_twice(large):
    def by_reads(url):
        with fw.open_video(url, audio=True, num_frames=1) as video:
            return [video.read(start=start, end=start + 10) for start in (0, 10, 20, 30)]

    for read in (by_reads, lambda url: fw.iter_video(url, fps=0.2, batch_size=2, audio=True)):
        with FileServer() as server:
            samples = joined(read(server.serve("/video", (large / "index-last.mp4").read_bytes())))
        assert samples.shape == (1, 40 * 16_000)
        assert_no_byte_twice(server)


@pytest.mark.skipif(not pyav.CAN_SKIP_STREAMS, reason="this PyAV reads every stream's bytes")
@pytest.mark.parametrize("name", ["index-first.mp4", "cues.mkv"])
def test_a_late_span_fetches_little_of_the_file(name, large):
    with FileServer() as server:
        url = server.serve("/video", (large / name).read_bytes())
        fw.load_video(url, num_frames=2, start=33, end=34, exact=False, audio=True)
    assert server.bytes_sent < (large / name).stat().st_size / 2


@pytest.mark.parametrize("codec", ["flac", "libvorbis"])
def test_a_span_that_is_found_by_the_videos_cues_is_exact(codec, lossless, folder):
    ffmpeg(
        "-i", lossless, "-c:v", "copy", "-c:a", codec, "-cluster_time_limit", 500, path := folder / "a.mkv"
    )
    whole = fw.load_audio(path)
    for start in (2.95, 4, 5.01, 5.9):
        audio = fw.load_video(path, num_frames=1, start=start, audio=True).audio
        assert np.array_equal(audio.samples, slice_of(whole, start, None))


@pytest.mark.parametrize("name", ["index-last.mp4", "cues.mkv", "broadcast.ts"])
def test_a_pipe_gives_both(name, large):
    with subprocess.Popen(["cat", large / name], stdout=subprocess.PIPE) as writer:
        clip = fw.load_video(writer.stdout, num_frames=2, end=3, audio=True)
    assert clip.report.bytes_read == (large / name).stat().st_size
    assert np.array_equal(clip.audio.samples, fw.load_audio(large / name, end=3).samples)
