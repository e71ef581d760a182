"""A server that has run out of disk or descriptors says that the fault is its own, and recovers."""

import resource
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from tests.server.helpers import PuppetServer, Server, refused
from tests.server.jobs.records import FILE, JOB
from tests.support.needs import need_module, need_program
from tests.support.server import ROOT, eventually

# isort: split
from framewire.server.http.errors import ApiError
from framewire.server.jobs.store import Store

psutil = need_module("psutil")
MiB = 1 << 20
PROBE, FRAMES = "/v1/media/probe", "/v1/media/frames"


def on_small_disks(folder):
    """A command that runs its arguments where data and tmp in `folder` are private disks of 4 MiB."""
    for name in ("data", "tmp"):
        (folder / name).mkdir()
    mounts = 'for d in data tmp; do mount -t tmpfs -o size=4m tmpfs "$0/$d" || exit; done; exec "$@"'
    command = [need_program("unshare"), "--map-root-user", "--mount", "sh", "-c", mounts, folder]
    if subprocess.run([*command, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this machine does not allow private mounts")
    return command


@pytest.fixture(scope="module")
def small(tmp_path_factory, web):
    through = on_small_disks(folder := tmp_path_factory.mktemp("small"))
    flags = "--workers", 1, "--allow-hosts", web.host
    with PuppetServer(folder, *flags, through=through, env={"TMPDIR": str(folder / "tmp")}) as server:
        server.disk = Path(f"/proc/{server.process.pid}/root{server.data}")
        yield server
        assert "Unexpected failure" not in server.log, server.log[-5000:]


@contextmanager
def full(disk):
    filler = disk / "filler"
    try:
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            file.write(bytes(4 * MiB))
        assert psutil.disk_usage(str(disk)).free == 0
        yield
    finally:
        filler.unlink()


@contextmanager
def no_descriptors(process):
    """It keeps those that it has, and can open no more."""
    before = process.rlimit(resource.RLIMIT_NOFILE)
    process.rlimit(resource.RLIMIT_NOFILE, (3, before[1]))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_NOFILE, before)


def upload(server, size, **fields):
    return server.http.post("/v1/files", files={"file": bytes(size)}, data=fields)


def test_a_full_temporary_folder_is_507_for_uploads_and_downloads(small, web, clip):
    large = clip.read_bytes() + bytes(9 * MiB)
    for request in (
        {"content": large},
        {"files": {"file": large}},
        {"json": {"source": web.serve("/large.mp4", large, ranges=False)}},
    ):
        assert refused(small.http.post(PROBE, **request), 507)["code"] == "disk_full"
    assert small.http.post(PROBE, content=clip.read_bytes()).status_code == 200


def test_a_shortage_of_descriptors_is_503_in_the_server_and_in_a_worker(tmp_path, web, clip):
    def is_overloaded(path, **request):
        reply = server.http.post(path, **request)
        code = refused(reply, 503, "descriptors")["code"]
        return (code, reply.headers["Retry-After"]) == ("overloaded", "1")

    flags = "--workers", 1, "--allow-hosts", web.host, "--allow-folders", clip.parent, "--cache-bytes", 0
    with Server(tmp_path, *flags) as server:
        process, file = psutil.Process(server.process.pid), {"file": clip.read_bytes()}
        stored = {"file_id": server.http.post("/v1/files", files=file).json()["id"]}
        frames = {"source": str(clip), "width": 640, "num_frames": 2, "format": "safetensors"}
        server.http.post(FRAMES, json=frames).raise_for_status()
        (worker,) = process.children()
        with no_descriptors(worker):
            for body in (stored, {"source": str(clip)}, {"source": web.serve("/a.mp4", file["file"])}):
                assert is_overloaded(PROBE, json=body)
        with no_descriptors(process):
            assert is_overloaded(PROBE, json=stored)
            assert is_overloaded(PROBE, files=file)
            assert is_overloaded(FRAMES, json=frames)
        eventually(lambda: server.http.post(PROBE, json=stored).status_code == 200)


def test_a_damaged_file_that_ffmpeg_finds_no_memory_for_is_still_the_clients_fault(server, clip):
    data = bytearray(clip.read_bytes())
    count_at = data.rindex(b"stts") + 8
    data[count_at : count_at + 4] = b"\x3f\xff\xff\xff"
    assert refused(server.http.post(PROBE, content=bytes(data)), 422)["code"] == "invalid_media"


def test_on_a_full_disk_delete_frees_the_room_and_the_record_goes(small, tmp_path):
    large, empty = (upload(small, size).json()["id"] for size in (MiB, 0))
    done, running = small.finished(small.create("done"))["id"], small.hold(tmp_path / "latch")["id"]
    paths = [f"/v1/files/{empty}", f"/v1/videos/{running}", f"/v1/videos/{done}", f"/v1/files/{large}"]
    with full(small.disk):
        refused(upload(small, 0), 507)
        for path in paths:
            assert small.http.delete(path).json()["deleted"]
            refused(small.http.get(path), 404)
        eventually(lambda: not any((small.disk / "items" / id).exists() for id in (large, done, running)))
        assert upload(small, MiB // 2).status_code == 200


def test_on_a_full_disk_expiry_frees_the_room(tmp_path):
    program = """if True:
        import shutil, sys, time
        from pathlib import Path
        from tests.server.jobs.test_shortages import FILE, full, open_store
        with open_store(disk := Path(sys.argv[1], "data")) as store:
            store.add_file(lambda folder: (folder / "content").write_bytes(bytes(1 << 20)), FILE, 3600)
            with full(disk):
                time.time = lambda now=time.time(): now + 4000
                store.expire()
                print(shutil.disk_usage(disk).free > 900_000, store.counts()["store"]["files"])
    """
    command = [*on_small_disks(tmp_path), sys.executable, "-c", program, tmp_path]
    assert subprocess.check_output(command, cwd=ROOT, text=True).split() == ["True", "0"]


def open_store(folder):
    return closing(Store(folder, keep_seconds=3600, max_bytes=1 << 30, max_jobs=10))


def test_delete_frees_the_room_where_a_limit_and_not_the_disk_stops_writing(tmp_path):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with open_store(tmp_path) as store:
        file = store.add_file(lambda folder: (folder / "content").touch(), FILE, None)
        resource.setrlimit(
            resource.RLIMIT_FSIZE, ((tmp_path / "framewire.sqlite-wal").stat().st_size, before[1])
        )
        try:
            store.delete(file.id)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert (store.get(file.id, "file"), file.folder.exists()) == (None, False)


def test_a_record_whose_removal_could_not_be_written_stays_gone_after_a_restart(tmp_path):
    with open_store(tmp_path) as store:
        file = store.add_file(lambda folder: (folder / "content").touch(), FILE, None)
        (file.outputs / "content").unlink()
        file.outputs.rmdir()
        file.folder.rmdir()
    with open_store(tmp_path) as store:
        assert store.get(file.id, "file") is None


def test_a_jobs_error_does_not_show_where_the_data_is(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    with open_store(tmp_path / "link") as store:
        job = store.add_job("video", lambda folder: None, JOB)
        path = job.outputs / "video.mp4"
        store.finish(job, ApiError(500, "write_failed", f"Could not write {path} or {path.resolve()}."))
        shown = f"{job.id}/outputs/video.mp4"
        assert store.get(job.id, "video").outcome.message == f"Could not write {shown} or {shown}."
