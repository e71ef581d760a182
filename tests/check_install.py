"""Install framewire into a new environment outside the checkout, and use it from there.

    python -m tests.check_install wheel|git

It needs the package index, so `make install-check` runs it and pytest does not.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np

ROOT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip", "--quiet")


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def install(origin, folder, extra=""):
    if origin == "git":
        location = f"git+{ROOT.as_uri()}"
    else:
        if not list(folder.glob("*.whl")):
            run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        location = next(folder.glob("*.whl")).as_uri()
    run(
        *PIP,
        "--python",
        folder / "env/bin/python",
        "install",
        "--no-compile",
        f"framewire{extra} @ {location}",
    )


def check_main_job(folder):
    run(folder / "env/bin/python", shutil.copy(ROOT / "examples/make_clip.py", folder), "clip.mp4")
    run(folder / "env/bin/framewire", "sample", "clip.mp4", "--fps", "0.5", "-o", "frames.npz")
    with np.load("frames.npz") as saved:
        assert saved["timestamps"].tolist() == [0, 2, 4, 6, 8]
    refusal = subprocess.run(
        [folder / "env/bin/framewire", "serve"], capture_output=True, text=True, timeout=60
    )
    assert ".[server]" in refusal.stderr, refusal.stderr


def check_server(folder):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [folder / "env/bin/framewire", "serve", "--port", str(port), "--data-dir", "data"]
    with (
        subprocess.Popen(command) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as web,
    ):
        try:
            for _ in range(240):
                with suppress(httpx.TransportError):
                    web.get("/health").raise_for_status()
                    break
                time.sleep(0.25)
            assets = re.findall(r'(?:src|href)="(page/[^"]+)"', web.get("/").raise_for_status().text)
            assert assets
            for asset in assets:
                web.get(asset).raise_for_status()
            reply = web.post("/v1/media/probe", files={"file": Path("clip.mp4").read_bytes()})
            assert reply.raise_for_status().json()["num_frames"] == 250
        finally:
            server.terminate()


def main(origin):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.chdir(folder)
        run(sys.executable, "-m", "venv", "--without-pip", "env")
        install(origin, folder)
        check_main_job(folder)
        install(origin, folder, "[server]")
        check_server(folder)
        os.chdir(ROOT)
    print(f"The main job, the server and its page all run from a {origin} install.")


if __name__ == "__main__":
    main(sys.argv[1])
