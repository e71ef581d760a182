import random
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from framewire import DeadlineExceeded, InvalidRequest, LimitExceeded, Limits, SourceUnavailable
from framewire.limits import Deadline
from framewire.sources.access import Access
from framewire.sources.opening import open_source
from framewire.sources.remote.connections import STALL_SECONDS
from tests.sources.reading import KiB, MiB, noise, opened, read_all
from tests.support.http import FileServer
from tests.support.needs import need_module
from tests.workers.watching import eventually

DATA = noise(6 * MiB + 123)
SMALL = DATA[: 300 * KiB]


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("framewire.sources.remote.waiting.RETRY_DELAYS", (0.01, 0.01, 0.01))


def fetchers():
    return [thread for thread in threading.enumerate() if thread.name == "framewire-fetch"]


def test_only_the_announced_ranges_are_fetched_and_near_ones_together(server):
    packets = [(start + at, start + at + 900) for start in (MiB, 4 * MiB) for at in range(0, 400_000, 70_000)]
    with opened(server.serve("/a", DATA)) as data:
        data.will_read(packets)
        for start, stop in packets:
            assert data.read_at(start, stop - start) == DATA[start:stop]
        assert data.bytes_read == server.bytes_sent <= MiB
    assert len(server.seen) == 3


def test_ranges_download_together_and_without_a_reader(server):
    with opened(server.serve("/a", DATA)) as data:
        server.answering.clear()
        data.will_read([(at * MiB, at * MiB + 100) for at in range(1, 6)])
        # The request that opened it, and two that are unanswered at once.
        eventually(lambda: len(server.seen) >= 3)
        server.answering.set()
        eventually(lambda: data.bytes_read >= 7 * 64 * KiB)
        assert len(server.seen) == 6
        assert server.most_at_once <= 5


def test_connections_are_kept_between_sources(server):
    for name in "abc":
        assert read_all(server.serve(f"/{name}", DATA[:1000])) == DATA[:1000]
    assert len({request.connection for request in server.seen}) == 1


SERVERS = {
    "ordinary": {},
    "ignores Range": {"ranges": False},
    "chunked ranges": {"length": False},
    "no length": {"ranges": False, "length": False},
    "short ranges": {"longest_range": 50_000},
    "gzip": {"encoding": "gzip"},
    "deflate": {"encoding": "deflate", "ranges": False},
    "no validator": {"etag": None},
    "closes each connection": {"headers": {"Connection": "close"}},
    "flaky": {"faults": [503, "cut", None, 500, "cut", "garbage"]},
    "flaky without ranges": {"ranges": False, "faults": ["cut", 502]},
}


@pytest.mark.parametrize("kind", SERVERS)
def test_random_reads_from_many_threads_match_on_any_server(server, kind):
    content = DATA[: 2 * MiB + 5]
    chance = random.Random(kind)
    reads = [(chance.randrange(len(content) + 100), chance.randrange(300_000)) for _ in range(40)]
    with opened(server.serve("/a", content, **SERVERS[kind])) as data, ThreadPoolExecutor(4) as threads:
        data.will_read([(start, start + size) for start, size in reads[::3]])
        assert data.size == len(content)
        for (start, size), got in zip(
            reads, threads.map(lambda read: data.read_at(*read), reads), strict=True
        ):
            assert got == content[start : start + size]
    assert not server.resources["/a"].faults


@pytest.mark.parametrize("size", [0, 1, 64 * KiB, 64 * KiB + 1])
@pytest.mark.parametrize("ranges", [True, False])
def test_sizes_at_the_edges(server, size, ranges):
    assert read_all(server.serve("/a", DATA[:size], ranges=ranges)) == DATA[:size]


def test_a_server_without_ranges_is_asked_once(server):
    assert read_all(server.serve("/a", DATA, ranges=False)) == DATA
    assert len(server.seen) == 1


def test_a_server_may_stop_honouring_ranges(server):
    with opened(server.serve("/a", DATA)) as data:
        server.resources["/a"].ranges = False
        assert data.read_at(5 * MiB, 100) == DATA[5 * MiB :][:100]


def test_a_walk_through_a_file_with_no_index_does_not_cost_a_request_a_step(server):
    content = noise(24 * MiB)
    with opened(server.serve("/a", content)) as data:
        for offset in range(0, len(content), 200 * KiB):
            assert data.read_at(offset, 8) == content[offset : offset + 8]
    assert len(server.seen) < 30


def test_a_download_that_is_cut_goes_on_from_where_it_was(server):
    assert read_all(server.serve("/a", DATA[: 2 * MiB], faults=[None, *["cut"] * 5])) == DATA[: 2 * MiB]
    assert server.bytes_sent < 2.3 * MiB


def test_a_lasting_fault_is_given_up_and_a_refusal_is_not_retried(server):
    with pytest.raises(SourceUnavailable, match="503 Service Unavailable"):
        opened(server.serve("/a", SMALL, faults=[503] * 10))
    assert len(server.seen) == 4
    with pytest.raises(SourceUnavailable, match="404 Not Found"):
        opened(server.base + "/absent")
    assert len(server.seen) == 5


def test_retry_after_is_obeyed_unless_it_passes_the_deadline(server):
    started = time.monotonic()
    assert read_all(server.serve("/a", SMALL, faults=[429], headers={"Retry-After": 1})) == SMALL
    assert time.monotonic() - started >= 1
    with pytest.raises(SourceUnavailable, match="429"):
        opened(server.serve("/b", SMALL, faults=[429], headers={"Retry-After": 600}))


def test_a_short_retry_after_that_passes_the_deadline_is_still_the_servers_fault(server):
    url = server.serve("/a", SMALL, faults=[503], headers={"Retry-After": 1})
    with pytest.raises(SourceUnavailable, match="503"):
        open_source(url, access=Access.trusted(), limits=Limits(), deadline=Deadline(0.95))


def test_an_unknown_host_is_named():
    with pytest.raises(SourceUnavailable, match=r"no host called absent\.test"):
        opened("http://absent.test/a")


@pytest.mark.parametrize(
    "change",
    [
        {"etag": '"new"', "content": DATA[::-1]},
        {"content": DATA + b"more"},
        {"etag": None, "modified": "Tue", "content": DATA[::-1]},
    ],
    ids=",".join,
)
def test_an_object_that_changes_between_ranges_is_an_error(server, change):
    first = {"etag": None, "modified": "Mon"} if "modified" in change else {}
    with opened(server.serve("/a", DATA, **first)) as data:
        vars(server.resources["/a"]).update(change)
        with pytest.raises(SourceUnavailable, match="changed"):
            data.read_at(MiB, 10)


@pytest.mark.parametrize("faults", [["drip"], ["drip-headers"], ["silent"], [None, "drip"]], ids=str)
def test_a_slow_server_meets_the_total_deadline(server, faults):
    started = time.monotonic()
    with pytest.raises(DeadlineExceeded):
        read_all(server.serve("/a", SMALL, faults=faults), deadline_seconds=0.3)
    # Without the deadline, the soonest that any of these would end is after STALL_SECONDS.
    assert time.monotonic() - started < STALL_SECONDS / 2


def test_a_slow_resolver_meets_the_deadline(names):
    release = threading.Event()
    names["slow.test"] = lambda: release.wait(30) and []
    with pytest.raises(DeadlineExceeded):
        opened("http://slow.test/a", deadline_seconds=0.1)
    release.set()


def test_a_deadline_that_starts_again_lets_the_download_go_on(server):
    deadline = Deadline(60)
    url = server.serve("/a", SMALL, faults=[None, "silent"])
    with open_source(url, access=Access.trusted(), limits=Limits(), deadline=deadline) as data:
        data.will_read_all()
        eventually(lambda: not server.resources["/a"].faults)
        waiting = fetchers()
        deadline.seconds = 0.1
        deadline.restart()
        eventually(lambda: not any(thread.is_alive() for thread in waiting))
        deadline.seconds = 60
        deadline.restart()
        assert data.read_at(0, data.size) == SMALL


def test_closing_stops_the_downloads(server):
    with opened(server.serve("/a", DATA, faults=[None, "drip", "silent"])) as data:
        data.will_read_all()
        running = fetchers()
    assert running
    for thread in running:
        thread.join(STALL_SECONDS / 2)
        assert not thread.is_alive()


@pytest.mark.parametrize("kind", ["ordinary", "ignores Range", "no length", "gzip"])
def test_bytes_are_counted_as_they_arrive(kind):
    with FileServer(bits_per_second=100e6) as server:
        with pytest.raises(LimitExceeded, match="max_source_bytes"):
            opened(server.serve("/a", bytes(32 * MiB), **SERVERS[kind]), max_source_bytes=100 * KiB)
        assert server.bytes_sent < 16 * MiB


def test_an_encoding_that_cannot_be_undone_is_refused(server):
    with pytest.raises(SourceUnavailable, match="'br'"):
        opened(server.serve("/a", SMALL, encoding="br"))


def test_headers_follow_a_redirect_only_within_the_origin(server, other_server):
    server.serve("/b", redirect=other_server.serve("/c", SMALL))
    url = server.serve("/a", redirect="b").replace("://", "://me:p%40ss@")
    assert read_all(url, headers={"X-Key": "k"}) == SMALL
    sent = [(seen.headers["x-key"], seen.headers["authorization"]) for seen in server.seen]
    assert sent == [("k", "Basic bWU6cEBzcw==")] * 2
    assert not any({"x-key", "authorization"} & set(seen.headers) for seen in other_server.seen)


def test_a_signed_link_that_expires_is_renewed(server):
    url = server.serve("/a", redirect=server.serve("/signed", SMALL, faults=[None, 403]))
    assert read_all(url) == SMALL


def test_a_redirect_loop_ends(server):
    with pytest.raises(SourceUnavailable, match="redirects more than"):
        opened(server.serve("/a", redirect="/a"))


def test_a_url_as_people_type_it(server):
    server.serve("/my%20caf%C3%A9.mp4", SMALL)
    assert read_all(f" {server.base.upper()}/my café.mp4#t=3\n") == SMALL


@pytest.mark.parametrize(
    "headers", [{"X": "a\r\nY: b"}, {"X Y": "a"}, {"Range": "bytes=0-1"}, {"X": 1}, ["X"]]
)
def test_bad_headers_are_refused(server, headers):
    with pytest.raises(InvalidRequest, match="header"):
        opened(server.serve("/a", SMALL), headers=headers)
    assert not server.seen


@pytest.mark.parametrize("url", ["http://", "http://[::1/a", "http://a.test:99999/", "http://a.test:x/"])
def test_bad_urls_are_refused(url):
    with pytest.raises(InvalidRequest, match="not a valid URL"):
        opened(url)


def test_https_checks_the_certificate_and_the_name(tmp_path, monkeypatch, names):
    authority = need_module("trustme").CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("media.test").configure_cert(context)
    names["media.test"] = names["wrong.test"] = ["127.0.0.1"]
    with FileServer(tls=context) as server:
        url = server.serve("/a", DATA).replace("127.0.0.1", "media.test")
        with pytest.raises(SourceUnavailable, match="certificate"):
            opened(url)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert read_all(url) == DATA
        with pytest.raises(SourceUnavailable, match="certificate"):
            opened(url.replace("media.test", "wrong.test"))
