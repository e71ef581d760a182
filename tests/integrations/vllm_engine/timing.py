"""Our loader beside vLLM's on a one-minute clip, in paired turns. `__main__` starts it."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.workloads import WORKLOADS
from tests.integrations.vllm_engine.model import save_model
from tests.integrations.vllm_engine.prompts import read_prompt, video_message
from tests.integrations.vllm_engine.server import Engine


def compare(title, theirs, ours, turns):
    seconds = {theirs: [], ours: []}
    for turn in range(turns):
        for job in (theirs, ours) if turn % 2 else (ours, theirs):
            began = time.perf_counter()
            job()
            seconds[job].append(time.perf_counter() - began)
    ratios = np.divide(seconds[theirs], seconds[ours])
    times = " | ".join(f"{statistics.median(seconds[job]):.2f} s" for job in (theirs, ours))
    print(f"| {title} | {times} | {np.median(ratios):.2f}x ({ratios.min():.2f} to {ratios.max():.2f}) |")


def loaders_alone(data, turns):
    """The call that the engine makes for a video, with no options: 32 frames at their full size."""
    from vllm.multimodal.media import ImageMediaIO, VideoMediaIO
    from vllm.plugins import load_general_plugins

    load_general_plugins()

    def load(**options):
        return lambda: VideoMediaIO(ImageMediaIO(), **options).load_bytes(data).media

    theirs, ours = load(), load(video_backend="framewire")
    (their_frames, their_facts), (frames, facts) = theirs(), ours()
    assert (frames.shape, facts["frames_indices"]) == (their_frames.shape, their_facts["frames_indices"])
    assert np.abs(frames.astype(np.int16) - their_frames).mean() < 3
    compare(f"The loader alone, {len(frames)} frames at full size", theirs, ours, turns)


def up_to_the_model(data, turns):
    """A request to /tokenize, which decodes and runs the processor. vLLM picks its loader for Qwen3-VL."""
    flags = ("--trust-request-mm-kwargs", "--mm-processor-cache-gb", "0")
    with tempfile.TemporaryDirectory() as name:
        folder, message = Path(name), video_message(data)
        with Engine(folder, save_model(folder / "model"), *flags) as engine:

            def tokenize(**options):
                body = {"messages": [message], "media_io_kwargs": {"video": options} if options else None}
                return lambda: engine.http.post("/tokenize", json=body).raise_for_status().json()["tokens"]

            theirs, ours = tokenize(), tokenize(video_backend="framewire", preset="qwen3-vl")
            tokens = ours()
            assert tokens == theirs()
            title = f"A Qwen3-VL request up to the model, {read_prompt(tokens).visual_tokens:,} visual tokens"
            compare(title, theirs, ours, turns)


def main(turns="9"):
    data = WORKLOADS["B"].path().read_bytes()
    print(f"| H.264 720p, 60 s; median of {turns} | vLLM's loader | framewire | Ratio |\n|---|---|---|---|")
    loaders_alone(data, int(turns))
    up_to_the_model(data, int(turns))


if __name__ == "__main__":
    main(*sys.argv[1:])
