import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from framewire import InvalidRequest
from framewire.encode.tensors.pixels import iter_pixels
from framewire.encode.tensors.shapes import split_batch
from tests.support.needs import need_module

CLIP = np.random.default_rng(0).integers(0, 256, (5, 10, 14, 3), np.uint8)
FLOATS = CLIP.astype(np.float32) / 255


@pytest.fixture(scope="module")
def torch():
    return need_module("torch")


def pixels(video, **options):
    chunks = list(iter_pixels(video, **options))
    assert all(chunk.dtype == np.uint8 and chunk.flags.c_contiguous for chunk in chunks)
    return np.concatenate(chunks)


def arranged(video, layout):
    return np.ascontiguousarray(video.transpose(["THWC".index(axis) for axis in layout]))


FORMS = {
    "uint8": lambda: CLIP,
    "uint16": lambda: CLIP.astype(np.uint16) * 257,
    "big-endian": lambda: FLOATS.astype(">f4"),
    "float16": lambda: FLOATS.astype(np.float16),
    "float64": lambda: CLIP / 255,
    "every other column": lambda: FLOATS.repeat(2, axis=2)[:, :, ::2],
    "negative strides": lambda: FLOATS[::-1, ::-1, :, ::-1].copy()[::-1, ::-1, :, ::-1],
    "planar in memory": lambda: arranged(FLOATS, "CTHW").transpose(1, 2, 3, 0),
    "TCHW": lambda: arranged(FLOATS, "TCHW"),
    "CTHW": lambda: arranged(FLOATS, "CTHW"),
    "batch of one": lambda: arranged(FLOATS, "CTHW")[None],
    "list of arrays": lambda: list(FLOATS),
    "list of CHW": lambda: list(arranged(FLOATS, "TCHW")),
    "list of images": lambda: [Image.fromarray(frame) for frame in CLIP],
    "batch of one list": lambda: [[Image.fromarray(frame) for frame in CLIP]],
    "pair": lambda: (CLIP, np.zeros((2, 100), np.float32)),
    "pair without sound": lambda: (CLIP, None),
    "iterator of frames": lambda: iter(FLOATS),
    "iterator of chunks": lambda: iter([FLOATS[:2], FLOATS[2:2], CLIP[2:]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pixels(form):
    np.testing.assert_array_equal(pixels(FORMS[form]()), CLIP)


@pytest.mark.extras
@pytest.mark.parametrize("layout", ["THWC", "TCHW", "CTHW"])
@pytest.mark.parametrize("kind", ["float32", "float16", "bfloat16", "uint8"])
def test_tensors(torch, kind, layout):
    source = CLIP if kind == "uint8" else FLOATS * 2 - 1
    tensor = torch.from_numpy(arranged(source, layout)).to(getattr(torch, kind))
    tensor.requires_grad_(kind != "uint8")
    before = tensor.clone()
    np.testing.assert_array_equal(pixels(tensor, value_range=(-1, 1)), CLIP)
    assert torch.equal(tensor, before)


@pytest.mark.extras
def test_list_of_tensors(torch):
    np.testing.assert_array_equal(pixels(list(torch.from_numpy(arranged(FLOATS, "TCHW")))), CLIP)


@pytest.mark.extras
def test_a_tensor_leaves_its_device_as_uint8_a_few_frames_at_a_time(torch):
    copies = []

    class Spy(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.Tensor.cpu:
                copies.append((args[0].dtype, len(args[0])))
            return function(*args, **kwargs or {})

    # bfloat16 takes the path of a device's tensors even on the CPU.
    video = torch.full((3, 1, 1, 1), 0.5, dtype=torch.bfloat16).expand(3, 12, 480, 832)
    with Spy():
        assert (pixels(video) == 128).all()
    assert {kind for kind, _ in copies} == {torch.uint8}
    assert max(count for _, count in copies) <= 4


@pytest.mark.parametrize("frame", [CLIP[0], arranged(FLOATS, "TCHW")[:1, :, :, :], Image.fromarray(CLIP[0])])
def test_a_single_frame(frame):
    layout = "TCHW" if np.ndim(frame) == 4 else None
    np.testing.assert_array_equal(pixels(frame, layout=layout), CLIP[:1])


def test_a_tuple_of_two_frames_is_a_video():
    np.testing.assert_array_equal(pixels((CLIP[0], CLIP[1])), CLIP[:2])


@pytest.mark.parametrize(
    "grey", [CLIP[..., :1], CLIP[..., 0], FLOATS[None, ..., 0], [Image.fromarray(f) for f in CLIP[..., 0]]]
)
def test_grey(grey):
    np.testing.assert_array_equal(pixels(grey), CLIP[..., :1].repeat(3, axis=3))


def test_alpha_is_laid_over_white():
    rgba = np.concatenate([CLIP, CLIP[::-1, ..., :1]], axis=3)
    alpha = rgba[..., 3:] / 255
    np.testing.assert_array_equal(pixels(rgba), np.round(CLIP * alpha + 255 * (1 - alpha)))


def test_palette_and_sixteen_bit_images():
    palette = Image.fromarray(CLIP[0]).quantize(16)
    np.testing.assert_array_equal(pixels(palette)[0], palette.convert("RGB"))
    deep = Image.fromarray(CLIP[0, ..., 0].astype(np.uint16) * 257)
    np.testing.assert_array_equal(pixels(deep)[0, ..., 0], CLIP[0, ..., 0])


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["THWC", "TCHW", "CTHW"]),
    st.tuples(st.integers(1, 5), st.integers(1, 300), st.integers(1, 500), st.just(3)),
    st.sampled_from([(0, 1), (-1, 1), (0, 255), (-3, 0.5)]),
)
def test_any_shape_and_range_rounds_to_the_nearest_level(layout, shape, span):
    levels = np.random.default_rng(shape).uniform(-20, 275, shape)
    video = arranged((span[0] + levels / 255 * (span[1] - span[0])).astype(np.float32), layout)
    before = video.copy()
    assert np.abs(pixels(video, layout=layout, value_range=span) - levels.clip(0, 255)).max() < 0.501
    np.testing.assert_array_equal(video, before)


def test_black_stays_black():
    assert pixels(np.zeros((2, 8, 8, 3), np.float32)).max() == 0


def test_the_range_is_never_guessed_anew():
    """A bright chunk of -1..1 holds no negative number, and must not be taken for 0..1."""
    mixed, bright = np.full((2, 2, 8, 8, 3), 0.5, np.float32)
    mixed[:, 0, 0] = -1
    assert set(pixels(iter([mixed, bright, mixed]), value_range=(-1, 1))[:, 4, 4].flat) == {191}
    with pytest.raises(InvalidRequest, match=r"value_range=\(-1, 1\)"):
        pixels(iter([bright, mixed]))


def test_overshoot_is_clipped_but_another_range_is_refused():
    assert set(pixels(np.where(CLIP > 99, 1.08, -0.08)).flat) == {0, 255}
    with pytest.raises(InvalidRequest, match=r"value_range=\(0, 255\)"):
        pixels(CLIP.astype(np.float32))


@pytest.mark.parametrize("span", [None, (0, 1), (-1, 1)])
def test_uint8_is_not_scaled_again(span):
    dark = CLIP // 128
    np.testing.assert_array_equal(pixels(dark, value_range=span), dark)


def test_other_integers_need_a_range():
    with pytest.raises(InvalidRequest, match="value_range"):
        pixels(CLIP.astype(np.int64))
    np.testing.assert_array_equal(pixels(CLIP.astype(np.int64), value_range=(0, 255)), CLIP)


@pytest.mark.parametrize("count", [1, 3, 4])
def test_short_clips_are_not_taken_for_channels(count):
    np.testing.assert_array_equal(pixels(FLOATS[:count]), CLIP[:count])
    for layout in ("TCHW", "CTHW"):
        video = arranged(FLOATS[:count], layout)
        with pytest.raises(InvalidRequest, match="layout='TCHW' or layout='CTHW'"):
            pixels(video)
        np.testing.assert_array_equal(pixels(video, layout=layout), CLIP[:count])


def test_a_short_last_chunk_is_read_like_the_others():
    video = arranged(FLOATS, "CTHW")
    np.testing.assert_array_equal(pixels(iter([video[:, :2], video[:, 2:]])), CLIP)


@pytest.mark.parametrize("kind", ["numpy", pytest.param("bfloat16", marks=pytest.mark.extras)])
def test_nan_is_counted_in_one_warning(kind):
    video = np.ones_like(FLOATS)
    video[0, 0, :2], video[4, 9, 13, 0], video[2, 2, 2, 2] = np.nan, np.nan, np.inf
    if kind != "numpy":
        video = need_module("torch").from_numpy(video).bfloat16()
    with pytest.warns(RuntimeWarning, match="7 NaN values.* 1 infinite") as caught:
        result = pixels(iter([video[:2], video[2:]]))
    assert len(caught) == 1
    assert ((result == 0).sum(), (result == 255).sum()) == (7, result.size - 7)


@pytest.mark.parametrize(
    "batch", [np.stack([CLIP, CLIP[::-1]]), [CLIP, CLIP[::-1]], [list(CLIP), list(CLIP[::-1])]]
)
def test_a_batch_is_refused_with_advice_and_split_by_the_helper(batch):
    with pytest.raises(InvalidRequest, match="split_batch"):
        pixels(batch)
    np.testing.assert_array_equal([pixels(video) for video in split_batch(batch)], [CLIP, CLIP[::-1]])


def test_one_video_is_a_batch_of_one():
    assert [len(pixels(video)) for video in split_batch(CLIP) + split_batch(list(CLIP))] == [5, 5]


def test_stereo_is_not_split_between_two_videos():
    batch, stereo = np.stack([CLIP, CLIP]), np.zeros((2, 100), np.float32)
    assert [audio.shape for _, audio in split_batch((batch, stereo))] == [(2, 100), (2, 100)]
    assert [audio.max() for _, audio in split_batch((batch, np.stack([stereo, stereo + 1])))] == [0, 1]
    with pytest.raises(InvalidRequest, match="2 videos but 3 sounds"):
        split_batch((batch, np.stack([stereo] * 3)))


@pytest.mark.parametrize(
    ("video", "options", "advice"),
    [
        ("clip.mp4", {}, "A str is no video"),
        ({"frames": CLIP}, {}, "its frames"),
        (np.zeros(9), {}, "no video or frame"),
        (np.zeros((16, 5, 8, 8)), {}, "Latents"),
        (np.zeros((2, 0, 8, 3)), {}, "no pixels"),
        (CLIP, {"layout": "TCHW"}, "does not fit"),
        (CLIP, {"layout": "NHWC"}, "layout must be one of"),
        (FLOATS, {"value_range": (1, 1)}, "value_range must be"),
        ([CLIP[0], CLIP[1, :8]], {}, "14x8 arrived in a video of 14x10"),
    ],
)
def test_bad_input_says_what_to_do(video, options, advice):
    with pytest.raises(InvalidRequest, match=advice):
        pixels(video, **options)


def test_torch_is_never_imported():
    script = """
import sys, numpy as np
from framewire import *
video = np.zeros((2, 16, 16, 3), np.float32)
encode_video(video, fps=8, audio=np.zeros(99), sample_rate=8000)
encode_image(video[0]), StreamEncoder(fps=8).write(video), FrameEncoder("delta").encode(video)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
