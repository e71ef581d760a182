"""Short ways to open and read a source."""

import random

from framewire import Limits
from framewire.limits import Deadline
from framewire.sources.access import Access
from framewire.sources.opening import open_source

KiB, MiB = 1 << 10, 1 << 20


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def opened(source, *, access=None, headers=None, cache=None, **limits):
    limits = Limits(**{"deadline_seconds": 60, **limits})
    return open_source(
        source,
        access=access or Access.trusted(),
        limits=limits,
        deadline=Deadline(limits.deadline_seconds),
        headers=headers,
        cache=cache,
    )


def read_all(source, **options):
    with opened(source, **options) as data:
        data.will_read_all()
        return data.read_at(0, data.size + 1)
