import os
import signal

import numpy as np
import pytest

from tests.support.clips import numbered_clip

# A shell without job control starts `pytest &` with SIGINT ignored, and every child would inherit that.
# A handler is not inherited, so with one here the children can be interrupted as they are in a terminal.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def keeps_its_priority():
    """As root, SVT-AV1 makes its caller real-time, and a later test that spins then stalls the machine."""
    scheduler = getattr(os, "sched_getscheduler", lambda pid: None)
    before = scheduler(0)
    yield
    assert scheduler(0) == before, "open the encoder within keeping_priority()"


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("clips") / "clip.mp4", 60, options={"g": "12"})


@pytest.fixture(scope="session")
def steady(tmp_path_factory):
    """10.3 s at 30 frames a second."""
    path = tmp_path_factory.mktemp("clips") / "steady.mp4"
    return numbered_clip(path, 309, size=(200, 120), options={"g": "40", "preset": "veryfast"})


@pytest.fixture(scope="session")
def uneven_times():
    """A burst, a long idle stretch and another burst, as a screen recorder leaves them. In seconds."""
    return np.concatenate([np.arange(30) * 40, 5000 + np.arange(6) * 700, 65_000 + np.arange(24) * 50]) / 1000


@pytest.fixture(scope="session")
def variable(tmp_path_factory, uneven_times):
    path = tmp_path_factory.mktemp("clips") / "variable.mp4"
    return numbered_clip(path, times=np.rint(uneven_times * 1000), size=(200, 120), options={"bf": "0"})
