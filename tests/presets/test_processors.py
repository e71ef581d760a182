"""Presets against the real transformers processors."""

import random

import numpy as np
import pytest

import framewire as fw
from framewire.presets.models import PRESETS, preset_frames
from framewire.sampling.options import Sampling
from framewire.sampling.size import Size
from framewire.sampling.timeline import Timeline
from tests.presets.processors import MODELS, count_visual_tokens, default_sampling, processor, prompt_for
from tests.support.clips import painted_numbers, plain_decode
from tests.support.needs import media, need_module

torch = need_module("torch")
VideoMetadata = need_module("transformers.video_utils").VideoMetadata


def their_indices(preset, total, fps, /, **asked):
    metadata = VideoMetadata(total_num_frames=total, fps=fps, duration=total / fps)
    indices = processor(preset).video_processor.sample_frames(metadata, **(asked or default_sampling(preset)))
    # Qwen2-VL's float arithmetic sometimes adds an index past the end, on which the processor then fails.
    return [index for index in indices.tolist() if index < total]


def our_indices(preset, total, fps, /, **asked):
    timeline = Timeline(np.arange(total) / fps, total / fps, np.zeros(total, bool))
    return preset_frames(timeline, Sampling(preset=preset, **asked), fps).tolist()


@pytest.mark.parametrize("preset", MODELS)
def test_indices_are_the_processors_at_any_length_and_rate(preset):
    draw = random.Random(preset)
    for _ in range(1000):
        total = round(10 ** draw.uniform(0.91, 5))
        fps = draw.choice([5, 12, 15, 24000 / 1001, 24, 25, 30000 / 1001, 30, 50, 60, draw.uniform(5, 120)])
        count = draw.randint(2, min(total - 1, 900))
        asked = draw.choice([{}, {}, {"fps": draw.choice([0.2, 0.5, 1, 3, 4])}, {"num_frames": count}])
        expected = their_indices(preset, total, fps, **asked)
        assert our_indices(preset, total, fps, **asked) == expected, (total, fps, asked)


@pytest.mark.parametrize("preset", [*MODELS, "vllm"])
@pytest.mark.parametrize("asked", [{}, {"num_frames": 50}, {"num_frames": 1}, {"fps": 1e9}, {"fps": 1e-9}])
def test_videos_too_short_for_the_processor_give_distinct_frames(preset, asked):
    for total in range(1, 10):
        indices = our_indices(preset, total, 30, **asked)
        assert indices == sorted(set(indices))
        assert 0 <= indices[0] <= indices[-1] < total


@pytest.mark.parametrize("preset", ["qwen2-vl", "qwen3-vl"])
def test_sizes_are_the_processors_at_any_shape_and_count(preset):
    videos, draw = processor(preset).video_processor, random.Random(preset)
    for _ in range(200):
        width, height = (round(10 ** draw.uniform(1.4, 3.7)) for _ in range(2))
        count = round(10 ** draw.uniform(0.3, 2.9))
        shape_only = torch.empty((1, count, 3, height, width), device="meta")
        resized = videos.resize(shape_only, videos.size, videos.resample, 2 * videos.patch_size, 2)
        assert PRESETS[preset].size(Size(width, height), count)[::-1] == resized.shape[-2:]


@pytest.mark.parametrize("preset", MODELS)
def test_the_model_gets_what_it_would_from_the_whole_video(preset, steady):
    model, (whole, _) = processor(preset), plain_decode(steady)
    metadata = VideoMetadata(total_num_frames=len(whole), fps=30.0, duration=len(whole) / 30)
    theirs = model(
        text=prompt_for(model, [{"type": "video"}]),
        videos=[whole],
        video_metadata=[metadata],
        do_sample_frames=True,
        return_tensors="pt",
        **default_sampling(preset),
    )

    clip = fw.load_video(steady, preset=preset)
    ours = model(text=prompt_for(model, clip.chat_content()), **clip.to_transformers(), return_tensors="pt")

    assert clip.indices.tolist() == their_indices(preset, len(whole), 30.0)
    assert clip.visual_tokens == count_visual_tokens(model, theirs)
    assert ours.keys() == theirs.keys()
    for key in ours:
        if key.startswith("pixel_values"):
            # The values span about 4. The reference decode does not interpolate its vivid chroma.
            assert (ours[key] - theirs[key]).abs().mean() < 0.07
        else:
            assert np.array_equal(ours[key], theirs[key]), key


@pytest.mark.parametrize("preset", ["qwen2.5-vl", "qwen3-vl", "smolvlm2", "llava-next-video"])
@pytest.mark.parametrize("name", ["bikes.mp4", "car-detection.mp4", "nasa_13013.mp4", "bigbuckbunny.mp4"])
def test_real_files_give_the_processors_indices_for_their_stated_count_and_rate(preset, name):
    import av

    with av.open(str(media(name))) as container:
        stream = container.streams.best("video")
        expected = their_indices(preset, stream.frames, float(stream.average_rate))
    assert fw.plan(media(name), preset=preset).indices.tolist() == expected


@pytest.mark.parametrize("preset", ["qwen2-vl", "qwen3-vl", "smolvlm2"])
def test_a_span_is_sampled_as_a_video_of_its_own(preset, steady):
    clip = fw.load_video(steady, preset=preset, start=2, end=7)
    assert painted_numbers(clip.frames) == [60 + index for index in their_indices(preset, 150, 30.0)]


def test_max_pixels_and_max_frames_mean_what_they_do_to_qwen2(steady):
    videos = processor("qwen2-vl").video_processor
    theirs = videos(
        [plain_decode(steady)[0]],
        video_metadata=[VideoMetadata(total_num_frames=309, fps=30.0)],
        size={"shortest_edge": 3136, "longest_edge": 12_000},
        do_sample_frames=True,
        fps=2,
        max_frames=11,
    )
    plan = fw.plan(steady, preset="qwen2-vl", max_pixels=12_000, max_frames=11)
    assert [plan.num_frames // 2, plan.height // 14, plan.width // 14] == theirs["video_grid_thw"][0].tolist()
