"""The drop-in beside the real torchcodec: the same calls go to both."""

import io
import json
import logging
import pickle
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import framewire as fw
from framewire.integrations import torchcodec as ours
from framewire.integrations.torchcodec import pictures
from tests.support.clips import ffmpeg, numbered_clip, painted_numbers, plain_decode
from tests.support.http import FileServer
from tests.support.needs import case, media, need_module, need_program

torch, real = need_module("torch"), need_module("torchcodec")
# torchcodec makes floats with another of swscale's converters, which rounds in another way.
FLOAT_ERROR = 1.0
POLICIES = ("repeat_last", "wrap", "error")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchcodec")
    plain = numbered_clip(folder / "plain.mp4", 40, fps=Fraction(30000, 1001))
    outputs = {
        "late.mp4": "-c copy -output_ts_offset 7.3",
        "plain.mkv": "-c copy",
        "plain.ts": "-c copy",
        "turned.mp4": "-c copy -metadata:s:v rotate=90",
        "wide.mp4": "-c copy -aspect 2",
        "wide-turned.mp4": "-c copy -aspect 2 -metadata:s:v rotate=270",
        "hd.mp4": "-frames:v 2 -s 1280x720 -preset ultrafast",
        "ten-bit.mp4": "-frames:v 4 -pix_fmt yuv420p10le -preset ultrafast",
        "uneven.mkv": "-vf setpts=PTS+gte(N\\,20)/TB -vsync passthrough -preset ultrafast",
    }
    ffmpeg(
        "-i", plain, *(part for name, flags in outputs.items() for part in (*flags.split(), folder / name))
    )
    ffmpeg("-ss", 0.3, "-i", plain, "-c", "copy", folder / "edited.mp4")
    return folder


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On such small tensors, torch's threads would spend most of the time waiting for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def both(source, **keywords):
    return ours.VideoDecoder(source, **keywords), real.decoders.VideoDecoder(source, **keywords)


def facts(decoder):
    """torchcodec knows a pixel's shape only from the codec."""
    return {name: value for name, value in vars(decoder.metadata).items() if name != "pixel_aspect_ratio"}


def outcome(call, *arguments, **keywords):
    try:
        return call(*arguments, **keywords)
    except Exception as exc:
        return exc


def assert_same(mine, theirs, error=0.0, note=None):
    """`error` is the mean one, in 8-bit steps."""
    if isinstance(theirs, Exception):
        assert isinstance(mine, type(theirs)), (note, mine, theirs)
        return
    assert type(mine).__name__ == type(theirs).__name__, (note, mine)
    if not isinstance(theirs, torch.Tensor):
        assert type(mine.pts_seconds) is type(theirs.pts_seconds), note
        for name in ("pts_seconds", "duration_seconds"):
            times, their_times = (np.asarray(getattr(it, name)) for it in (mine, theirs))
            assert times.dtype == their_times.dtype and np.array_equal(times, their_times), note
        mine, theirs = mine.data, theirs.data
    assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype), note
    if theirs.numel():
        # torchcodec pads the rows of some single frames.
        assert mine.stride() == torch.empty_like(theirs).stride() or 1 in theirs.shape, note
        if mine.equal(theirs):
            return
        scale = 255 if theirs.is_floating_point() else 1
        assert scale * (mine.float() - theirs.float()).abs().mean() <= error, note


def random_call(dice, decoder, edges):
    """A method and its arguments, at times out of range, and often exactly at a frame's edge."""
    count, begin, end = (
        len(decoder),
        decoder.metadata.begin_stream_seconds,
        decoder.metadata.end_stream_seconds,
    )

    def index():
        return dice.randint(-count - 1, count)

    def time():
        edge = dice.choice(edges)
        return dice.choice([edge, edge, dice.uniform(begin - 0.05, end + 0.05), dice.choice([begin, end])])

    def span():
        start = index()
        return start, start + dice.randint(-1, 6), dice.choice([1, 1, 2, 5, -1])

    def period():
        start = time()
        return start, start + dice.choice([0, 0.01, 0.125, 0.25, -0.1]), dice.choice([None, None, 10, 50, 0])

    name, make = dice.choice(
        [
            ("__getitem__", lambda: [index()]),
            ("__getitem__", lambda: [slice(*span())]),
            ("get_frame_at", lambda: [index()]),
            (
                "get_frames_at",
                lambda: [dice.choice([list, torch.tensor, np.array])([index(), 1, index(), 1])],
            ),
            ("get_frames_in_range", span),
            ("get_frame_played_at", lambda: [time()]),
            ("get_frames_played_at", lambda: [[time() for _ in range(dice.randrange(4))]]),
            ("get_frames_played_in_range", period),
        ]
    )
    return name, make()


def assert_agree(mine, theirs, calls, error=0.0):
    assert len(mine) == len(theirs)
    dice, edges = random.Random(0), mine.get_all_frames().pts_seconds.tolist()
    for _ in range(calls):
        name, arguments = call = random_call(dice, mine, edges)
        assert_same(*(outcome(getattr(it, name), *arguments) for it in (mine, theirs)), error, call)


def numbers(data):
    return painted_numbers(data.permute(0, 2, 3, 1).numpy())


# The decoder


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("plain.mp4", "NCHW"),
        ("plain.mp4", "NHWC"),
        *((name, "NCHW") for name in ("late.mp4", "edited.mp4", "turned.mp4", "wide.mp4", "wide-turned.mp4")),
    ],
)
def test_any_call_gives_what_torchcodec_gives(clips, name, order):
    mine, theirs = both(clips / name, dimension_order=order)
    assert facts(mine) == facts(theirs)
    assert_agree(mine, theirs, 40)
    for fps in (None, 7.5):
        assert_same(mine.get_all_frames(fps), theirs.get_all_frames(fps))


@pytest.mark.parametrize(
    "name", ["h265_video.mp4", "bear-vp9-odd-dimensions.webm", "partly-fragmented.mp4", "chi.gif"]
)
def test_so_it_does_on_real_files(name):
    mine, theirs = both(media(name))
    assert facts(mine) == facts(theirs)
    assert_same(mine.get_all_frames(fps=2), theirs.get_all_frames(fps=2))
    assert_same(mine.get_frames_at([-1, 3, 0]), theirs.get_frames_at([-1, 3, 0]))


@pytest.mark.parametrize("stream", [None, 0])
def test_the_stream_is_the_same(stream):
    mine, theirs = both(media("nasa_13013.mp4"), stream_index=stream)
    assert (mine.stream_index, facts(mine)) == (theirs.stream_index, facts(theirs))
    assert mine._get_key_frame_indices().equal(theirs._get_key_frame_indices())
    assert_same(mine[:2], theirs[:2])


def test_matroska_has_the_same_times(clips):
    mine, theirs = both(clips / "plain.mkv")
    assert_same(mine.get_all_frames(), theirs.get_all_frames())


def test_untagged_hd_is_read_as_bt601(clips):
    mine, theirs = both(clips / "hd.mp4")
    assert_same(mine[0], theirs[0])
    assert np.abs(fw.load_video(clips / "hd.mp4", first=1).frames[0] - mine[0].permute(1, 2, 0).numpy()).any()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, "auto"], ids=str)
@pytest.mark.parametrize("name", ["plain.mp4", "ten-bit.mp4", "pq.mp4"])
def test_depth_is_kept_and_hdr_is_not_tone_mapped(clips, name, dtype):
    mine, theirs = both(case(name) if name == "pq.mp4" else clips / name, output_dtype=dtype)
    # Above 8 bits, torchcodec interpolates colour in another way.
    error = 3.0 if name != "plain.mp4" else FLOAT_ERROR * (dtype == torch.float32)
    assert_same(mine[0], theirs[0], error)
    assert_same(mine.get_frames_in_range(0, 3), theirs.get_frames_in_range(0, 3), error)
    assert_same(mine[:0], theirs[:0])


class ReadAndSeek:
    def __init__(self, data):
        self._file, self.count = io.BytesIO(data), 0

    def read(self, size):
        self.count += len(data := self._file.read(size))
        return data

    def seek(self, offset, whence):
        return self._file.seek(offset, whence)


def test_every_kind_of_source_is_taken(clips):
    path = clips / "plain.mp4"
    data = path.read_bytes()
    tensor = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    with FileServer() as server, path.open("rb") as file, path.open("rb", buffering=0) as raw:
        url = server.serve("/plain.mp4", data)
        for source in (str(path), data, tensor, file, raw, io.BytesIO(data), ReadAndSeek(data), url):
            assert numbers(ours.VideoDecoder(source)[3:40:18]) == [3, 21, 39]


def test_an_object_with_only_read_and_seek_is_not_read_whole():
    data = media("car-detection.mp4").read_bytes()
    assert ours.VideoDecoder(source := ReadAndSeek(data))[0].shape == (3, 432, 768)
    assert source.count < len(data) / 2


@pytest.mark.parametrize(
    "keywords",
    [
        {"source": "absent.mp4"},
        {"source": b""},
        {"source": b"no video" * 99},
        {"source": 7},
        {"source": io.StringIO("text")},
        {"source": torch.zeros(9)},
        {"stream_index": 5},
        {"dimension_order": "CHW"},
        {"seek_mode": "fast"},
        {"num_ffmpeg_threads": None},
        {"device": "abacus"},
        {"output_dtype": torch.float16},
        {"transforms": [torch.nn.Identity()]},
        {"transforms": [real.transforms.CenterCrop((65, 8))]},
        {"transforms": [real.transforms.RandomCrop((8, 97))]},
        {"transforms": [real.transforms.Resize((0, 8))]},
        {"custom_frame_mappings": "{"},
        {"custom_frame_mappings": "{}"},
        {"custom_frame_mappings": "{}", "seek_mode": "approximate"},
    ],
    ids=lambda keywords: next(iter(keywords)),
)
def test_a_refusal_has_the_type_of_both_libraries(clips, keywords):
    keywords = {"source": clips / "plain.mp4", **keywords}
    mine, theirs = (outcome(it.VideoDecoder, **keywords) for it in (ours, real.decoders))
    assert isinstance(theirs, Exception)
    for error in (mine, pickle.loads(pickle.dumps(mine))):
        assert isinstance(error, type(theirs))
        assert isinstance(error, fw.FramewireError)


def test_a_file_with_only_sound_is_a_value_error():
    assert_same(*(outcome(it.VideoDecoder, case("one-second.m4a")) for it in (ours, real.decoders)))


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        *(("__getitem__", it) for it in (1.0, [1], torch.tensor(1), np.int32(-2), True, slice(0, 4, 0))),
        *(("get_frame_at", it) for it in (1.0, None, torch.tensor(3))),
        *(("get_frames_at", it) for it in ([1.5], ["a"], None, 3, range(3), torch.tensor([1.7]))),
        *(("get_frames_played_at", it) for it in (["a"], [float("nan")], 0.5, torch.tensor([0.1, 0.7]))),
        *(("get_frame_played_at", it) for it in (1, float("nan"), torch.tensor(0.5))),
    ],
    ids=str,
)
def test_odd_arguments_are_taken_or_refused_alike(clips, name, argument):
    assert_same(*(outcome(getattr(it, name), argument) for it in both(clips / "plain.mp4")))


def test_approximate_seeking_and_mappings_give_the_exact_frames(clips):
    path = clips / "plain.mp4"
    command = [need_program("ffprobe"), "-v", "error", "-show_frames", "-of", "json", path]
    mappings = subprocess.check_output(command)
    for keywords in ({"seek_mode": "approximate"}, {"custom_frame_mappings": mappings}):
        assert_same(*(it.get_frames_at([39, 0, 17]) for it in both(path, **keywords)))
    with pytest.raises(ValueError, match="lists 3 frames, and the video has 40"):
        ours.VideoDecoder(
            path, custom_frame_mappings=json.dumps({"frames": json.loads(mappings)["frames"][:3]})
        )


def test_frames_unpack_and_batches_are_indexed_alike(clips):
    mine, theirs = both(clips / "plain.mp4")
    assert numbers(torch.stack(list(mine))) == list(range(40))
    assert list(mine.get_frame_at(5))[1:] == list(theirs.get_frame_at(5))[1:]
    assert repr(mine.get_frame_at(5)) == repr(theirs.get_frame_at(5))
    assert not mine.cpu_fallback
    mine, theirs = (it.get_frames_in_range(0, 4) for it in (mine, theirs))
    assert repr(mine) == repr(theirs)
    for key in (1, slice(1, None), torch.tensor([True, False, False, True]), (0, 0)):
        assert_same(outcome(mine.__getitem__, key), outcome(theirs.__getitem__, key))
    for pair in zip(mine, theirs, strict=True):
        assert_same(*pair)
    with pytest.raises(ValueError, match="3 dimensions"):
        ours.Frame(mine.data, 0, 0)
    with pytest.raises(ValueError, match="one time and one duration"):
        ours.FrameBatch(mine.data, mine.pts_seconds[1:], mine.duration_seconds)


# Where torchcodec is wrong


def test_mpeg_ts_is_exact_on_its_own_clock(clips):
    mine, theirs = both(clips / "plain.ts")
    assert mine.metadata.begin_stream_seconds == theirs.metadata.begin_stream_seconds > 1
    frames = mine.get_frames_at(indices := [31, 0, 17, 39, 1])
    assert numbers(frames.data) == indices
    assert numbers(mine.get_frames_played_at(frames.pts_seconds).data) == indices


def test_the_pixel_shape_is_the_one_that_a_player_uses(clips):
    shapes = [
        ours.VideoDecoder(clips / name).metadata.pixel_aspect_ratio for name in ("plain.mp4", "wide.mp4")
    ]
    assert shapes == [1, Fraction(4, 3)]


def test_a_frame_lasts_until_the_next(clips):
    decoder = ours.VideoDecoder(clips / "uneven.mkv")
    frame = decoder.get_frame_played_at(1.2)
    assert numbers(frame.data[None]) == [19]
    assert frame.pts_seconds + frame.duration_seconds == pytest.approx(decoder.get_frame_at(20).pts_seconds)


def test_frames_that_share_a_time_stay_apart():
    path = media("chrome57.webm")
    frames = ours.VideoDecoder(path, dimension_order="NHWC")[:5]
    assert np.array_equal(frames, fw.load_video(path, first=5).frames)
    assert len(frames.unique(dim=0)) == 5


def test_a_change_of_size_keeps_the_first():
    decoder = ours.VideoDecoder(media("resolution_change_500frames-vp9.ivf"))
    assert decoder[:60:20].shape == (3, 3, decoder.metadata.height, decoder.metadata.width)


def test_damage_is_logged_and_the_frame_that_stands_in_has_its_own_time(caplog):
    with caplog.at_level(logging.WARNING, "framewire"):
        decoder = ours.VideoDecoder(case("hole.gif"))
        frames = decoder.get_all_frames()
    assert "damaged" in caplog.text
    (lost,) = (frames.pts_seconds.diff() == 0).nonzero()[0] + 1
    assert frames.data[lost].equal(frames.data[lost - 1])
    assert ours.VideoDecoder(case("hole.gif")).get_frame_at(lost).pts_seconds == frames.pts_seconds[lost]


@pytest.mark.parametrize("first", [25, slice(None)], ids=["frames", "batch"])
def test_damage_is_logged_once(damaged, caplog, first):
    decoder = ours.VideoDecoder(damaged)
    for key in (0, first, 26, 27, slice(None), 26):
        decoder[key]
    assert caplog.text.count("damaged") == 1


def test_an_animation_with_no_container_has_a_clock(clips, tmp_path):
    ffmpeg("-r", 10, "-i", clips / "plain.mp4", "-frames:v", 4, "-f", "apng", path := tmp_path / "moving.png")
    frames = ours.VideoDecoder(path).get_frames_played_in_range(0.1, 0.3)
    assert (numbers(frames.data), frames.pts_seconds.tolist()) == ([1, 2], [0.1, 0.2])


# Transforms

CHAINS = [
    [("CenterCrop", (31, 45))],
    [("RandomCrop", (50, 51)), ("RandomCrop", (20, 33))],
    [("Resize", (32, 64))],
    [("Resize", (100, 150)), ("RandomCrop", (64, 64))],
    [("RandomCrop", (41, 57)), ("Resize", (32, 32)), ("CenterCrop", (9, 30))],
]


@pytest.mark.parametrize("name", ["plain.mp4", "turned.mp4", "wide.mp4"])
@pytest.mark.parametrize("chain", CHAINS, ids=lambda chain: "-".join(kind for kind, _ in chain))
def test_transforms_give_the_same_pixels_for_a_seed(clips, name, chain, monkeypatch):
    def decoded(library, maker, **keywords):
        torch.manual_seed(3)
        transforms = [getattr(maker, kind)(size) for kind, size in chain]
        decoder = library.VideoDecoder(clips / name, transforms=transforms, **keywords)
        return decoder[7], decoder.get_frames_at([30, 2, 30, 11, 5, 2]), decoder[:0]

    monkeypatch.setattr(pictures, "_CHUNK_BYTES", 3 * 96 * 64 * 3)
    # Versions of swscale round differently.
    rounding = 0.1 * ("Resize" in dict(chain))
    for keywords, error in (({}, rounding), ({"output_dtype": torch.float32}, FLOAT_ERROR)):
        expected = decoded(real.decoders, real.transforms, **keywords)
        for maker in (ours, real.transforms) if name == "plain.mp4" else (ours,):
            for pair in zip(decoded(ours, maker, **keywords), expected, strict=True):
                assert_same(*pair, error)


def test_torchvisions_transforms_are_followed_or_refused_alike(clips):
    v2 = need_module("torchvision.transforms.v2")
    for transform in (
        v2.Resize((32, 64)),
        v2.CenterCrop(33),
        v2.RandomCrop((8, 9)),
        v2.Resize(32),
        v2.Resize((32, 64), interpolation=v2.InterpolationMode.NEAREST),
        v2.Resize((32, 64), antialias=False),
        v2.RandomCrop(8, padding=2),
        v2.RandomResizedCrop(8),
    ):
        results = []
        for library in (ours, real.decoders):
            torch.manual_seed(1)
            decoder = outcome(library.VideoDecoder, clips / "plain.mp4", transforms=[transform])
            results.append(decoder if isinstance(decoder, Exception) else decoder[:2])
        assert_same(*results, 0.1, transform)


# Samplers


def random_request(dice, name, decoder):
    begin, end = decoder.metadata.begin_stream_seconds, decoder.metadata.end_stream_seconds
    keywords = {"num_frames_per_clip": dice.choice([0, *range(1, 9)]), "policy": dice.choice(POLICIES)}
    if name.endswith("indices"):
        optional = {
            "num_indices_between_frames": dice.randint(0, 9),
            "sampling_range_start": dice.randint(-45, 42),
            "sampling_range_end": dice.randint(-10, 50),
        }
    else:
        optional = {
            "seconds_between_frames": dice.choice([0, 0.01, 0.1, 0.2, 1001 / 30000, 0.33]),
            "sampling_range_start": dice.uniform(begin - 0.1, end + 0.1),
            "sampling_range_end": dice.uniform(begin - 0.1, end + 2),
        }
    if name == "clips_at_regular_timestamps":
        keywords["seconds_between_clip_starts"] = dice.choice([0, 0.2, 0.3, 0.5, 2, (end - begin) / 3])
    else:
        optional["num_clips"] = dice.randint(0, 5)
    return keywords | {key: value for key, value in optional.items() if dice.random() < 0.6}


@pytest.mark.parametrize("name", [name for name in ours.__all__ if name.startswith("clips_at")])
def test_a_sampler_picks_the_same_clips_for_a_seed(clips, name):
    mine, theirs = both(clips / "late.mp4")
    dice, padded = random.Random(name), set()
    for seed in range(70):
        keywords, results = random_request(dice, name, mine), []
        for sampler, decoder in ((getattr(ours, name), mine), (getattr(real.samplers, name), theirs)):
            torch.manual_seed(seed)
            results.append((outcome(sampler, decoder, **keywords), torch.rand(()).item()))
        (got, next_draw), (expected, their_draw) = results
        assert_same(got, expected, note=keywords)
        assert next_draw == their_draw
        if (
            (got.pts_seconds.diff() <= 0).any()
            if isinstance(got, ours.FrameBatch)
            else "past the end" in str(got)
        ):
            padded.add(keywords["policy"])
    assert padded == set(POLICIES)


def test_either_librarys_sampler_takes_the_others_decoder(clips):
    mine, theirs = both(clips / "late.mp4")
    keywords = {"seconds_between_clip_starts": 0.5, "num_frames_per_clip": 2}
    assert_same(
        ours.clips_at_regular_timestamps(theirs, **keywords),
        real.samplers.clips_at_regular_timestamps(mine, **keywords),
    )


# In others' programs


@pytest.mark.parametrize("library", [ours, real], ids=["ours", "torchcodec"])
def test_the_other_names_that_programs_use(clips, library):
    crop = library.transforms.CenterCrop((8, 8))
    with library.decoders.set_cuda_backend("beta"):
        decoder = library.decoders.SimpleVideoDecoder(clips / "plain.mp4", transforms=[crop])
    assert (decoder._num_frames, decoder[0].shape) == (40, (3, 8, 8))
    assert isinstance(crop, library.transforms.DecoderTransform)
    assert not isinstance(decoder, library.decoders.AudioDecoder)
    with pytest.raises(ValueError, match="backend"), library.decoders.set_cuda_backend("opencl"):
        pass


def test_the_audio_decoder_says_what_to_use_instead():
    with pytest.raises(fw.InvalidRequest, match=r"no AudioDecoder\. Use framewire\.load_audio"):
        ours.decoders.AudioDecoder(case("one-second.m4a"))


def test_a_decoder_is_pickled_with_its_crop(clips):
    decoder = ours.VideoDecoder(
        clips / "late.mp4", transforms=[ours.RandomCrop((20, 20)), ours.Resize((9, 9))]
    )
    expected = decoder.get_frames_at([9, 3])
    assert_same(pickle.loads(pickle.dumps(decoder)).get_frames_at([9, 3]), expected)


def test_a_replaced_file_is_followed(clips, tmp_path):
    shutil.copy(clips / "plain.mp4", path := tmp_path / "clip.mp4")
    decoder = ours.VideoDecoder(path, transforms=[ours.CenterCrop((64, 80))])
    pickled = pickle.dumps(decoder)
    numbered_clip(tmp_path / "next.mp4", 12, fps=10, size=(80, 80)).replace(path)
    for each in (decoder, pickle.loads(pickled)):
        frames = each.get_frames_played_at([0.75])
        assert (numbers(frames.data), frames.pts_seconds.tolist(), len(each)) == ([7], [0.7], 12)


def test_a_decoder_that_has_read_is_a_dataset_for_workers(clips):
    decoder = ours.VideoDecoder(clips / "plain.mp4", num_ffmpeg_threads=2)
    decoder[20]
    loader = torch.utils.data.DataLoader(
        decoder, 8, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    frames = torch.cat(list(loader))
    assert np.array_equal(frames.permute(0, 2, 3, 1), plain_decode(clips / "plain.mp4")[0])


def test_threads_share_a_decoder(clips):
    decoder = ours.VideoDecoder(clips / "plain.mp4", transforms=[ours.Resize((48, 72))])
    with ThreadPoolExecutor(4) as pool:
        assert torch.stack(list(pool.map(decoder.__getitem__, range(40)))).equal(decoder[:])


def test_the_readers_of_transformers_and_qwen_run_on_it(monkeypatch):
    transformers, qwen = need_module("transformers.video_utils"), need_module("qwen_vl_utils.vision_process")
    path = str(media("h265_video.mp4"))

    def read():
        return [
            transformers.read_video_torchcodec(
                path, lambda metadata: np.arange(1, metadata.total_num_frames, 3)
            ),
            qwen._read_video_torchcodec({"video": path, "nframes": 4, "video_start": 0.2}),
        ]

    expected = read()
    monkeypatch.setitem(sys.modules, "torchcodec.decoders", SimpleNamespace(VideoDecoder=ours.VideoDecoder))
    for (frames, told, *_), (their_frames, their_told, *_) in zip(read(), expected, strict=True):
        assert_same(frames, their_frames)
        np.testing.assert_equal(dict(told), dict(their_told))
