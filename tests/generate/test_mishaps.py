import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import framewire as fw
from framewire.generate import Engine
from tests.support.generators import Scripted, numbered

pytestmark = pytest.mark.filterwarnings("ignore:The (frames|audio) hold")

FAILS_SECOND = """
import numpy as np
from framewire.generate import Traits

class Model:
    traits = Traits()

    def generate(self, task):
        if task.prompt == "second":
            raise RuntimeError("no more")
        return np.zeros((2, 32, 32, 3), np.uint8)
"""


def overflowing(task):
    task.note("An early note.")
    for _ in range(2):
        frames, sound = np.zeros((3, 64, 96, 3), "f2"), np.zeros(1000, "f4")
        frames[1, 0, 0], frames[2, 0, 0, 0], sound[5] = np.nan, np.inf, np.nan
        yield frames, sound


def test_values_that_are_not_numbers_are_counted_in_the_notes():
    with Engine(Scripted(overflowing, sample_rate=8000)) as engine:
        early, frames, sound = engine.generate("a").notes
        assert early == "An early note."
        assert frames.startswith("8 NaN or infinite values in the model's frames")
        assert sound.startswith("2 NaN or infinite values in the model's sound")
        assert engine.generate("a", sound=False).notes == [early, frames]
    with Engine(Scripted(lambda _: numbered(0, 6) / 255)) as engine:
        assert engine.generate("a").notes == []


def test_a_stream_that_is_closed_early_has_its_notes():
    with Engine(Scripted(overflowing, sample_rate=8000)) as engine, engine.stream("a") as stream:
        next(stream)
    assert [note[:5] for note in stream.notes] == ["An ea", "4 NaN", "1 NaN"]


def test_the_command_shows_the_seeds_of_outputs_that_came_before_a_failure(tmp_path):
    (tmp_path / "model.py").write_text(FAILS_SECOND)
    arguments = ["generate", "model.py:Model", "first", "second", "--seed", "7", "-o", "out.mp4"]
    done = subprocess.run(
        [sys.executable, "-m", "framewire", *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "out_0.mp4: seed 7" in done.stderr
    assert "no more" in done.stderr


@pytest.mark.parametrize("keywords", [{"progress": True}, {"keep": True}, {"keep": [["frames"]]}])
def test_senseless_arguments_are_refused_before_the_model_runs(keywords):
    with Engine(model := Scripted()) as engine, pytest.raises(fw.InvalidRequest, match=next(iter(keywords))):
        engine.generate("a", **keywords)
    assert not model.tasks


@pytest.mark.parametrize("name", ["~nobody-has-this-name/model", "a long prompt " * 40])
def test_a_name_that_can_be_no_folder_is_no_model(name):
    with pytest.raises(fw.SourceUnavailable, match="no model"):
        Engine(name)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signals for one thread")
def test_an_interrupt_that_reaches_the_models_thread_cancels_the_job():
    finished = []

    def script(task):
        time.sleep(0.1)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        for _ in range(1000):
            task.progress(0, 1)
            time.sleep(0.01)
        finished.append(task)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Engine(Scripted(script)) as engine, pytest.raises(KeyboardInterrupt):
            engine.generate("a")
    finally:
        signal.signal(signal.SIGINT, before)
    assert not finished
