import errno
import json
import os
import shutil

import numpy as np
import pytest

import framewire as fw
from framewire.batch.manifest import Manifest
from framewire.batch.rows import FrameSampler
from framewire.batch.run import run_batch
from tests.batch.outputs import contents, numbers, records
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.http import FileServer
from tests.support.playlists import package
from tests.support.talks import heard_between, talk
from tests.workers.watching import allow_a_slow_stop


@pytest.fixture
def videos(tmp_path, clip):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    for name in ("a.mp4", "b.mp4", "sub/c.mp4"):
        shutil.copy(clip, tmp_path / "in" / name)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def batch(inputs, out, **options):
    result = run_batch(inputs, out, **{"num_frames": 2, "workers": 1, **options})
    return result.written, result.kept, result.failed


def test_a_folder_gives_an_output_for_each_video_and_goes_on_past_a_bad_one(videos, out, clip, caplog):
    (videos / "broken.mp4").write_text("not a video")
    (videos / "notes.txt").write_text("not a video either")
    (videos / "._a.mp4").write_text("from a Mac")
    (videos / "sub" / "loop").symlink_to(videos)
    for name in ("a.mov", "no suffix", os.fsdecode(b"caf\xe9.mp4")):
        shutil.copy(clip, videos / name)
    seen = []
    result = run_batch(videos, out, num_frames=3, width=48, progress=lambda *counts: seen.append(counts))

    assert (result.written, result.kept, result.failed, result.ignored) == (6, 0, 1, 1)
    assert seen == [(done, 7) for done in range(8)]
    names = ["a.npz", "a.mp4.npz", "b.npz", None, os.fsdecode(b"caf\xe9.npz"), "no suffix.npz", "sub/c.npz"]
    assert [record.get("output") for record in records(out)] == names
    assert contents(out).keys() == {*names, "manifest.jsonl"} - {None}
    assert records(out)[3]["error"] == "InvalidMedia"
    assert "broken.mp4 failed" in caplog.text
    expected = fw.load_video(clip, num_frames=3, width=48)
    with np.load(out / "sub" / "c.npz") as arrays:
        assert all(
            np.array_equal(arrays[n], getattr(expected, n)) for n in ("frames", "timestamps", "indices")
        )
    header = json.loads(result.manifest.read_text().splitlines()[0])
    assert header == {"format": "framewire-batch", "version": 1, "options": {"num_frames": 3, "width": 48}}


def test_globs_files_and_repeats(videos, out):
    assert batch([f"{videos}/**/[bc].mp4", videos / "b.mp4"], out) == (2, 0, 0)
    assert [record["output"] for record in records(out)] == ["b.npz", "sub/c.npz"]


def test_a_glob_can_ask_for_playlists(clip, tmp_path, out):
    package(clip, tmp_path / "talk", seconds=1)
    assert batch(f"{tmp_path}/*/a.m3u8", out) == (1, 0, 0)
    assert numbers(out / "talk/a.npz") == [0, 59]


def test_a_list_gives_ids_spans_and_urls_and_a_passing_failure_is_tried_again(videos, out, clip):
    with FileServer() as server:
        url = server.serve("/d.mp4", clip.read_bytes(), faults=[404])
        rows = ["id,path,start,end", "first,a.mp4,,0.5", "second,a.mp4,1,", f",{url}?token=secret,,"]
        (videos / "list.csv").write_text("\n".join(rows))
        assert batch(videos / "list.csv", out) == (2, 0, 1)
        assert batch(videos / "list.csv", out) == (1, 2, 0)
    assert [numbers(out / f"{name}.npz") for name in ("first", "second", "d")] == [[0, 14], [30, 59], [0, 59]]
    assert b"secret" not in (out / "manifest.jsonl").read_bytes()


def test_a_second_run_does_only_what_is_new_changed_or_lost(videos, out):
    (videos / "broken.mp4").write_text("not a video")
    batch(videos, out)
    whole = contents(out)
    assert batch(videos, out) == (0, 3, 1)

    (out / "a.npz").write_bytes(whole["a.npz"][:100])
    (out / "manifest.jsonl").write_bytes(whole["manifest.jsonl"][:-20])
    untouched = (out / "b.npz").stat().st_ino
    assert batch(videos, out) == (2, 1, 1)
    assert (contents(out), (out / "b.npz").stat().st_ino) == (whole, untouched)

    numbered_clip(videos / "a.mp4", 10)
    numbered_clip(videos / "a.mov", 5)
    numbered_clip(videos / "broken.mp4", 7)
    (videos / "b.mp4").write_text("overwritten")
    assert batch(videos, out) == (3, 1, 1)
    assert [numbers(out / f"{name}.npz") for name in ("a", "a.mov", "broken")] == [[0, 9], [0, 4], [0, 6]]
    assert not (out / "b.npz").exists()


def test_moving_or_deleting_sources_costs_nothing_and_another_folder_overwrites_nothing(videos, out):
    batch(videos, out)
    moved = videos.rename(videos.with_name("moved"))
    assert batch(moved, out) == (0, 3, 0)
    (moved / "a.mp4").unlink()
    (moved / "list.txt").write_text("a.mp4")
    assert batch(moved / "list.txt", out) == (0, 1, 0)
    videos.mkdir()
    numbered_clip(videos / "b.mp4", 5)
    assert batch(videos, out) == (1, 0, 0)
    assert (numbers(out / "b.npz"), numbers(out / "b.mp4.npz"), len(records(out))) == ([0, 59], [0, 4], 4)


def test_a_download_that_hangs_costs_only_its_deadline(videos, out, monkeypatch):
    allow_a_slow_stop(monkeypatch)
    with FileServer() as server:
        url = server.serve("/slow.mp4", b"x", faults=["silent"] * 9)
        assert batch([url, videos / "a.mp4"], out, limits=fw.Limits(deadline_seconds=8)) == (1, 0, 1)
    assert records(out)[0]["error"] in ("DeadlineExceeded", "SourceUnavailable")


def test_a_full_disk_stops_the_run_and_loses_nothing(videos, out, monkeypatch):
    def fill_up(done, total):
        def refuse(*_):
            raise OSError(errno.ENOSPC, "No space left on device")

        if done == 1:
            monkeypatch.setattr("pathlib.Path.replace", refuse)

    with pytest.raises(fw.WriteFailed, match="No space"):
        batch(videos, out, progress=fill_up)
    monkeypatch.undo()
    assert batch(videos, out) == (2, 1, 0)


def test_a_folder_that_holds_something_else_is_left_alone(videos, out):
    def refused(words, **options):
        before = {name: data for name, data in contents(out).items() if data}
        with pytest.raises(fw.InvalidRequest, match=words):
            batch(videos, out, **options)
        assert {name: data for name, data in contents(out).items() if data} == before

    out.mkdir()
    (out / "a.npz").write_text("mine")
    refused("no manifest accounts")
    refused("no manifest accounts")
    (out / "manifest.jsonl").write_text('{"mine": 1}\n')
    refused("not the manifest")
    (out / "manifest.jsonl").write_text('{"format": "framewire-batch", "version": 2}\n')
    refused("version 2")
    shutil.rmtree(out)
    batch(videos, out)
    refused("num_frames=2.*num_frames=4", num_frames=4)
    with Manifest(out, {"num_frames": 2}):
        refused("Another batch")


def test_a_mistake_is_found_before_anything_is_written(videos, out):
    (videos / "twice.csv").write_text("id,path\n1,a.mp4\n1,b.mp4\n")
    (videos / "empty").mkdir()
    for inputs, options, error, words in (
        (videos, {"num_frame": 2}, fw.InvalidRequest, "Did you mean"),
        (videos, {"ray": "local"}, fw.InvalidRequest, "HOST:PORT"),
        (videos / "twice.csv", {}, fw.InvalidRequest, "given twice"),
        (videos / "empty", {}, fw.InvalidRequest, "no videos"),
        (videos / "*.mkv", {}, fw.SourceUnavailable, "Nothing is found"),
    ):
        with pytest.raises(error, match=words):
            batch(inputs, out, **options)
    assert not out.exists()


def test_the_sampler_is_a_plain_function_of_a_row(clip):
    sample = FrameSampler("video", indices=[3, 7])
    row = sample({"video": clip.read_bytes(), "label": "cat"})
    assert (painted_numbers(row["frames"]), row["label"], row["error"]) == ([3, 7], "cat", "")
    row = sample({"video": b"not a video"})
    assert (len(row["frames"]), row["error"].partition(":")[0]) == (0, "InvalidMedia")
    for row, words in (({"path": clip}, "no 'video'"), ({"video": np.array([str(clip)])}, "map_batches")):
        with pytest.raises(fw.InvalidRequest, match=words):
            sample(row)
    with pytest.raises(fw.InvalidRequest, match="Did you mean"):
        FrameSampler(num_frame=2)


def test_uint16_is_saved_whole_and_a_run_resumes_only_with_the_same_colours(clip, tmp_path):
    options = {"crop": (8, 0, 64, 48), "stride": 25, "dtype": "uint16"}
    fw.run_batch(clip, tmp_path, **options)
    with np.load(tmp_path / "clip.npz") as saved:
        assert np.array_equal(saved["frames"], fw.load_video(clip, **options).frames)
    assert fw.run_batch(clip, tmp_path, **options).kept == 1
    with pytest.raises(fw.InvalidRequest, match="color_matrix=bt709"):
        fw.run_batch(clip, tmp_path, **options, color_matrix="bt709")


@pytest.mark.slow
def test_audio_is_stored_and_decides_whether_a_run_resumes(videos, out, tmp_path):
    source = shutil.copy(talk(tmp_path / "talk.mov", 2), videos)
    options = {"workers": 1, "num_frames": 2, "start": 1}
    assert run_batch(videos, out, audio=True, **options).written == 4
    with np.load(out / "talk.npz") as stored, np.load(out / "a.npz") as silent:
        assert np.array_equal(stored["audio"], heard_between(source, 1, 2))
        assert (stored["sample_rate"], stored["audio_start"], "audio" in silent) == (48_000, 1, False)
    assert run_batch(videos, out, audio=True, **options).kept == 4
    with pytest.raises(fw.InvalidRequest, match="audio"):
        run_batch(videos, out, **options)

    rows = [FrameSampler(audio=True, end=1)({"path": it}) for it in (source, videos / "a.mp4", "missing.mp4")]
    assert rows[0].keys() == rows[1].keys() == rows[2].keys()
    assert [row["audio"].shape for row in rows] == [(2, 48_000), (0, 0), (0, 0)]
