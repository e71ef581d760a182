"""The replacement for `decode_video_frames`, against LeRobot's own, read from its wheel. This fetches it:

pip download --no-deps --only-binary :all: --python-version 3.12 lerobot==0.7.1 -d .cache/lerobot

tests/check_hosts.py runs it in a real `LeRobotDataset`.
"""

import inspect
import random
import sys
import types
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import av
import numpy as np
import pytest

import framewire as fw
from framewire.integrations.lerobot import decode_video_frames
from tests.support.clips import numbered_clip, painted_numbers, remux
from tests.support.needs import media, missing, need_module

torch = need_module("torch")
FOLDER = Path(__file__).parents[2] / ".cache" / "lerobot"
MODULE = "lerobot.datasets.video_utils"
# That file imports these for its encoders. Some need Python 3.12, and decoding uses none.
UNUSED = (
    *("datasets.features.features", "lerobot.configs", "lerobot.utils.import_utils"),
    *("lerobot.datasets.depth_utils", "lerobot.datasets.pyav_utils"),
)
TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def original():
    wheel = next(FOLDER.glob("lerobot-0.7.1-*.whl"), None) or missing(f"{FOLDER} holds no LeRobot 0.7.1")
    need_module("pyarrow")
    module = types.ModuleType(MODULE)
    module.__package__ = MODULE.rpartition(".")[0]
    with pytest.MonkeyPatch.context() as patch, zipfile.ZipFile(wheel) as files:
        patch.setitem(sys.modules, MODULE, module)
        with pytest.MonkeyPatch.context() as while_importing:
            for name in UNUSED:
                stub = Mock(VideoEncoderConfig=object, RGBEncoderConfig=object, DepthEncoderConfig=object)
                while_importing.setitem(sys.modules, name, stub)
            exec(files.read(MODULE.replace(".", "/") + ".py"), vars(module))
        yield module
        module._default_decoder_cache.clear()


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    """As LeRobot writes it."""
    path = tmp_path_factory.mktemp("lerobot") / "top.mp4"
    return numbered_clip(path, 30, codec="libsvtav1", options={"g": "2"})


def assert_same(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert (ours.is_contiguous(), ours.stride()[1:]) == (theirs.is_contiguous(), theirs.stride()[1:])
    assert np.array_equal(ours.numpy(), theirs.numpy())


def numbers_at(path, timestamps, tolerance=TOLERANCE, decode=decode_video_frames):
    frames = decode(path, timestamps, tolerance, "pyav", return_uint8=True)
    return painted_numbers(frames.permute(0, 2, 3, 1).numpy())


def test_the_signature_is_the_same(original):
    ours, theirs = (
        [(it.name, it.default, it.kind) for it in inspect.signature(function).parameters.values()]
        for function in (decode_video_frames, original.decode_video_frames)
    )
    assert ours == theirs


@pytest.mark.parametrize("backend", ["pyav", "torchcodec"])
@pytest.mark.parametrize("return_uint8", [False, True])
def test_random_queries_give_the_same_tensors(original, robot, clip, backend, return_uint8):
    rng = random.Random(0)
    for path in (robot, str(clip)) * 3:
        timestamps = [
            rng.randrange(1, 30) / 30 + rng.uniform(-0.015, 0.015) for _ in range(rng.randint(1, 4))
        ]
        arguments = (path, timestamps, 0.016, backend, return_uint8)
        assert_same(decode_video_frames(*arguments), original.decode_video_frames(*arguments))


@pytest.mark.parametrize("name", ["bigbuckbunny.mp4", "sar_2x1.mp4"])
def test_untagged_hd_and_wide_pixels_are_read_as_lerobot_reads_them(original, name):
    arguments = (media(name), [0.2, 0], TOLERANCE, "pyav", True)
    assert_same(decode_video_frames(*arguments), original.decode_video_frames(*arguments))


def test_the_nearest_frame_at_an_uneven_rate_and_the_earlier_of_two(original, variable):
    timestamps = [3.0, 3.2, 5.35, 65.024, 65.026, 1.16]
    theirs = numbers_at(variable, timestamps, 2, original.decode_video_frames)
    assert numbers_at(variable, timestamps, 2) == theirs == [29, 30, 30, 36, 37, 29]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_timestamps_are_on_the_streams_own_clock(original, variable, tmp_path, suffix):
    def later(packets):
        for packet in packets:
            shift = round(3600 / packet.time_base)
            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
        return packets

    path = remux(variable, tmp_path / f"late.{suffix}", later)
    for decode in (original.decode_video_frames, decode_video_frames):
        assert numbers_at(path, [3600.28, 3605, 3600.04], 0, decode) == [7, 30, 1]
    with pytest.raises(original.FrameTimestampError, match=r"\[0\.0\] s.*\[3600\.0\] s"):
        numbers_at(path, [0])


@pytest.mark.parametrize("seconds", [0.51, -0.01, 59 / 30 + 0.001, 100])
def test_a_timestamp_with_no_frame_near_it_raises_lerobots_error(original, clip, seconds):
    for decode in (original.decode_video_frames, decode_video_frames):
        with pytest.raises(original.FrameTimestampError):
            numbers_at(clip, [1, seconds], decode=decode)


def test_the_tolerance_reaches_past_both_ends(original, clip):
    for decode in (original.decode_video_frames, decode_video_frames):
        assert numbers_at(clip, [-0.00005, 2.1], 0.2, decode) == [0, 59]


def test_a_damaged_frame_is_not_passed_off_as_another(damaged, monkeypatch, caplog):
    monkeypatch.delitem(sys.modules, MODULE, raising=False)
    for _ in range(2):
        with pytest.raises(fw.InvalidRequest, match="nearest intact"):
            numbers_at(damaged, [1])
    assert numbers_at(damaged, [0.5, 1.5]) == [15, 45]
    assert caplog.text.count(f"{damaged} is damaged") == 1


def test_other_errors(original, clip, tmp_path):
    for decode in (original.decode_video_frames, decode_video_frames):
        with pytest.raises(FileNotFoundError):
            decode(tmp_path / "absent.mp4", [0], TOLERANCE, "pyav")
        with pytest.raises(ValueError, match="Unsupported video backend: other"):
            decode(clip, [0], TOLERANCE, "other")
    for timestamps in ([], [float("nan")], 0.5, ["soon"]):
        with pytest.raises(fw.InvalidRequest, match="timestamps must be"):
            decode_video_frames(clip, timestamps, TOLERANCE)


def test_depth_video_gives_its_codes(original, tmp_path):
    codes = np.random.default_rng(0).integers(0, 4096, (6, 64, 96), np.uint16)
    codes[:, 0, :2] = 0, 4095
    with av.open(path := tmp_path / "depth.mp4", "w") as out:
        options = {"g": "2", "x265-params": "lossless=1:log-level=none"}
        stream = out.add_stream("libx265", 30, options, width=96, height=64, pix_fmt="gray12le")
        for plane in codes:
            out.mux(stream.encode(av.VideoFrame.from_ndarray(plane, format="gray12le")))
        out.mux(stream.encode())
    arguments = (path, [5 / 30, 0, 2 / 30], TOLERANCE, "torchcodec", True, True)
    ours = decode_video_frames(*arguments)
    assert np.array_equal(ours.numpy(), codes[[5, 0, 2], None])
    assert_same(ours, original.decode_video_frames(*arguments))


def test_threads_may_read_one_file(robot):
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda number: numbers_at(robot, [torch.tensor(number / 30)]), range(30))
    assert list(found) == [[number] for number in range(30)]


def test_a_file_that_was_replaced_is_read_anew(tmp_path):
    path = numbered_clip(tmp_path / "episode.mp4", 8, fps=10)
    assert numbers_at(path, [0.3]) == [3]
    numbered_clip(tmp_path / "new.mp4", 8, fps=20).replace(path)
    assert numbers_at(path, [0.3]) == [6]
