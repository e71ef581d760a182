"""Reading by a container's seek index, against a plain decode of files that the `ffmpeg` command wrote."""

import pickle
import random
import re
from functools import cache

import numpy as np
import pytest

import framewire as fw
from framewire._core import pyav
from tests.support.clips import ffmpeg, plain_decode
from tests.support.http import FileServer
from tests.support.needs import case, media

SOUND = "-f", "lavfi", "-i", "sine=r=8000:d=12"
UNEVEN = "-vf", r"select=lt(mod(n*n\,7)\,2)*not(between(n\,140\,190))", "-fps_mode", "passthrough"
X264 = "-c:v", "libx264", "-preset", "veryfast", "-x264-params"
ENCODES = {
    "b-frames": (*X264, "keyint=25:scenecut=0"),
    "open": (*X264, "keyint=25:scenecut=0:open-gop=1:repeat-headers=1:b-adapt=0"),
    "uneven": (*UNEVEN, "-force_key_frames", "0.3,2,2.4,5,8.5,11", *X264, "scenecut=0"),
    "vp9": ("-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", "8", "-g", "25"),
}
MUXES = {
    "mkv": ("-f", "matroska", "-output_ts_offset", "7"),
    "webm": ("-f", "webm"),
    "mfra": ("-f", "mp4", "-movflags", "frag_keyframe+empty_moov"),
    # The movie's own box lists the first fragment.
    "partly": ("-f", "mp4", "-movflags", "frag_keyframe+omit_tfhd_offset"),
    # Its fragments do not start at keyframes.
    "sidx": (
        "-f",
        "mp4",
        "-frag_duration",
        "700000",
        "-movflags",
        "empty_moov+dash+global_sidx+skip_trailer",
    ),
    # It is padded to many blocks, and its clock wraps after five seconds.
    "ts": ("-f", "mpegts", "-muxrate", "900k", "-output_ts_offset", "95437"),
    "m2ts": ("-f", "mpegts", "-mpegts_m2ts_mode", "1", "-an"),
    "live": ("-f", "matroska", "-live", "1"),
    "unindexed": ("-f", "mp4", "-movflags", "frag_keyframe+empty_moov+skip_trailer"),
    "avi": ("-f", "avi", "-an"),
}
INDEXED = [
    *("b-frames.mkv", "open.mkv", "uneven.mkv", "vp9.webm"),
    *("uneven.partly", "open.mfra", "b-frames.sidx"),
    *("b-frames.m2ts", "open.ts", "uneven.ts"),
]
needs_cues = pytest.mark.skipif(not pyav.HAS_INDEX_ENTRIES, reason="this PyAV does not show cues")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Twelve seconds with sound, as "encode.mux", and what a plain decode gives."""
    folder = tmp_path_factory.mktemp("indexed")

    @cache
    def encoded(name):
        sound = ("-c:a", "libopus") if name == "vp9" else ("-c:a", "aac")
        path = folder / f"{name}.mp4"
        ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x48:r=25:d=12", *SOUND, *ENCODES[name], *sound, path)
        return path

    @cache
    def make(name):
        encode, mux = name.split(".")
        ffmpeg("-i", encoded(encode), "-c", "copy", *MUXES[mux], folder / name)
        return folder / name, *plain_decode(folder / name)

    return make


def numbers_of(clip, frames, times):
    """Which frames of the plain decode these are, by their times, with the very same pixels."""
    numbers = np.searchsorted(times, clip.timestamps - 1e-6)
    assert clip.timestamps == pytest.approx(times[numbers], abs=1e-6)
    assert np.array_equal(clip.frames, frames[numbers])
    return numbers.tolist()


def random_request(rng, seconds):
    """Keywords, and whether they name frames by time alone, so that a scan gives the same ones."""
    start = rng.uniform(0, seconds - 1)
    span = rng.choice([{}, {"start": start}, {"start": start, "end": start + rng.uniform(0.01, 4)}])
    moments = [rng.uniform(0, seconds) for _ in range(3)]
    return rng.choice(
        [
            ({"timestamps": moments, "match": rng.choice(["on_screen", "nearest"])}, True),
            ({"fps": rng.choice([0.3, 1, 2.5]), "repeat": rng.random() < 0.5, **span}, True),
            ({rng.choice(["first", "last"]): 4, "stride": rng.choice([1, 7]), **span, "start": start}, True),
            ({"num_frames": rng.randint(1, 6), **span}, False),
            ({"num_frames": 4, "tolerance": rng.choice([0.3, "auto"]), **span}, None),
        ]
    )


@pytest.mark.parametrize("name", INDEXED)
def test_frames_and_times_are_those_of_a_plain_decode(made, name):
    if name.endswith(("mkv", "webm")) and not pyav.HAS_INDEX_ENTRIES:
        pytest.skip("this PyAV does not show cues")
    (path, frames, times), rng, is_even = made(name), random.Random(name), "uneven" not in name
    with fw.open_video(path) as scanned, fw.open_video(path, exact=False) as video:
        for turn in range(12):
            request, is_by_time = random_request(rng, times[-1])
            clip = video.read(**request) if turn % 3 else fw.load_video(path, exact=False, **request)
            numbers, exact = numbers_of(clip, frames, times), scanned.read(**request)
            assert (clip.report.notes(), clip.info.exact) == ([], False), request
            assert clip.info.duration == pytest.approx(exact.info.duration, abs=0.002)
            if is_by_time or (is_even and is_by_time is not None):
                assert numbers == exact.indices.tolist(), request
            if is_even:
                assert (clip.indices.tolist(), clip.info.num_frames) == (numbers, len(times))


@pytest.mark.parametrize("name", [pytest.param("b-frames.mkv", marks=needs_cues), "open.mfra", "open.ts"])
def test_tolerance_takes_keyframes_and_decodes_nothing_else(made, name):
    path, frames, times = made(name)
    clip = fw.load_video(path, exact=False, timestamps=[2.3, 6.8, 9.1], tolerance=0.35)
    assert (numbers_of(clip, frames, times), clip.report.frames_decoded) == ([50, 175, 225], 3)
    clip = fw.load_video(path, exact=False, timestamps=[2.5], tolerance=0.2)
    assert abs(times[numbers_of(clip, frames, times)[0]] - 2.5) <= 0.2 + 1 / 25


def test_a_reader_scans_only_for_what_needs_every_frame(made):
    path, frames, times = made("open.mfra")
    with fw.open_video(path, exact=False) as video:
        assert np.array_equal([video[at] for at in range(140, 210)], frames[140:210])
        assert np.array_equal(pickle.loads(pickle.dumps(video))[[-1, 99]], frames[[-1, 99]])
        assert (len(video), video.info.exact, video.report.fallback) == (300, False, None)
        assert video.timestamps == pytest.approx(times)
        assert video.info.exact
        assert "all of its frames were asked for" in video.read(last=1).report.fallback
    with fw.open_video(path, exact=False) as video:
        assert video.read(last=1, exact=True).info.exact


def test_the_other_calls_take_it_too(made):
    path, frames, times = made("uneven.ts")
    batches = list(fw.iter_video(path, exact=False, start=4, end=9, batch_size=16))
    numbers = [number for batch in batches for number in numbers_of(batch, frames, times)]
    assert numbers == np.flatnonzero((times >= 4) & (times < 9)).tolist()
    request = {"exact": False, "preset": "qwen3-vl", "max_visual_tokens": 40}
    plan, clip = fw.plan(path, **request), fw.load(path, **request)
    assert not (batches[-1].info.exact or plan.info.exact or clip.info.exact)
    assert plan.timestamps.tolist() == clip.timestamps.tolist()
    assert plan.visual_tokens == clip.visual_tokens <= 40
    with pytest.raises(fw.LimitExceeded, match="max_output_frames"):
        fw.load_video(path, exact=False, fps=1, limits=fw.Limits(max_output_frames=5))
    with pytest.raises(fw.InvalidRequest, match="past the end"):
        fw.load_video(path, exact=False, timestamps=[13])


def with_late_cues(data):
    """Each cue but the first has the position of the next."""
    cues = data.rindex(b"\x1c\x53\xbb\x6b")
    places = [found.span(1) for found in re.compile(rb"\xf1\x82(..)", re.DOTALL).finditer(data, cues)]
    changed = bytearray(data)
    for (start, stop), later in zip(places[1:], places[3:], strict=False):
        changed[start:stop] = data[slice(*later)]
    assert changed != data
    return bytes(changed)


def with_hole(data):
    at = len(data) // 2
    return data[:at] + bytes(len(data) // 20) + data[at + len(data) // 20 :]


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("b-frames.live", bytes, "no cues"),
        ("b-frames.unindexed", bytes, "no mfra or sidx"),
        ("vp9.avi", bytes, "used only in"),
        pytest.param("b-frames.mkv", with_late_cues, "does not match", marks=needs_cues),
        pytest.param("b-frames.mkv", with_hole, "damaged|does not match", marks=needs_cues),
        pytest.param("b-frames.mkv", lambda data: data * 2, "second half|joined", marks=needs_cues),
        ("b-frames.mkv", lambda data: data[: len(data) * 2 // 3], "second half|cues"),
        ("open.mfra", with_hole, "damaged|does not match"),
        ("b-frames.sidx", lambda data: data[:-2000], "cut short|does not match"),
        ("open.ts", with_hole, "damaged"),
        ("open.ts", lambda data: data[:-100_000], "cut short"),
        ("open.ts", lambda data: data * 2, "clock jumps"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_missing_or_misleading_index_gives_a_scan_and_says_so(made, name, change, reason):
    data = change(made(name)[0].read_bytes())
    clip, exact = (fw.load_video(data, fps=3, exact=it) for it in (False, True))
    assert re.match(f"scanned the whole file, because .*({reason})", clip.report.fallback)
    assert (clip.info, clip.report.damage) == (exact.info, exact.report.damage)
    assert np.array_equal(clip.timestamps, exact.timestamps)
    assert np.array_equal(clip.frames, exact.frames)


def test_a_jump_of_the_clock_is_found_far_from_the_frames_that_are_read(made, tmp_path):
    first, later = made("open.ts")[0], tmp_path / "later.ts"
    ffmpeg("-i", first, "-c", "copy", "-muxrate", "900k", "-output_ts_offset", "40", later)
    data = first.read_bytes() + later.read_bytes()
    clip = fw.load_video(data, last=1, exact=False)
    assert "its clock jumps" in clip.report.fallback
    assert clip.timestamps[0] == pytest.approx(24, abs=0.1)


@pytest.fixture(scope="module")
def minutes(made, tmp_path_factory):
    """So many seconds of MPEG-TS at an even bit rate, on a clock that starts at `offset`."""
    source, folder = made("b-frames.m2ts")[0].with_suffix(".mp4"), tmp_path_factory.mktemp("minutes")
    ffmpeg("-i", source, "-an", "-c", "copy", silent := folder / "silent.mp4")

    def copy(seconds, offset=0):
        looped = "-stream_loop", seconds // 12 - 1, "-i", silent, "-c", "copy"
        return ffmpeg(*looped, "-output_ts_offset", offset, "-f", "mpegts", "-")

    return copy


@pytest.mark.parametrize(("first", "offset"), [(36, 0), (360, 359.51)], ids=["anew", "off the beat"])
def test_a_clock_that_steps_back_between_two_sampled_places_is_found(minutes, first, offset):
    clip = fw.load_video(minutes(first) + minutes(840, offset), last=1, exact=False)
    assert "its clock jumps" in clip.report.fallback
    assert clip.timestamps[0] == pytest.approx(first + 840 - 1 / 25, abs=0.01)


@pytest.mark.parametrize("name", [pytest.param("uneven.mkv", marks=needs_cues), "uneven.partly", "uneven.ts"])
def test_a_count_beyond_the_span_gives_each_of_its_frames_once(made, name):
    path, frames, times = made(name)
    with fw.open_video(path, exact=False) as video:
        for start in np.arange(1, 5, 0.37):
            clip = video.read(num_frames=40, start=start, end=start + 0.5)
            within = np.flatnonzero((times > start - 1e-6) & (times < start + 0.5 - 1e-6))
            assert (numbers_of(clip, frames, times), clip.info.exact) == (within.tolist(), False)


def test_tolerance_moves_no_frame_past_the_end(tmp_path):
    # A keyframe is expected in the last frame, which lasts less than half as long as the average one.
    rising = "-vf", r"select=not(mod(n\,5))+gte(n\,297)", "-fps_mode", "passthrough"
    source = "-f", "lavfi", "-i", "testsrc2=s=64x48:r=25:d=12.04"
    keys = "-force_key_frames", "3,6,9", *X264, "scenecut=0:bframes=0"
    ffmpeg(*source, *rising, *keys, path := tmp_path / "a.ts")
    frames, times = plain_decode(path)
    clip = fw.load_video(path, exact=False, timestamps=[11.6], tolerance=0.5)
    assert not clip.info.exact
    assert abs(times[numbers_of(clip, frames, times)[0]] - 11.6) <= 0.5


@pytest.mark.parametrize("name", [pytest.param("uneven.mkv", marks=needs_cues), "uneven.partly", "uneven.ts"])
def test_a_cache_changes_no_result_and_a_reader_keeps_its_own_scan(made, name):
    (path, frames, _), shared = made(name), fw.Cache()
    alone = {it: fw.load_video(path, num_frames=5, exact=it) for it in (False, True)}
    assert alone[False].timestamps.tolist() != alone[True].timestamps.tolist()
    for exact in (False, True, False, True):
        clip = fw.load_video(path, num_frames=5, exact=exact, cache=shared)
        assert (clip.info, clip.timestamps.tolist()) == (alone[exact].info, alone[exact].timestamps.tolist())
    with fw.open_video(path, exact=False, cache=shared) as video:
        assert len(video.timestamps) == len(frames)
        with pickle.loads(pickle.dumps(video)) as copy:
            assert (len(copy), copy.info.exact) == (len(frames), True)
            assert np.array_equal(copy[40:60], frames[40:60])


@pytest.mark.parametrize("mux", [pytest.param("mkv", marks=needs_cues), "mfra"])
@pytest.mark.parametrize("name", ["joined-hevc.mp4", "parameters-updated-once.mp4"])
def test_parameter_sets_that_come_once_are_not_missed(tmp_path, name, mux):
    ffmpeg("-i", case(name), "-c", "copy", *MUXES[mux], path := tmp_path / "copy")
    frames, times = plain_decode(path)
    assert numbers_of(fw.load_video(path, last=1, exact=False), frames, times) == [len(times) - 1]


@pytest.mark.parametrize(
    "path",
    [
        *map(media, ("annex-b-avc.mkv", "bear-vp9-odd-dimensions.webm", "chrome57.webm", "hevc.ts")),
        *map(media, ("firefox55nightly.webm", "partly-fragmented.mp4")),
        *map(case, ("hole-in-fragments.mp4", "pixel-shape-changes.ts")),
    ],
    ids=lambda path: path.name,
)
def test_real_files_give_the_frames_of_a_scan(path):
    request = {"timestamps": [0.1], "width": 64}
    clip, exact = fw.load_video(path, exact=False, **request), fw.load_video(path, **request)
    assert np.array_equal(clip.timestamps, exact.timestamps)
    assert np.array_equal(clip.frames, exact.frames)
    assert clip.info.start_time == exact.info.start_time
    assert clip.info == exact.info if clip.info.exact else clip.report.fallback is None


@pytest.mark.parametrize("mux", [pytest.param("mkv", marks=needs_cues), "mfra", "m2ts"])
def test_little_of_a_remote_file_is_fetched(made, tmp_path, mux):
    source = made("b-frames.m2ts")[0]
    ffmpeg(
        "-stream_loop",
        "99",
        "-i",
        source.with_suffix(".mp4"),
        "-an",
        "-c",
        "copy",
        *MUXES[mux],
        tmp_path / "long",
    )
    data = (tmp_path / "long").read_bytes()
    with FileServer() as server:
        clip = fw.load_video(server.serve("/long", data), exact=False, timestamps=[605])
        assert clip.report.notes() == []
        assert server.bytes_sent < len(data) / 4
    exact = fw.load_video(data, timestamps=[605])
    assert np.array_equal(clip.timestamps, exact.timestamps)
    assert np.array_equal(clip.frames, exact.frames)
