"""Install framewire into a new environment outside the checkout, and use it from there.

    python -m tests.check_install wheel|git [--python PROGRAM] [--av VERSION]

It needs the package index, so `make install-check` runs it and pytest does not.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np

from tests.support.needs import MEDIA

ROOT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip", "--quiet")
VERSIONS = "import av, platform; print('Python', platform.python_version(), 'with PyAV', av.__version__)"
PROBE = """
import framewire, json, sys
print(json.dumps([(info.stream, info.hdr) for info in map(framewire.probe, sys.argv[1:])]))
"""


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def install(origin, folder, pins, extra=""):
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
        *pins,
    )


def check_main_job(folder):
    run(folder / "env/bin/python", shutil.copy(ROOT / "examples/make_clip.py", folder), "clip.mp4")
    run(folder / "env/bin/framewire", "sample", "clip.mp4", "--fps", "0.5", "-o", "frames.npz")
    with np.load("frames.npz") as saved:
        assert saved["timestamps"].tolist() == [0, 2, 4, 6, 8]


def check_real_media(folder):
    """`framewire sample` agrees with what a player shows, and needs no fallback."""
    if not MEDIA.is_dir():
        print("The test media are absent, so no real file was read.")
        return
    videos = json.loads((MEDIA / "expected.json").read_text())

    def check(name):
        expected, out = videos[name], folder / f"{name}.npz"
        command = [folder / "env/bin/framewire", "sample", MEDIA / name, "--num-frames", "2", "-o", out]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert f" of {expected['frames']} frames" in done.stdout, (name, done.stdout)
        assert "decoded from" not in done.stderr, (name, done.stderr)
        with np.load(out) as saved:
            assert saved["frames"].shape == (2, expected["height"], expected["width"], 3), name
            assert saved["indices"].tolist() == [0, expected["frames"] - 1], name
            if expected["last_timestamp"] is not None:
                assert np.allclose(saved["timestamps"], [0, expected["last_timestamp"]], atol=0.001), name

    probed = subprocess.check_output(
        [folder / "env/bin/python", "-c", PROBE, *(MEDIA / name for name in videos)]
    )
    assert json.loads(probed) == [[video["stream"], video["hdr"]] for video in videos.values()]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, videos))
    print(f"All {len(videos)} videos agree with expected.json.")


def check_server_is_an_extra(folder):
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


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("origin", choices=["wheel", "git"])
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--av", help="PyAV's version, if not the newest")
    given = parser.parse_args()
    pins = [f"av=={given.av}"] if given.av else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(given.python, "-m", "venv", "--without-pip", folder / "env")
        os.chdir(folder)
        install(given.origin, folder, pins)
        run(folder / "env/bin/python", "-c", VERSIONS)
        check_main_job(folder)
        check_real_media(folder)
        check_server_is_an_extra(folder)
        install(given.origin, folder, pins, "[server]")
        check_server(folder)
        os.chdir(ROOT)
    print(f"The main job, the server and its page all run from a {given.origin} install.")


if __name__ == "__main__":
    main()
