"""Everything that needs Ray, on one cluster of two nodes. One test kills a node and replaces it."""

import asyncio
import os
import runpy
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import framewire as fw
from framewire.batch.run import run_batch
from framewire.client.client import Client
from framewire.workers.ray import shared_paths
from tests.batch.outputs import contents, records
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.http import FileServer
from tests.support.live import StreamServer, joined, piped
from tests.support.loopback import ray_cluster
from tests.support.needs import need_module
from tests.support.server import Server
from tests.workers import jobs
from tests.workers.loaders import RayLoader
from tests.workers.watching import eventually, is_gone

pytestmark = pytest.mark.extras
EXAMPLE = Path(__file__).parents[3] / "examples" / "ray_data.py"


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster(need_module, num_cpus=1) as cluster:
        cluster.second = cluster.add_node(num_cpus=1)
        yield cluster


@pytest.fixture(scope="module")
def files():
    with FileServer() as server:
        yield server


@pytest.fixture
def only_here(clip):
    """A path that is the clip in this process, and something else or nothing in any other."""
    with tempfile.TemporaryFile() as file:
        file.write(clip.read_bytes())
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"


class TestLoader:
    @pytest.fixture(scope="class")
    @staticmethod
    def loader(cluster, clip, files):
        access = fw.Access.untrusted(allow_folders=[clip.parent], allow_hosts=[files.host])
        with RayLoader(cluster.address, access=access, max_worker_bytes=400 << 20) as loader:
            eventually(lambda: loader.stats().workers == 2, 120)
            yield loader
            workers = [loader._run(os.getpid) for _ in range(2)]
        eventually(lambda: all(map(is_gone, workers)))

    def test_every_kind_of_source_gives_the_frames_of_the_local_call(self, loader, clip, files, monkeypatch):
        expected = fw.load_video(clip, num_frames=16, width=320)
        monkeypatch.chdir(clip.parent)
        url = files.serve("/a.mp4", clip.read_bytes())
        with clip.open("rb") as file:
            for source in (clip, clip.name, clip.as_uri(), url, file, fw.to_base64(clip.read_bytes())):
                got = loader.load_video(source, num_frames=16, width=320)
                for name in ("frames", "timestamps", "indices", "info"):
                    assert np.array_equal(getattr(got, name), getattr(expected, name))
                assert got.frames.flags.writeable
                assert got.frames.flags.c_contiguous

    def test_uint16_comes_back_whole_from_bytes_in_an_array(self, loader, clip):
        options = {"num_frames": 16, "dtype": "uint16"}
        got = loader.load_video(np.fromfile(clip, np.uint8), **options)
        assert np.array_equal(got.frames, fw.load_video(clip, **options).frames)

    def test_the_other_calls_work_too(self, loader, clip):
        seen, out = [], np.zeros((2, 64, 96, 3), np.uint8)
        loader.load_video(clip, num_frames=2, out=out, progress=lambda *counts: seen.append(counts))
        assert (painted_numbers(out), seen[-1]) == ([0, 59], (2, 2))
        assert asyncio.run(loader.aprobe(clip)) == fw.probe(clip)
        assert loader.load_image(out[0], width=48).size == (48, 32)
        batches = [painted_numbers(batch.frames) for batch in loader.iter_video(clip, batch_size=25)]
        assert batches == [list(range(start, min(start + 25, 60))) for start in (0, 25, 50)]
        abandoned = loader.iter_video(clip, batch_size=1)
        next(abandoned)
        abandoned.close()
        eventually(lambda: loader.stats().busy == 0)

    def test_errors_are_those_of_one_machine(self, loader, clip, files):
        with FileServer() as forbidden:
            for source, options, error in (
                (__file__, {}, fw.AccessDenied),
                (forbidden.serve("/a.mp4"), {}, fw.AccessDenied),
                (clip.with_name("absent.mp4"), {}, fw.SourceUnavailable),
                (b"not a video", {}, fw.InvalidMedia),
                (clip, {"num_frame": 2}, fw.InvalidRequest),
                (clip, {"limits": fw.Limits(max_output_frames=2)}, fw.LimitExceeded),
            ):
                with pytest.raises(error) as remote:
                    loader.load_video(source, **options)
                with pytest.raises(error) as local:
                    fw.load_video(source, access=loader.access, **options)
                assert str(remote.value) == str(local.value)
            assert not forbidden.seen
        with pytest.raises(fw.InvalidMedia):
            list(loader.iter_video(b"not a video"))

    def test_a_hang_a_crash_or_swelling_costs_only_that_request(self, loader, clip, monkeypatch):
        with pytest.raises(fw.WorkerCrashed):
            loader._run(jobs.segfault)
        with pytest.raises(fw.LimitExceeded, match="max_worker_bytes"):
            loader._run(jobs.hoard, 500, 60)
        with monkeypatch.context() as patch, pytest.raises(fw.DeadlineExceeded, match=r"0\.5 s"):
            patch.setattr(loader, "limits", fw.Limits(deadline_seconds=0.5))
            loader._run(jobs.hang)
        assert [loader.probe(clip.read_bytes()).num_frames for _ in range(2)] == [60, 60]

    def test_a_file_that_workers_cannot_see_is_sent_or_refused(self, loader, only_here, clip, monkeypatch):
        trusted = fw.Access.trusted()
        assert painted_numbers(loader.load_video(only_here, last=1, access=trusted).frames) == [59]
        monkeypatch.setattr(shared_paths, "MAX_SENT_BYTES", 1000)
        with pytest.raises(fw.LimitExceeded, match=r"cannot see.*mounted on every node"):
            loader.load_video(only_here, access=trusted)
        assert loader.probe(clip).num_frames == 60

    def test_a_cut_goes_to_a_folder_that_workers_cannot_see(self, loader, only_here, tmp_path, monkeypatch):
        # Each chunk of the file is a message, and this needs several.
        noise = np.random.default_rng(0).integers(0, 256, (24, 512, 512, 3), np.uint8)
        large = fw.encode_video(noise, fps=10, quality=100, codec_options={"preset": "ultrafast"})
        (folder := tmp_path / "cuts").mkdir()
        monkeypatch.chdir(folder)
        cut = loader.cut(only_here, "a.mp4", start=0.5, end=1, access=fw.Access.trusted())
        assert painted_numbers(fw.load_video(cut.path).frames) == list(range(15, 30))
        copied = asyncio.run(loader.acut(large, "b.mp4", copy=True)).path.read_bytes()
        assert copied == fw.cut(large, "c.mp4", copy=True).path.read_bytes()
        assert len(copied) > 4 << 20

    def test_a_video_goes_to_the_worker_that_has_it_unless_that_is_busy(self, loader, clip, files):
        url, hits = files.serve("/cached.mp4", clip.read_bytes()), loader.stats().cache_hits
        holder = loader._read(jobs.read, url)[1]
        downloaded = files.bytes_sent
        assert {loader._read(jobs.read, url)[1] for _ in range(6)} == {holder}
        assert files.bytes_sent - downloaded < 100
        assert loader.stats().cache_hits > hits

        busy, free = threading.Event(), threading.Event()
        with ThreadPoolExecutor(1) as pool:
            held = pool.submit(loader._read, jobs.read, url, progress=lambda *_: busy.set() or free.wait(60))
            assert busy.wait(60)
            other = loader._read(jobs.read, url)[1]
            free.set()
            assert held.result()[1] == holder != other

    def test_killing_a_node_loses_none_of_200_requests(self, loader, cluster, clip):
        def ask(number):
            # Large enough to go through the object store of the node that dies.
            return painted_numbers(loader.load_video(clip, indices=[number % 60] * 8).frames)

        restarts = loader.stats().restarts
        with ThreadPoolExecutor(8) as pool:
            answers = [pool.submit(ask, number) for number in range(200)]
            answers[60].result()
            cluster.kill(cluster.second)
            assert [answer.result() for answer in answers] == [[number % 60] * 8 for number in range(200)]
        eventually(lambda: loader.stats().workers == 1)
        assert loader.stats().restarts == restarts + 1

        cluster.add_node(num_cpus=1, resources={"framewire": 1})
        eventually(lambda: loader.stats().workers == 2, 120)

    def test_a_stream_goes_on_where_its_lost_worker_stopped(self, loader, clip):
        stream = loader.iter_video(clip, batch_size=5)
        frames = [next(stream).frames, next(stream).frames]
        (supervisor,) = (supervisor for supervisor in loader._pool._supervisors if supervisor.request)
        need_module("ray").kill(supervisor.actor, no_restart=False)
        frames += [batch.frames for batch in stream]
        assert painted_numbers(np.concatenate(frames)) == list(range(60))
        assert supervisor.losses


def test_a_batch_on_ray_data_gives_the_files_of_a_local_one(cluster, clip, tmp_path, only_here):
    (tmp_path / "in").mkdir()
    for number in range(12):
        shutil.copy(clip, tmp_path / "in" / f"{number}.mp4")
    (tmp_path / "in" / "bad.mp4").write_text("not a video")
    run_batch(tmp_path / "in", tmp_path / "local", num_frames=4)
    result = run_batch(tmp_path / "in", tmp_path / "ray", num_frames=4, ray=cluster.address)
    assert (result.written, result.failed) == (12, 1)
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")

    # The workers see neither this output folder nor the second source.
    (tmp_path / "apart").mkdir()
    descriptor = os.open(tmp_path / "apart", os.O_RDONLY)
    run_batch(
        [tmp_path / "in" / "0.mp4", only_here],
        f"/proc/self/fd/{descriptor}",
        num_frames=4,
        ray=cluster.address,
    )
    os.close(descriptor)
    assert contents(tmp_path / "apart")["0.npz"] == contents(tmp_path / "local")["0.npz"]
    assert "does not see this file" in records(tmp_path / "apart")[1]["message"]


def test_a_live_url_is_watched_on_the_cluster_and_a_pipe_is_refused(cluster, tmp_path):
    data = numbered_clip(tmp_path / "a.ts", 10).read_bytes()
    with fw.RayLoader(cluster.address, 1, access=fw.Access.trusted()) as loader:
        with StreamServer([data]) as server:
            assert joined(list(loader.watch(server.url, drop=False)))[0] == list(range(10))
        with piped(data) as pipe, pytest.raises(fw.InvalidRequest, match="pipe"):
            next(loader.watch(pipe))


def test_the_sampler_is_a_step_of_a_pipeline(cluster, clip, capsys):
    runpy.run_path(str(EXAMPLE))["main"](cluster.address, clip, __file__)
    level = fw.load_video(clip, num_frames=8, width=224).frames.mean()
    output = capsys.readouterr().out
    assert f"clip.mp4: {level:.1f} over 8 frames" in output
    assert "test_ray.py: InvalidMedia" in output


def test_the_server_decodes_on_the_cluster(cluster, clip, tmp_path):
    with Server(tmp_path, "--ray", cluster.address) as server:
        got = Client(server.url).load_video(clip, num_frames=4)
        assert np.array_equal(got.frames, fw.load_video(clip, num_frames=4).frames)
        assert not psutil.Process(server.process.pid).children()


def test_a_wrong_address_is_a_quick_and_clear_error(cluster):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        program = f"from framewire.workers.ray.cluster import join; join({address!r})"
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
        assert f"SourceUnavailable: There is no Ray cluster at {address}" in done.stderr
        need_module("ray").init(address=cluster.address, ignore_reinit_error=True)
        with pytest.raises(fw.InvalidRequest, match="cannot also join"):
            RayLoader(address).probe(b"")
    for address in ("", "local", "127.0.0.1"):
        with pytest.raises(fw.InvalidRequest, match="HOST:PORT"):
            RayLoader(address)
