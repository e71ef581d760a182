"""Real diffusers pipelines, each compared with a second copy that is called directly."""

import threading
from functools import cache

import av
import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.generate import Cancelled, Engine, GenerationFailed
from tests.support.clips import numbered_clip, plain_decode
from tests.support.generators import PATIENCE, numbered
from tests.support.pipelines import (
    QUICK,
    diffusers,
    frames_of,
    own_frames,
    own_output,
    rounds_own_output,
    tiny_pipeline,
    torch,
)

PICTURE = Image.fromarray(numbered(5, 1, (32, 32))[0])


@cache
def engine(name):
    return Engine(tiny_pipeline(name))


def psnr(one, other):
    return 10 * np.log10(255**2 / np.mean((one.astype("f4") - other) ** 2))


def luma(frames):
    return frames @ np.array([0.2126, 0.7152, 0.0722])


def test_the_mp4_holds_the_frames_of_the_pipeline(tmp_path):
    result = engine("wan").generate("a cat", tmp_path / "a.mp4", keep=["frames", "samples"], **QUICK)
    (output,), own = result.outputs, own_frames("wan")
    assert np.array_equal(output.frames, own)
    assert output.samples[0].shape == (1, 5, 3, 32, 32)
    frames, times = plain_decode(output.path)
    # Random weights draw coloured noise, which 4:2:0 cannot hold. Brightness keeps every pixel.
    assert psnr(luma(frames), luma(own)) > 36
    # How unlike two seeds are depends on the random weights, which differ between versions of transformers.
    assert psnr(luma(frames), luma(own_frames("wan", seed=2))) < psnr(luma(frames), luma(own)) - 6
    assert np.allclose(frames.mean((1, 2)), own.mean((1, 2)), atol=2)
    assert np.allclose(times, np.arange(5) / 16)
    assert {"prepare", "denoise", "decode", "encode"} <= result.stage_seconds.keys()


def test_each_output_repeats_alone_from_its_seed():
    first, second = engine("wan").generate("a cat", **QUICK, num_outputs=2).outputs
    assert np.array_equal(second.frames, frames_of(engine("wan"), seed=second.seed))
    assert not np.array_equal(first.frames, second.frames)


def test_a_rounded_count_is_what_the_pipeline_makes_and_is_reported():
    result = engine("wan").generate("a cat", **QUICK | {"num_frames": 8})
    assert np.array_equal(result.outputs[0].frames, own_frames("wan", num_frames=8))
    assert result.notes == ["The frame count was rounded from 8 to 9: this model makes 4k+1 frames."]


def test_parameters_reach_the_pipeline():
    asked = {"negative_prompt": "blur", "guidance_scale": 2.0, "guidance_scale_2": 7.0}
    assert np.array_equal(frames_of(engine("wan22"), **asked), own_frames("wan22", **asked))


@pytest.mark.parametrize(
    ("name", "asked", "named"),
    [
        ("wan", {"guidance_scale_2": 3}, "does not take guidance_scale_2"),
        ("wan", {"boundary_ratio": 0.5}, "does not take boundary_ratio"),
        ("wan", {"image": PICTURE}, "does not take image"),
        ("wan", {"audio": b"x"}, "does not take audio"),
        ("wan", {"width": 40}, "divisible by 16"),
        ("wan", {"extra": {"max_sequence_len": 8}}, "Did you mean max_sequence_length"),
        ("wan", {"extra": {"output_type": "latent"}}, "output_type"),
        ("wan_i2v", {}, "needs image"),
        ("wan_i2v", {"image": PICTURE, "extra": {"image_embeds": ["/some/file.png"]}}, "not text"),
        ("wan22", {"video": b"x"}, "does not take video"),
        ("ltx2", {"flow_shift": 3}, "does not take flow_shift"),
        ("ltx2", {"image": PICTURE, "video": b"x"}, "not both"),
        (
            "helios_pyramid",
            {"size": "64x64", "width": None, "height": None},
            "does not take num_inference_steps",
        ),
        ("image", {}, "still images"),
    ],
)
def test_what_a_pipeline_does_not_take_is_refused_by_name(name, asked, named):
    asked = QUICK | ({"extra": None} if name == "image" else {}) | asked
    with pytest.raises(fw.InvalidRequest, match=named):
        engine(name).check("a cat", **asked)


def test_the_pipelines_own_refusal_is_a_bad_request_and_its_crash_is_not():
    with pytest.raises(fw.InvalidRequest, match="prompt_embeds"):
        frames_of(engine("wan"), extra={"prompt_embeds": torch.zeros(1, 4, 32)})
    with pytest.raises(GenerationFailed):
        frames_of(engine("wan"), extra={"latents": torch.zeros(3)})


@pytest.mark.parametrize(
    ("name", "asked", "change"),
    [
        ("wan", {"flow_shift": 1.5}, lambda p: {"scheduler": type(p.scheduler)(shift=1.5)}),
        (
            "wan22",
            {"flow_shift": 9.0},
            lambda p: {"scheduler": p.scheduler.from_config(p.scheduler.config, flow_shift=9.0)},
        ),
        ("wan22", {"boundary_ratio": 0.1}, lambda p: {"boundary_ratio": 0.1}),
    ],
)
def test_configuration_lasts_for_one_request_even_a_failed_one(name, asked, change):
    folder = tiny_pipeline(name)
    changed = diffusers.WanPipeline.from_pretrained(
        folder, **change(diffusers.WanPipeline.from_pretrained(folder))
    )
    frames = frames_of(engine(name), **asked)
    assert np.array_equal(frames, own_frames(changed))
    assert not np.array_equal(frames, own_frames(name))
    with pytest.raises(GenerationFailed):
        frames_of(engine(name), **asked, extra={"latents": torch.zeros(3)})
    assert np.array_equal(frames_of(engine(name)), own_frames(name))


def test_progress_follows_the_steps_and_cancelling_stops_at_the_next():
    seen, submitted = [], threading.Event()

    def progress(done, total):
        seen.append((done, total))
        if done == 5:
            assert submitted.wait(PATIENCE)
            job.cancel()

    job = engine("wan").submit(
        "a cat", **QUICK | {"num_inference_steps": 4}, num_outputs=2, progress=progress
    )
    submitted.set()
    with pytest.raises(Cancelled):
        job.result(PATIENCE)
    assert sorted(set(seen)) == [(done, 8) for done in range(6)]
    assert np.array_equal(frames_of(engine("wan")), own_frames("wan"))


def test_a_pipeline_without_a_bar_tells_its_progress_by_its_callback():
    inner, seen = diffusers.WanPipeline.from_pretrained(tiny_pipeline("wan")), []

    class Combined(diffusers.WanPipeline):
        """Leaves its loop to another pipeline, as the combined ones of diffusers do."""

        def __call__(self, prompt, num_frames=5, num_inference_steps=3, callback_on_step_end=None, **rest):
            steps = {"num_inference_steps": num_inference_steps, "callback_on_step_end": callback_on_step_end}
            size = {"width": 32, "height": 32, "num_frames": num_frames, "max_sequence_length": 16}
            return inner(prompt, output_type="pt", **steps, **size, **rest)

    Engine(Combined(**inner.components)).generate("a cat", progress=lambda *step: seen.append(step))
    assert seen == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("wan_i2v", "WanImageToVideoPipeline"),
        ("wan_5b", "WanImageToVideoPipeline"),
        ("ltx2", "LTX2ImageToVideoPipeline"),
    ],
)
def test_a_reference_image_shapes_the_output(name, kind, tmp_path):
    PICTURE.save(tmp_path / "in.png")
    asked = {"num_frames": 9}
    frames = frames_of(engine(name), image=tmp_path / "in.png", **asked)
    pipeline = getattr(diffusers, kind).from_pretrained(tiny_pipeline(name))
    assert np.array_equal(frames, own_frames(pipeline, image=PICTURE, **asked))
    assert not np.array_equal(frames, frames_of(engine(name), image=PICTURE.rotate(90), **asked))


def test_a_reference_of_another_shape_is_cropped_and_not_stretched():
    wide = Image.new("RGB", (96, 32), "red")
    wide.paste(PICTURE, (32, 0))
    result = engine("wan_i2v").generate("a cat", image=wide, **QUICK)
    assert np.array_equal(result.outputs[0].frames, frames_of(engine("wan_i2v"), image=PICTURE))
    assert "cropped" in result.notes[0]


def test_a_text_model_redraws_the_first_or_last_frames_of_a_video(tmp_path):
    clip = numbered_clip(tmp_path / "in.mp4", 12, size=(32, 32))
    reference = [Image.fromarray(frame) for frame in fw.load_video(clip, num_frames=12).frames]
    pipeline = diffusers.WanVideoToVideoPipeline.from_pretrained(tiny_pipeline("wan"))
    first, last = (frames_of(engine("wan"), video=clip, **asked) for asked in ({}, {"video_last": 6}))
    assert np.array_equal(first, own_frames(pipeline, video=reference[:5], num_frames=None))
    assert np.array_equal(last, own_frames(pipeline, video=reference[-5:], num_frames=None))
    assert not np.array_equal(first, last)


@pytest.mark.parametrize(("name", "count"), [("ltx2", 17), ("helios", 33)])
def test_a_model_goes_on_from_the_end_of_a_video(name, count):
    one, other = numbered(0, 40, (32, 32)), numbered(100, 40, (32, 32))
    same_end = np.concatenate([other[:5], one[5:]])
    made = [frames_of(engine(name), video=list(video), num_frames=count) for video in (one, same_end, other)]
    assert len(made[0]) == count
    assert np.array_equal(made[0], made[1])
    assert not np.array_equal(made[0], made[2])


def test_sound_arrives_in_stereo_at_the_vocoders_rate(tmp_path):
    asked = QUICK | {"num_frames": 25}
    first, second = engine("ltx2").generate("a cat", tmp_path / "a.mp4", num_outputs=2, **asked).outputs
    own = own_output("ltx2", num_frames=25).audio[0].numpy()
    assert np.array_equal(first.audio.samples, own)
    assert not np.array_equal(second.audio.samples, own)
    with av.open(str(first.path)) as container:
        stream = container.streams.audio[0]
        assert (stream.rate, stream.channels) == (24000, 2)
        assert float(stream.duration * stream.time_base) == pytest.approx(25 / 24, abs=0.03)
        heard = np.concatenate([frame.to_ndarray() for frame in container.decode(stream)], axis=1)
    between_channels = np.abs(own[0] - own[1]).mean()
    assert np.abs(heard[:, : own.shape[1]] - own).mean() < between_channels / 20
    assert len(plain_decode(first.path)[0]) == 25


def test_a_chunked_model_streams_the_frames_that_it_would_give_at_the_end():
    seen = []
    with engine("helios").stream("a cat", **QUICK | {"num_frames": 40}) as stream:
        chunks = [chunk.frames for chunk in stream]
    assert list(map(len, chunks)) == [33, 32]
    assert rounds_own_output(np.concatenate(chunks), "helios", num_frames=40)
    assert stream.notes == [
        "The frame count was rounded from 40 to 65: this model makes whole chunks of 33, cut to 4k+1."
    ]
    asked = {"num_inference_steps": None, "num_frames": 9, "progress": lambda *step: seen.append(step)}
    extra = {
        "pyramid_num_inference_steps_list": [2, 1],
        "num_latent_frames_per_chunk": 2,
        "max_sequence_length": 16,
    }
    assert len(frames_of(engine("helios_pyramid"), extra=extra, **asked)) == 9
    assert sorted(set(seen)) == [(done, 6) for done in range(7)]


def test_a_new_prompt_changes_the_chunks_from_the_one_that_reports_it():
    def watch(prompt, **event):
        extra = {"num_latent_frames_per_chunk": 2, "max_sequence_length": 16}
        with engine("helios").stream("a cat", **QUICK | {"extra": extra}, endless=True) as stream:
            if prompt:
                stream.send("prompt", prompt, id="new", **event)
            # The model is still busy with the first chunk, or waits for it to be taken.
            return [next(stream), next(stream)]

    runs = []
    for prompt, event in (
        (None, {}),
        ("a cat", {}),
        ("three dogs", {}),
        ("three dogs", {"transition_chunks": 2}),
    ):
        runs.append(watch(prompt, **event))
    plain, same, changed, gradual = runs
    assert [chunk.started_events for chunk in changed] == [(), ("new",)]
    assert np.array_equal(changed[0].frames, plain[0].frames)
    assert np.array_equal(same[1].frames, plain[1].frames)
    moved = [np.abs(run[1].frames.astype(int) - plain[1].frames).sum() for run in (gradual, changed)]
    assert 0 < moved[0] < moved[1]


@pytest.mark.parametrize("name", ["wan", "ltx2", "helios"])
def test_the_trajectory_ends_at_the_output_and_does_not_change_it(name):
    (output,) = engine(name).generate("a cat", keep=["frames", "decoded_steps"], **QUICK).outputs
    first, last = output.trajectory
    assert first.timestep > last.timestep
    assert not torch.equal(first.latents, last.latents)
    assert np.array_equal(last.frames, output.frames)
    assert not np.array_equal(first.frames, output.frames)
    assert np.array_equal(output.frames, frames_of(engine(name)))


def test_text_to_image(tmp_path):
    asked = {"width": 32, "height": 32, "num_inference_steps": 2}
    result = engine("image").generate("a cat", tmp_path / "cat.png", num_outputs=2, seed=0, **asked)
    pipeline = diffusers.DiffusionPipeline.from_pretrained(tiny_pipeline("image"))
    (own,) = pipeline("a cat", generator=torch.Generator().manual_seed(1), **asked).images
    assert [path.name for path in result.paths] == ["cat_0.png", "cat_1.png"]
    assert np.array_equal(Image.open(result.paths[1]), own)


def test_a_pipeline_object_is_a_model():
    pipeline = diffusers.DiffusionPipeline.from_pretrained(tiny_pipeline("wan"))
    pipeline.text_encoder.train()
    assert np.array_equal(frames_of(Engine(lambda: pipeline)), own_frames("wan"))


def test_half_precision_keeps_the_wan_autoencoder_whole_and_the_picture_close(tmp_path):
    half = Engine(tiny_pipeline("wan"), dtype="bfloat16")
    frames_of(half, video=list(numbered(0, 5, (32, 32))))
    pipeline = half._generator.pipeline
    assert (pipeline.transformer.dtype, pipeline.vae.dtype) == (torch.bfloat16, torch.float32)
    assert psnr(frames_of(half), own_frames("wan")) > 30


def test_a_hub_id_is_found_in_the_hub_cache_when_offline(tmp_path, monkeypatch):
    from huggingface_hub import constants

    repo, commit = tmp_path / "models--someone--tiny", "a" * 40
    (repo / "refs").mkdir(parents=True)
    (repo / "refs" / "main").write_text(commit)
    (repo / "snapshots").mkdir()
    (repo / "snapshots" / commit).symlink_to(tiny_pipeline("wan"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert np.array_equal(frames_of(Engine("someone/tiny")), own_frames("wan"))
    with pytest.raises(fw.SourceUnavailable, match="someone/absent"):
        Engine("someone/absent")
