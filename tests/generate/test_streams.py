import asyncio
import gc
import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest

import framewire as fw
from framewire.generate import Engine, GenerationFailed
from tests.support.clips import painted_numbers
from tests.support.generators import PATIENCE, PLASMA, Scripted, numbered


class Counting(Scripted):
    """Chunks of two numbered frames, each begun only when the test allows it."""

    def __init__(self, allowed=10**6):
        super().__init__(self.chunks, chunked=True, events=["prompt"])
        self.allowed = threading.Semaphore(allowed)
        self.begun = threading.Semaphore(0)
        self.events = []

    def chunks(self, task):
        for start in range(0, task.num_frames, 2):
            assert self.allowed.acquire(timeout=PATIENCE)
            self.begun.release()
            self.events += task.events()
            yield numbered(start, 2)


def test_a_stream_gives_what_a_job_gives():
    engine, options = Engine(PLASMA), {"size": "48x32", "num_frames": 30, "seed": 3, "upscale": 2}
    (whole,) = engine.generate("sea", **options).outputs
    with engine.stream("sea", **options) as stream:
        chunks = list(stream)
    assert [(chunk.index, len(chunk.frames)) for chunk in chunks] == [(0, 12), (1, 12), (2, 6)]
    assert np.array_equal(np.concatenate([chunk.frames for chunk in chunks]), whole.frames)
    assert np.array_equal(np.hstack([chunk.audio.samples for chunk in chunks]), whole.audio.samples)


def test_a_slow_viewer_holds_the_model_one_chunk_ahead():
    model = Counting()
    with Engine(model).stream("a", endless=True) as stream:
        chunks = list(itertools.islice(stream, 5))
        assert all(model.begun.acquire(timeout=PATIENCE) for _ in range(6))
        assert not model.begun.acquire(timeout=0.2)
    assert list(painted_numbers(np.concatenate([chunk.frames for chunk in chunks]))) == list(range(10))


def test_chunks_say_which_events_they_show():
    model = Counting(allowed=1)
    with Engine(model).stream("a", num_frames=10) as stream:
        chunks = [next(stream)]
        stream.send("prompt", "b", id="slow", transition_chunks=3)
        stream.send("prompt", "c", id=7)
        model.allowed.release(4)
        chunks += stream
    assert [event.payload for event in model.events] == ["b", "c"]
    assert [(chunk.started_events, chunk.active_events, chunk.completed_events) for chunk in chunks] == [
        ((), (), ()),
        (("slow", 7), ("slow",), (7,)),
        ((), ("slow",), ()),
        ((), (), ("slow",)),
        ((), (), ()),
    ]


def test_a_bad_event_is_refused_and_the_stream_goes_on():
    model = Counting(allowed=0)
    with Engine(model).stream("a") as stream:
        for kind, payload in (("camera", "w"), ("prompt", 3)):
            with pytest.raises(fw.InvalidRequest, match=kind):
                stream.send(kind, payload)
        with pytest.raises(fw.LimitExceeded):
            for _ in range(1000):
                stream.send("prompt", "b")
        model.allowed.release(3)
        assert len(list(stream)) == 3


@pytest.mark.parametrize("closed", [True, False])
def test_a_stream_that_is_closed_or_dropped_frees_the_model(closed):
    engine = Engine(Counting())
    stream = engine.stream("a", endless=True)
    next(stream)
    job = engine.submit("b")
    if closed:
        stream.close()
        assert list(stream) == []
    else:
        del stream
        gc.collect()
    assert job.result(PATIENCE).outputs[0].num_frames == 6


def test_a_failure_comes_after_the_chunks_before_it():
    def script(task):
        yield numbered(0, 2)
        raise RuntimeError("overheated")

    with Engine(Scripted(script)).stream("a") as stream:
        assert len(next(stream).frames) == 2
        with pytest.raises(GenerationFailed, match="overheated"):
            next(stream)


def test_async_iteration_and_its_cancelling():
    model = Counting(allowed=3)
    engine = Engine(model)

    async def watch():
        indices = [chunk.index async for chunk in engine.stream("a")]
        stream = engine.stream("b", endless=True)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.05)
        return indices, stream

    indices, stream = asyncio.run(watch())
    model.allowed.release(10)
    assert (indices, list(stream)) == ([0, 1, 2], [])


def test_an_open_stream_does_not_keep_the_process_alive_and_torch_is_not_needed():
    code = (
        "import sys; from framewire.generate import Engine\n"
        "stream = Engine(sys.argv[1]).stream('a', endless=True); next(stream); print('torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, PLASMA], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "False\n", "")


def test_progress_advances_before_the_only_chunk():
    halfway, go_on = threading.Event(), threading.Event()

    def script(task):
        task.progress(1, 2)
        halfway.set()
        assert go_on.wait(PATIENCE)
        return numbered(0, task.num_frames)

    with Engine(Scripted(script)) as engine, engine.stream("a") as stream:
        assert halfway.wait(PATIENCE)
        progress = stream.progress
        go_on.set()
        assert (progress, len(list(stream))) == (0.5, 1)
