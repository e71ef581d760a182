import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import framewire as fw
from framewire.batch.lists import entry_for_url, read_list
from framewire.batch.run import run_batch
from framewire.batch.runners import _outcomes
from framewire.workers.ray.cluster import place


def test_names_in_a_list_need_not_be_in_the_locale(tmp_path, clip):
    shutil.copy(clip, tmp_path / os.fsdecode("é.mp4".encode()))
    (tmp_path / "list.csv").write_text("path,id\né.mp4,\né.mp4,猫\n", encoding="utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "framewire", "batch", "list.csv", "-o", "out", "--workers", "1"]
    for expected in (b"2 written", b"0 written, 2 done before"):
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | locale, capture_output=True)
        assert done.stdout.startswith(expected), done.stderr
    names = {os.fsencode(path.name).decode() for path in (tmp_path / "out").glob("*.npz")}
    assert names == {"é.npz", "猫.npz"}


def test_a_failure_before_an_interruption_changes_no_later_name(tmp_path, clip):
    (tmp_path / "a.mov").write_text("not a video")
    shutil.copy(clip, tmp_path / "a.mp4")
    for inputs in (["a.mov"], ["a.mov", "a.mp4"]):
        run_batch([tmp_path / name for name in inputs], tmp_path / "out", num_frames=1, workers=1)
    assert [path.name for path in (tmp_path / "out").glob("*.npz")] == ["a.mp4.npz"]


@pytest.mark.parametrize(
    ("url", "label"),
    [
        ("s3://key:se/cret@bucket/a.mp4", "s3://bucket/a.mp4"),
        ("https://me:se#cret@media.example/a.mp4?token=1", "https://media.example/a.mp4"),
        ("https://me:secret@media.example/é/a.mp4", "https://media.example/é/a.mp4"),
        ("https://media.example:8443/@me/a.mp4", "https://media.example:8443/@me/a.mp4"),
    ],
)
def test_no_password_reaches_the_manifest_or_a_name(url, label):
    entry = entry_for_url(url)
    assert (entry.label, entry.name) == (label, "a.mp4")


@pytest.mark.parametrize(
    "keywords",
    [
        {"inputs": None},
        {"inputs": "a" * 300},
        {"output": None},
        {"output": ""},
        {"column": 0},
        {"progress": 1},
    ],
)
def test_senseless_arguments_get_typed_errors(tmp_path, clip, keywords):
    with pytest.raises((fw.InvalidRequest, fw.SourceUnavailable)):
        run_batch(**{"inputs": clip, "output": tmp_path / "out", **keywords})
    assert not (tmp_path / "out").exists()


def test_json_that_python_cannot_hold_is_refused_by_its_line(tmp_path):
    (tmp_path / "list.jsonl").write_text('"a.mp4"\n' + "[" * 100_000)
    with pytest.raises(fw.InvalidRequest, match="line 2"):
        list(read_list(tmp_path / "list.jsonl", None))


def test_a_failure_of_ray_data_is_typed():
    def iter_rows():
        raise RuntimeError("A traceback\nThe head node died.")

    with pytest.raises(fw.WorkerCrashed, match=r"head node died.*resumes"):
        list(_outcomes(SimpleNamespace(iter_rows=iter_rows)))


def test_a_cluster_without_room_is_not_waited_for_in_silence(caplog):
    ray = SimpleNamespace(nodes=lambda: [{"Alive": True, "Resources": {"CPU": 4}}])
    assert place(ray, None, 2).workers == 2
    assert not caplog.text
    place(ray, None, 8)
    assert "8 CPU" in caplog.text
