"""`framewire serve` as a real process on a free loopback port."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]
PATIENCE = 90
# No other host can then be looked up or contacted, whatever URL a test sends.
NO_HOSTS = ("--allow-hosts", "")


def eventually(condition, patience=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class ServerEnded(Exception):
    """It ended before it listened."""


class Server:
    """Keeps its data and log in `folder`. `http` is a client for it, which brings `key` if there is one.

    `through` is a command that ends by running its arguments in its own place.
    """

    def __init__(self, folder, *flags, key=None, env=None, through=()):
        self.folder, self.data = Path(folder), Path(folder, "data")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._log = self.folder / f"log-{time.monotonic_ns()}.txt"
        own = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        command = [sys.executable, "-m", "framewire", "serve", "--port", "0", "--data-dir", self.data]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, [*through, *command, *NO_HOSTS, *flags])),
                stdout=log,
                stderr=log,
                cwd=ROOT,
                env=own | ({"FRAMEWIRE_API_KEY": key} if key else {}) | (env or {}),
                start_new_session=True,
            )
        try:
            self.url = eventually(self._address, 2 * PATIENCE)
        except BaseException:
            self.kill()
            raise
        self.socket_url = self.url.replace("http", "ws")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False)

    @property
    def log(self):
        return self._log.read_text()

    def stats(self):
        return self.http.get("/stats").json()

    def finished(self, job):
        """The job, once it has ended."""

        def ended():
            now = self.http.get(f"/v1/videos/{job['id']}").raise_for_status().json()
            return now["status"] in ("completed", "failed") and now

        return eventually(ended)

    def kill(self):
        """kill -9, of the server's own process group."""
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        """SIGTERM. Gives the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.kill()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.http.close()
        self.stop()

    def _address(self):
        found = re.search(r"Serving on (\S+)\n", self.log)
        if not found and self.process.poll() is not None:
            raise ServerEnded(self.log)
        return found and found[1]
