"""Plans and token budgets. These need no model library."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

import framewire as fw
from framewire.media import VideoInfo
from framewire.presets.models import PRESETS, form_of
from framewire.presets.recipe import follow_preset, pick_frames
from framewire.sampling.options import Sampling, Sizing
from framewire.sampling.timeline import Timeline
from tests.support.clips import numbered_clip, painted_numbers, remux

REQUESTS = [
    {},
    {"fps": 3, "width": 64},
    {"indices": [200, 5, 5]},
    {"first": 4},
    {"num_frames": 6, "tolerance": "auto"},
    {"preset": "vllm"},
    {"preset": "qwen2.5-vl", "start": 1, "end": 4},
    {"preset": "qwen3-vl", "max_visual_tokens": 100},
    {"preset": "qwen3-vl", "max_visual_tokens": 100, "tolerance": 1},
    {"preset": "qwen3-vl", "spacing": "time", "height": 64},
    {"preset": "smolvlm2", "fps": 0.5, "repeat": True},
    {"preset": "llava-next-video", "max_visual_tokens": 500},
]


@pytest.mark.parametrize("video", ["steady", "variable"])
@pytest.mark.parametrize("asked", REQUESTS, ids=str)
def test_a_plan_foretells_the_clip(asked, video, request):
    path = request.getfixturevalue(video)
    asked = {**asked, "indices": [50, 5, 5]} if "indices" in asked and video == "variable" else asked
    plan, clip = fw.plan(path, **asked), fw.load_video(path, **asked)
    assert plan.exact
    assert plan.report.frames_decoded == 0
    assert (plan.num_frames, plan.height, plan.width, 3) == clip.frames.shape
    assert plan.indices.tolist() == clip.indices.tolist()
    assert plan.timestamps.tolist() == clip.timestamps.tolist()
    assert (plan.form, plan.visual_tokens, plan.output_bytes) == (
        clip.form,
        clip.visual_tokens,
        clip.frames.nbytes,
    )
    assert clip.report.frames_decoded <= plan.frames_to_decode <= 3 * clip.report.frames_decoded
    assert (clip.visual_tokens or 0) <= asked.get("max_visual_tokens", np.inf)
    if clip.preset != "llava-next-video":
        assert painted_numbers(clip.frames) == clip.indices.tolist()


@pytest.mark.parametrize("preset", ["qwen2.5-vl", "qwen3-vl", "smolvlm2"])
def test_a_plan_for_changes_gives_upper_bounds_and_the_size(preset, steady):
    asked = {"preset": preset, "select": "changes", "max_visual_tokens": 200}
    plan, clip = fw.plan(steady, **asked), fw.load_video(steady, **asked)
    assert not plan.exact
    assert plan.indices is None
    assert plan.report.frames_decoded == 0
    assert clip.frames.shape[1:3] == (plan.height, plan.width)
    assert len(clip) <= plan.num_frames
    assert clip.visual_tokens <= plan.visual_tokens <= 200
    assert clip.report.frames_decoded <= plan.frames_to_decode


def fitted(width, height, times, **asked):
    """The count, size and tokens for a video that exists only as numbers."""
    duration = times[-1] + 1 / 30
    timeline, fps = Timeline(times, duration, np.zeros(len(times), bool)), len(times) / duration
    info = VideoInfo(width=width, height=height, num_frames=len(times), duration=duration, fps=fps, codec="")

    def choose(sampling):
        return pick_frames(timeline, sampling, fw.Limits(), fps)

    sizing = Sizing(width=asked.pop("to_width", None))
    recipe = follow_preset(timeline, info, Sampling(**asked), sizing, choose)
    picks = choose(recipe.sampling)
    form = form_of(asked["preset"], times[picks], picks, fps)
    return len(picks), recipe.size, PRESETS[asked["preset"]].tokens(len(picks), *recipe.size, form)


@pytest.mark.parametrize("preset", ["qwen2.5-vl", "qwen3-vl", "smolvlm2", "llava-next-video"])
def test_a_budget_is_never_passed_and_mostly_spent(preset):
    draw, spent = random.Random(preset), []
    for _ in range(400):
        shape = [round(10 ** draw.uniform(1.3, 3.6)) for _ in range(2)]
        total = round(10 ** draw.uniform(0, 4.3))
        times = (np.arange(total) / 30) ** draw.choice([1, 1, 1.3])
        budget = round(10 ** draw.uniform(2.2, 4.5))
        free = fitted(*shape, times, preset=preset)
        count, size, tokens = result = fitted(*shape, times, preset=preset, max_visual_tokens=budget)
        assert 0 < tokens <= budget
        assert count <= free[0]
        assert size.width % (PRESETS[preset].patch or 1) == 0
        if free[2] <= budget:
            assert result == free
        else:
            spent.append(tokens / budget)
    assert np.median(spent) > 0.8


def test_a_budget_shrinks_frames_first_then_thins_them_then_shrinks_again():
    minute = np.arange(1800) / 30
    results = [fitted(1920, 1080, minute, preset="qwen3-vl", max_visual_tokens=n) for n in (10_000, 2048, 64)]
    assert results == [(120, (544, 288), 9180), (32, (480, 256), 1920), (4, (224, 128), 56)]


def test_a_budget_keeps_the_count_or_the_size_that_was_asked_for():
    minute, asked = np.arange(1800) / 30, {"preset": "qwen3-vl", "max_visual_tokens": 2048}
    assert fitted(1920, 1080, minute, num_frames=64, **asked)[:2] == (64, (320, 192))
    assert fitted(1920, 1080, minute, to_width=1024, **asked)[:2] == (6, (1024, 576))


@pytest.mark.slow
def test_the_budget_holds_when_decoding_finds_damage(tmp_path):
    def spoil(packets):
        import av

        broken = av.Packet(bytes(packets[30].size))
        broken.pts, broken.dts, broken.time_base = packets[30].pts, packets[30].dts, packets[30].time_base
        return [*packets[:30], broken, *packets[31:]]

    whole = numbered_clip(tmp_path / "whole.mp4", 120, size=(256, 256), options={"g": "60", "bf": "0"})
    clip = fw.load_video(
        remux(whole, tmp_path / "damaged.mp4", spoil), preset="qwen3-vl", max_visual_tokens=256
    )
    assert clip.report.damage
    assert clip.form == "doubled"
    assert clip.visual_tokens <= 256
    assert painted_numbers(clip.frames) == pytest.approx(clip.timestamps * 30)


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"preset": "qwen3"}, "preset must be one of .*'qwen3-vl'"),
        ({"max_visual_tokens": 100}, "needs a preset"),
        ({"preset": "vllm", "max_visual_tokens": 100}, "needs a preset"),
        ({"preset": "qwen3-vl", "max_visual_tokens": 0}, "max_visual_tokens must be"),
        ({"preset": "smolvlm2", "max_visual_tokens": 63}, "spends 64 on 1 frame of"),
        ({"preset": "llava-next-video", "num_frames": 8, "max_visual_tokens": 999}, "spends 1152.*fewer"),
        ({"preset": "qwen3-vl", "indices": [0, 1, 99], "max_visual_tokens": 2}, "spends 3 on 3 frames"),
        ({"preset": "smolvlm2", "width": 448}, "512x512 only"),
        ({"preset": "qwen3-vl", "width": 448, "height": 252}, "patches of 32x32"),
        ({"preset": "qwen3-vl", "multiple_of": 28}, "patches of 32x32"),
        ({"preset": "qwen3-vl", "max_pixels": 100}, "patches of 32x32"),
    ],
)
def test_impossible_requests_say_why(asked, complaint, steady):
    for call in (fw.plan, fw.load_video):
        with pytest.raises(fw.InvalidRequest, match=complaint):
            call(steady, **asked)


def test_batches_and_load_follow_the_preset(steady):
    clip = fw.load_video(steady, preset="qwen3-vl")
    batches = list(fw.iter_video(steady, preset="qwen3-vl", batch_size=8))
    assert np.array_equal(np.concatenate([batch.frames for batch in batches]), clip.frames)
    assert sum(batch.visual_tokens for batch in batches) == clip.visual_tokens
    assert fw.load(steady, preset="qwen3-vl").visual_tokens == clip.visual_tokens


def test_a_list_of_frames_takes_a_preset():
    clip = fw.load_video(np.zeros((6, 100, 150, 3), np.uint8), preset="qwen2.5-vl")
    assert clip.frames.shape == (6, 112, 140, 3)


def test_results_cross_processes(steady):
    plan = pickle.loads(pickle.dumps(fw.plan(steady, preset="qwen3-vl")))
    with fw.Loader(workers=1) as loader:
        clip = loader.load_video(steady.read_bytes(), preset="qwen3-vl")
    assert (clip.preset, clip.visual_tokens) == ("qwen3-vl", plan.visual_tokens)


def sample(*arguments, cwd):
    command = [sys.executable, "-m", "framewire", "sample", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)


@pytest.mark.slow
def test_a_dry_run_prints_the_plan_and_writes_nothing(steady, tmp_path):
    result = sample(
        steady, "--dry-run", "--preset", "llava-next-video", "--max-output-frames", 4, cwd=tmp_path
    )
    for fact in ("8 of 309", "0, 38, 77, 115, 154, 193, 231, 270", "336x336", "1,152", "decoding"):
        assert fact in result.stdout
    assert "max_output_frames allows 4" in result.stderr
    assert "at most 32 of 309" in sample(steady, "--dry-run", "--select", "changes", cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", [None, "vllm", "llava-next-video"])
@pytest.mark.parametrize(
    "asked", [{"indices": [0, 308]}, {"indices": [9, 300]}, {"num_frames": 3}, {}], ids=str
)
def test_a_model_is_not_told_of_more_frames_than_the_video_has(steady, preset, asked):
    clip = fw.load_video(steady, preset=preset, **asked)
    (metadata,) = clip.to_transformers()["videos_kwargs"]["video_metadata"]
    assert metadata["total_num_frames"] == clip.info.num_frames
