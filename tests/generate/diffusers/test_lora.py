import threading
from functools import cache

import numpy as np
import pytest

import framewire as fw
from framewire.generate import Engine, GenerationFailed, Lora, LoraState
from framewire.generate.diffusers.generator import PipelineGenerator
from tests.support.generators import PATIENCE
from tests.support.needs import need_module
from tests.support.pipelines import (
    QUICK,
    diffusers,
    frames_of,
    own_frames,
    rounds_own_output,
    tiny_lora,
    tiny_pipeline,
    torch,
)

safetensors = need_module("safetensors.torch")


@pytest.fixture
def engine():
    with Engine(tiny_pipeline("wan")) as engine:
        yield engine


def with_loras(*loras, name="wan"):
    """The frames from diffusers' own calls. Each LoRA is (file, strength, for the second transformer)."""
    pipeline = diffusers.DiffusionPipeline.from_pretrained(tiny_pipeline(name))
    for number, (file, _, second) in enumerate(loras):
        pipeline.load_lora_weights(
            file.parent, weight_name=file.name, adapter_name=f"n{number}", load_into_transformer_2=second
        )
    pipeline.set_adapters(
        [f"n{number}" for number in range(len(loras))], [strength for _, strength, _ in loras]
    )
    return own_frames(pipeline)


def close(one, other):
    return np.abs(one.astype(int) - other).max() <= 1


def weights(engine):
    """Copies of every network's own weights."""
    return {
        (part, path.replace(".base_layer", ""), name): weight(layer, name).detach().clone()
        for part, network in engine._generator.pipeline.components.items()
        if isinstance(network, torch.nn.Module)
        for path, layer in network.named_modules()
        if "lora_" not in path
        for name, _ in layer.named_parameters(recurse=False)
    }


def weight(layer, name):
    if not getattr(layer, name).is_meta:
        return getattr(layer, name)
    # Offloading by layer keeps it in one of the layer's hooks.
    hooks = getattr(layer._hf_hook, "hooks", [layer._hf_hook])
    return next(hook.weights_map[name] for hook in hooks if hook.offload)


@cache
def saved_weights(name):
    with Engine(tiny_pipeline(name)) as engine:
        return weights(engine)


def is_as_saved(engine, name="wan"):
    """The weights bit for bit. Merging and offloading move them in memory, so frames may round otherwise."""
    return same_weights(weights(engine), saved_weights(name)) and rounds_own_output(frames_of(engine), name)


def same_weights(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize("mode", ["merge", "dynamic"])
def test_loras_change_the_output_and_unmerging_restores_it(engine, mode):
    before = weights(engine)
    state = engine.set_lora(
        [Lora(nickname="v1.0 ink", path=tiny_lora(1), strength=0.5), tiny_lora(2, alpha=8)], mode=mode
    )
    frames = frames_of(engine)
    assert close(frames, with_loras((tiny_lora(1), 0.5, False), (tiny_lora(2, alpha=8), 1, False)))
    assert not close(frames, own_frames("wan"))
    assert same_weights(before, weights(engine)) == (mode == "dynamic")
    assert state == engine.list_loras()
    assert [lora.strength for lora in state.active["transformer"]] == [0.5, 1]
    assert state.merged == ({"transformer"} if mode == "merge" else set())

    assert engine.unmerge_lora() == LoraState(loaded=state.loaded)
    assert is_as_saved(engine)
    engine.merge_lora()
    assert close(frames_of(engine), frames)
    assert engine.set_lora([]) == LoraState()
    assert same_weights(before, weights(engine))


def test_merging_in_half_precision_leaves_no_trace():
    engine = Engine(tiny_pipeline("wan"), dtype="bfloat16")
    before = weights(engine)
    for strength in (1, 0.3, -2):
        engine.set_lora(Lora(path=tiny_lora(1), strength=strength))
    assert not same_weights(before, weights(engine))
    engine.unmerge_lora()
    assert same_weights(before, weights(engine))


def test_a_merged_lora_can_be_rescaled_replaced_and_recalled_by_nickname(engine):
    half = with_loras((tiny_lora(1), 0.5, False))
    engine.set_lora(Lora(nickname="one", path=tiny_lora(1)))
    engine.merge_lora(strength=0.5)
    assert close(frames_of(engine), half)
    engine.set_lora(Lora(nickname="two", path=tiny_lora(2)))
    assert close(frames_of(engine), with_loras((tiny_lora(2), 1, False)))
    state = engine.set_lora(Lora(nickname="one", alpha=2))
    assert close(frames_of(engine), half)
    assert state.loaded == {"one": str(tiny_lora(1)), "two": str(tiny_lora(2))}
    engine.set_lora(Lora(nickname="one", path=tiny_lora(2)))
    assert close(frames_of(engine), with_loras((tiny_lora(2), 1, False)))


@pytest.mark.parametrize("mode", ["merge", "dynamic"])
def test_a_lora_for_one_request_adds_to_the_set_ones_and_is_gone_afterwards(engine, mode):
    assert close(frames_of(engine, lora=tiny_lora(2)), with_loras((tiny_lora(2), 1, False)))
    assert np.array_equal(frames_of(engine), own_frames("wan"))
    state = engine.set_lora(Lora(nickname="one", path=tiny_lora(1)), mode=mode)
    standing = frames_of(engine)
    assert close(
        frames_of(engine, lora=tiny_lora(2)), with_loras((tiny_lora(1), 1, False), (tiny_lora(2), 1, False))
    )
    assert close(frames_of(engine, lora=Lora(nickname="one", strength=0)), own_frames("wan"))
    with pytest.raises(GenerationFailed):
        frames_of(
            engine, lora=tiny_lora(2), extra={"latents": torch.zeros(3), "attention_kwargs": {"scale": 0}}
        )
    assert np.array_equal(frames_of(engine), standing)
    assert engine.list_loras() == state


def test_each_of_two_transformers_takes_its_own():
    engine = Engine(tiny_pipeline("wan22"))
    high, low = (
        Lora(path=tiny_lora(1), target="transformer"),
        Lora(path=tiny_lora(2), target="transformer_2", strength=2),
    )
    engine.set_lora(high)
    state = engine.set_lora(low)
    both = frames_of(engine)
    assert state.active == {"transformer": (high,), "transformer_2": (low,)}
    assert close(both, with_loras((tiny_lora(1), 1, False), (tiny_lora(2), 2, True), name="wan22"))
    engine.unmerge_lora("transformer")
    assert close(frames_of(engine), with_loras((tiny_lora(2), 2, True), name="wan22"))
    assert not close(frames_of(engine), both)
    engine.set_lora(tiny_lora(1))
    assert close(
        frames_of(engine), with_loras((tiny_lora(1), 1, False), (tiny_lora(1), 1, True), name="wan22")
    )
    engine.unmerge_lora()
    assert is_as_saved(engine, "wan22")


def offloaded(kind):
    """With the CPU in the place of a GPU."""
    pipeline = diffusers.DiffusionPipeline.from_pretrained(tiny_pipeline("wan"))

    def offload():
        if kind == "model":
            pipeline.enable_model_cpu_offload(device="cpu")
            return
        # diffusers' own call would name the device "cpu:0", which accelerate cannot load layers onto.
        for network in (pipeline.text_encoder, pipeline.transformer, pipeline.vae):
            need_module("accelerate").cpu_offload(network, torch.device("cpu"))

    offload()
    return Engine(PipelineGenerator(pipeline, offload))


def spoiled(folder):
    tensors = safetensors.load_file(tiny_lora(2))
    last = sorted(tensors)[-1]
    for name, changed in {
        "shape": tensors | {last: torch.zeros(5, 4)},
        "nan": tensors | {last: tensors[last] * torch.nan},
        "incomplete": {key: value for key, value in tensors.items() if key != last},
        "foreign": {key.replace("transformer.", "unet."): value for key, value in tensors.items()},
    }.items():
        safetensors.save_file(changed, folder / f"{name}.safetensors")
        yield folder / f"{name}.safetensors"
    (folder / "cut.safetensors").write_bytes(tiny_lora(2).read_bytes()[:-9])
    yield from (folder / "cut.safetensors", folder / "absent.safetensors")


@pytest.mark.parametrize("offload", [None, "model", "sequential"])
def test_a_failed_load_leaves_the_model_as_it_was(tmp_path, offload):
    engine = offloaded(offload) if offload else Engine(tiny_pipeline("wan"))
    state = engine.set_lora(tiny_lora(1))
    assert bool(state.merged) == (offload != "sequential")
    before, held = frames_of(engine), weights(engine)
    assert close(before, with_loras((tiny_lora(1), 1, False)))
    for file in spoiled(tmp_path):
        with pytest.raises((fw.InvalidRequest, fw.SourceUnavailable), match=file.name):
            engine.set_lora([tiny_lora(3), file])
    with pytest.raises(fw.InvalidRequest, match="does not fit"):
        frames_of(engine, lora=tmp_path / "shape.safetensors")
    assert engine.list_loras() == state
    assert same_weights(weights(engine), held)
    assert np.array_equal(frames_of(engine), before)
    assert hasattr(engine._generator.pipeline.transformer, "_hf_hook") == bool(offload)
    engine.set_lora([])
    assert is_as_saved(engine)


def test_senseless_calls_are_refused_by_name(engine):
    for call, named in (
        (lambda: engine.set_lora(Lora(nickname="new")), "nickname 'new'"),
        (lambda: engine.check("a", lora=Lora(nickname="new")), "nickname 'new'"),
        (lambda: engine.set_lora(Lora(path=tiny_lora(1), target="transformer_2")), "transformer_2"),
        (lambda: engine.set_lora([tiny_lora(1)] * 2), "twice"),
        (lambda: engine.set_lora(tiny_lora(1), mode="fuse"), "mode"),
        (engine.merge_lora, "nothing to merge"),
    ):
        with pytest.raises(fw.InvalidRequest, match=named):
            call()


def test_a_lora_call_waits_for_the_running_job_or_does_nothing(engine):
    release, lora = threading.Event(), tiny_lora(1)
    job = engine.submit("a cat", **QUICK, progress=lambda *_: release.wait(PATIENCE))
    with pytest.raises(fw.DeadlineExceeded):
        engine.set_lora(lora, timeout=0.05)
    release.set()
    assert np.array_equal(job.result(PATIENCE).outputs[0].frames, own_frames("wan"))
    assert np.array_equal(frames_of(engine), own_frames("wan"))
