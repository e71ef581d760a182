"""Write 81 frames of 720p, float32 (C, T, H, W) in -1..1, as H.264 at CRF 18, by each method in one run.

python -m benchmarks.write [--rounds N] [--no-peers]

Each attempt runs in a fresh child process, so that its peak memory is its own. Linux only.
Where a GPU has NVENC, a row shows framewire with device="cuda" at the default quality.
"""

import argparse
import itertools
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import av
import numpy as np

from benchmarks.workloads import real
from framewire import InvalidRequest
from framewire.encode.video.files import encode_video, save_video

FRAMES, FPS, CRF = 81, 24, 18
PRESETS = ("ultrafast", "veryfast")
# Filled before the first fork, and shared with the children.
inputs = {}


def load_inputs():
    with av.open(real("bigbuckbunny.mp4")) as container:
        frames = [f.to_ndarray(format="rgb24") for f in itertools.islice(container.decode(video=0), FRAMES)]
    clip = np.empty((3, FRAMES, 720, 1280), np.float32)
    for index, frame in enumerate(frames):
        # A model's decoder overshoots a little, so every method has some clipping to do.
        clip[:, index] = (frame.transpose(2, 0, 1) / np.float32(127.5) - 1) * 1.01
        frames[index] = np.ascontiguousarray(to_uint8(clip[:, index].transpose(1, 2, 0)))
    rgb = (av.VideoFrame.from_ndarray(frame, format="rgb24") for frame in frames)
    yuv = [frame.reformat(format="yuv420p", dst_colorspace="ITU709", threads=1) for frame in rgb]
    inputs.update(clip=clip, truth=frames, yuv=yuv)


def to_uint8(values):
    return (np.clip(values * 0.5 + 0.5, 0, 1) * 255).round().astype(np.uint8)


def encode_with_pyav(path, frames, preset, thread_type="FRAME", colorspace=None):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, options={"crf": str(CRF), "preset": preset})
        stream.width, stream.height, stream.thread_type = 1280, 720, thread_type
        if colorspace:
            stream.codec_context.colorspace = colorspace
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = index, 1 / stream.codec_context.framerate
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def x264_alone(path, preset, thread_type):
    encode_with_pyav(path, inputs["yuv"], preset, thread_type, colorspace=1)


def whole_clip(path, preset):
    pixels = np.ascontiguousarray(to_uint8(inputs["clip"].transpose(1, 2, 3, 0)))
    encode_with_pyav(path, (av.VideoFrame.from_ndarray(frame, format="rgb24") for frame in pixels), preset)


def framewire(path, preset, repeats=1, device="cpu"):
    clip = inputs["clip"]
    chunks = (clip[:, start : start + 9] for _ in range(repeats) for start in range(0, FRAMES, 9))
    options = {"preset": preset} | ({"crf": CRF} if device == "cpu" else {})
    video = clip if repeats == 1 else chunks
    save_video(video, path, fps=FPS, layout="CTHW", value_range=(-1, 1), codec_options=options, device=device)


def torchcodec(path, preset):
    import torch
    from torchcodec.encoders import VideoEncoder

    # It takes only uint8 (T, C, H, W). A frame at a time and in place is the quickest way there.
    clip = torch.from_numpy(inputs["clip"]).transpose(0, 1)
    pixels, scratch = torch.empty(clip.shape, dtype=torch.uint8), torch.empty(clip.shape[1:])
    for source, target in zip(clip, pixels, strict=True):
        target.copy_(torch.mul(source, 127.5, out=scratch).add_(128).clamp_(0, 255))
    encoder = VideoEncoder(pixels, frame_rate=FPS)
    encoder.to_file(path, codec="libx264", crf=CRF, preset=preset, extra_options={"threads": 0})


def diffusers(path):
    from diffusers.utils import export_to_video

    # It takes frames in 0..1 and has no way to set a preset. Its quality of 6.4 is CRF 18.
    frames = [np.clip(frame * 0.5 + 0.5, 0, 1) for frame in inputs["clip"].transpose(1, 2, 3, 0)]
    export_to_video(frames, path, fps=FPS, quality=6.4)


def nvenc_obstacle():
    try:
        encode_video(np.zeros((1, 256, 320, 3), np.uint8), fps=FPS, device="cuda")
    except InvalidRequest as error:
        return str(error)
    return None


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def attempt(method, path):
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, started = megabytes("VmRSS"), time.perf_counter()
    method(path)
    return time.perf_counter() - started, megabytes("VmHWM") - before


def psnr(path):
    """Against the rounded input, in RGB, over every fourth of the first 81 frames."""
    with av.open(path) as container:
        pairs = itertools.islice(zip(inputs["truth"], container.decode(video=0), strict=False), 0, None, 4)
        errors = [
            np.square(f.to_ndarray(format="rgb24").astype(np.float32) - truth).mean() for truth, f in pairs
        ]
    return 10 * np.log10(255**2 / np.mean(errors))


def in_child(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="for framewire and x264; the others get three")
    parser.add_argument("--no-peers", action="store_true", help="leave out torchcodec and diffusers")
    arguments = parser.parse_args()
    methods = {}
    for preset in PRESETS:
        for kind in ("frame", "slice"):
            methods[f"x264 alone, {kind} threads", preset] = partial(
                x264_alone, preset=preset, thread_type=kind.upper()
            )
        methods["framewire", preset] = partial(framewire, preset=preset)
        methods["whole clip", preset] = partial(whole_clip, preset=preset)
        if not arguments.no_peers:
            methods["torchcodec", preset] = partial(torchcodec, preset=preset)
    if not arguments.no_peers:
        # Imported here, so that no attempt pays for it.
        __import__("torchcodec.encoders")
        __import__("diffusers.utils.export_utils")
        methods["export_to_video", "medium"] = diffusers
    longest = "framewire, 810 frames", "veryfast"
    methods[longest] = partial(framewire, preset="veryfast", repeats=10)
    # In a child, because CUDA does not survive a fork.
    if obstacle := in_child(nvenc_obstacle):
        print(f"No NVENC row. {obstacle}", file=sys.stderr)
    else:
        methods["NVENC, start-up included", "p4"] = partial(framewire, preset="p4", device="cuda")
    quick = [key for key in methods if key[0].split(",")[0] in ("x264 alone", "framewire") and key != longest]
    hungry = [key for key in methods if key not in quick and key != longest]
    # Round by round, so that a slow spell of the machine falls on each alike. Those that take much memory
    # run back to back instead: a virtual machine is slow to supply pages that have lain unused.
    attempts = quick * arguments.rounds + [key for key in hungry for _ in range(3)] + [longest]
    load_inputs()

    results = {key: [] for key in methods}
    with tempfile.TemporaryDirectory() as folder:
        paths = {key: f"{folder}/{number}.mp4" for number, key in enumerate(methods)}
        for key in attempts:
            results[key].append(in_child(attempt, methods[key], paths[key]))
        seconds = {key: min(taken for taken, _ in found) for key, found in results.items()}
        memory = {key: max(extra for _, extra in found) for key, found in results.items()}
        print("| Method | Preset | Seconds | Extra MB | File MB | PSNR dB |\n|---|---|---|---|---|---|")
        for key, path in paths.items():
            figures = f"{seconds[key]:.2f} | {memory[key]:.0f} | {Path(path).stat().st_size / 1e6:.2f}"
            print(f"| {' | '.join(key)} | {figures} | {psnr(path):.1f} |")

    speedup = seconds["whole clip", "ultrafast"] / seconds["framewire", "ultrafast"]
    limit = min(seconds[f"x264 alone, {kind} threads", "veryfast"] for kind in ("frame", "slice"))
    overhead = seconds["framewire", "veryfast"] / limit
    peak = max(extra for (name, _), extra in memory.items() if name.startswith("framewire"))
    targets = {
        f"{speedup:.2f}x as fast as the whole-clip method at ultrafast (target: 4x)": speedup >= 4,
        f"{overhead:.2f}x the time of x264 alone at veryfast (target: 1.3x)": overhead <= 1.3,
        f"{peak:.0f} MB of extra memory at most (target: 150 MB)": peak < 150,
    }
    for text, met in targets.items():
        print("met:   " if met else "MISSED:", text)
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
