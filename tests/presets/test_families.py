"""A processor as the preset, against that processor reading the same file by itself."""

import inspect
from fractions import Fraction

import numpy as np
import pytest

import framewire as fw
from tests.presets.families import FAMILIES, family, read_by_itself, small
from tests.presets.processors import processor, prompt_for, transformers
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.needs import need_module

# Their sizes or tokens follow no rule that a trial shows.
UNLEARNED = ("videollama3", "kimi-k2.5", "minicpm-v4.6")


@pytest.fixture(scope="module")
def tall(tmp_path_factory):
    path = tmp_path_factory.mktemp("families") / "tall.mp4"
    return numbered_clip(path, 107, fps=Fraction(30000, 1001), size=(122, 214))


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("families") / "slow.mkv", 13, fps=5, size=(320, 96))


def inputs_of(model, clip):
    return model(text=prompt_for(model, clip.chat_content()), **clip.to_transformers(), return_tensors="pt")


def text_of(model, clip):
    return model.tokenizer.decode(inputs_of(model, clip)["input_ids"][0])


def commonest_token_count(inputs):
    return np.bincount(inputs["input_ids"][0]).max()


def assert_alike(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key in ours.keys() - {"video_metadata"}:
        if key.startswith("pixel_values"):
            assert ours[key].shape == theirs[key].shape
            # They scale in RGB, and do not interpolate the clips' vivid chroma.
            assert (ours[key] - theirs[key]).abs().mean() < 0.03 * (theirs[key].max() - theirs[key].min())
        else:
            assert np.array_equal(ours[key], theirs[key]), key


@pytest.mark.parametrize("name", [*FAMILIES, "smolvlm2"])
def test_frames_sizes_and_tokens_are_those_of_the_processor_alone(name, clip, tall, slow):
    need_module("torchcodec")
    model = processor(name) if name == "smolvlm2" else small(name)
    if name == "video-llava" and "padding" in inspect.signature(model.__call__).parameters:
        pytest.skip(f"its processor cannot read a message's video in transformers {transformers.__version__}")
    videos = model.video_processor
    by_rate = {} if videos.do_sample_frames or name == "smolvlm2" else {"fps": 1.5}
    by_count = {"num_frames": 4}
    for path, asked in ((tall, by_rate), (clip, by_count), (slow, {} if name != "internvl" else by_count)):
        # A processor refuses a count beside its own default rate.
        clearing = {"fps": None} if asked is by_count and name != "smolvlm2" else {}
        if name == "videollama3" and not asked:
            asked = {"fps": videos.fps}
        theirs, taken = read_by_itself(model, path, **asked, **clearing)
        ours = fw.load_video(path, preset=model, **asked)
        assert ours.indices.tolist() == taken
        assert_alike(inputs_of(model, ours), theirs)
        if name in UNLEARNED:
            assert ours.visual_tokens is None
            assert ours.frames.shape[1:3] == (ours.info.height, ours.info.width)
            assert "Resizing is left to" in ours.report.fallback
        else:
            assert ours.visual_tokens == commonest_token_count(theirs)
            assert ours.to_transformers()["videos_kwargs"]["do_resize"] is False


@pytest.mark.parametrize("kind", ["VideoMAE", "VJEPA2"])
def test_a_bare_video_processor_gets_its_own_keywords(kind, tall, variable):
    need_module("torchcodec")
    model = getattr(transformers, f"{kind}VideoProcessor")()
    theirs, taken = read_by_itself(model, tall, num_frames=4)
    clip = fw.load_video(tall, preset=model, num_frames=4)
    assert (clip.indices.tolist(), clip.visual_tokens, clip.report.notes()) == (taken, None, [])
    assert clip.frames.shape[2] == model.size["shortest_edge"]
    assert_alike(model(**clip.to_transformers(), return_tensors="pt"), theirs)
    uneven = fw.load_video(variable, preset=model, num_frames=4)
    assert model(**uneven.to_transformers(), return_tensors="pt").keys() == theirs.keys()


@pytest.mark.parametrize("asked", [{"fit": "pad"}, {"fit": "crop"}, {"width": 56, "height": 56}], ids=str)
def test_the_caller_may_fit_the_picture_that_a_processor_would_crop(asked, slow):
    model = small("llava-next-video")
    clip = fw.load_video(slow, preset=model, indices=[0, 5], **asked)
    plain = fw.load_video(slow, indices=[0, 5], width=56, height=56, fit=asked.get("fit", "crop"))
    assert np.array_equal(clip.frames, plain.frames)
    assert clip.visual_tokens == 8 == commonest_token_count(inputs_of(model, clip))


def test_a_processor_that_framewire_has_never_seen(steady):
    class Backwards(transformers.Qwen2VLVideoProcessor):
        def sample_frames(self, metadata, **_):
            return np.arange(metadata.total_num_frames - 1, 0, -100)[::-1]

    model = family("qwen2-vl")
    model.video_processor = Backwards(patch_size=10, size={"shortest_edge": 400, "longest_edge": 6400})
    clip = fw.load_video(steady, preset=model)
    assert painted_numbers(clip.frames) == [8, 108, 208, 308]
    assert clip.frames.shape[1:3] == (60, 100)
    assert clip.visual_tokens == 30 == commonest_token_count(inputs_of(model, clip))


def test_a_change_to_the_processor_holds_from_the_next_call(steady):
    model = family("qwen3-vl", size={"shortest_edge": 4096, "longest_edge": 150_000})
    before = fw.plan(steady, preset=model)
    model.video_processor.max_frames = 6
    assert (before.num_frames, fw.plan(steady, preset=model).num_frames) == (20, 6)
    assert fw.plan(steady, preset=model, max_frames=12).num_frames == 12
    assert fw.plan(steady, preset=before.preset).num_frames == 20
    assert fw.plan(steady, preset=before.preset, indices=[0, 1, 99]).form == "doubled"


@pytest.mark.parametrize("name", ["qwen2.5-vl", "glm-4v", "gemma4", "internvl", "llava-onevision", "molmo2"])
@pytest.mark.parametrize("asked", [{}, {"stride": 7}], ids=str)
def test_a_budget_holds_for_even_and_uneven_frames(name, asked, variable, steady):
    model = small(name)
    budget = {"llava-onevision": 785, "qwen2.5-vl": 30}.get(name, 40 if name != "gemma4" else 200)
    clip = fw.load_video(variable if asked else steady, preset=model, max_visual_tokens=budget, **asked)
    inputs = inputs_of(model, clip)
    marks = [model.image_token_id, getattr(model, "video_token_id", -1)]
    mark = model.tokenizer.convert_tokens_to_ids("<im_patch>") if name == "molmo2" else marks
    assert budget / 3 < clip.visual_tokens == np.isin(inputs["input_ids"], mark).sum() <= budget


@pytest.mark.parametrize(
    ("name", "form", "label"),
    [
        ("qwen2.5-vl", "images", "Frame at 65.00 s:"),
        ("qwen3-vl", "doubled", "<65.0 seconds>"),
        ("glm-4v", "doubled", "<|end_of_image|>65"),
        ("gemma4", "video", "01:05"),
        ("molmo2", "video", " 65.0 "),
        ("videollama3", "video", "Time 65.0s:"),
        ("kimi-k2.5", "listed", "0.00 s, 0.04 s, 65.00 s"),
        ("internvl", "listed", "0.00 s, 0.04 s, 65.00 s"),
    ],
)
def test_the_model_is_told_true_times_at_a_variable_rate(name, form, label, variable):
    clip = fw.load_video(variable, preset=small(name), indices=[0, 1, 36])
    assert clip.form == form
    assert label in text_of(small(name), clip)


def test_a_span_is_sampled_as_a_video_of_its_own(steady):
    clip = fw.load_video(steady, preset=small("internvl"), num_frames=3, start=2, end=5)
    assert clip.indices.tolist() == [75, 105, 135]
    assert "runs from 2.50 s to 4.50 s" in text_of(small("internvl"), clip)


def test_a_few_frames_that_last_for_months_are_sampled_at_once(tmp_path):
    path = numbered_clip(tmp_path / "months.mkv", times=np.arange(8) * 10**9)
    # This processor spends minutes on a list of the video's seconds.
    plan = fw.plan(path, preset=small("minicpm-v4.6"), limits=fw.Limits(deadline_seconds=20))
    assert set(plan.indices.tolist()) == set(range(8))
    assert "as if these 8 frames lasted 86400 s" in plan.report.fallback
    by_rate = fw.plan(path, preset=small("llava-onevision"), fps=6e-7)
    assert by_rate.indices.tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("name", "asked", "count", "note"),
    [
        ("gemma4", {"num_frames": 61}, 60, "refuses to sample these 60 frames"),
        ("glm-4v", {"num_frames": 10}, 4, "ignores num_frames"),
        ("llava-onevision", {}, 60, "takes every frame"),
        ("gemma4", {"fps": 2}, 4, None),
        ("glm-4v", {"max_frames": 3}, 3, None),
        ("glm-4v", {"fps": 1e200}, 60, None),
        ("llava-onevision", {"max_frames": 5}, 5, None),
    ],
    ids=str,
)
def test_the_report_tells_where_a_keyword_or_a_default_may_surprise(name, asked, count, note, clip):
    with fw.open_video(clip) as video:
        read = video.read(preset=small(name), **asked)
        assert len(read) == count
        assert read.visual_tokens == commonest_token_count(inputs_of(small(name), read))
        assert note in read.report.fallback if note else read.report.fallback is None
        assert video.read(first=1).report.notes() == []


def test_what_cannot_be_done_is_refused(clip):
    with pytest.raises(fw.InvalidRequest, match=r"max_visual_tokens cannot be met.*do not follow"):
        fw.load_video(clip, preset=small("videollama3"), max_visual_tokens=100)
    with pytest.raises(fw.InvalidRequest, match="takes frames of 56x56 only"):
        fw.load_video(clip, preset=small("internvl"), num_frames=2, width=64)
    with pytest.raises(fw.InvalidRequest, match="refuses frames of 3000x4"):
        fw.load_video(np.zeros((2, 4, 3000, 3), np.uint8), preset=small("qwen3-vl"))
    with pytest.raises(fw.InvalidRequest, match="takes frames of 56x56 only"):
        fw.load_video(clip, preset=small("llava-next-video"), num_frames=2, width=64)
    with pytest.raises(fw.InvalidRequest, match="is the class VideoMAEVideoProcessor"):
        fw.load_video(clip, preset=transformers.VideoMAEVideoProcessor)
    with pytest.raises(fw.InvalidRequest, match="has no video processor"):
        fw.load_video(clip, preset=small("qwen3-vl").tokenizer)
