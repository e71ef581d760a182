"""Tiny pipelines on a GPU, each compared with a second copy that is called directly there."""

import numpy as np
import pytest
from PIL import Image

from framewire.generate import Engine
from tests.support.generators import numbered
from tests.support.needs import need_gpu
from tests.support.pipelines import (
    QUICK,
    diffusers,
    frames_of,
    own_frames,
    tiny_lora,
    tiny_pipeline,
    torch,
)

PICTURE = Image.fromarray(numbered(5, 1, (32, 32))[0])


@pytest.fixture(autouse=True)
def gpu():
    return need_gpu()


@pytest.mark.parametrize("offload", [None, "model", "sequential"])
def test_wan_gives_its_own_frames_in_bfloat16(gpu, offload):
    dtypes = {"default": torch.bfloat16, "vae": torch.float32}
    own = diffusers.DiffusionPipeline.from_pretrained(tiny_pipeline("wan"), torch_dtype=dtypes).to(gpu)
    engine = Engine(tiny_pipeline("wan"), offload=offload)
    plain = frames_of(engine)
    assert np.abs(plain.astype(int) - own_frames(own)).max() <= 1
    engine.set_lora(tiny_lora(1))
    assert not np.array_equal(frames_of(engine), plain)
    engine.unmerge_lora()
    assert np.array_equal(frames_of(engine), plain)


@pytest.mark.parametrize("offload", [None, "model", "sequential"])
@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("wan", {"video": list(numbered(0, 5, (32, 32)))}),
        ("wan_i2v", {"image": PICTURE}),
        ("wan22", {}),
        ("wan_5b", {"image": PICTURE}),
        ("ltx2", {"num_frames": 9}),
        ("ltx2", {"num_frames": 9, "image": PICTURE}),
        ("helios", {"num_frames": 33}),
        ("helios", {"num_frames": 33, "image": PICTURE}),
    ],
    ids=lambda it: it if isinstance(it, str) else "+".join(it),
)
def test_each_family_repeats_from_its_seed_and_ends_its_trajectory_at_the_output(name, asked, offload):
    with Engine(tiny_pipeline(name), offload=offload) as engine:
        result = engine.generate("a cat", keep=["frames", "decoded_steps"], **QUICK | asked)
        (output,) = result.outputs
        assert np.array_equal(output.frames, frames_of(engine, **asked))
        assert not np.array_equal(output.frames, frames_of(engine, **asked, seed=2))
    assert np.array_equal(output.trajectory[-1].frames, output.frames)
    assert 0 < result.peak_memory_mb < 500


@pytest.mark.parametrize("offload", [None, "model", "sequential"])
def test_a_new_prompt_changes_the_next_chunk(offload):
    engine = Engine(tiny_pipeline("helios"), offload=offload)
    extra = {"num_latent_frames_per_chunk": 2, "max_sequence_length": 16}

    def chunks(prompt):
        with engine.stream("a cat", **QUICK | {"extra": extra}, endless=True) as stream:
            stream.send("prompt", prompt, transition_chunks=2)
            return [next(stream).frames, next(stream).frames]

    same, changed = chunks("a cat"), chunks("three dogs")
    assert np.array_equal(same[0], changed[0])
    assert not np.array_equal(same[1], changed[1])
