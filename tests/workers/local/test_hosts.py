"""The programs that a Loader lives in: scripts, forks, DataLoaders, notebooks and small containers."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.needs import need_module, need_program
from tests.workers.watching import eventually, is_gone

ROOT = Path(__file__).parents[3]
PRELUDE = f"""
import os, sys
sys.path.insert(0, {str(ROOT)!r})
from tests.workers import jobs
from tests.workers.loaders import Loader
"""


def script(tmp_path, body):
    path = tmp_path / "script.py"
    path.write_text(PRELUDE + textwrap.dedent(body))
    return [sys.executable, "-W", "error::ResourceWarning", str(path)]


def run(command, quiet=True):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    assert not (quiet and done.stderr)
    return done.stdout.split()


def test_a_script_needs_no_main_guard_and_no_close(tmp_path):
    body = """
        print("once")
        loader = Loader(1)
        kept = loader._run(jobs.numbered, (3, 1 << 20))
        print(loader._run(os.getpid))
    """
    once, pid = run(script(tmp_path, body))
    assert once == "once"
    assert is_gone(int(pid))


def test_a_forked_child_has_its_own_workers_and_its_own_copy_of_frames(tmp_path):
    body = """
        with Loader(1) as loader:
            worker, frames = loader._run(os.getpid), loader._run(jobs.numbered, (3, 1 << 20))
            if os.fork() == 0:
                frames[:] = 7
                assert loader._run(os.getppid) == os.getpid()
                sys.exit(0)
            print(os.wait()[1], frames[2, 0], loader._run(os.getpid) == worker)
    """
    assert run(script(tmp_path, body), quiet=sys.version_info < (3, 12)) == ["0", "2", "True"]


@pytest.mark.extras
def test_inside_a_dataloader_under_fork_and_spawn(tmp_path):
    need_module("torch")
    body = """
        from torch.utils.data import DataLoader, Dataset

        class Clips(Dataset):
            def __init__(self):
                self.loader = Loader(1)

            def __len__(self):
                return 3

            def __getitem__(self, index):
                return self.loader._run(jobs.numbered, (3, 1 << 20))[index], self.loader._run(os.getpid)

        if __name__ == "__main__":
            clips = Clips()
            clips[0]
            for method in ("fork", "spawn"):
                batches = list(DataLoader(clips, num_workers=1, multiprocessing_context=method))
                assert [int(frames[0, -1]) for frames, _ in batches] == [0, 1, 2]
                print(int(batches[0][1]))
    """
    pids = set(map(int, run(script(tmp_path, body), quiet=False)))
    assert len(pids) == 2
    eventually(lambda: all(map(is_gone, pids)))


@pytest.mark.extras
def test_in_a_notebook(tmp_path, monkeypatch):
    need_module("ipykernel")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    kernel, client = need_module("jupyter_client.manager").start_new_kernel(kernel_name="python3")
    cells = [
        PRELUDE + "loader = Loader(1)",
        "assert loader._run(jobs.numbered, (3, 1 << 20))[2, 0] == 2",
        "assert await loader._arun(os.getppid) == os.getpid()",
    ]
    try:
        for cell in cells:
            reply = client.execute_interactive(cell, timeout=60)["content"]
            assert reply["status"] == "ok", reply
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_frames_larger_than_dev_shm(tmp_path):
    # The mount is private to the namespace that is made here.
    small_shm = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    container = [need_program("unshare"), "--map-root-user", "--mount", "sh", "-c", small_shm, "sh"]
    if subprocess.run([*container, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this machine does not allow private mounts")
    body = """
        import shutil
        with Loader(1) as loader:
            frames = loader._run(jobs.numbered, (100, 2 << 20))
            print(shutil.disk_usage("/dev/shm").total >> 20, frames[99, -1], len(os.listdir("/dev/shm")))
    """
    assert run([*container, *script(tmp_path, body)]) == ["64", "99", "0"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a hung worker with its parent")
def test_a_parent_that_is_killed_leaves_nothing(tmp_path):
    body = f"""
        import io, threading, time
        loader = Loader(2)
        kept = loader._run(jobs.numbered, (3, 1 << 20)), loader._read(jobs.read, io.BytesIO(bytes(9 << 20)))
        threading.Thread(target=loader._run, args=(jobs.hang, {str(tmp_path / "hung")!r})).start()
        print(*loader._pool.pids(), flush=True)
        time.sleep(120)
    """
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(script(tmp_path, body), stdout=subprocess.PIPE, env=environment) as parent:
        try:
            pids = list(map(int, parent.stdout.readline().split()))
            eventually((tmp_path / "hung").exists)
        finally:
            parent.send_signal(signal.SIGKILL)
    assert len(pids) == 2
    eventually(lambda: all(map(is_gone, pids)))
    assert not list(scratch.iterdir())
