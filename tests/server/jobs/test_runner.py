"""The queue of jobs, on a real store and engine, when a reference, the disk or a client lets it down."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest
from PIL import Image

from framewire.generate import Engine, Request
from tests.server.jobs.records import JOB
from tests.server.puppet import Puppet
from tests.support.needs import need_module
from tests.support.server import PATIENCE

need_module("fastapi")
from framewire.server.jobs import runner as jobs_module  # noqa: E402
from framewire.server.jobs.store import Store  # noqa: E402
from framewire.server.telemetry.metrics import Metrics  # noqa: E402


class SlowReader:
    def __init__(self):
        self.may_answer = threading.Event()

    def load_image(self, source, **options):
        self.may_answer.wait(PATIENCE)
        return Image.new("RGB", (96, 64))


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "data", keep_seconds=3600, max_bytes=1 << 30, max_jobs=10)) as opened:
        yield opened


@pytest.fixture
def run(store, tmp_path, monkeypatch):
    """Runs `scenario(jobs, reader)`."""
    monkeypatch.setenv("PUPPET_JOURNAL", str(tmp_path / "journal"))
    monkeypatch.setattr(jobs_module, "_READING_SECONDS", 0.05)
    monkeypatch.setattr(jobs_module, "_RETRY_SECONDS", 0.01)

    async def main(scenario):
        with Engine(Puppet(), reader=(reader := SlowReader())) as engine:
            jobs = jobs_module.JobRunner(store, engine, Metrics())
            jobs.start()
            try:
                await asyncio.wait_for(scenario(jobs, reader), PATIENCE / 2)
            finally:
                reader.may_answer.set()
                jobs.stop()
                await jobs.stopped()

    return lambda scenario: asyncio.run(main(scenario))


def add(jobs, prompt, **fields):
    return jobs.add("video", Request(prompt=prompt, seed=1, **fields), JOB)


def test_a_job_whose_reference_is_slow_lets_later_ones_pass(run, store):
    async def scenario(jobs, reader):
        slow, later = await add(jobs, "slow", image="slow.png"), await add(jobs, "later")
        assert (await jobs.wait(later)).status == "completed"
        assert jobs.progress(store.get(slow.id, "video")) == ("queued", 0)
        reader.may_answer.set()
        assert (await jobs.wait(slow)).status == "completed"

    run(scenario)


def test_a_job_stands_though_old_results_cannot_be_removed(run, store, monkeypatch):
    def expire(spare=None):
        raise sqlite3.OperationalError("database or disk is full")

    async def scenario(jobs, reader):
        item = await jobs.wait(await add(jobs, "kept"))
        assert (item.status, (item.outputs / "video.mp4").exists()) == ("completed", True)

    monkeypatch.setattr(store, "expire", expire)
    run(scenario)


def test_a_job_that_could_not_be_recorded_does_not_run_for_ever(run, store, monkeypatch):
    finish, faults = store.finish, [sqlite3.OperationalError("database or disk is full")] * 3

    def unsteady(item, outcome):
        if faults:
            raise faults.pop()
        finish(item, outcome)

    async def scenario(jobs, reader):
        assert (await jobs.wait(await add(jobs, "unrecorded"))).status == "failed"

    monkeypatch.setattr(store, "finish", unsteady)
    run(scenario)


def test_a_job_whose_client_left_while_it_was_stored_is_withdrawn(run, store, monkeypatch):
    add_job, stored = store.add_job, []

    def noted(*args):
        stored.append(add_job(*args))
        return stored[0]

    async def scenario(jobs, reader):
        adding = asyncio.create_task(add(jobs, "orphan"))
        await asyncio.sleep(0)
        adding.cancel()
        while not stored or stored[0].folder.exists():
            await asyncio.sleep(0.01)
        assert store.get(stored[0].id, "video") is None

    monkeypatch.setattr(store, "add_job", noted)
    run(scenario)
