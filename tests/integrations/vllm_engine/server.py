"""`vllm serve` as a real process on a free loopback port."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress

import httpx

from tests.support.server import ServerEnded

TIMEOUT_SECONDS = 600
CPU_FLAGS = ("--dtype", "float32", "--enforce-eager", "--skip-mm-profiling")


class Engine:
    """Runs `vllm serve` with `arguments` in `folder`, and keeps its log there."""

    def __init__(self, folder, *arguments, env=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url, self._log = f"http://127.0.0.1:{port}", folder / f"vllm-{port}.log"
        command = ["vllm", "serve", *arguments, *CPU_FLAGS, "--host", "127.0.0.1", "--port", port]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                list(map(str, command)),
                stdout=log,
                stderr=log,
                cwd=folder,
                env=os.environ | (env or {}),
                start_new_session=True,
            )
        self.http = httpx.Client(base_url=self.url, timeout=TIMEOUT_SECONDS, trust_env=False)
        try:
            self._wait_until_up()
        except BaseException:
            self.close()
            raise

    def close(self):
        self.http.close()
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def _wait_until_up(self):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self._process.poll() is None:
            with suppress(httpx.TransportError):
                if self.http.get("/health").is_success:
                    return
            assert time.monotonic() < deadline, f"vLLM did not start:\n{self._log.read_text()}"
            time.sleep(0.5)
        raise ServerEnded(self._log.read_text())
