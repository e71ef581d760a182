"""A demonstration generator. It is not a model: it draws waves and hums a note that the prompt's hash picks.

framewire generate examples/plasma.py:Plasma "deep sea" -o plasma.mp4
"""

import zlib

import numpy as np

from framewire.generate import Chunk, Traits

CHUNK_FRAMES = 12
SAMPLE_RATE = 48_000


def look(prompt):
    """A phase for each colour, and a pitch in Hz."""
    random = np.random.default_rng(zlib.crc32(prompt.encode()))
    return np.array([*random.uniform(0, 2 * np.pi, 3), random.uniform(110, 330)])


class Plasma:
    traits = Traits(
        layout="THWC",
        value_range=(-1, 1),
        sample_rate=SAMPLE_RATE,
        chunked=True,
        fps=24,
        width=384,
        height=216,
        num_frames=96,
        accepts=["image"],
        events=["prompt"],
    )

    def generate(self, task):
        a, b, c, d = np.random.default_rng(task.seed).uniform(3, 9, 4).astype("f4")
        y, x = (np.indices((task.height, task.width)) / task.height).astype("f4")
        picture = np.asarray(task.images[0].resize(x.shape[::-1]), "f4") / 127.5 - 1 if task.images else None
        now = goal = look(task.prompt)
        chunks_to_goal, angle = 1, 0.0
        for start in range(0, task.num_frames, CHUNK_FRAMES):
            for event in task.events():
                goal, chunks_to_goal = look(event.payload), max(1, event.transition_chunks)
            now, chunks_to_goal = now + (goal - now) / chunks_to_goal, max(1, chunks_to_goal - 1)
            end = min(start + CHUNK_FRAMES, task.num_frames)

            t = (np.arange(start, end) / task.fps).astype("f4")[:, None, None]
            waves = np.sin(a * x + t) + np.sin(b * y - t) + np.sin(np.hypot(c * x - 5, d * y - 3) - 2 * t)
            frames = np.sin(waves[..., None] + now[:3].astype("f4"))
            if picture is not None:
                frames = 0.7 * picture + 0.3 * frames

            samples = round(end / task.fps * SAMPLE_RATE) - round(start / task.fps * SAMPLE_RATE)
            angles = angle + np.arange(1, samples + 1) * 2 * np.pi * now[3] / SAMPLE_RATE
            angle = angles[-1]

            task.progress(end, task.num_frames)
            yield Chunk(frames, audio=0.05 * np.sin([angles, 1.5 * angles]))
