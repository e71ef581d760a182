"""Strides, padding, arrays as input and 16-bit clips, on real files."""

import io

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.needs import need_module
from tests.support.upstream import ScriptedBackend


@pytest.fixture(scope="module")
def deep(clip):
    return fw.load_video(clip, num_frames=4, dtype="uint16")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"stride": 25}, [0, 25, 50]),
        ({"stride": 25, "last": 4, "pad": True}, [9, 34, 59, 59]),
        ({"first": 5, "start": 1.9, "pad": True}, [57, 58, 59, 59, 59]),
        ({"num_frames": 4, "start": 1.95, "pad": True, "preset": "qwen3-vl"}, [59] * 4),
        ({"timestamps": [0.03, 9], "match": "nearest", "pad": True}, [1, 59]),
        ({"indices": np.linspace(0, 59, 3).round()}, [0, 30, 59]),
    ],
    ids=str,
)
def test_reading_planning_and_iterating_agree(clip, options, expected):
    read, plan = fw.load_video(clip, **options), fw.plan(clip, **options)
    batches = np.concatenate([batch.frames for batch in fw.iter_video(clip, batch_size=2, **options)])
    assert painted_numbers(read.frames) == painted_numbers(batches) == plan.indices.tolist() == expected
    assert read.timestamps == pytest.approx(np.array(expected) / 30)
    assert plan.visual_tokens == read.visual_tokens


def test_changes_are_padded_too(clip):
    options = {"select": "changes", "num_frames": 12, "end": 0.3}
    found, padded = fw.load_video(clip, **options).indices.tolist(), fw.load_video(clip, **options, pad=True)
    assert len(found) < fw.plan(clip, **options, pad=True).num_frames == 12
    assert painted_numbers(padded.frames) == found + found[-1:] * (12 - len(found))


def test_pad_alone_leaves_iterating_at_every_frame(clip):
    assert sum(map(len, fw.iter_video(clip, pad=True))) == 60


def test_padding_is_bounded(clip):
    with pytest.raises(fw.LimitExceeded):
        fw.load_video(clip, first=2**53, pad=True)


def test_a_file_with_no_index_is_listed_as_far_as_the_strides_reach(tmp_path):
    path = numbered_clip(tmp_path / "a.ts", 300, options={"g": "30", "preset": "veryfast"})
    options = {"stride": 40, "first": 4, "start": 1, "pad": True}
    read = fw.load_video(path, **options)
    assert painted_numbers(read.frames) == fw.plan(path, **options).indices.tolist() == [30, 70, 110, 150]
    assert not read.info.exact
    assert painted_numbers(fw.load_video(path, stride=140, first=4, pad=True).frames) == [0, 140, 280, 280]


def test_a_preset_sizes_the_region_and_a_budget_thins_a_stride(clip):
    assert fw.load_video(clip, preset="qwen3-vl", crop=(0, 0, 64, 60), first=2).frames.shape == (2, 64, 64, 3)
    thinned = fw.load_video(clip, preset="smolvlm2", stride=10, max_visual_tokens=128)
    assert thinned.indices.tolist() == [0, 50]


def test_a_budget_keeps_the_count_that_pad_fills(clip):
    options = {"stride": 10, "max_frames": 8, "pad": True, "max_visual_tokens": 16}
    plan = fw.plan(clip, preset="qwen3-vl", **options)
    assert (plan.num_frames, plan.visual_tokens <= 16) == (8, True)
    with pytest.raises(fw.InvalidRequest, match="fewer frames"):
        fw.plan(clip, preset="smolvlm2", **options | {"max_visual_tokens": 128})


def test_bytes_may_come_in_an_array(clip):
    data = np.fromfile(clip, np.uint8)
    assert fw.probe(data) == fw.probe(clip)
    assert painted_numbers(fw.load(data.repeat(2)[::2], indices=[7]).frames) == [7]
    still = fw.encode_image(fw.load_video(data, indices=[7]), format="png")
    assert painted_numbers(fw.load_video([np.frombuffer(still, np.uint8)] * 2).frames) == [7, 7]
    with pytest.raises(fw.InvalidRequest, match="as uint8, not float32"):
        fw.probe(data.astype(np.float32))


@pytest.mark.extras
def test_tensors_go_in_and_come_out_in_any_layout(clip, deep):
    torch = need_module("torch")
    data, indices = torch.from_numpy(np.fromfile(clip, np.uint8)), torch.tensor([9.0, 2.0])
    read = fw.load_video(data, indices=indices)
    assert painted_numbers(read.frames) == fw.plan(data, indices=list(indices)).indices.tolist() == [9, 2]
    for layout, axes in {"THWC": (0, 1, 2, 3), "TCHW": (0, 3, 1, 2), "CTHW": (3, 0, 1, 2)}.items():
        assert torch.equal(read.to_torch(layout), torch.from_numpy(read.frames).permute(axes))
        assert read.to_torch(layout).data_ptr() == read.frames.ctypes.data
    assert np.array_equal(deep.to_torch().numpy(), deep.frames)
    with pytest.raises(fw.InvalidRequest, match="TCHW"):
        read.to_torch("NCHW")


def test_what_takes_8_bits_gets_uint16_rounded(clip, deep):
    rounded = np.rint(deep.frames / 257).astype(np.uint8)
    assert np.array_equal(np.stack(deep.to_pil()), rounded)
    assert np.array_equal(deep.to_transformers()["videos"][0], rounded)
    assert np.array_equal(deep.to_vllm()["multi_modal_data"]["video"][0][0], rounded)
    assert np.array_equal(np.asarray(deep.contact_sheet())[6:70, 6:102], rounded[0])
    assert Image.open(io.BytesIO(deep._repr_jpeg_())).mode == "RGB"
    assert painted_numbers(fw.load_video(fw.encode_video(deep, fps=2)).frames) == [0, 19, 39, 59]
    assert fw.plan(clip, num_frames=4, dtype="uint16").output_bytes == deep.frames.nbytes == 2 * rounded.size


def test_ask_takes_the_keywords_that_suit_a_model(clip):
    def shown(source, **options):
        fw.ask(source, "What?", backend=(backend := ScriptedBackend()), **options).read()
        return backend.calls[0][0][0].parts[0]

    video = shown(np.fromfile(clip, np.uint8), stride=25, short_side=32, color_matrix="bt709")
    assert (painted_numbers(video.frames), video.frames.shape) == ([0, 25, 50], (3, 32, 48, 3))
    image = Image.new("RGB", (1600, 1200))
    assert shown(image, crop=(0, 0, 1000, 1000), color_matrix="bt709").size == (1000, 1000)
    for options, words in [({"dtype": "uint16"}, "8-bit"), ({"fps": 1, "pad": True}, "needs a count")]:
        with pytest.raises(fw.InvalidRequest, match=words):
            shown(clip, **options)
