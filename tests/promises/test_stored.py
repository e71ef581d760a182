"""What any release stored opens whole. Each test works on a copy of files that the release itself wrote."""

import codecs
import csv
import json
import shutil

import numpy as np
import pytest

import framewire as fw
from framewire.generate import Request
from tests.promises import record, stored
from tests.support.clips import painted_numbers
from tests.support.needs import missing, need_module
from tests.support.server import Server


@pytest.fixture(params=record.RELEASES, ids=lambda release: release.name)
def copy_of(request, tmp_path):
    return lambda part: shutil.copytree(request.param / part, tmp_path / part)


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def within(today, then):
    """`today` without the fields that were added since `then`."""
    if isinstance(today, dict) and isinstance(then, dict):
        return {name: within(value, then[name]) for name, value in today.items() if name in then}
    if isinstance(today, list) and isinstance(then, list) and len(today) == len(then):
        return list(map(within, today, then))
    return today


@pytest.mark.extras
def test_jobs_and_files_are_listed_and_served_and_unfinished_jobs_run(copy_of):
    need_module("fastapi")
    folder = copy_of("jobs")
    then = read_json(folder / "answers.json")
    assert [job["status"] for job in then["videos"]] == ["completed", "failed", "in_progress", "queued"]
    with Server(folder, "--generator", "tests.promises.generator:Counting", "--workers", 1) as server:
        videos, files = (
            server.http.get(f"/v1/{kind}?order=asc").json()["data"] for kind in ("videos", "files")
        )
        assert [job["id"] for job in videos] == [job["id"] for job in then["videos"]]
        assert within(videos[:2], then["videos"][:2]) == then["videos"][:2]
        assert within(files, then["files"]) == then["files"]
        assert {url: stored.digest(server.http.get(url).content) for url in then["content"]} == then[
            "content"
        ]
        # Each number is the job's seed plus the 100 in the picture that was uploaded with it.
        for job, numbers in zip(then["videos"][2:], ([130, 131], [140, 141, 142, 143]), strict=True):
            done = server.finished(job)
            accepted = ("model", "prompt", "created_at", "quality", "num_outputs", "seeds")
            assert [done[name] for name in accepted] == [job[name] for name in accepted]
            assert painted_numbers(fw.load_video(server.http.get(done["url"]).content).frames) == numbers


def test_the_cache_answers_without_fetching_again(copy_of):
    folder = copy_of("cache")
    cache = fw.Cache(folder=folder / "cache")
    with (
        stored.origin(folder / "clip.mkv") as origin,
        fw.Loader(1, access=fw.Access.trusted(), cache=cache) as loader,
    ):
        assert painted_numbers(loader.load_video(stored.URL).frames) == list(range(12))
        # The block was served. An index of 0.1.0 may come from a short read, so it is made again.
        assert (loader.stats().cache_hits, loader.stats().cache_misses) == (1, 1)
    assert [(request.status, request.sent) for request in origin.seen] == [(304, 0)]


@pytest.mark.parametrize("moved", [False, True])
def test_a_batch_resumes_without_redoing_anything(copy_of, moved, monkeypatch, caplog):
    folder = copy_of("batch")
    stored.set_times(folder / "clips")
    monkeypatch.chdir(folder.parent if moved else folder)
    root = folder if moved else stored.BATCH_ROOT
    if not root.is_dir():
        missing(f"{root} is absent")

    def outputs():
        return {path.name: (path.stat().st_ino, path.read_bytes()) for path in folder.glob("out/*.npz")}

    def manifest():
        return [json.loads(line) for line in (folder / "out/manifest.jsonl").read_text().splitlines()]

    files, lines = outputs(), manifest()
    with stored.origin(folder / "clips/a.mp4") as origin:
        result = fw.run_batch([root / "clips", root / "list.csv"], folder / "out", **stored.BATCH_OPTIONS)
    assert (result.written, result.kept, result.failed) == (0, 3, 1)
    assert (outputs(), origin.seen) == (files, [])
    with np.load(folder / "out/a.npz") as arrays:
        assert painted_numbers(arrays["frames"]) == arrays["indices"].tolist() == [0, 7]
    # A move changes the paths in the manifest, and gives a failed video another try.
    if not moved:
        assert within(manifest(), lines) == lines
        assert "broken.mp4" not in caplog.text


def test_grades_keep_their_json(copy_of):
    folder = copy_of("grades")
    assert stored.grade(folder, "class/a.mp4", "today.json") == 0
    then, today = read_json(folder / "grades.json"), read_json(folder / "today.json")
    assert [step["completed"] for step in then["steps"]] == [True, False, False]
    assert within(today, then) == then


def test_grades_keep_their_csv(copy_of):
    folder = copy_of("grades")
    assert stored.grade(folder, "class", "today.csv") == 1

    def rows(name):
        content = (folder / name).read_bytes()
        assert content.startswith(codecs.BOM_UTF8) and content.endswith(b"\r\n")
        table = list(csv.reader(content.decode("utf-8-sig").splitlines()))
        for row in table:
            # The wording of an error is not part of the format.
            if row[table[0].index("verdict")] == "error":
                row[table[0].index("notes")] = bool(row[table[0].index("notes")])
        return table

    then = rows("grades.csv")
    assert len(then) == 7
    assert [row[: len(then[0])] for row in rows("today.csv")] == then


def test_a_stored_request_keeps_every_field(copy_of):
    then = read_json(copy_of("request") / "request.json")
    today = Request.from_json(then).to_json() | {"version": then["version"]}
    assert within(today, then) == then
