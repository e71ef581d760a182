import asyncio
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

import framewire as fw
from framewire.cli.app import build_app
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.http import FileServer
from tests.support.loopback import dynamo_environment
from tests.support.needs import missing

ROOT = Path(__file__).parents[2]
WORKER = [sys.executable, "-m", "framewire", "worker"]


@pytest.fixture(scope="module")
def files():
    with FileServer() as server:
        yield server


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("worker") / "clip.mp4")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    for name in ("dynamo", "nixl", "torch"):
        if find_spec(name) is None:
            missing(f"{name} is not installed")
    return {**os.environ, **dynamo_environment(tmp_path_factory.mktemp("discovery"))}


@contextmanager
def serving(environment, *flags):
    command = [*WORKER, "--dynamo", "--workers", "1", *flags]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Serving") for line in process.stderr)
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def worker(environment, files):
    with serving(environment, "--allow-hosts", files.host) as process:
        yield process


@pytest.mark.extras
def test_a_client_with_only_dynamos_packages_gets_frames_both_ways(
    worker, environment, files, video, tmp_path
):
    example = ROOT / "examples" / "dynamo_client.py"
    # With framewire made unimportable, to show that the client does without it.
    program = f"import sys; sys.modules['framewire'] = None\n{example.read_text()}"
    command = [sys.executable, "-c", program, files.serve("/a.mp4", video.read_bytes()), tmp_path / "got.npz"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "pulled [4, 149, 224, 3] at 0.00 0.50 1.00 1.50" in done.stdout
    with np.load(tmp_path / "got.npz") as got:
        assert np.array_equal(got["pushed"], fw.load_video(video, num_frames=8, width=336, height=336).frames)
        assert painted_numbers(got["pulled"]) == [0, 15, 30, 45]
    sockets = psutil.Process(worker.pid).net_connections()
    assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}


async def converse(url, worker_pid):
    """Runs in a process of its own, since Dynamo's runtime starts once and never leaves."""
    from dynamo.runtime import DistributedRuntime

    from framewire.integrations.dynamo.nixl_link import NixlLink

    runtime = DistributedRuntime(asyncio.get_running_loop(), "file", "tcp")
    client = await runtime.endpoint("a.b.c").client()
    await client.wait_for_instances()

    async def ask(request):
        try:
            (reply,) = [reply.data() async for reply in await client.round_robin(request)]
        except Exception as exc:
            return str(exc)
        return reply

    async with NixlLink() as link:
        offer = await link.offer_writable(frames := np.zeros((2, 64, 96, 3), np.uint8))
        text = await ask(
            json.dumps({"request_id": "7", "video_url": url, "serialized_request": offer.metadata})
        )
        await offer.wait()
        seen = {"text": text, "pushed": painted_numbers(frames)}
        seen["errors"] = [await ask(request) for request in ({"video_url": __file__}, "{", {})]
        reply = await ask({"video_url": url, "options": {"indices": [7, 9]}})
        psutil.Process(worker_pid).terminate()
        await asyncio.sleep(0.5)
        await link.read(reply["serialized_request"], frames)
        print(json.dumps({**seen, "after_sigterm": painted_numbers(frames)}))


@pytest.mark.extras
def test_flags_errors_requests_as_text_and_a_stop_that_waits_for_readers(environment, files, video):
    flags = ["--endpoint", "a.b.c", "--num-frames", "2", "--width", "96", "--allow-hosts", files.host]
    with serving(environment, *flags) as process:
        url = files.serve("/b.mp4", video.read_bytes())
        program = (
            f"import asyncio, tests.cli.test_worker as t; asyncio.run(t.converse({url!r}, {process.pid}))"
        )
        output = subprocess.check_output(
            [sys.executable, "-c", program], env=environment, cwd=ROOT, timeout=120
        )
        assert process.wait(60) == 0
    seen = json.loads(output)
    assert json.loads(seen["text"])["request_id"] == "7"
    assert (seen["pushed"], seen["after_sigterm"]) == ([0, 59], [7, 9])
    for message, kind in zip(
        seen["errors"], ("AccessDenied", "InvalidRequest", "InvalidRequest"), strict=True
    ):
        assert f"{kind}: " in message


@pytest.mark.extras
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "worker --dynamo"),
        ("--dynamo --endpoint decoder", "namespace.component.endpoint"),
        ("--dynamo --fps 2 --num-frames 8", "only one"),
    ],
)
def test_a_mistake_is_one_line_before_anything_starts(environment, flags, words):
    done = subprocess.run(
        [*WORKER, *flags.split()], env=environment, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr


def test_the_help_gives_the_defaults_as_they_would_be_typed():
    text = " ".join(CliRunner().invoke(build_app(), ["worker", "--help"]).output.split())
    assert "(8 if nothing else is given)" in text
    assert "Default: *." in text
    assert "Default: (" not in text
