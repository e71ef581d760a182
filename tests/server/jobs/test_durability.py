"""Crashes, shutdowns and expiry."""

import sqlite3
import time
from contextlib import closing, suppress

import pytest

import framewire as fw
from framewire.server.http.errors import ApiError
from framewire.server.jobs.store import Store
from tests.server.helpers import PuppetServer, numbers_in, picture, refused
from tests.server.jobs.records import FILE, JOB, RESULT
from tests.support.needs import need_module
from tests.support.server import PATIENCE, ServerEnded, eventually

psutil = need_module("psutil")


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    """These tests start many servers, which decode next to nothing."""
    monkeypatch.setenv("FRAMEWIRE_WORKERS", "1")


def test_after_kill_9_finished_jobs_are_whole_and_the_others_run(tmp_path):
    with PuppetServer(tmp_path) as server:
        finished = server.finished(server.create("first"))
        content = server.content(finished)
        file = server.http.post("/v1/files", files={"file": picture(1)}).json()
        interrupted = server.hold(tmp_path / "latch")
        queued = server.http.post(
            "/v1/videos", data={"prompt": "queued"}, files={"input_reference": picture(2)}
        ).json()
        workers = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
        eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in workers))
    (tmp_path / "latch").touch()
    with PuppetServer(tmp_path) as server:
        assert (server.finished(finished), server.content(finished)) == (finished, content)
        assert server.http.get(f"/v1/files/{file['id']}/content").content == picture(1)
        for job in (interrupted, queued):
            assert server.finished(job)["status"] == "completed"
            first = job["seeds"][0] % 400
            assert numbers_in(server.content(job)) == list(range(first, first + 8))
        assert [len(server.journal(prompt)) for prompt in ("first", interrupted["prompt"])] == [1, 2]
        assert [entry["images"] for entry in server.journal("queued")] == [[2]]
    kept = sorted(path.name for path in (server.data / "items").rglob("*") if path.is_file())
    assert kept == ["content", "video.mp4", "video.mp4", "video.mp4"]


def test_a_job_that_kills_the_server_is_tried_once_more_and_then_fails(tmp_path):
    with PuppetServer(tmp_path) as server:
        server.hold(tmp_path / "latch")
        poison, innocent = server.create("crash"), server.create("innocent")
        (tmp_path / "latch").touch()
        assert server.process.wait(PATIENCE) == -9
    # It may die before it has said where it listens.
    with suppress(ServerEnded), PuppetServer(tmp_path) as server:
        assert server.process.wait(PATIENCE) == -9
    with PuppetServer(tmp_path) as server:
        assert server.finished(poison)["error"]["code"] == "interrupted"
        assert server.finished(innocent)["status"] == "completed"
        assert len(server.journal("crash")) == 2


def test_sigterm_finishes_the_running_job_and_leaves_the_queue_for_the_next_start(tmp_path):
    with PuppetServer(tmp_path, "--drain-seconds", PATIENCE) as server:
        running, slow = server.hold(tmp_path / "latch"), server.create(f"hold {tmp_path}/later")
        server.process.terminate()
        eventually(lambda: server.http.get("/health").status_code == 503)
        refused(server.http.post("/v1/videos", json={"prompt": "late"}), 503)
        assert server.http.get(f"/v1/videos/{running['id']}").json()["status"] == "in_progress"
        (tmp_path / "latch").touch()
        assert server.process.wait(PATIENCE) == 0
        assert not server.journal(slow["prompt"])
    with PuppetServer(tmp_path, "--drain-seconds", 0) as server:
        assert server.finished(running)["status"] == "completed"
        eventually(lambda: server.journal(slow["prompt"]))
        assert server.stop() == 0
        assert len(server.journal(running["prompt"])) == 1
    with closing(open_store(server.data)) as store:
        # Being cut off by a shutdown does not use up an attempt.
        (item,) = store.queued()
        assert (item.id, item.attempts) == (slow["id"], 0)


def open_store(folder, **limits):
    return Store(folder, **{"keep_seconds": 3600, "max_bytes": 1 << 30, "max_jobs": 10} | limits)


def filling(size):
    return lambda folder: (folder / "content").write_bytes(bytes(size))


def test_the_oldest_results_make_room_and_unfinished_jobs_never_do(tmp_path):
    with closing(open_store(tmp_path, max_bytes=1000)) as store:
        job = store.add_job("video", filling(300), JOB)
        files = [store.add_file(filling(300), FILE, None) for _ in range(3)]
        assert [bool(store.get(item.id, item.kind)) for item in (job, *files)] == [True, False, True, True]
        for size, status in ((1001, 413), (701, 429)):
            with pytest.raises(ApiError) as refusal:
                store.add_file(filling(size), FILE, None)
            assert refusal.value.status == status
        assert {path.name for path in (tmp_path / "items").iterdir()} == {
            item.id for item in (job, *files[1:])
        }
        job.outputs.mkdir()
        filling(2000)(job.outputs)
        store.finish(job, RESULT)
        assert [path.name for path in (tmp_path / "items").iterdir()] == [job.id]


def test_results_expire_by_age_from_when_they_were_finished(tmp_path):
    with closing(open_store(tmp_path, keep_seconds=0.05)) as store:
        job, file = store.add_job("video", filling(1), JOB), store.add_file(filling(1), FILE, 3600)
        time.sleep(0.1)
        store.expire()
        assert (job.folder.exists(), file.folder.exists()) == (True, False)
        job.outputs.mkdir()
        store.finish(job, RESULT)
        time.sleep(0.1)
        assert store.get(job.id, "video") is None


def test_leftovers_are_swept_but_nothing_that_is_not_the_stores(tmp_path):
    orphan, foreign = tmp_path / "items" / f"video_{'0' * 40}", tmp_path / "items" / "holiday"
    for folder in (orphan, foreign):
        folder.mkdir(parents=True)
    open_store(tmp_path).close()
    assert (orphan.exists(), foreign.exists()) == (False, True)


def test_a_newer_or_damaged_database_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "framewire.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(fw.InvalidRequest, match="schema version 2"):
        open_store(tmp_path)
    path.write_bytes(junk := b"junk" * 100)
    with pytest.raises(fw.InvalidRequest, match="cannot be used"):
        open_store(tmp_path)
    assert path.read_bytes() == junk
