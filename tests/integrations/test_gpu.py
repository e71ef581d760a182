"""The drop-ins and the chat call, with tensors on a GPU. The packages that they replace are not needed."""

import numpy as np
import pytest

from framewire.integrations import decord
from tests.support.clips import painted_numbers
from tests.support.needs import need_gpu, need_module

pytestmark = pytest.mark.extras


@pytest.fixture(autouse=True)
def gpu():
    return need_gpu()


def test_decords_gpu_gives_the_cpus_frames(steady, gpu):
    on_gpu, on_cpu = (decord.VideoReader(str(steady), ctx) for ctx in (decord.gpu(), decord.cpu()))
    picks = [200, 3, 41, 3]
    assert np.array_equal(on_gpu.get_batch(picks).asnumpy(), on_cpu.get_batch(picks).asnumpy())
    with decord.bridge.use_torch():
        batch, one = on_gpu.get_batch(picks), on_gpu[77]
    assert batch.device.type == one.device.type == gpu
    assert painted_numbers([*batch.cpu().numpy(), one.cpu().numpy()]) == [*picks, 77]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_torchcodecs_cuda_gives_the_cpus_frames_there(steady, gpu, dtype):
    torch, torchcodec = need_module("torch"), need_module("framewire.integrations.torchcodec")
    on_gpu, on_cpu = (
        torchcodec.decoders.VideoDecoder(steady, device=device, output_dtype=getattr(torch, dtype))
        for device in (torch.device(gpu), "cpu")
    )
    for read in (
        lambda it: it[5],
        lambda it: it[10:30:7],
        lambda it: it.get_frames_at(torch.tensor([200, 3], device=gpu)).data,
        lambda it: it.get_frames_played_at(torch.tensor([0.5, 9.0], device=gpu)).data,
        lambda it: torchcodec.samplers.clips_at_regular_indices(it, num_clips=2, num_frames_per_clip=3).data,
    ):
        frames = read(on_gpu)
        assert frames.device.type == gpu
        assert torch.equal(frames.cpu(), read(on_cpu))
    assert on_gpu.cpu_fallback


def test_a_chat_is_processed_on_the_gpu_or_moved_there(steady, gpu):
    from framewire.integrations.transformers import apply_chat_template

    torch, processor = need_module("torch"), need_module("tests.presets.families").small("qwen3-vl")
    parts = [{"type": "video", "video": str(steady)}, {"type": "text", "text": "What happens?"}]
    messages = [{"role": "user", "content": parts}]
    there = apply_chat_template(processor, messages, processor_kwargs={"device": gpu})
    moved = apply_chat_template(processor, messages).to(gpu)
    assert there["pixel_values_videos"].device.type == gpu
    for name, tensor in moved.items():
        torch.testing.assert_close(there[name].to(gpu), tensor)
