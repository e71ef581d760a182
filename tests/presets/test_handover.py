"""What the real processors make of a clip: its times, and its tokens."""

import re

import numpy as np
import pytest

import framewire as fw
from tests.presets.processors import MODELS, count_visual_tokens, processor, prompt_for
from tests.support.clips import numbered_clip, painted_numbers

UNEVEN = [3, 9, 100, 104, 290]
UNEVEN_SECONDS = [0.1, 0.3, 3.333333, 3.466667, 9.666667]


def hand_over(clip, preset=None):
    model = processor(preset or clip.preset)
    inputs = model(text=prompt_for(model, clip.chat_content()), **clip.to_transformers(), return_tensors="pt")
    return inputs, model.tokenizer.decode(inputs["input_ids"][0])


def numbers(pattern, text):
    return [float(found) for found in re.findall(pattern, text)]


@pytest.mark.parametrize("preset", MODELS)
@pytest.mark.parametrize(
    "asked",
    [
        {"indices": UNEVEN},
        {"first": 3},
        {"last": 1},
        {"select": "changes", "max_frames": 4},
        {"max_visual_tokens": 150},
    ],
    ids=str,
)
def test_the_token_count_is_the_processors(preset, asked, steady):
    clip = fw.load_video(steady, preset=preset, **asked)
    assert clip.visual_tokens == count_visual_tokens(processor(preset), hand_over(clip)[0])


@pytest.mark.parametrize("preset", [*MODELS, "vllm", None])
def test_the_frames_are_nested_only_where_the_processor_refuses_them_bare(preset, steady):
    clip = fw.load_video(steady, preset=preset, num_frames=2)
    keywords = clip.to_transformers()
    (video,) = keywords["videos"]
    assert keywords["videos_kwargs"]["video_metadata"][0]["frames_indices"] == clip.indices.tolist()
    if video is not clip.frames:
        model = processor(preset)
        with pytest.raises(ValueError, match="number of videos"):
            model(text=prompt_for(model, clip.chat_content()), **keywords | {"videos": video})


def test_qwen3_gets_uneven_frames_doubled_each_under_its_own_time(steady):
    clip = fw.load_video(steady, preset="qwen3-vl", indices=UNEVEN)
    assert clip.form == "doubled"
    assert painted_numbers(clip.to_transformers()["videos"][0]) == np.repeat(UNEVEN, 2).tolist()
    assert numbers(r"<([\d.]+) seconds>", hand_over(clip)[1]) == [0.1, 0.3, 3.3, 3.5, 9.7]


@pytest.mark.parametrize("preset", ["qwen2-vl", "qwen2.5-vl"])
def test_qwen2_gets_uneven_frames_as_images_after_their_times(preset, steady):
    clip = fw.load_video(steady, preset=preset, indices=UNEVEN)
    inputs, text = hand_over(clip)
    assert clip.form == "images"
    assert "pixel_values_videos" not in inputs
    assert painted_numbers(clip.to_transformers()["images"]) == UNEVEN
    assert numbers(r"Frame at ([\d.]+) s:<\|vision_start", text) == UNEVEN_SECONDS


def test_llava_gets_uneven_frames_as_a_video_with_a_list_of_times(steady):
    clip = fw.load_video(steady, preset="llava-next-video", indices=UNEVEN)
    assert numbers(r"([\d.]+) s", hand_over(clip)[1]) == UNEVEN_SECONDS
    assert clip.visual_tokens == 5 * 144


def test_times_stay_true_at_a_variable_rate(variable, uneven_times):
    clip = fw.load_video(variable, preset="qwen3-vl", num_frames=9)
    true_times = uneven_times[painted_numbers(clip.frames)]
    assert numbers(r"<([\d.]+) seconds>", hand_over(clip)[1]) == pytest.approx(true_times, abs=0.051)

    clip = fw.load_video(variable, preset="smolvlm2", indices=[0, 29, 31, 35, 59])
    assert re.findall(r"Frame from (\S{5})", hand_over(clip)[1]) == [
        "00:00",
        "00:01",
        "00:05",
        "00:08",
        "01:06",
    ]


@pytest.mark.parametrize("preset", ["qwen2.5-vl", None])
@pytest.mark.parametrize(
    "asked",
    [{"fps": 2, "start": 4, "end": 8}, {"first": 6}, {"num_frames": 4}, {"indices": range(0, 300, 50)}],
    ids=str,
)
def test_qwen2_5_is_told_the_true_gap_between_frames(preset, asked, steady):
    clip = fw.load_video(steady, preset=preset, **asked)
    gap = np.diff(clip.timestamps).mean()
    if preset is None:
        # The gap comes from the length, and an unnamed model is told no more than the true one.
        gap = min(gap, clip.info.duration / len(clip))
    inputs, text = hand_over(clip, "qwen2.5-vl")
    assert float(inputs["second_per_grid_ts"][0]) == pytest.approx(2 * gap, rel=0.01)
    assert ("runs from 4.00 s to 7.50 s" in text) == ("start" in asked)


def test_rounded_times_of_a_steady_video_are_still_a_plain_video(tmp_path):
    path = numbered_clip(tmp_path / "clip.mkv", 45, fps=30)
    clip = fw.load_video(path, preset="qwen2.5-vl", num_frames=30)
    assert clip.form == "video"
    assert (
        clip.to_transformers()["videos_kwargs"]["video_metadata"][0]["frames_indices"]
        == clip.indices.tolist()
    )


@pytest.mark.parametrize("indices", [[90, 60, 30], [30, 30, 30]])
def test_frames_that_do_not_advance_are_never_fused(indices, steady):
    assert fw.load_video(steady, preset="qwen3-vl", indices=indices).form == "doubled"


def test_without_a_preset_uneven_frames_go_as_images_to_any_model(steady):
    clip = fw.load_video(steady, indices=UNEVEN)
    assert clip.visual_tokens is None
    assert numbers(r"Frame at ([\d.]+) s", hand_over(clip, "qwen3-vl")[1]) == UNEVEN_SECONDS


def test_an_image_of_the_callers_is_still_resized_beside_the_clip(steady):
    clip, model = fw.load_video(steady, preset="qwen3-vl", num_frames=2), processor("qwen3-vl")
    text = prompt_for(model, [{"type": "image"}, *clip.chat_content()])
    inputs = model(text=text, images=[np.zeros((333, 333, 3), np.uint8)], **clip.to_transformers())
    assert np.asarray(inputs["image_grid_thw"]).tolist() == [[1, 20, 20]]


@pytest.mark.parametrize("asked", [{"num_frames": 5}, {"indices": UNEVEN}], ids=str)
@pytest.mark.parametrize("preset", ["qwen2.5-vl", "qwen3-vl"])
def test_the_vllm_request_gives_the_processor_the_same(preset, asked, steady):
    from transformers.video_utils import VideoMetadata

    clip, model = fw.load_video(steady, preset=preset, **asked), processor(preset)
    request = clip.to_vllm()
    data = {"images": request["multi_modal_data"].get("image")}
    for frames, metadata in request["multi_modal_data"].get("video", []):
        # vLLM's Qwen models take this one key out, and fail on any other that is no field.
        assert metadata.pop("do_sample_frames") is False
        data = {"videos": [frames], "video_metadata": [VideoMetadata(**metadata)], "do_sample_frames": False}
    text = prompt_for(model, clip.chat_content())
    inputs = model(text=text, **data, **request["mm_processor_kwargs"], return_tensors="pt")
    expected, _ = hand_over(clip)
    assert all(np.array_equal(inputs[key], expected[key]) for key in expected)
