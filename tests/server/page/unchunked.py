"""A generator without chunks, as most diffusion models are."""

import time
from pathlib import Path

from framewire.generate import Traits
from tests.support.generators import numbered


class Unchunked:
    """Stays at step 3 of 4 until the file that its prompt names exists."""

    traits = Traits(fps=8, width=96, height=64, num_frames=8)

    def generate(self, task):
        while not Path(task.prompt).exists():
            task.progress(3, 4)
            time.sleep(0.02)
        return numbered(0, task.num_frames)
