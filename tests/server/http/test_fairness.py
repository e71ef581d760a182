"""One client takes all that it can of something, and another is served all the same."""

import asyncio
import json
import select
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.server.helpers import KEY, PuppetServer, client_at, picture, post, refused, socket_at
from tests.support.http import FileServer
from tests.support.needs import need_module
from tests.support.server import eventually

# isort: split
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from framewire.server.http.clients import proxy_networks
from framewire.server.settings import Settings

psutil = need_module("psutil")
PROBE, FRAMES = "/v1/media/probe", "/v1/media/frames"
GREEDY, POLITE, PROXY = 2, 3, 9
DESCRIPTORS = 200


@pytest.fixture(scope="module")
def origin():
    with FileServer() as files:
        yield files


@pytest.fixture(scope="module")
def shared(tmp_path_factory, origin, clip):
    """Its limits are tight, and it drops nobody within a test's time."""
    flags = {
        "--workers": 2,
        "--max-queue": 4,
        "--max-jobs": 4,
        "--max-json-bytes": 100_000,
        "--max-spooled-bytes": 1 << 20,
        "--max-held-bytes": 30 << 20,
        "--stall-seconds": 600,
        "--trusted-proxies": f"127.0.0.{PROXY}",
        "--allow-hosts": origin.host,
        "--allow-folders": clip.parent,
    }
    limited = ["sh", "-c", f'ulimit -n {DESCRIPTORS} && exec "$@"', "sh"]
    arguments = [part for pair in flags.items() for part in pair]
    with PuppetServer(tmp_path_factory.mktemp("shared"), *arguments, through=limited) as server:
        yield server
        assert "Traceback" not in server.log, server.log[-5000:]


@pytest.fixture(scope="module")
def strict(tmp_path_factory, clip):
    """It has keys and no proxy, and soon drops a slow client."""
    flags = "--stall-seconds", 1, "--min-bytes-per-second", 10_000, "--allow-folders", clip.parent
    flags += "--workers", 1, "--client-keys", "ann,bob", "--max-jobs", 1
    with PuppetServer(tmp_path_factory.mktemp("strict"), *flags, key=KEY) as server:
        yield server


@pytest.fixture
def held(shared):
    """Keeps a connection or a client open until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context
    eventually(lambda: shared.stats()["requests"]["open"] == 1)


def large_reply(clip):
    fields = {"source": str(clip), "format": "safetensors", "num_frames": 40, "width": 640, "height": 480}
    return post(FRAMES, json.dumps(fields).encode())


def until_refused(client, path, **request):
    """The server reads other connections in its own time."""
    return eventually(lambda: (reply := client.post(path, **request)).status_code == 429 and reply)


def forwarded(request, address):
    return request.replace(b"Host:", f"X-Forwarded-For: {address}\r\nHost:".encode()) if address else request


def fill_with_bodies(shared, held, number, forwarded_for=None):
    """Seven bodies of the largest size, and half of one: the next does not fit, and a small one does."""
    for size in [99_999] * 7 + [50_000]:
        held(socket_at(shared, number, forwarded(post(PROBE, b" " * size, length=100_000), forwarded_for)))
    eventually(lambda: shared.stats()["requests"]["open"] == 9)


def padded(clip):
    return {
        "content": json.dumps({"source": str(clip)}).ljust(90_000),
        "headers": {"Content-Type": "application/json"},
    }


def is_open(server, connection):
    sockets = psutil.Process(server.process.pid).net_connections()
    return any(each.raddr == connection.getsockname() for each in sockets)


def test_reads_of_a_dripping_origin_fill_only_their_own_clients_queue(shared, held, origin, clip):
    for number in range(6):
        url = origin.serve(f"/{number}.mp4", bytes(1 << 20), faults=["drip"])
        held(socket_at(shared, GREEDY, post(PROBE, json.dumps({"source": url}).encode())))
    eventually(lambda: (shared.stats()["loader"]["busy"], shared.stats()["loader"]["queued"]) == (4, 2))
    request = {"json": {"source": str(clip)}}
    refused(held(client_at(shared, GREEDY)).post(PROBE, **request), 429, "max_queue")
    assert held(client_at(shared, POLITE)).post(PROBE, **request).json()["num_frames"] == 60
    assert shared.stats()["loader"]["failed"] == 0


def test_unfinished_bodies_fill_only_their_own_clients_memory(shared, held, clip):
    fill_with_bodies(shared, held, GREEDY)
    refused(until_refused(held(client_at(shared, GREEDY)), PROBE, **padded(clip)), 429, "bodies")
    assert held(client_at(shared, POLITE)).post(PROBE, **padded(clip)).status_code == 200


def test_a_named_proxy_says_who_the_client_is_and_no_other_peer_does(shared, held, clip):
    def behind(number, forwarded_for):
        return held(client_at(shared, number, **{"X-Forwarded-For": forwarded_for}))

    fill_with_bodies(shared, held, PROXY, forwarded_for="2001:db8::1")
    for same in ("2001:db8::1", "2001:db8::2", "192.0.2.7, 2001:db8::1"):
        until_refused(behind(PROXY, same), PROBE, **padded(clip))
    for other in (behind(PROXY, "192.0.2.7"), behind(POLITE, "2001:db8::1"), behind(1, "2001:db8::1")):
        assert other.post(PROBE, **padded(clip)).status_code == 200


@pytest.mark.parametrize(
    ("peer", "believed"),
    [("::ffff:10.1.2.3", True), ("::ffff:192.0.2.9", True), ("fd00::1", True), ("::ffff:11.0.0.1", False)],
)
def test_a_server_that_listens_on_ipv6_knows_its_ipv4_proxies(peer, believed):
    networks = proxy_networks(Settings(trusted_proxies=("10.0.0.0/8", "192.0.2.9", "fd00::/8")))
    scope = {"type": "http", "client": (peer, 1), "headers": [(b"x-forwarded-for", b"192.0.2.7")]}
    asyncio.run(ProxyHeadersMiddleware(lambda *_: asyncio.sleep(0), networks)(scope, None, None))
    assert scope["client"][0] == ("192.0.2.7" if believed else peer)


def test_each_client_key_is_one_client_wherever_it_comes_from(strict, tmp_path):
    def status(number, key, **headers):
        with client_at(strict, number, Authorization=f"Bearer {key}", **headers) as client:
            return client.post("/v1/videos", json={"prompt": f"hold {tmp_path}/latch"}).status_code

    assert [status(1, "eve"), status(1, "ann"), status(2, "ann"), status(1, "bob")] == [401, 200, 429, 200]
    for job in strict.http.get("/v1/videos").json()["data"]:
        strict.http.delete(f"/v1/videos/{job['id']}").raise_for_status()
    # With the shared key it goes by address, and no proxy is named, not even on loopback.
    assert [status(1, KEY), status(1, KEY, **{"X-Forwarded-For": "192.0.2.7"})] == [200, 429]
    (tmp_path / "latch").touch()


def test_an_unread_reply_fills_only_its_own_clients_memory(shared, held, clip):
    assert held(socket_at(shared, GREEDY, large_reply(clip))).recv(12) == b"HTTP/1.1 200"
    request = {"json": {"source": str(clip), "num_frames": 2}}
    refused(held(client_at(shared, GREEDY)).post(FRAMES, **request), 429, "--max-held-bytes")
    assert len(held(client_at(shared, POLITE)).post(FRAMES, **request).json()["frames"]) == 2


@pytest.mark.parametrize("form", ["bare", "multipart"])
def test_uploads_are_bounded_in_total_and_for_each_client(shared, held, clip, form):
    held(socket_at(shared, GREEDY, post(PROBE, bytes(1 << 20), length=1 << 21, kind="video/mp4")))
    eventually(lambda: spooled(shared) == 1 << 20)
    request = {"content": clip.read_bytes()} if form == "bare" else {"files": {"file": clip.read_bytes()}}
    refused(held(client_at(shared, GREEDY)).post(PROBE, **request), 429, "--max-spooled-bytes")
    assert held(client_at(shared, POLITE)).post(PROBE, **request).status_code == 200


def spooled(server):
    """The size of the largest file with no name that the server has open."""
    sizes = [0]
    for link in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with suppress(OSError):
            sizes += [link.stat().st_size] * (link.stat().st_nlink == 0)
    return max(sizes)


def test_idle_connections_use_up_only_their_own_clients_descriptors(shared, held, clip):
    connections = [held(socket_at(shared, GREEDY)) for _ in range(DESCRIPTORS)]
    head, _, body = connections[-1].recv(4096).partition(b"\r\n\r\n")
    assert (head.split()[1], json.loads(body)["error"]["code"]) == (b"429", "queue_full")
    polite = held(client_at(shared, POLITE))
    assert polite.post(PROBE, files={"file": clip.read_bytes()}).status_code == 200
    refused(polite.post(PROBE, files=[("file", b"x")] * 60), 429, "ulimit")


def test_one_user_of_a_proxy_leaves_connections_for_its_other_users(shared, held, clip):
    unfinished = forwarded(post(PROBE, length=10), "192.0.2.1")
    for _ in range(DESCRIPTORS // 2):
        held(socket_at(shared, PROXY, unfinished))
    eventually(lambda: shared.stats()["requests"]["open"] > DESCRIPTORS // 2 - 10)
    greedy, polite = (held(client_at(shared, PROXY, **{"X-Forwarded-For": f"192.0.2.{n}"})) for n in (1, 2))
    refused(until_refused(greedy, PROBE, json={"source": str(clip)}), 429, "connections")
    assert polite.post(PROBE, json={"source": str(clip)}).status_code == 200


def test_stored_files_that_a_request_opens_count_as_its_clients_descriptors(shared, held, clip):
    greedy = held(client_at(shared, GREEDY))
    id = greedy.post("/v1/files", files={"file": clip.read_bytes()}).json()["id"]
    names = "input_reference input_references reference_url video_reference video_url video_path source_video"
    body = {"prompt": "many", **dict.fromkeys(names.split(), [id] * 16)}
    refused(greedy.post("/v1/videos", json=body), 429, "files are open")
    assert greedy.get(f"/v1/files/{id}/content").content == clip.read_bytes()


def test_jobs_fill_only_their_own_clients_queue_and_run_in_turn(shared, held, tmp_path):
    greedy, polite = (held(client_at(shared, number)) for number in (GREEDY, POLITE))

    def create(client, prompt):
        return client.post("/v1/videos", json={"prompt": prompt})

    jobs = [create(greedy, f"hold {tmp_path}/{number}").raise_for_status().json() for number in range(4)]
    refused(create(greedy, "one too many"), 429, "--max-jobs")
    later = create(polite, "later").raise_for_status().json()
    (tmp_path / "0").touch()
    assert shared.finished(later)["status"] == "completed"
    for job in jobs:
        greedy.delete(f"/v1/videos/{job['id']}").raise_for_status()


def test_deleting_a_job_ends_its_download(shared, origin, tmp_path):
    url = origin.serve("/reference.png", picture(1) + bytes(50_000), etag=None)
    # The job is held back, so that the checks before it is queued find the origin still quick.
    shared.hold(tmp_path / "latch")
    job = shared.create("deleted", input_reference=url)
    origin.resources["/reference.png"].faults.append("drip")
    (tmp_path / "latch").touch()
    eventually(lambda: not origin.resources["/reference.png"].faults)
    shared.http.delete(f"/v1/videos/{job['id']}").raise_for_status()
    eventually(lambda: origin._active == shared.stats()["loader"]["busy"] == 0, 30)
    eventually(lambda: not (shared.data / "items" / job["id"]).exists())


def test_connections_that_bring_no_whole_request_are_dropped(strict):
    whole = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with ExitStack() as stack:
        silent, half, again, refused_body = (
            stack.enter_context(socket_at(strict, GREEDY, sent))
            for sent in (b"", whole[:25], whole, post("/nowhere", length=1 << 20))
        )
        for connection in (again, refused_body):
            connection.recv(4096)

        def all_are_dropped():
            for connection in (again, refused_body):
                with suppress(OSError):
                    connection.send(b"\r\n")
            return not any(is_open(strict, each) for each in (silent, half, again, refused_body))

        eventually(all_are_dropped, 30)
        assert (silent.recv(12), half.recv(12)) == (b"", b"HTTP/1.1 408")


def test_headers_that_never_end_are_refused(shared):
    with socket_at(shared, GREEDY, b"GET /health HTTP/1.1\r\nX: " + b"x" * (1 << 20)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 431"


def test_a_body_that_trickles_is_refused_however_fast_it_began(strict):
    with socket_at(strict, GREEDY, post(PROBE, b" " * (2 << 20), length=3 << 20)) as connection:
        eventually(lambda: select.select([connection], [], [], 0)[0] or not connection.send(b" "), 30)
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_body_that_keeps_the_rate_may_take_longer_than_a_stall(strict, clip):
    def pieces():
        for _ in range(25):
            yield b" " * 20_000
            time.sleep(0.05)
        yield json.dumps({"source": str(clip)}).encode()

    reply = strict.http.post(PROBE, content=pieces(), headers={"Content-Type": "application/json"})
    assert reply.status_code == 200


def test_a_reader_that_trickles_is_cut_off_and_its_descriptor_freed(strict, clip):
    with socket_at(strict, GREEDY, large_reply(clip)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: connection.recv(1) and not is_open(strict, connection), 30)
    eventually(lambda: strict.stats()["requests"]["open"] == 1)
