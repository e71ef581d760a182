"""What goes to a worker and what comes back."""

import asyncio
import gzip
import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import framewire as fw
from framewire import AccessDenied, InvalidRequest, LimitExceeded, Limits, WorkerCrashed
from framewire.limits import Deadline
from framewire.sources.access import Access
from framewire.sources.cache.cache import store_of
from framewire.workers.pool import Pool, PoolState, resolve
from framewire.workers.transport.files import sendable
from tests.sources.reading import MiB, noise
from tests.support.http import FileServer
from tests.workers import jobs
from tests.workers.loaders import Loader
from tests.workers.watching import eventually

DATA = noise(2 * MiB + 3)
LOOPBACK = Access.untrusted(allow_hosts=["127.0.0.1"])


@pytest.fixture(scope="module")
def loader():
    with Loader(2, limits=Limits(deadline_seconds=60)) as running:
        yield running


def test_large_and_small_values_come_back_as_they_went(loader):
    plain = [b"", DATA, bytearray(DATA), "é\ud800x" * MiB, {"a": [1, None]}]
    assert [(type(value), value) for value in loader._run(jobs.echo, plain)] == [(type(v), v) for v in plain]
    floats = np.arange(600_000, dtype=np.float32).reshape(2, -1)
    arrays = [
        floats,
        floats.T,
        floats[:, ::2],
        floats[:, :3],
        np.frombuffer(DATA, np.uint8),
        np.empty((0, 3)),
    ]
    for sent, got in zip(arrays, loader._run(jobs.echo, arrays), strict=True):
        np.testing.assert_array_equal(got, sent, strict=True)
        assert got.flags.writeable
        assert got.flags.aligned


def test_results_are_independent_hold_no_descriptor_and_are_freed(loader):
    def segments():
        return Path("/proc/self/maps").read_text().count("memfd:framewire")

    if not hasattr(os, "memfd_create"):
        pytest.skip("this reads /proc")
    loader._run(os.getpid)
    before = psutil.Process().num_fds()
    kept = [loader._run(jobs.numbered, (4, MiB)) for _ in range(40)]
    kept[0][:] = 9
    assert all(array[:, -1].tolist() == [0, 1, 2, 3] for array in kept[1:])
    assert segments() >= 40
    eventually(lambda: psutil.Process().num_fds() <= before + 1)
    kept.clear()
    eventually(lambda: segments() == 0)


def test_a_foreign_error_keeps_its_type_and_tells_where_it_arose(loader):
    with pytest.raises(FileNotFoundError) as caught:
        loader._run(jobs.hang, "/no/such/folder/file")
    assert "jobs.py" in caught.value.__notes__[0]
    with pytest.raises(RuntimeError, match="odd"):
        loader._run(jobs.fail_oddly)
    with pytest.raises(InvalidRequest, match="cannot be sent"):
        loader._run(jobs.echo, lambda: None)
    assert loader.stats().restarts == 0


def test_options_pass_through_and_the_policy_is_strict_unless_replaced(loader):
    given = loader._read(jobs.options_given, b"", anything=1, access=None, limits=None)
    assert given == {"anything": 1, "access": Access.untrusted(), "limits": loader.limits, "threads": None}
    with pytest.raises(AccessDenied):
        loader._read(jobs.read, __file__)


def test_a_relative_path_follows_the_callers_folder(loader, tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"abc")
    monkeypatch.chdir(tmp_path)
    for source in ("a", next(os.scandir())):
        assert loader._read(jobs.read, source, access=Access.trusted())[0] == b"abc"


def test_file_objects_are_read_whole_and_left_where_they_were(loader, tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    (tmp_path / "a.gz").write_bytes(gzip.compress(DATA, 0))
    with (tmp_path / "a").open("rb") as plain, gzip.open(tmp_path / "a.gz") as packed:
        for file in (plain, packed, io.BytesIO(DATA)):
            file.read(5)
            assert loader._read(jobs.read, file)[0] == DATA
            assert asyncio.run(loader._aread(jobs.read, file))[0] == DATA
            assert file.read(5) == DATA[5:10]
            with pytest.raises(LimitExceeded):
                loader._read(jobs.read, file, limits=Limits(max_source_bytes=MiB))
    assert loader._read(jobs.read, memoryview(DATA))[0] == DATA
    for bad in (plain, io.StringIO("text")):
        with pytest.raises(InvalidRequest, match=r"closed|text mode"):
            loader._read(jobs.read, bad)


def test_progress_is_reported_here_and_its_error_ends_the_request(loader):
    calls = []
    loader._read(jobs.read, b"abc", progress=lambda *counts: calls.append(counts))
    assert calls == [(3, 3)]
    with pytest.raises(ZeroDivisionError):
        loader._read(jobs.read, b"abc", progress=lambda done, total: done / 0)


@pytest.mark.parametrize("ranges", [True, False])
def test_workers_share_one_download(loader, ranges):
    with FileServer(latency=0.1) as server, ThreadPoolExecutor(6) as threads:
        url, before = server.serve("/a", DATA, ranges=ranges), loader.stats()
        results = list(threads.map(lambda _: loader._read(jobs.read, url, access=LOOPBACK), range(6)))
        assert all(content == DATA for content, _ in results)
        assert server.bytes_sent == len(DATA)
    assert loader.stats().cache_hits - before.cache_hits == 5 * (
        loader.stats().cache_misses - before.cache_misses
    )


def test_a_download_is_taken_over_when_its_worker_dies():
    with FileServer() as server, ThreadPoolExecutor(1) as threads, Loader(1, access=LOOPBACK) as loader:
        url, pid = server.serve("/a", DATA, faults=[None, "silent"]), loader._run(os.getpid)
        doomed = threads.submit(loader._read, jobs.read, url)
        eventually(lambda: len(server.seen) == 2)
        os.kill(pid, 9)
        assert isinstance(doomed.exception(), WorkerCrashed)
        assert not store_of(loader.cache)._claims
        assert loader._read(jobs.read, url)[0] == DATA
        assert server.bytes_sent == len(DATA)


def test_another_pool_can_stand_in_with_ordinary_pickles():
    from concurrent.futures import Future

    class Inline(Pool):
        def submit(self, job):
            job, future = pickle.loads(pickle.dumps(job)), Future()
            resolve(future, job.function(*job.args, **job.keywords))
            return future

        def state(self):
            return PoolState(workers=1, busy=0, queued=0, restarts=7)

        def close(self):
            pass

    class Elsewhere(Loader):
        def _open_pool(self):
            return Inline()

    with Elsewhere() as loader:
        assert loader._read(jobs.read, io.BytesIO(DATA)) == (DATA, os.getpid())
        assert (loader.stats().restarts, loader.stats().completed) == (7, 1)


def test_a_file_that_shrinks_is_not_sent_short(tmp_path):
    (tmp_path / "file").write_bytes(bytes(100))
    with (tmp_path / "file").open("r+b") as file:
        sent = sendable(file, fw.Limits(), Deadline(None))
        assert pickle.loads(pickle.dumps(sent)) == bytes(100)
        file.truncate(50)
        with pytest.raises(fw.SourceUnavailable, match="ended before"):
            pickle.dumps(sent)
