"""NVDEC where there is a GPU, and the error and the fallback where there is none."""

import os
import re
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from av.codec.hwaccel import HWAccel

import framewire as fw
from framewire._core import pyav
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.needs import missing, need_module, need_program


def has_gpu():
    try:
        return pyav.CAN_USE_NVDEC and av.CodecContext.create("h264", "r", HWAccel("cuda")).is_hwaccel
    except (av.FFmpegError, RuntimeError):
        return False


with_gpu = pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU and PyAV 18")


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
    assert (pyav.NAME in clip.report.fallback) == (not pyav.CAN_USE_NVDEC)


@pytest.mark.extras
@with_gpu
def test_nvdec_works_on_each_gpu_after_torch_has_used_it(tmp_path):
    torch, path = need_module("torch"), clip_of(tmp_path)
    for device in (f"cuda:{number}" for number in range(torch.cuda.device_count())):
        ones = torch.ones(4, device=device)
        assert painted_numbers(fw.load_video(path, last=2, device=device).frames) == [88, 89]
        assert ones.sum().item() == 4


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:1\n", "cpu:0", 1])
def test_a_device_that_is_no_name_is_refused(device):
    with pytest.raises(fw.InvalidRequest, match="cuda:1"):
        fw.load_video(b"", device=device)


# Two GPUs whose primary contexts are at work, as torch leaves them. It can decode nothing.
DRIVER = """
#include <stdio.h>
int cuDeviceGet(int *device, int number) { *device = number; return number < 2 ? 0 : 101; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = 0; *active = 1; return 0;
}
int cuCtxCreate_v2(void **context, unsigned flags, int device) {
    printf("context on %d\\n", device); fflush(stdout); *context = (void *)1; return 0;
}
"""
READ = """
import av, sys, framewire as fw
try:
    av.CodecContext.create("h264", "r", av.codec.hwaccel.HWAccel("cuda", is_hw_owned=True))
except av.FFmpegError:
    print("primary refused", flush=True)
for device in "cuda", "cuda:1", "cuda:2":
    try:
        fw.load_video(sys.argv[1], device=device)
    except fw.InvalidRequest as exc:
        print(exc, flush=True)
"""


@pytest.mark.skipif(not pyav.CAN_USE_NVDEC or has_gpu(), reason="needs PyAV 18, and no real driver")
def test_ffmpeg_opens_the_named_gpu_beside_a_busy_primary_context(tmp_path):
    """The real FFmpeg, against a mock of NVIDIA's driver."""
    avutil = next(Path(av.__file__).parents[1].glob("av.libs/libavutil*"), None) or missing("no PyAV wheel")
    names = {name.decode() for name in re.findall(rb"\0(cu[A-Z]\w+)(?=\0)", avutil.read_bytes())}
    source = DRIVER + "".join(
        f"int {name}() {{ return 0; }}\n" for name in names if f" {name}(" not in DRIVER
    )
    compiler = [need_program("cc"), "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(compiler, input=source, text=True, check=True)

    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    said = subprocess.check_output(
        [sys.executable, "-c", READ, clip_of(tmp_path)], env=environment, text=True
    )
    assert re.fullmatch(
        "primary refused\n"
        '(context on 0\n)+device="cuda" failed: NVDEC cannot .*\n'
        '(context on 1\n)+device="cuda:1" failed: NVDEC cannot .*\n'
        'device="cuda:2" failed: no CUDA device of that number .*\n',
        said,
    ), said
