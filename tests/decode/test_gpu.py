"""NVDEC where there is a GPU, and the error and the fallback where there is none."""

import av
import numpy as np
import pytest
from av.codec.hwaccel import HWAccel

import framewire as fw
from tests.support.clips import numbered_clip, painted_numbers


def has_gpu():
    try:
        return av.CodecContext.create("h264", "r", HWAccel("cuda")).is_hwaccel
    except (av.FFmpegError, RuntimeError):
        return False


with_gpu = pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU")


def clip_of(folder, **options):
    return numbered_clip(folder / "a.mp4", 90, size=(384, 256), **options)


@with_gpu
@pytest.mark.parametrize(
    ("codec", "pix_fmt"), [("libx264", "yuv420p"), ("libx265", "yuv420p"), ("libx265", "yuv420p10le")]
)
def test_nvdec_gives_the_cpus_frames(tmp_path, codec, pix_fmt):
    path = clip_of(tmp_path, codec=codec, pix_fmt=pix_fmt, options={"g": "25"})
    on_gpu, on_cpu = (
        fw.load_video(path, num_frames=7, width=192, device=device) for device in ("cuda", "cpu")
    )
    assert painted_numbers(on_gpu.frames) == on_cpu.indices.tolist()
    assert np.abs(on_gpu.frames.astype(int) - on_cpu.frames).mean() < 0.5
    assert on_gpu.report.fallback is None


@pytest.mark.parametrize("lack", ["gpu", "profile"])
def test_cuda_is_an_error_and_auto_falls_back(tmp_path, lack):
    if lack == "gpu" and has_gpu():
        pytest.skip("there is a GPU")
    path = clip_of(
        tmp_path, pix_fmt="yuv420p" if lack == "gpu" else "yuv444p10le", options={"preset": "ultrafast"}
    )
    with pytest.raises(fw.InvalidRequest, match='device="auto"'):
        fw.load_video(path, device="cuda")
    clip = fw.load_video(path, last=2, device="auto")
    assert painted_numbers(clip.frames) == [88, 89]
    assert "on the CPU" in clip.report.fallback
