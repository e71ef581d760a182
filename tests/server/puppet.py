"""A generator that does what its prompt says, paints each frame's number, and keeps a journal.

"hold PATH" waits for that file, "fail" raises, "crash" kills the server, and "noise" makes frames that do not
compress. Frames count from the seed, and a prompt event adds 500.
"""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np

from framewire.generate import Chunk, Traits
from tests.support.clips import paint, painted_numbers

CHUNK = 4


def note(**entry):
    with Path(os.environ["PUPPET_JOURNAL"]).open("a") as journal:
        journal.write(json.dumps(entry) + "\n")


class Puppet:
    traits = Traits(
        fps=8,
        width=96,
        height=64,
        num_frames=8,
        sample_rate=16_000,
        chunked=True,
        accepts=["image", "video", "audio", "negative_prompt", "num_inference_steps", "guidance_scale"],
        extra=["strength", "max_sequence_length"],
        events=["prompt"],
        max_images=2,
    )

    def generate(self, task):
        note(
            prompt=task.prompt,
            event="began",
            images=[painted_numbers([np.asarray(image)])[0] for image in task.images],
            video=task.video and painted_numbers(task.video.frames),
            audio=task.audio and task.audio.duration,
            extra=task.request.extra,
            steps=task.request.num_inference_steps,
        )
        try:
            yield from self._chunks(task)
        finally:
            note(prompt=task.prompt, event="ended")

    def _chunks(self, task):
        order, _, argument = task.prompt.partition(" ")
        first, size = task.seed % 400, (task.width, task.height)
        for start in range(0, task.num_frames, CHUNK):
            while start and order == "hold" and not Path(argument).exists():
                task.progress(start, task.num_frames)
                time.sleep(0.02)
            if start and order == "fail":
                raise RuntimeError("the puppet's strings broke")
            if start and order == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            first += 500 * len(task.events())
            numbers = range(start, min(start + CHUNK, task.num_frames))
            if order == "noise":
                note(prompt=task.prompt, event="chunk")
                frames = np.random.default_rng(start).integers(
                    0, 256, (len(numbers), *size[::-1], 3), np.uint8
                )
            else:
                frames = np.stack([paint((first + number) % 1024, size) for number in numbers])
            yield Chunk(frames, audio=np.full((2, round(len(numbers) / task.fps * 16_000)), 0.1, "f4"))
