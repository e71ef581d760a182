"""Processors with a user's own methods. Each of these would pass a trial on a small, still video."""

import functools

import numpy as np
import pytest

import framewire as fw
from framewire.integrations.transformers import apply_chat_template
from framewire.integrations.transformers.overrides import pixel_overrides
from tests.integrations.transformers.chats import asking, assert_same, own_result, qwen, torch, video
from tests.presets.families import FAMILIES, small
from tests.presets.processors import transformers

pytestmark = pytest.mark.extras
Videos = transformers.Qwen3VLVideoProcessor


class Backwards(Videos):
    def resize(self, videos, *arguments, **keywords):
        return super().resize(videos, *arguments, **keywords).flip(1)


class HidesCorner(Videos):
    def _prepare_input_videos(self, *arguments, **keywords):
        videos = [each.clone() for each in super()._prepare_input_videos(*arguments, **keywords)]
        for each in videos:
            each[..., :9, :9] = 0
        return videos


class DimsLongVideos(Videos):
    @classmethod
    def normalize(cls, image, mean, std, **_):
        return (image - mean[:, None, None]) / std[:, None, None] / (1 + (image.shape[1] > 6))


def with_videos(kind):
    model = qwen()
    model.video_processor = kind(size=dict(model.video_processor.size))
    return model


def assert_runs(method, model, path):
    """On frames at their own size, so the values are equal."""
    frames, stated = fw.load_video(path, stride=1).frames, [{"total_num_frames": 41, "fps": 10.0}]
    ours = apply_chat_template(model, asking(video(path)))
    assert_same(ours, own_result(model, asking(video(frames)), processor_kwargs={"video_metadata": stated}))
    assert f"it has its own {method}" in ours.reports[0].fallback


@pytest.mark.parametrize(
    ("kind", "method"),
    [(Backwards, "resize"), (HidesCorner, "_prepare_input_videos"), (DimsLongVideos, "normalize")],
)
def test_a_subclasss_methods_run(kind, method, wide):
    assert_runs(method, with_videos(kind), wide)


@pytest.mark.parametrize("where", ["class", "object"])
def test_a_patch_runs_though_the_processor_was_used_before(where, wide, monkeypatch):
    model = with_videos(Videos)
    assert apply_chat_template(model, asking(video(wide))).reports[0].fallback is None
    owner = Videos if where == "class" else model.video_processor
    original = owner.rescale_and_normalize

    @functools.wraps(original)
    def negative(*arguments, **keywords):
        return -original(*arguments, **keywords)

    monkeypatch.setattr(owner, "rescale_and_normalize", negative, raising=False)
    assert_runs("rescale_and_normalize", model, wide)


def test_settings_and_a_rule_for_frames_cost_no_speed(wide):
    class Chooses(Videos):
        max_frames = 8

        def sample_frames(self, metadata, **_):
            return self.ends(metadata.total_num_frames)

        def ends(self, total):
            return np.array([0, 1, total - 2, total - 1])

    model, messages = with_videos(Chooses), asking(video(wide))
    ours = apply_chat_template(model, messages)
    assert_same(ours, own_result(model, messages), scaled=True)
    assert ours.reports[0].fallback is None


def test_transformers_own_classes_have_none():
    assert {name: own for name in FAMILIES if (own := pixel_overrides(small(name).video_processor))} == {}


def test_a_reader_that_does_not_run_is_reported(wide):
    class Reads(Videos):
        def fetch_videos(self, *_, **__):
            raise NotImplementedError

    [report] = apply_chat_template(with_videos(Reads), asking(video(wide))).reports
    assert "Reads's own fetch_videos did not run" in report.fallback


def test_a_full_processor_may_call_its_video_processor_again(wide, tall):
    class Previews(transformers.Qwen3VLProcessor):
        def __call__(self, *, videos, **keywords):
            each = [self.video_processor.preprocess(it, fps=5, return_tensors="pt") for it in videos[0]]
            grids = torch.cat([it["video_grid_thw"] for it in each])
            return {**super().__call__(videos=videos, **keywords), "previews": grids}

    model, messages = qwen(), asking(video(wide), video(tall))
    model.__class__ = Previews
    ours = apply_chat_template(model, messages)
    assert_same(ours, own_result(model, messages), scaled=True)
    assert len(ours.reports) == 2
