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
from framewire.decode.codec.track import Track
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.needs import media, missing, need_module, need_program


def has_gpu():
    try:
        return pyav.CAN_USE_NVDEC and av.CodecContext.create("h264", "r", HWAccel("cuda")).is_hwaccel
    except (av.FFmpegError, RuntimeError):
        return False


with_gpu = pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU and PyAV 18")


def clip_of(folder, name="a.mp4", **options):
    return numbered_clip(folder / name, 90, size=(384, 256), **options)


def assert_as_on_cpu(path, device="cuda", **keywords):
    clip, on_cpu = (fw.load_video(path, device=it, **keywords) for it in (device, "cpu"))
    assert clip.timestamps.tolist() == on_cpu.timestamps.tolist()
    assert clip.report.damage == on_cpu.report.damage
    assert np.array_equal(clip.frames, on_cpu.frames)
    return clip


@with_gpu
@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [
        *[(codec, "yuv420p") for codec in ("libx264", "libx265", "libvpx-vp9", "libsvtav1")],
        *[("libx265", pix_fmt) for pix_fmt in ("yuv420p10le", "yuv444p", "yuv444p10le")],
    ],
)
def test_nvdec_gives_the_cpus_frames(tmp_path, codec, pix_fmt):
    path = clip_of(tmp_path, codec=codec, pix_fmt=pix_fmt, options={"g": "25"})
    clip = assert_as_on_cpu(path, num_frames=7, width=192)
    assert painted_numbers(clip.frames) == clip.indices.tolist()
    assert clip.report.fallback is None
    assert_as_on_cpu(path, stride=1, dtype="uint16", threads=1)
    with fw.open_video(path, device="cuda") as video:
        picks = [70, 3, *range(20, 60), 89, 0]
        assert painted_numbers([video[pick] for pick in picks]) == picks


@with_gpu
@pytest.mark.parametrize(
    "name",
    [
        "bikes.mp4",
        "sample_edit_list.mp4",
        "hdr10-av1.mp4",
        "hevc.ts",
        "chrome57.webm",
        "sar_2x1.mp4",
        "pixel-motion-photo-2-hevc-tracks.mp4",
    ],
)
def test_real_files_give_the_cpus_frames_and_shots(name):
    assert_as_on_cpu(media(name), num_frames=5)
    assert_as_on_cpu(media(name), num_frames=3, exact=False, width=200)
    assert fw.find_shots(media(name), device="cuda") == fw.find_shots(media(name))


class StandIn:
    """A CPU's decoder with NVDEC's ways: it gives NV12, and takes only 8 bits of 4:2:0."""

    is_hwaccel = True

    def __init__(self, decoder):
        vars(self)["_decoder"] = decoder

    def __getattr__(self, name):
        return getattr(self._decoder, name)

    def __setattr__(self, name, value):
        setattr(self._decoder, name, value)

    def decode(self, packet):
        frames = self._decoder.decode(packet)
        if any(frame.format.name != "yuv420p" for frame in frames):
            raise av.InvalidDataError(1, "no such profile")
        return [frame.reformat(format="nv12", threads=1) for frame in frames]


@pytest.fixture
def stand_in(monkeypatch):
    if not pyav.CAN_USE_NVDEC:
        pytest.skip("needs PyAV 18")
    plain = Track.new_decoder

    def new_decoder(track, threads, *, gpu=None):
        return plain(track, threads) if gpu is None else StandIn(plain(track, threads))

    monkeypatch.setattr(Track, "new_decoder", new_decoder)


@pytest.fixture(params=["stand_in", pytest.param("real", marks=with_gpu)])
def nvdec(request):
    if request.param == "stand_in":
        request.getfixturevalue("stand_in")


def test_nv12_gives_the_pixels_that_planes_give(stand_in, clip):
    assert assert_as_on_cpu(clip, num_frames=5).report.fallback is None


def test_a_part_that_nvdec_lacks_is_not_called_damage(nvdec, tmp_path):
    pieces = [
        numbered_clip(tmp_path / f"{pix_fmt}.ts", 12, size=(192, 128), pix_fmt=pix_fmt).read_bytes()
        for pix_fmt in ("yuv420p", "yuv444p10le")
    ]
    with pytest.raises(fw.InvalidRequest, match="a part of this h264"):
        fw.load_video(b"".join(pieces), num_frames=6, device="cuda")
    assert "on the CPU" in assert_as_on_cpu(b"".join(pieces), "auto", num_frames=6).report.fallback


def test_a_size_that_changes_between_keyframes_is_left_to_the_cpu(nvdec, tmp_path):
    options = {"svtav1-params": "resize-mode=2", "preset": "8"}
    path = numbered_clip(tmp_path / "a.mp4", 6, size=(384, 256), codec="libsvtav1", options=options)
    assert "on the CPU" in assert_as_on_cpu(path, "auto", stride=1).report.fallback


def test_strict_is_left_to_the_cpu_which_tells_of_damage(nvdec, clip):
    assert "strict" in assert_as_on_cpu(clip, last=1, strict=True).report.fallback


def test_a_gpu_whose_first_picture_differs_is_not_used(stand_in, clip, monkeypatch):
    decode = StandIn.decode

    def without_colour(self, packet):
        frames = decode(self, packet)
        for frame in frames:
            frame.planes[1].update(b"\x80" * frame.planes[1].buffer_size)
        return frames

    monkeypatch.setattr(StandIn, "decode", without_colour)
    assert "another picture" in assert_as_on_cpu(clip, "auto", num_frames=3).report.fallback


def test_a_reader_goes_on_when_its_gpu_gives_out(stand_in, clip, monkeypatch):
    def fail(*_):
        raise av.error.MemoryError(12, "out of memory")

    with fw.open_video(clip, device="auto") as video:
        frames, fallback = [video[5]], video.report.fallback
        monkeypatch.setattr(StandIn, "decode", fail)
        assert painted_numbers([*frames, video[6], video[40]]) == [5, 6, 40]
        assert (fallback, video.report.damage) == (None, [])
        assert "on the CPU" in video.report.fallback


FORK = """
import os, sys, framewire as fw
video = fw.open_video(sys.argv[1], device="auto")
frame = video[50]
if not os.fork():
    print((video[50] == frame).all(), video.report.fallback, flush=True)
    try:
        fw.load_video(sys.argv[1], device="cuda")
    except fw.InvalidRequest as exc:
        print(exc, flush=True)
    sys.exit()
print(os.wait()[1], (video[20] != frame).any(), video.report.fallback)
"""


@with_gpu
def test_a_child_forked_after_cuda_uses_the_cpu_or_says_why_not(tmp_path):
    said = subprocess.check_output([sys.executable, "-c", FORK, clip_of(tmp_path)], text=True, timeout=60)
    assert re.fullmatch(
        'True decoded on the CPU.*forked.*\ndevice="cuda" failed.*spawn.*\n0 True None\n', said
    )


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
static __thread void *stack[9];
static __thread int depth;
int cuDeviceGet(int *device, int number) { *device = number; return number < 2 ? 0 : 101; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = 0; *active = 1; return 0;
}
int cuCtxCreate_v2(void **context, unsigned flags, int device) {
    printf("context on %d\\n", device); fflush(stdout); stack[++depth] = *context = (void *)1; return 0;
}
int cuCtxPushCurrent_v2(void *context) { stack[++depth] = context; return 0; }
int cuCtxPopCurrent_v2(void **context) { *context = stack[depth--]; return 0; }
int cuCtxGetCurrent(void **context) { return (*context = stack[depth]) ? 0 : 201; }
int cuCtxDestroy_v2(void *context) { puts("destroyed"); fflush(stdout); return 0; }
int contexts_in_force(void) { return depth; }
"""
READ = """
import av, ctypes, os, sys, framewire as fw
try:
    av.CodecContext.create("h264", "r", av.codec.hwaccel.HWAccel("cuda", is_hw_owned=True))
except av.FFmpegError:
    print("primary refused", flush=True)
for device in "cuda", "cuda:1", "cuda:2", "cuda:0":
    try:
        fw.load_video(sys.argv[1], device=device)
    except fw.InvalidRequest as exc:
        print(exc, flush=True)
print(ctypes.CDLL("libcuda.so.1").contexts_in_force(), flush=True)
if not os.fork():
    print(fw.load_video(sys.argv[1], last=1, device="auto").report.fallback, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(not pyav.CAN_USE_NVDEC or has_gpu(), reason="needs PyAV 18, and no real driver")
def test_ffmpeg_takes_one_context_for_each_gpu_beside_a_busy_primary_context(tmp_path):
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
        'context on 0\ndevice="cuda" failed: NVDEC cannot .*\n'
        'context on 1\ndevice="cuda:1" failed: NVDEC cannot .*\n'
        'device="cuda:2" failed: there is no CUDA device of that number.*\n'
        'device="cuda:0" failed: NVDEC cannot .*\n'
        "0\n"
        "decoded on the CPU, because this process was forked .*\n",
        said,
    ), said
