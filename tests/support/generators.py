"""Generators without weights, whose frames tell what they were asked for."""

import dataclasses
from pathlib import Path

import numpy as np

from framewire.generate import Traits
from tests.support.clips import paint

PLASMA = f"{Path(__file__).parents[2] / 'examples' / 'plasma.py'}:Plasma"
# Long enough for a loaded machine; a test that passes never waits this long.
PATIENCE = 60


def numbered(start, count, size=(96, 64)):
    return np.stack([paint(number, size) for number in range(start, start + count)])


class Scripted:
    """Runs `script(task)`; by default, one chunk of frames that are numbered from the seed."""

    def __init__(self, script=None, **traits):
        self.traits = dataclasses.replace(Traits(width=96, height=64, num_frames=6), **traits)
        self.script = script or (
            lambda task: numbered(task.seed % 100, task.num_frames, (task.width, task.height))
        )
        self.tasks = []

    def generate(self, task):
        self.tasks.append(task)
        return self.script(task)
