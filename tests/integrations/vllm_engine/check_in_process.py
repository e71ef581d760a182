"""`Clip.to_vllm()` and `LLM.generate`, on the engine that the example in docs/guides/models.md makes."""

import contextlib

import pytest

import framewire as fw
from tests.integrations.vllm_engine.prompts import read_prompt, true_seconds
from tests.presets.examples import run_example
from tests.support.needs import media


@pytest.fixture(scope="module")
def example(hub):
    (hub / "talk.mp4").symlink_to(media("bikes.mp4"))
    with contextlib.chdir(hub):
        found = run_example("to_vllm()")
        yield found
    found["llm"].llm_engine.engine_core.shutdown()


def test_the_example_is_answered(example):
    (output,) = example["outputs"]
    assert output.outputs[0].token_ids
    assert read_prompt(output.prompt_token_ids).visual_tokens == example["clip"].visual_tokens


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bikes.mp4", {}),
        ("cursed-vfr.mp4", {"max_visual_tokens": 2048}),
        ("chrome57.webm", {"max_visual_tokens": 2048}),
        ("bikes.mp4", {"num_frames": 5}),
        ("bikes.mp4", {"first": 1}),
        ("bikes.mp4", {"indices": [3, 9, 100, 104, 240]}),
        # Below the processor's least size, so it would enlarge the frames if it were let.
        ("bikes.mp4", {"num_frames": 2, "max_visual_tokens": 1}),
    ],
    ids=str,
)
def test_a_clip_costs_the_planned_tokens_and_keeps_its_times(name, options, example):
    plan = fw.plan(media(name), preset="qwen3-vl", **options)
    prompt = generate(example["llm"], fw.load_video(media(name), preset="qwen3-vl", **options))
    assert prompt.visual_tokens == plan.visual_tokens
    assert prompt.seconds == pytest.approx(true_seconds(plan), abs=0.051)


def test_uneven_frames_without_a_preset_go_as_images(example):
    clip = fw.load_video(media("bikes.mp4"), indices=[3, 9, 240], width=384, height=192)
    prompt = generate(example["llm"], clip)
    assert (prompt.visual_tokens, prompt.seconds) == (3 * 12 * 6, [0.12, 0.36, 9.6])


def generate(llm, clip):
    from vllm import SamplingParams

    from tests.presets.processors import processor, prompt_for

    request = {"prompt": prompt_for(processor("qwen3-vl"), clip.chat_content()), **clip.to_vllm()}
    (output,) = llm.generate(request, SamplingParams(max_tokens=2, ignore_eos=True))
    assert len(output.outputs[0].token_ids) == 2
    return read_prompt(output.prompt_token_ids)
