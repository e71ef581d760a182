import errno
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from framewire import DeadlineExceeded, InvalidRequest, LimitExceeded, Limits, SourceUnavailable
from framewire.limits import Deadline
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache, store_of
from framewire.sources.opening import open_source
from tests.sources.reading import KiB, MiB, noise, opened, read_all
from tests.support.http import FileServer
from tests.workers.watching import eventually

DATA, OTHER = noise(MiB + 7), noise(MiB + 7, seed=1)
MONDAY, TUESDAY = "Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"
KINDS = {"ranges": {}, "whole": {"ranges": False}, "gzip": {"encoding": "gzip"}}


def entries(folder):
    return [path for path in folder.rglob("*") if len(path.name) == 64]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("by_date", [False, True], ids=["ETag", "Last-Modified"])
def test_a_second_read_only_revalidates_and_sees_a_change(server, kind, by_date):
    def publish(content, date):
        return server.serve(
            "/a", content, **KINDS[kind], **({"etag": None, "modified": date} if by_date else {})
        )

    url, cache = publish(DATA, MONDAY), Cache()
    with opened(url, cache=cache) as data:
        assert data.read_at(0, data.size) == DATA
        data.remember("index", b"facts")
    server.seen.clear()
    with opened(url, cache=cache) as data:
        assert (data.read_at(0, data.size), data.recall("index")) == (DATA, b"facts")
    assert server.bytes_sent <= 1
    assert len(server.seen) == 1
    publish(OTHER, TUESDAY)
    with opened(url, cache=cache) as data:
        assert (data.read_at(0, data.size), data.recall("index")) == (OTHER, None)


def test_overlapping_reads_fetch_nothing_twice(server):
    url, cache = server.serve("/a", DATA), Cache()
    for start, stop in [(300 * KiB, 500 * KiB), (100 * KiB, 700 * KiB), (0, len(DATA))]:
        with opened(url, cache=cache) as data:
            data.will_read([(start, stop)])
            assert data.read_at(start, stop - start) == DATA[start:stop]
    assert server.bytes_sent == len(DATA)


@pytest.mark.parametrize(
    "behaviour", [{"etag": None}, {"etag": '"1"', "headers": {"Cache-Control": "no-store"}}]
)
def test_what_cannot_be_revalidated_or_must_not_be_stored_is_fetched_again(server, behaviour):
    cache = Cache()
    for content in (DATA, OTHER):
        assert read_all(server.serve("/a", content, **behaviour), cache=cache) == content


def test_keys_hold_the_case_the_query_and_the_credentials(server):
    cache = Cache()
    askers = [("/a", "", {}), ("/A", "", {}), ("/a", "?v=2", {}), ("/a", "", {"Authorization": "Bearer b"})]
    for seed, (path, query, headers) in enumerate(askers):
        content = noise(100 * KiB, seed)
        url = server.serve(path, content, etag='"same"') + query
        assert read_all(url, headers=headers, cache=cache) == content


def test_a_redirect_to_another_object_with_the_same_tag_is_not_a_hit(server):
    cache = Cache()
    for path, content in [("/one", DATA), ("/two", OTHER)]:
        url = server.serve("/latest", redirect=server.serve(path, content, etag='"1"'))
        assert read_all(url, cache=cache) == content


def test_a_cached_object_still_meets_the_limits_and_the_servers_refusal(server):
    url, cache = server.serve("/a", DATA), Cache()
    read_all(url, cache=cache)
    with pytest.raises(LimitExceeded):
        opened(url, cache=cache, max_source_bytes=MiB)
    server.resources["/a"].faults.append(403)
    with pytest.raises(SourceUnavailable, match="403"):
        opened(url, cache=cache)


@pytest.mark.parametrize("behaviour", [{}, {"ranges": False}], ids=["ranges", "whole"])
def test_simultaneous_requests_share_one_download(behaviour):
    cache = Cache()
    with FileServer(latency=0.05, bits_per_second=100e6) as server, ThreadPoolExecutor(8) as threads:
        url = server.serve("/a", DATA, **behaviour)

        def read_from(start):
            with opened(url, cache=cache) as data:
                return data.read_at(start, data.size)

        starts = range(0, 800_000, 100_000)
        assert list(threads.map(read_from, starts)) == [DATA[start:] for start in starts]
        assert server.bytes_sent == len(DATA)


def test_a_request_that_fails_does_not_fail_those_that_waited_for_it(server):
    url, cache = server.serve("/a", DATA, faults=[None, "silent"]), Cache()
    deadline = Deadline(60)
    with (
        open_source(url, access=Access.trusted(), limits=Limits(), deadline=deadline, cache=cache) as hasty,
        ThreadPoolExecutor(2) as threads,
    ):
        doomed = threads.submit(hasty.read_at, 0, hasty.size)
        eventually(lambda: not server.resources["/a"].faults)
        asked = len(server.seen)
        patient = threads.submit(read_all, url, cache=cache)
        eventually(lambda: len(server.seen) > asked)
        deadline.seconds = 0.3
        deadline.restart()
        assert patient.result() == DATA
        assert isinstance(doomed.exception(), DeadlineExceeded)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_bytes", [0, 300 * KiB, 1500 * KiB])
def test_a_small_cache_stays_within_its_bound_and_changes_no_answer(server, kind, max_bytes):
    cache = Cache(max_bytes)
    urls = {server.serve(f"/{n}", content, **KINDS[kind]): content for n, content in enumerate((DATA, OTHER))}
    for url in [*urls, *urls]:
        assert read_all(url, cache=cache) == urls[url]
        assert sum(map(len, store_of(cache)._entries.values())) <= max_bytes


def test_what_was_used_longest_ago_goes_first():
    cache = Cache(25_000)
    for key in "ab":
        store_of(cache).put(key, bytes(10_000))
    store_of(cache).get("a")
    store_of(cache).put("c", bytes(10_000))
    assert [store_of(cache).get(key) is not None for key in "abc"] == [True, False, True]


def test_the_folder_serves_another_process_and_holds_no_url(server, tmp_path):
    url, cache = server.serve("/a", DATA) + "?token=hunter2", Cache(folder=tmp_path)
    read_all(url, cache=cache)
    assert read_all(url, cache=pickle.loads(pickle.dumps(cache))) == DATA
    assert server.bytes_sent == len(DATA)
    assert not any(b"hunter2" in path.read_bytes() for path in entries(tmp_path))


DAMAGE = {
    "emptied": lambda data, _: b"",
    "cut": lambda data, _: data[:-1],
    "flipped": lambda data, _: data[:-1] + bytes([data[-1] ^ 1]),
    "swapped": lambda _, neighbour: neighbour,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("smallest", [0, 1000], ids=["all entries", "only blocks"])
def test_a_damaged_disk_entry_is_a_miss(server, tmp_path, damage, ranges, smallest):
    url = server.serve("/a", DATA, ranges=ranges)
    read_all(url, cache=Cache(folder=tmp_path))
    paths = [path for path in entries(tmp_path) if path.stat().st_size >= smallest]
    stored = [path.read_bytes() for path in paths]
    for number, path in enumerate(paths):
        path.write_bytes(DAMAGE[damage](stored[number], stored[number - 1]))
    assert read_all(url, cache=Cache(folder=tmp_path)) == DATA
    assert server.bytes_sent > 1.9 * len(DATA)


def test_the_folder_stays_within_its_bound_and_other_files_are_left_alone(server, tmp_path):
    (tmp_path / "mine").write_bytes(DATA)
    for seed in range(4):
        content = noise(MiB, seed)
        cache = Cache(0, folder=tmp_path, max_disk_bytes=2 * MiB)
        assert read_all(server.serve(f"/{seed}", content), cache=cache) == content
        assert MiB <= sum(path.stat().st_size for path in entries(tmp_path)) <= 2 * MiB
    assert (tmp_path / "mine").read_bytes() == DATA


def test_senseless_settings_are_refused(tmp_path):
    (tmp_path / "file").touch()
    for options in ({"max_bytes": None}, {"max_bytes": -1}, {"folder": tmp_path / "file"}):
        with pytest.raises(InvalidRequest):
            Cache(**options)


def test_a_folder_that_is_read_only_still_serves(server, tmp_path, monkeypatch):
    def refuse(path):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    url = server.serve("/a", DATA)
    read_all(url, cache=Cache(folder=tmp_path))
    server.seen.clear()
    monkeypatch.setattr(os, "utime", refuse)
    assert read_all(url, cache=Cache(folder=tmp_path)) == DATA
    assert server.bytes_sent == 0
