import asyncio
import gc
import io
import json
import threading
import wave
from functools import partial
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.generate import Cancelled, Chunk, Engine, GenerationFailed
from framewire.generate.runtime import saving
from tests.support.clips import numbered_clip, painted_numbers, plain_decode
from tests.support.generators import PATIENCE, PLASMA, Scripted, numbered
from tests.support.needs import need_module


def numbers_in(path):
    return list(painted_numbers(plain_decode(path)[0]))


class Stepping(Scripted):
    """Gives a chunk, and then takes steps until it is released or cancelled."""

    def __init__(self):
        super().__init__(self.steps)
        self.running, self.release = threading.Event(), threading.Event()
        self.cleaned_up = 0

    def steps(self, task):
        try:
            yield numbered(0, 3)
            task.progress(1, 4)
            self.running.set()
            while not self.release.wait(0.005):
                task.progress(1, 4)
            yield numbered(3, 3)
        finally:
            self.cleaned_up += 1


def test_each_output_has_its_own_id_file_and_seed(tmp_path):
    result = Engine(Scripted()).generate(
        ["a", "b"], tmp_path / "new" / "out.mp4", num_outputs=2, seed=[1, 20, 40, 60], id="job"
    )
    assert [output.id for output in result.outputs] == ["job:0", "job:1", "job:2", "job:3"]
    assert result.paths == [tmp_path / "new" / f"out_{index}.mp4" for index in range(4)]
    assert sorted((tmp_path / "new").iterdir()) == result.paths
    for output, seed in zip(result.outputs, [1, 20, 40, 60], strict=True):
        assert numbers_in(output.path) == list(range(seed, seed + 6))
        assert (output.seed, output.width, output.height, output.num_frames) == (seed, 96, 64, 6)
        assert output.frames is None
    assert {"queue", "generate", "convert", "encode"} <= result.stage_seconds.keys()
    assert result.peak_memory_mb > 10
    assert json.loads(json.dumps(result.to_json()))["outputs"][3]["prompt"] == "b"


def test_the_declared_layout_and_range_are_obeyed_and_a_reused_buffer_is_safe():
    def script(task):
        buffer = np.empty((3, 3, 64, 96), "f4")
        for start in (0, 3):
            buffer[:] = numbered(start, 3).transpose(3, 0, 1, 2) / 127.5 - 1
            yield buffer

    engine = Engine(Scripted(script, layout="CTHW", value_range=(-1, 1)))
    (output,) = engine.generate("a", keep=["frames", "samples"]).outputs
    assert np.array_equal(output.frames, numbered(0, 6))
    assert output.path is None
    assert np.allclose(output.samples[0], numbered(0, 3).transpose(3, 0, 1, 2) / 127.5 - 1, atol=1e-6)


def test_what_the_model_really_made_is_reported():
    (output,) = Engine(Scripted(lambda task: numbered(0, 4, (48, 32)))).generate("a").outputs
    assert (output.width, output.height, output.num_frames) == (48, 32, 4)
    assert output.notes == ("The model made 4 frames, not 6.", "The model made 48x32, not 96x64.")


def test_enhancement_crosses_chunks_and_keeps_the_speed(tmp_path):
    need_module("cv2")
    engine = Engine(PLASMA)
    plain = engine.generate("sea", size="96x64", num_frames=24, seed=1).outputs[0]
    options = {"size": "96x64", "num_frames": 24, "seed": 1, "interpolation_exp": 1}
    assert np.array_equal(engine.generate("sea", **options).outputs[0].frames[::2], plain.frames)
    (output,) = engine.generate("sea", tmp_path / "a.mp4", upscale=2, **options).outputs
    frames, times = plain_decode(output.path)
    assert frames.shape == (47, 128, 192, 3) == (output.num_frames, output.height, output.width, 3)
    assert output.fps == 48
    assert times[-1] == pytest.approx(46 / 48)


def test_the_sound_of_each_chunk_begins_with_its_frames(tmp_path):
    def script(task):
        for start, samples in ((0, 7000), (12, 9000), (24, 8000)):
            beep = np.zeros((2, samples), "f4")
            beep[0, :800] = 0.5 * np.sin(np.arange(800) / 3 + 1)
            yield numbered(start, 12), beep

    engine = Engine(Scripted(script, sample_rate=16000, num_frames=36))
    engine.generate("a", tmp_path / "a.mp4")
    with av.open(str(tmp_path / "a.mp4")) as container:
        left, right = np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)
    loud = np.flatnonzero(abs(left) > 0.25)
    assert np.allclose(loud[np.diff(loud, prepend=-9999) > 1000], [0, 8000, 16000], atol=40)
    assert abs(right).max() < 0.05
    assert engine.generate("a", sound=False).outputs[0].audio is None
    assert "no sound" in engine.generate("a", tmp_path / "a.gif").notes[0]


def test_an_action_is_saved_as_json_with_or_without_frames(tmp_path):
    def script(task):
        frames = numbered(0, 3) if task.prompt == "show" else None
        return [Chunk(frames, action=np.array([[0.5, 1]])), Chunk(frames, action=np.array([[2, np.nan]]))]

    shown, bare = Engine(Scripted(script)).generate(["show", "act"], tmp_path / "arm.mp4").outputs
    for output in (shown, bare):
        assert json.loads(output.action_path.read_text())["action"] == [[0.5, 1], [2, None]] == output.action
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "arm_0.action.json",
        "arm_0.mp4",
        "arm_1.action.json",
    ]
    assert bare.path is None


def test_a_still_model_writes_images(tmp_path):
    engine = Engine(Scripted(still=True))
    (output,) = engine.generate("a", tmp_path / "cat", seed=5).outputs
    assert (output.path.name, output.fps) == ("cat.png", None)
    assert np.array_equal(Image.open(output.path), numbered(5, 1)[0])


@pytest.mark.parametrize("name", ["a.txt", "a.png", "folder", "file/a.mp4"])
def test_an_output_that_cannot_be_written_is_refused_before_the_model_runs(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    model = Scripted()
    with pytest.raises(fw.FramewireError):
        Engine(model).generate("a", tmp_path / name)
    assert not model.tasks
    assert len(list(tmp_path.rglob("*"))) == 2


def test_encoding_overlaps_the_next_generation_but_falls_only_one_behind(tmp_path, monkeypatch):
    began = [threading.Event() for _ in range(3)]
    seen = []

    def script(task):
        began[task.seed].set()
        return numbered(0, 6)

    def slow_save(frames, path, **options):
        if path == tmp_path / "a_0.mp4":
            seen.extend([began[1].wait(PATIENCE), began[2].wait(0.2)])
        fw.save_video(frames, path, **options)

    monkeypatch.setattr(saving, "save_video", slow_save)
    Engine(Scripted(script)).generate("a", tmp_path / "a.mp4", num_outputs=3, seed=0)
    assert seen == [True, False]


def test_cancelling_frees_the_model_and_leaves_the_old_file(tmp_path):
    model, path = Stepping(), tmp_path / "a.mp4"
    path.write_bytes(b"old")
    engine = Engine(model)
    running, queued, last = engine.submit("a", path), engine.submit("b"), engine.submit("c")
    assert model.running.wait(PATIENCE)
    assert (running.status, running.progress, queued.status) == ("running", 0.5, "queued")
    with pytest.raises(fw.DeadlineExceeded):
        running.result(0.01)
    queued.cancel()
    assert queued.status == "cancelled"
    running.cancel()
    with pytest.raises(Cancelled):
        running.result(PATIENCE)
    assert model.cleaned_up == 1
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("a.mp4", b"old")]
    model.release.set()
    assert last.result(PATIENCE).outputs[0].num_frames == 6
    assert (last.status, last.progress) == ("completed", 1)
    assert [task.prompt for task in model.tasks] == ["a", "c"]


def test_a_failure_keeps_finished_outputs_and_the_engine(tmp_path):
    def script(task):
        yield numbered(0, 3)
        yield numbered(3, 3 // (task.seed - 1) ** 2)

    engine = Engine(Scripted(script))
    job = engine.submit("a", tmp_path / "a.mp4", num_outputs=3, seed=0)
    with pytest.raises(GenerationFailed, match="ZeroDivisionError") as failure:
        job.result(PATIENCE)
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    assert job.status == "failed"
    assert list(tmp_path.iterdir()) == [job.outputs[0].path]
    assert numbers_in(job.outputs[0].path) == list(range(6))
    assert engine.generate("a", seed=2).outputs[0].num_frames == 6


@pytest.mark.parametrize(
    ("script", "named"),
    [
        (lambda task: None, "without giving any frames"),
        (lambda task: numbered(0, 6) / 1.0, "value_range"),
        (lambda task: iter([numbered(0, 3), numbered(0, 3, (48, 32))]), "changed size"),
        (lambda task: (numbered(0, 6), np.zeros(100)), "sample_rate"),
    ],
)
def test_a_generator_that_breaks_its_word_is_blamed(script, named):
    with pytest.raises(GenerationFailed, match=named):
        Engine(Scripted(script)).generate("a")


def test_a_job_can_be_awaited_and_outlives_a_waiter_who_gives_up():
    model = Stepping()

    async def wait():
        job = Engine(model).submit("a")
        gc.collect()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(job.future), 0.01)
        model.release.set()
        return await asyncio.wait_for(asyncio.wrap_future(job.future), PATIENCE)

    assert asyncio.run(wait()).outputs[0].num_frames == 6


def test_closing_ends_every_job_and_thread():
    before, model = set(threading.enumerate()), Stepping()
    with Engine(model) as engine:
        jobs = [engine.submit("a"), engine.submit("b")]
        assert model.running.wait(PATIENCE)
    assert [job.status for job in jobs] == ["cancelled", "cancelled"]
    assert set(threading.enumerate()) <= before
    with pytest.raises(Cancelled, match="closed"):
        engine.submit("c")


@pytest.mark.parametrize(
    ("traits", "asked", "numbers"),
    [
        ({}, {}, range(6)),
        ({"video_last": 3}, {}, range(17, 20)),
        ({"video_last": 3}, {"video_first": 2}, range(2)),
    ],
)
def test_a_reference_video_gives_its_first_or_last_frames(tmp_path, traits, asked, numbers):
    model = Scripted(accepts=["video"], **traits)
    Engine(model).generate("a", video=numbered_clip(tmp_path / "in.mp4", 20), **asked)
    assert list(painted_numbers(model.tasks[0].video.frames)) == list(numbers)


def test_references_come_from_any_source_and_give_the_shape(tmp_path):
    sound = Engine(PLASMA).generate("a", tmp_path / "a.mp4", size="32x32", seconds=1).paths[0].read_bytes()
    upright = fw.to_data_url(fw.encode_image(numbered(9, 1, (200, 300))[0]))
    model = Scripted(accepts=["image", "audio"], sample_rate=8000, size_multiple=16)
    result = Engine(model).generate("", image=upright, audio=sound)
    (task,) = model.tasks
    assert list(painted_numbers(np.array(task.images))) == [9]
    assert (task.width, task.height) == (64, 96)
    assert task.audio.sample_rate == 8000
    assert task.audio.duration == pytest.approx(1, abs=0.05)
    assert "references" in result.stage_seconds


def test_a_reader_chooses_the_sample_rate_if_the_model_has_none():
    wav = io.BytesIO()
    with wave.open(wav, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(1600))
    reader = SimpleNamespace(load_audio=partial(fw.load_audio, sample_rate=16_000))
    model = Scripted(accepts=["audio"])
    Engine(model, reader=reader).generate("a", audio=wav.getvalue())
    assert model.tasks[0].audio.sample_rate == 16_000


def test_references_are_read_under_the_access_policy_and_by_the_given_reader(tmp_path):
    clip, model = numbered_clip(tmp_path / "in.mp4", 4), Scripted(accepts=["video"])
    with pytest.raises(fw.AccessDenied):
        Engine(model, access=fw.Access.untrusted()).submit("a", video=str(clip))
    with fw.Loader(workers=1) as loader:
        engine = Engine(model, reader=loader)
        with pytest.raises(fw.AccessDenied):
            engine.submit("a", video=str(clip))
        assert not model.tasks
        assert "only 4 frames" in engine.generate("a", video=clip.read_bytes()).notes[0]
    assert list(painted_numbers(model.tasks[0].video.frames)) == [0, 1, 2, 3]
