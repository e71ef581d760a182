"""The replacement for decord's `VideoReader`, against decord."""

import io
import json
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

import framewire as fw
from framewire.integrations import decord
from tests.support.clips import ffmpeg, numbered_clip, painted_numbers, plain_decode
from tests.support.needs import case, media, need_module

torch = need_module("torch")
original = need_module("decord")
both = pytest.mark.parametrize("package", [original, decord], ids=["decord", "ours"])


def readers(path, **keywords):
    return [package.VideoReader(str(path), num_threads=1, **keywords) for package in (original, decord)]


def number_of(frame):
    return painted_numbers(frame.asnumpy()[None])[0]


def outcome(call, reader):
    kinds = (IndexError, StopIteration, AssertionError)
    try:
        result = call(reader)
    except kinds as exc:
        return [kind for kind in kinds if isinstance(exc, kind)]
    return result.shape, result.dtype, result.asnumpy().tobytes()


def differences(path, indices=(0, 1), **keywords):
    theirs, ours = (reader.get_batch(indices).asnumpy() for reader in readers(path, **keywords))
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(np.int16) - theirs)


@pytest.mark.parametrize(
    "name",
    [
        "bigbuckbunny.mp4",
        "bikes.mp4",
        "car-detection.mp4",
        "internal_emulator_transformer_output_180_rotated.mp4",
        "nasa_13013.mp4",
        "partly-fragmented.mp4",
        "pixel-motion-photo-2-hevc-tracks.mp4",
        "sar_2x1.mp4",
    ],
)
def test_real_files_give_the_same_facts_and_pixels(name):
    theirs, ours = readers(media(name))
    assert (len(ours), ours.get_avg_fps()) == (len(theirs), theirs.get_avg_fps())
    assert ours.get_key_indices() == theirs.get_key_indices()
    # decord's last frame may last for another time than its header gives the whole.
    times = [reader.get_frame_timestamp(range(len(ours))).ravel()[:-1] for reader in (theirs, ours)]
    assert times[1].dtype == times[0].dtype
    assert np.allclose(*times, rtol=0, atol=1e-6)
    wanted = [3, theirs.get_key_indices()[-1], 0]
    assert np.array_equal(ours.get_batch(wanted).asnumpy(), theirs.get_batch(wanted).asnumpy())


def random_call(rng, count, keyframes):
    index, key, skipped = rng.randint(-count - 3, count + 2), rng.choice(keyframes), rng.randrange(20)
    many = rng.choices(range(-count, count + 1), k=rng.randrange(5))
    span = slice(index, index + rng.randint(-6, 6), rng.choice([1, 2, -1]))
    # Each seek is followed by a read: decord gives a wrong frame if it moves again from a keyframe.
    return rng.choice(
        [
            lambda reader: reader[index],
            lambda reader: reader[span],
            lambda reader: reader.get_batch(many + many[:1]),
            lambda reader: reader.next(),
            lambda reader: reader.seek_accurate(index) or reader.next(),
            lambda reader: reader.seek(key) or reader.next(),
            lambda reader: reader.skip_frames(skipped) or reader.next(),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_calls_gives_what_decord_gives(clip, seed):
    rng, (theirs, ours) = random.Random(seed), readers(clip)
    for _ in range(60):
        call = random_call(rng, len(theirs), theirs.get_key_indices())
        assert outcome(call, ours) == outcome(call, theirs)


@both
def test_iteration_starts_at_the_first_frame_and_moves_the_position(package, clip):
    reader = package.VideoReader(str(clip))
    reader.skip_frames(5)
    assert [number_of(frame) for frame in reader] == list(range(60))
    with pytest.raises(StopIteration):
        reader.next()


@both
def test_a_batch_takes_whatever_numpy_does(package, clip):
    reader = package.VideoReader(str(clip))
    for indices in ([1.9, -1], (1, 59), np.array([[1], [59]], "i2"), np.linspace(1, 59, 2), range(1, 60, 58)):
        assert painted_numbers(reader.get_batch(indices).asnumpy()) == [1, 59]
    assert reader.get_batch([]).shape == (0, 64, 96, 3)
    assert number_of(reader[np.int32(7)]) == 7
    assert reader.get_frame_timestamp(-1) == pytest.approx([59 / 30, 2])
    assert reader.get_frame_timestamp([[3]]).shape == (1, 1, 2)


@both
def test_the_private_facts_that_programs_read(package, clip):
    reader = package.VideoReader(str(clip))
    times = reader.get_frame_timestamp(range(60))
    assert (reader._num_frame, reader._frame_pts.dtype) == (60, np.float32)
    assert np.array_equal(reader._frame_pts, times)


def test_a_fallback_is_logged_once(caplog):
    with caplog.at_level("INFO", "framewire"):
        reader = decord.VideoReader(media("chi.gif"))
        reader[2], reader[0], reader[:3]
    assert caplog.text.count("decoded from the start") == 1


def test_more_is_taken_than_decord_takes(clip):
    for source in (clip, clip.read_bytes()):
        reader = pickle.loads(pickle.dumps(decord.VideoReader(source, original.cpu())))
        assert number_of(reader[torch.tensor(3)]) == 3
        assert painted_numbers(np.asarray(reader.get_batch(torch.tensor([5.5, 2])))) == [5, 2]
        assert reader.get_frame_timestamp(slice(3, 5))[:, 0] == pytest.approx([3 / 30, 4 / 30])


@both
def test_a_file_object_is_read_at_once_from_where_it_stands(package, clip):
    with io.BytesIO(b"skip" + clip.read_bytes()) as file:
        file.seek(4)
        reader = package.VideoReader(file, ctx=package.cpu(0), num_threads=1)
    assert number_of(reader[40]) == 40


@both
def test_a_subclass_that_rewinds_after_each_read(package, clip):
    class Rewinding(package.VideoReader):
        def __getitem__(self, key):
            frames = super().__getitem__(key)
            self.seek(0)
            return frames

    reader = Rewinding(str(clip))
    assert [number_of(frame) for frame in (reader[30], reader.next(), *reader)][:4] == [30, 0, 0, 1]


@both
def test_the_array(package, clip):
    frame = package.VideoReader(str(clip))[9]
    assert isinstance(frame, package.nd.NDArray)
    assert (frame.shape, frame.dtype, len(frame)) == ((64, 96, 3), "uint8", 64 * 96 * 3)
    assert (frame.ctx, repr(package.gpu(1))) == (package.cpu(), "gpu(1)")
    assert repr(frame).startswith("<decord.NDArray shape=(64, 96, 3), cpu(0)>\narray([[[")
    frame.asnumpy()[:] = 0
    assert number_of(frame) == 9
    assert np.array_equal(torch.from_dlpack(frame.to_dlpack()).numpy(), frame.asnumpy())
    assert package.nd.array([1, 2]).asnumpy().tolist() == [1, 2]


@both
def test_the_torch_bridge_holds_for_one_thread(package, clip):
    reader, bridge = package.VideoReader(str(clip)), package.bridge
    expected = torch.from_numpy(reader[2:4].asnumpy())
    assert bridge.bridge_out(native := reader[2:4]) is native
    assert torch.equal(bridge.to_torch(native), expected)
    with bridge.use_torch(), ThreadPoolExecutor(1) as other:
        assert torch.equal(bridge.bridge_out(native), expected)
        assert torch.equal(reader[2], expected[0])
        assert torch.equal(reader.next(), expected[1])
        assert isinstance(reader.get_frame_timestamp([0]), np.ndarray)
        assert number_of(other.submit(reader.next).result()) == 4
    assert number_of(reader.next()) == 5
    bridge.set_bridge("torch")
    try:
        with bridge.use_torch():
            pass
        batch = reader.get_batch([2, 3])
    finally:
        bridge.reset_bridge()
    assert (batch.dtype, batch.is_contiguous(), torch.equal(batch, expected)) == (torch.uint8, True, True)
    assert number_of(reader.next()) == 4


@both
def test_errors_have_decords_types(package, clip, tmp_path):
    reader = package.VideoReader(str(clip))
    for kind, call in [
        (RuntimeError, lambda: package.VideoReader(str(tmp_path / "absent.mp4"))),
        (RuntimeError, lambda: package.VideoReader(io.BytesIO(b"no video"))),
        (package.DECORDError, lambda: package.VideoReader(str(case("one-second.m4a")))),
        (package._ffi.base.DECORDError, lambda: package.VideoReader(str(clip), package.gpu(99))),
        (package.DECORDError, lambda: package.VideoReader(str(clip), width=48.5)),
        (package.DECORDError, lambda: reader[1.5]),
        (AssertionError, lambda: package.VideoReader(str(clip), "cpu")),
        (AssertionError, lambda: package.bridge.set_bridge("jax")),
        (AssertionError, lambda: reader.seek(60)),
        (IndexError, lambda: reader.get_frame_timestamp([-61])),
        (IndexError, lambda: reader[60]),
    ]:
        with pytest.raises(kind) as caught:
            call()
        assert isinstance(pickle.loads(pickle.dumps(caught.value)), fw.FramewireError) == (package is decord)
    with pytest.raises(TypeError):
        reader[[1, 2]]


def test_colour_is_read_as_decord_reads_it(tmp_path):
    kinds = {
        "untagged-hd": "-vf scale=1280:720",
        "bt709": "-colorspace bt709",
        "bt2020": "-colorspace bt2020nc -color_primaries bt2020",
        "only-primaries": "-color_primaries bt2020",
        "full-range": "-pix_fmt yuvj420p -colorspace bt709",
        "444": "-pix_fmt yuv444p",
        "grey": "-pix_fmt gray",
    }
    outputs = [part for name, flags in kinds.items() for part in (*flags.split(), tmp_path / f"{name}.mp4")]
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=128x72:d=0.08", *outputs)
    assert {name: differences(tmp_path / f"{name}.mp4").max() for name in kinds} == dict.fromkeys(kinds, 0)


def test_hdr_is_not_tone_mapped():
    assert differences(media("dolbyVision-hdr.MOV")).mean() < 0.3


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("bikes.mp4", {"width": 224, "height": 224}),
        ("bikes.mp4", {"height": 100}),
        ("sar_2x1.mp4", {"width": 0, "height": 180}),
        ("pixel-motion-photo-2-hevc-tracks.mp4", {"width": 384}),
    ],
)
def test_resized_frames_have_decords_shape_and_nearly_its_pixels(name, size):
    assert differences(media(name), **size).mean() < 3


def test_pixels_that_are_not_square_stay_so_when_turned(clip, tmp_path):
    path = tmp_path / "turned.mp4"
    ffmpeg("-i", clip, "-c", "copy", "-aspect", "7:9", path)
    data = path.read_bytes()
    # The track's matrix, for a quarter turn.
    at = data.index(b"tkhd") + 44
    path.write_bytes(data[:at] + np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes() + data[at + 20 :])
    assert fw.probe(path).height < 96
    assert differences(path).shape == (2, 96, 64, 3)
    assert differences(path).max() == 0


# Where decord is wrong


def test_a_seek_lands_on_its_frame(clip):
    reader = decord.VideoReader(clip)
    reader.seek(17)
    assert number_of(reader.next()) == 17
    reader.seek_accurate(24)
    assert number_of(reader[25]) == 25


@pytest.mark.parametrize(
    "name", ["sample_edit_list.mp4", "annex-b.mp4", "chrome57.webm", "hdr10-av1.mp4", "hevc.ts"]
)
def test_the_length_and_rate_are_those_of_a_player(name):
    expected = json.loads(media("expected.json").read_text())[name]
    reader = decord.VideoReader(media(name))
    assert (len(reader), reader[0].shape[:2]) == (expected["frames"], (expected["height"], expected["width"]))
    assert len(reader) / reader.get_avg_fps() == pytest.approx(reader.get_frame_timestamp(-1)[1], abs=0.01)


def test_a_stated_rate_that_the_frames_belie_is_not_given(tmp_path):
    path = numbered_clip(tmp_path / "slow.mkv", fps=30, times=np.arange(20) * 100)
    theirs, ours = readers(path)
    assert (theirs.get_avg_fps(), ours.get_avg_fps()) == (30, pytest.approx(10, abs=0.5))


def test_an_open_gop_has_its_keyframes_where_they_are_shown():
    path = media("h265_video.mp4")
    with av.open(path) as container:
        keys = [index for index, frame in enumerate(container.decode(video=0)) if frame.key_frame]
    theirs, ours = readers(path)
    assert ours.get_key_indices() == keys != theirs.get_key_indices()
    assert np.array_equal(ours[::-1].asnumpy()[::-1], plain_decode(path)[0])


@pytest.mark.parametrize(
    ("fault_tol", "raises"), [(-1, False), (0, True), (2, True), (0.02, True), (0.5, False)]
)
def test_fault_tol_bounds_the_frames_that_are_stood_in_for(damaged, caplog, fault_tol, raises):
    reader = decord.VideoReader(damaged, fault_tol=fault_tol)
    assert painted_numbers(reader[:20].asnumpy()) == list(range(20))
    if raises:
        with pytest.raises(decord.DECORDLimitReachedError, match="fault_tol allows"):
            list(reader)
    else:
        assert painted_numbers(reader[34:38].asnumpy()) == [24, 24, 36, 37]
    assert caplog.text.count("damaged") == 1
