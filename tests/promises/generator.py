"""The generator behind the stored jobs. Its frames are numbered from the seed plus the reference's number."""

import time

import numpy as np

from framewire.generate import Chunk, Traits
from tests.support.clips import painted_numbers
from tests.support.generators import numbered

SIZE = (48, 32)


class Counting:
    traits = Traits(
        width=48, height=32, fps=4, num_frames=2, chunked=True, accepts=["image"], events=["prompt"]
    )

    def generate(self, task):
        if task.prompt == "fail":
            raise RuntimeError("it was asked to fail")
        first = task.seed + sum(painted_numbers([np.asarray(image)])[0] for image in task.images)
        for start in range(0, task.num_frames, 2):
            count = min(2, task.num_frames - start)
            yield Chunk(numbered((first + start) % 1000, count, (task.width, task.height)))


class Stalling(Counting):
    """Never finishes the prompt "stall", so that a server can be killed with a job under way."""

    def generate(self, task):
        while task.prompt == "stall":
            task.progress(0, 1)
            time.sleep(0.05)
        yield from super().generate(task)
