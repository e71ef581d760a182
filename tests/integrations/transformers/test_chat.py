"""The one call against the processors' own method, which reads with torchcodec."""

import base64
import copy
import dataclasses
import io
import logging
import pickle
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.integrations.transformers import apply_chat_template
from tests.integrations.transformers.chats import asking, assert_same, own_result, qwen, text, torch, video
from tests.presets.families import FAMILIES, small
from tests.presets.processors import byte_tokenizer, chat_template, processor, transformers
from tests.support.clips import ffmpeg, paint
from tests.support.http import FileServer

pytestmark = pytest.mark.extras
# Each takes every frame unless it is told otherwise, or refuses a rate beside its own count.
SAMPLING = {"gemma4": {}, "molmo2": {}, "minicpm-v4.6": {}}


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    """Not a PNG: once other tests have imported decord, its zlib breaks torchcodec's reader of those."""
    path = tmp_path_factory.mktemp("chat") / "picture.webp"
    Image.fromarray(paint(5, (100, 70))).save(path, lossless=True)
    return str(path)


@pytest.fixture(scope="module")
def talk(wide, tmp_path_factory):
    path = tmp_path_factory.mktemp("chat") / "talk.mov"
    ffmpeg("-i", wide, "-f", "lavfi", "-i", "sine=d=2:r=16000", "-c:v", "copy", "-c:a", "pcm_s16le", path)
    return str(path)


@cache
def omni():
    if not hasattr(transformers.processing_utils, "OmniModalProcessorMixin"):
        pytest.skip("this transformers reads a video's sound in another way")
    names = ("image", "video", "audio", "vision_bos", "vision_eos", "audio_bos", "audio_eos")
    return transformers.Qwen2_5OmniProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(),
        video_processor=transformers.Qwen2VLVideoProcessor(),
        feature_extractor=transformers.WhisperFeatureExtractor(chunk_length=3),
        tokenizer=byte_tokenizer(extra_special_tokens={f"{name}_token": f"<{name}>" for name in names}),
        chat_template=chat_template({kind: f"<{kind}>" for kind in names[:3]}),
    )


def both(model, messages, **keywords):
    return apply_chat_template(model, messages, **keywords), own_result(model, messages, **keywords)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_gets_its_processors_own_result(name, wide):
    keywords = SAMPLING.get(name, {"fps": 2})
    assert_same(*both(small(name), asking(video(wide)), processor_kwargs=keywords), scaled=True)


@pytest.mark.parametrize("keywords", [{}, {"num_frames": 2}], ids=str)
def test_smolvlm2s_checkpoint_with_videos_of_two_lengths(keywords, wide, tall):
    batch = [asking(video(wide)), asking(video(tall))]
    ours, theirs = both(processor("smolvlm2"), batch, processor_kwargs={**keywords, "padding": True})
    assert_same(ours, theirs, scaled=True)


@pytest.mark.parametrize("name", ["qwen2.5-vl", "qwen3-vl"])
def test_a_batch_of_videos_and_images(name, wide, tall, picture):
    image = {"type": "image", "path": picture}
    batch = [
        asking({"type": "video", "url": wide}, image, {"type": "video", "path": tall}),
        [{"role": "system", "content": "Be brief."}, *asking(question="Nothing to see?")],
        asking(video(wide), question="And now?"),
    ]
    ours, theirs = both(
        qwen(name), batch, fps=3, padding=True, padding_side="left", add_generation_prompt=True
    )
    assert_same(ours, theirs, scaled=True)
    assert torch.equal(ours["pixel_values"], theirs["pixel_values"])
    assert len(ours.reports) == 3


@pytest.mark.parametrize(
    "keywords",
    [
        {"do_sample_frames": False},
        {"processor_kwargs": {"num_frames": 7, "fps": None}},
        {"processor_kwargs": {"videos_kwargs": {"fps": 5, "max_frames": 6}}},
        {"processor_kwargs": {"size": {"shortest_edge": 1024, "longest_edge": 30_000}, "image_mean": 0.3}},
        {"processor_kwargs": {"return_mm_token_type_ids": False}, "padding": "max_length", "max_length": 400},
        {"tools": [{"type": "function", "function": {"name": "zoom"}}], "add_generation_prompt": True},
        {"enable_thinking": False, "add_generation_prompt": True},
        {"continue_final_message": True},
        {"return_assistant_tokens_mask": True},
        {"chat_template": "<|vision_start|><|video_pad|><|vision_end|>!"},
    ],
    ids=lambda keywords: re.sub(r"\W+", "-", str(keywords))[1:50],
)
def test_keywords_mean_what_they_do_to_the_processor(keywords, wide):
    messages = [*asking(video(wide)), {"role": "assistant", "content": [text("It moves")]}]
    assert_same(*both(qwen(), messages, **keywords), scaled=True)


def test_the_keywords_that_the_processors_method_needs_are_taken(wide):
    model, messages = qwen(), asking(video(wide))
    usual = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
    ours = apply_chat_template(model, messages, **usual, num_frames=6, template_kwargs={"mood": "calm"})
    assert_same(ours, own_result(model, messages, num_frames=6, fps=None, mood="calm"), scaled=True)


def test_the_metadata_is_that_of_transformers_reader(wide):
    results = both(qwen(), asking(video(wide)), processor_kwargs={"return_metadata": True})
    ours, theirs = (dict(each["video_metadata"][0]) for each in results)
    assert ours == {**theirs, "video_backend": "framewire", "frames_indices": list(theirs["frames_indices"])}


def test_every_form_of_an_image(picture):
    encoded = base64.b64encode(data := Path(picture).read_bytes()).decode()
    url = f"data:image/webp;base64,{encoded}"
    expected = own_result(qwen(), asking({"type": "image", "path": picture}))
    parts = [{"type": "image", "base64": encoded}, {"type": "image_url", "image_url": {"url": url}}]
    parts.append({"type": "image", "image": None, "url": url})
    for source in (Image.open(picture), paint(5, (100, 70)), Path(picture), data, io.BytesIO(data)):
        parts.append({"type": "image", "image": source})
    for part in parts:
        assert_same(apply_chat_template(qwen(), asking(part)), expected)


def test_every_form_of_a_source_and_a_message(wide):
    @dataclasses.dataclass
    class Message:
        role: str
        content: tuple

    data, expected = Path(wide).read_bytes(), apply_chat_template(qwen(), asking(video(wide)))
    parts = [video(each) for each in (Path(wide), data, io.BytesIO(data), np.frombuffer(data, np.uint8))]
    for part in [*parts, {"type": "video_url", "video_url": {"url": fw.to_data_url(data)}}]:
        messages = (Message("user", (part, text("What happens?"))),)
        assert_same(apply_chat_template(qwen(), messages), expected)


@pytest.mark.parametrize("form", ["array", "tensor", "pictures", "floats"])
def test_decoded_frames_give_exactly_the_processors_values(form):
    frames = np.stack([paint(number) for number in range(30)])
    given = {
        "array": frames,
        "tensor": torch.from_numpy(frames).permute(0, 3, 1, 2),
        "pictures": list(map(Image.fromarray, frames)),
        "floats": frames.astype(np.float32),
    }[form]
    stated = {"video_metadata": [{"total_num_frames": 30, "fps": 5.0}]}
    for keywords in (stated, {"do_sample_frames": False}):
        assert_same(*both(qwen(), asking(video(given)), processor_kwargs=keywords))


def test_a_list_of_files_is_taken_whole(picture):
    messages = asking(video([picture] * 5))
    assert_same(apply_chat_template(qwen(), messages), own_result(qwen(), messages, do_sample_frames=False))


def test_sources_and_frames_may_be_mixed(wide):
    model, frames = qwen("qwen2-vl"), torch.from_numpy(np.stack([paint(1), paint(2)])).permute(0, 3, 1, 2)
    ours = apply_chat_template(model, asking(video(wide), video(frames)))
    decoded = fw.load_video(wide, stride=1).to_torch("TCHW")
    assert_same(ours, own_result(model, asking(video(decoded), video(frames))))
    assert "another video has to be resized" in ours.reports[0].fallback


@pytest.mark.parametrize("name", ["qwen2.5-vl", "qwen3-vl", "llava-next-video"])
@pytest.mark.parametrize(
    "options", [{"start": 1, "num_frames": 4}, {"indices": [0, 1, 30]}], ids=["span", "uneven"]
)
def test_a_clip_goes_as_it_would_by_hand(name, options, wide):
    model = small(name)
    clip = fw.load_video(wide, preset=model, **options)
    prompt = model.apply_chat_template(asking(*clip.chat_content()))
    expected = model(text=prompt, **clip.to_transformers(), return_tensors="pt")
    for part in (clip, video(clip)):
        assert_same(apply_chat_template(model, asking(part), fps=1), expected)


def test_a_clip_of_the_bare_video_processor_and_one_of_another_model(wide):
    model = qwen()
    clip = fw.load_video(wide, preset=model.video_processor)
    assert_same(apply_chat_template(model, asking(clip)), apply_chat_template(model, asking(video(wide))))
    with pytest.raises(fw.InvalidRequest, match="preset=processor"):
        apply_chat_template(model, asking(fw.load_video(wide, preset="qwen2-vl")))


@pytest.mark.parametrize("name", ["llava-onevision", "llava-next-video", "internvl", "perception-lm"])
def test_a_clip_that_was_sized_for_another_model_is_resized(name, wide):
    model, clip = small(name), fw.load_video(wide, preset="qwen2-vl", num_frames=2)
    expected = own_result(model, asking(video(clip.frames)), do_sample_frames=False)
    assert_same(apply_chat_template(model, asking(clip)), expected)


def test_a_processor_with_one_rate_is_told_the_clips(wide):
    slow, fast = (fw.load_video(wide, preset=omni(), stride=stride, width=56) for stride in (20, 5))
    assert apply_chat_template(omni(), asking(slow))["video_second_per_grid"].tolist() == [4.0]
    with pytest.raises(fw.InvalidRequest, match="one frame rate"):
        apply_chat_template(omni(), asking(slow, fast))


def test_clips_keep_their_sizes_beside_a_source(wide, tall):
    model = qwen("qwen2-vl")
    clips = [fw.load_video(path, preset=model, num_frames=4, max_visual_tokens=2) for path in (wide, tall)]
    inputs = apply_chat_template(model, asking(clips[0], video(wide), clips[1]), num_frames=2)
    alone = apply_chat_template(model, asking(video(wide)), num_frames=2)
    assert inputs["video_grid_thw"].tolist() == [[2, 2, 2], *alone["video_grid_thw"].tolist(), [2, 2, 2]]
    assert inputs.reports[2] is clips[1].report


def test_a_variable_rate_is_reported_and_a_clip_has_the_true_times(variable, uneven_times):
    model, messages = qwen(), asking(video(str(variable)))
    ours, theirs = both(model, messages, fps=0.1)
    assert_same(ours, theirs, scaled=True)
    assert "frame rate varies" in ours.reports[0].fallback
    clip = fw.load_video(variable, preset=model, indices=[0, 31, 59])
    prompt = model.tokenizer.decode(apply_chat_template(model, asking(clip))["input_ids"][0])
    seconds = [float(label) for label in re.findall(r"<([\d.]+) seconds>", prompt)]
    assert seconds == pytest.approx(uneven_times[[0, 31, 59]], abs=0.051)


def test_sound_is_interleaved_and_a_silent_video_has_none(talk, wide):
    messages = asking(video(wide), {"type": "audio", "path": talk}, video(talk))
    keywords = {"fps": 1, "videos_kwargs": {"size": {"shortest_edge": 3136, "longest_edge": 6000}}}
    ours, theirs = both(omni(), messages, load_audio_from_video=True, processor_kwargs=keywords)
    assert_same(ours, theirs, scaled=True)
    assert len(ours["input_features"]) == 2
    inline = {"type": "input_audio", "input_audio": {"data": fw.to_base64(Path(talk).read_bytes())}}
    assert apply_chat_template(omni(), asking(inline))["input_features"].equal(ours["input_features"][:1])


@pytest.mark.parametrize("marks", [[], [{"type": "audio"}]], ids=["added", "written"])
def test_sound_follows_its_video(marks, talk):
    model = copy.copy(small("gemma4"))
    model.chat_template = chat_template({"video": model.video_token, "audio": model.audio_token})
    assert_same(*both(model, asking(video(talk), *marks), load_audio_from_video=True), scaled=True)


def test_media_in_tool_results_is_read_by_our_policy(wide, tall):
    model = qwen()
    if not hasattr(transformers.processing_utils, "_tool_results_in_template_order"):
        pytest.skip("this transformers takes no media from there")
    model.reorder_tool_results_in_template_order, model.chat_template = True, "<|video_pad|>, <|video_pad|>"
    results = [{"id": "b", "output": [video(wide)]}, {"id": "a", "output": [video(tall)]}]
    calls = {"role": "assistant", "tool_calls": [{"id": "a"}, {"id": "b"}]}
    messages = [calls, {"role": "tool", "content": results}]
    assert_same(*both(model, messages), scaled=True)
    with pytest.raises(fw.AccessDenied):
        apply_chat_template(model, messages, access=fw.Access.untrusted())


@pytest.mark.parametrize("name", ["qwen2.5-vl", "llava-next-video", "gemma4"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, "float16"], ids=str)
def test_dtype_gives_what_casting_would(name, dtype, wide, picture):
    messages = asking(video(wide), *[{"type": "image", "url": picture}] * name.startswith("qwen"))
    plain = apply_chat_template(small(name), messages, num_frames=2)
    cast = plain.to(getattr(torch, str(dtype).removeprefix("torch.")))
    assert_same(apply_chat_template(small(name), messages, num_frames=2, dtype=dtype), cast)


def test_nothing_of_the_callers_is_changed(wide, picture):
    stated = [transformers.video_utils.VideoMetadata(8, fps=2.0) for _ in range(2)]
    model, keywords = qwen(), {"videos_kwargs": {"fps": 1, "video_metadata": stated}, "images_kwargs": {}}
    frames = np.stack([paint(number) for number in range(8)])
    messages = asking(video(wide), video(frames), {"type": "image_url", "image_url": picture})

    def state():
        return repr((messages, keywords, vars(model), vars(model.video_processor)))

    before = state()
    apply_chat_template(model, messages, processor_kwargs=keywords)
    assert state() == before


def test_threads_may_share_a_processor(wide):
    model, long = qwen(), asking(question="word " * 400)
    calls = [
        (long, {"padding": "max_length", "max_length": 2100}),
        (long, {"truncation": True, "max_length": 9}),
    ]
    calls = [*calls * 10, (asking(video(wide)), {"fps": 1}), (asking(video(wide)), {"fps": 3})]

    def run(call):
        return apply_chat_template(model, call[0], **call[1])

    with ThreadPoolExecutor(4) as pool:
        for found, expected in zip(list(pool.map(run, calls * 3)), list(map(run, calls)) * 3, strict=True):
            assert_same(found, expected)


def test_videos_are_read_together_and_each_once(wide):
    with FileServer(latency=0.05) as server:
        urls = [server.serve(f"/{number}.mp4", Path(wide).read_bytes()) for number in range(3)]
        apply_chat_template(qwen(), [asking(*map(video, urls))] * 2)
        assert server.most_at_once > 1
        assert sorted(seen.target for seen in server.seen) == ["/0.mp4", "/1.mp4", "/2.mp4"]


def test_a_bad_source_stops_the_other_reads():
    with FileServer() as server:
        urls = [server.serve("/slow.mp4", bytes(1 << 20), faults=["drip"]), f"{server.base}/missing.mp4"]
        began = time.monotonic()
        with pytest.raises(fw.SourceUnavailable, match="404"):
            apply_chat_template(qwen(), asking(*map(video, urls)), limits=fw.Limits(deadline_seconds=60))
        assert time.monotonic() - began < 20
        assert not [thread for thread in threading.enumerate() if thread.name.startswith("framewire-chat")]


def test_the_deadline_is_for_the_whole_call(picture):
    with FileServer(latency=0.1) as server, pytest.raises(fw.DeadlineExceeded, match=r"within 0\.25 s"):
        urls = [server.serve(f"/{number}.webp", Path(picture).read_bytes()) for number in range(4)]
        messages = asking(*({"type": "image", "url": url} for url in urls))
        apply_chat_template(qwen(), messages, threads=1, limits=fw.Limits(deadline_seconds=0.25))


def test_a_policy_holds_for_every_kind_of_source(wide, picture):
    parts = [
        video(wide),
        video([picture]),
        {"type": "image", "path": picture},
        {"type": "audio", "url": wide},
    ]
    for part in [*parts, {"type": "image_url", "image_url": {"url": picture}}]:
        with pytest.raises(fw.AccessDenied):
            apply_chat_template(small("gemma4"), asking(part), access=fw.Access.untrusted())


def test_a_read_can_be_sent_to_a_worker(wide):
    class Pickling(fw.Loader):
        def load_video(self, source, **options):
            return fw.load_video(source, **pickle.loads(pickle.dumps(options)))

    messages, keywords = asking(video(wide)), {"fps": 1, "size": {"shortest_edge": 9, "longest_edge": 9000}}
    ours = apply_chat_template(qwen(), messages, loader=Pickling(), processor_kwargs=keywords)
    assert_same(ours, apply_chat_template(qwen(), messages, processor_kwargs=keywords))


def test_limits_hold_for_the_media_together(wide, tall):
    model, limits = qwen(), fw.Limits(max_output_frames=10)
    alone = apply_chat_template(model, asking(video(wide)), limits=limits)["pixel_values_videos"]
    with pytest.raises(fw.LimitExceeded, match="12 frames"):
        apply_chat_template(model, asking(video(wide), video(tall)), limits=limits)
    with pytest.raises(fw.LimitExceeded, match=f"{alone.nbytes:,} bytes"):
        apply_chat_template(model, asking(video(wide)), limits=fw.Limits(max_output_bytes=alone.nbytes - 1))


def test_damage_is_reported_or_refused(damaged, caplog):
    with caplog.at_level(logging.WARNING, "framewire"):
        inputs = apply_chat_template(qwen(), asking(video(damaged)), do_sample_frames=False)
    assert inputs.reports[0].damage[0].reason in caplog.text
    with pytest.raises(fw.InvalidMedia):
        apply_chat_template(qwen(), asking(video(damaged)), do_sample_frames=False, strict=True)


@pytest.mark.parametrize(
    ("messages", "keywords", "says"),
    [
        ("Hello", {}, "list of messages"),
        ([], {}, "empty"),
        ([["Hello"]], {}, "A message is a dict"),
        ([{"role": "user", "content": {"type": "text"}}], {}, "text or a list"),
        (asking("Hello"), {}, "A part is a dict"),
        (asking({"video": "a.mp4"}), {}, 'needs a "type"'),
        (asking({"type": "video"}), {}, "has none"),
        (asking({"type": "video", "url": "a.mp4", "path": "a.mp4"}), {}, "url and path"),
        (asking({"type": "image_url"}), {}, "needs"),
        (asking({"type": "image", "image": ["a.png"]}), {}, "is a video"),
        (asking({"type": "audio", "path": "a.wav"}), {}, "takes no audio"),
        (asking(video(np.zeros((2, 2, 9, 9, 3), np.uint8))), {}, "four axes"),
        ([asking(), asking(question="Why?")], {}, "padding"),
        (asking(), {"chat_template": "{{ raise_exception('No users') }}"}, "No users"),
        (asking(), {"template_kwargs": {"moo": "calm"}}, "no variable 'moo'. Did you mean mood"),
        (asking(), {"max_pixels": 9}, "goes in processor_kwargs"),
        (asking(), {"fps": 1, "processor_kwargs": {"fps": 1}}, "once"),
        (asking(video("a.mp4")), {"fps": 1, "num_frames": 4}, "not both"),
        (asking(), {"processor_kwargs": {"audio_kwargs": None}}, "must be a dict"),
        (asking(), {"fps": -1}, "fps must be"),
        (asking(), {"tokenize": False}, "tokenize must be"),
        (asking(), {"dtype": torch.int8}, "dtype must be"),
        (asking(), {"loader": True}, "must be a Loader"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_the_reason(messages, keywords, says):
    with pytest.raises(fw.InvalidRequest, match=says):
        apply_chat_template(qwen(), messages, **keywords)


def test_a_bare_processor_is_sent_elsewhere():
    with pytest.raises(fw.InvalidRequest, match="to_transformers"):
        apply_chat_template(qwen().video_processor, asking())
