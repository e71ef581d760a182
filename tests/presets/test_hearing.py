"""A clip's audio in transformers' real processors. The video's only sound is a beep with frame 42."""

import copy
import dataclasses
import json
import re

import numpy as np
import pytest

import framewire as fw
from framewire.integrations.transformers import apply_chat_template
from framewire.presets.processors.preset import ProcessorPreset
from tests.presets.families import small
from tests.presets.processors import OMNI_MODELS, chat_template, omni_processor, prompt_for, transformers
from tests.support.clips import painted_numbers
from tests.support.http import FileServer
from tests.support.talks import with_beep

pytestmark = pytest.mark.extras
each_model = pytest.mark.parametrize("name", OMNI_MODELS)
in_a_chat = pytest.mark.skipif(
    not hasattr(transformers.processing_utils, "OmniModalProcessorMixin"),
    reason="this transformers reads a video's sound in another way",
)
BEEP = 4.2
TOKENS_A_SECOND = {"qwen2.5-omni": 25, "qwen3-omni": 13}


@pytest.fixture(scope="module")
def beeping(tmp_path_factory):
    return with_beep(tmp_path_factory.mktemp("hearing") / "beep.mov", BEEP)


def read(source, model, **options):
    return fw.load_video(source, preset=model, **{"audio": True, "width": 96} | options)


def inputs_for(model, clip):
    return model(text=prompt_for(model, clip.chat_content()), **clip.to_transformers(), return_tensors="pt")


def asking(*parts):
    return [{"role": "user", "content": [*parts, {"type": "text", "text": "What happens?"}]}]


def beep_in(inputs, number=0):
    """In seconds of the features, which have a hundred columns a second."""
    loudness = inputs["input_features"][number].amax(dim=0)
    return int((loudness > loudness.max() - 0.2).nonzero()[0]) / 100


def kinds_in(model, inputs):
    """A letter for each token of a video or an audio."""
    letters = {model.tokenizer.convert_tokens_to_ids(f"<{kind}>"): kind[0] for kind in ("video", "audio")}
    return "".join(letters.get(token, "") for token in inputs["input_ids"][0].tolist())


@each_model
@pytest.mark.parametrize(
    "options",
    [
        {"stride": 3},
        {"stride": 6, "start": 1.73},
        {"first": 8, "stride": 4, "start": 2.2},
        {"fps": 2.5, "start": 1},
    ],
    ids=str,
)
def test_the_beep_is_heard_when_its_frame_is_seen(name, options, beeping):
    model = omni_processor(name)
    clip = read(beeping, model, **options)
    inputs, numbers = inputs_for(model, clip), painted_numbers(clip.frames)
    seconds_a_grid = float(inputs["video_second_per_grid"][0])
    seen_at = np.interp(BEEP * 10, numbers, np.arange(len(numbers))) * seconds_a_grid / 2
    # A rate is rounded to whole frames, which the model is not told.
    assert beep_in(inputs) == pytest.approx(seen_at, abs=0.1 if "fps" in options else 0.02)
    kinds = kinds_in(model, inputs)
    assert re.search("v+a+v+a", kinds), "the audio is not between the frames"
    assert kinds.count("v") == clip.visual_tokens
    heard = clip.audio.start + clip.audio.duration - clip.timestamps[0]
    assert kinds.count("a") == pytest.approx(heard * TOKENS_A_SECOND[name], abs=1.5)


@each_model
def test_uneven_frames_are_followed_by_the_audio_with_its_times(name, beeping):
    model = omni_processor(name)
    clip = read(beeping, model, indices=[10, 12, 50])
    inputs = inputs_for(model, clip)
    assert "The audio runs from 1.00 s to 5.10 s." in model.tokenizer.decode(inputs["input_ids"][0])
    assert beep_in(inputs) == pytest.approx(BEEP - 1, abs=0.02)


@each_model
def test_a_lone_frame_and_a_silent_video_are_taken(name, beeping, clip):
    model = omni_processor(name)
    assert "a" in kinds_in(model, inputs_for(model, read(beeping, model, first=1, start=1, end=1.01)))
    assert "input_features" not in inputs_for(model, read(clip, model, num_frames=4))


def gemma():
    model = copy.copy(small("gemma4"))
    model.chat_template = chat_template({"video": model.video_token, "audio": model.audio_token})
    return model


def test_a_model_that_does_not_interleave_gets_the_audio_after_the_video(beeping):
    model = gemma()
    clip = fw.load_video(beeping, preset=model, num_frames=2, start=3, audio=True)
    inputs = inputs_for(model, clip)
    assert (inputs["input_ids"] == model.audio_token_id).sum() == 3 * 25
    assert inputs["input_features"][0].amax(dim=1).argmax() / 100 == pytest.approx(BEEP - 3 + 0.05, abs=0.07)
    assert apply_chat_template(model, asking(clip))["input_ids"].equal(inputs["input_ids"])


@pytest.mark.parametrize("preset", [None, "qwen3-vl", "processor"])
def test_a_model_that_takes_no_audio_gets_what_it_got_without(preset, beeping):
    model = small("qwen3-vl")
    clip = read(beeping, model if preset == "processor" else preset, num_frames=4)
    deaf = dataclasses.replace(clip, audio=None)
    assert clip.audio.samples.shape == (2, 6 * 44_100)
    assert inputs_for(model, clip)["input_ids"].equal(inputs_for(model, deaf)["input_ids"])
    assert apply_chat_template(model, asking(clip)).keys() == apply_chat_template(model, asking(deaf)).keys()
    assert list(clip.to_vllm()["multi_modal_data"]) == ["video"]


def test_another_form_than_the_models_is_refused(beeping):
    model = omni_processor("qwen3-omni")
    with pytest.raises(fw.InvalidRequest, match="takes 1 channel at 16000 Hz only"):
        read(beeping, model, sample_rate=8000)
    plain = read(beeping, None, num_frames=2)
    with pytest.raises(fw.InvalidRequest, match="not 2 at 44100 Hz"):
        dataclasses.replace(plain, preset=read(beeping, model, first=1).preset).to_transformers()
    with pytest.raises(fw.InvalidRequest, match="Read it with preset=processor"):
        apply_chat_template(model, asking(plain))


@each_model
def test_audio_that_the_processor_cuts_off_is_reported(name, beeping):
    model = omni_processor(name, seconds=2)
    clip = read(beeping, model, stride=10)
    is_cut = inputs_for(model, clip)["feature_attention_mask"].sum() < 600
    assert is_cut == (name == "qwen2.5-omni") == ("takes only the first 2 s" in (clip.report.fallback or ""))


def test_the_rules_reach_a_client(beeping):
    clip = read(beeping, omni_processor("qwen3-omni"), stride=10)
    sent = ProcessorPreset.from_dict(json.loads(json.dumps(clip.preset.to_dict())))
    assert dataclasses.replace(clip, preset=sent).to_vllm()["mm_processor_kwargs"] == {
        "videos_kwargs": {"do_resize": False, "fps": 1.0},
        "use_audio_in_video": True,
        "second_per_grid_ts": [2.0],
    }


@in_a_chat
@each_model
def test_a_clip_in_a_chat_gives_what_its_hand_over_gives(name, beeping):
    model = omni_processor(name)
    for options in ({"stride": 6, "start": 1.73}, {"indices": [10, 12, 50]}):
        clip = read(beeping, model, **options)
        ours, expected = apply_chat_template(model, asking(clip)), inputs_for(model, clip)
        assert ours.pop("use_audio_in_video", False) == (clip.form == "video")
        assert ours.keys() == expected.keys()
        assert all(ours[key].equal(expected[key]) for key in expected)


@in_a_chat
def test_clips_with_and_without_audio_mix_with_sources(beeping, clip):
    model = omni_processor("qwen3-omni")
    silent = read(clip, model, stride=15)
    early, late = (read(beeping, model, stride=5, start=start) for start in (1, 3))
    messages = asking(silent, late, {"type": "audio", "audio": beeping}, early)
    for keywords in ({}, {"load_audio_from_video": True}):
        inputs = apply_chat_template(model, messages, **keywords)
        assert [beep_in(inputs, it) for it in range(3)] == pytest.approx([BEEP - 3, BEEP, BEEP - 1], abs=0.02)
    with pytest.raises(fw.InvalidRequest, match="Read it with audio=True"):
        apply_chat_template(
            model, asking(read(beeping, model, first=2, audio=False)), load_audio_from_video=True
        )


def test_a_video_that_is_named_with_its_audio_is_downloaded_once(beeping):
    with FileServer() as server:
        part = {"type": "video", "url": server.serve("/beep.mov", beeping.read_bytes())}
        inputs = apply_chat_template(gemma(), asking(part), num_frames=2, load_audio_from_video=True)
    assert "input_features" in inputs
    assert server.bytes_sent <= beeping.stat().st_size
