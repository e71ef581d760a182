"""Live sources on this machine: pipes, an HTTP server of endless streams, and mediamtx."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import AbstractContextManager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from tests.support.clips import painted_numbers
from tests.support.needs import need_program

PATIENCE = 30
# In a script: hang up with no end to the body.
CUT = object()


def play(script, write):
    """Bytes are written, a number is slept, and an event is waited for. False if it met `CUT`."""
    for step in script:
        if step is CUT:
            return False
        if isinstance(step, bytes):
            write(step)
        elif isinstance(step, threading.Event):
            step.wait(PATIENCE)
        else:
            time.sleep(step)
    return True


@contextmanager
def piped(*script):
    """The reading end of a pipe that a thread plays the script into. Its `written` is set after that."""
    reading, writing = os.pipe()

    def feed():
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as file:
            play(script, lambda data: (file.write(data), file.flush()))
            pipe.written.set()

    with os.fdopen(reading, "rb") as pipe:
        pipe.written = threading.Event()
        threading.Thread(target=feed, daemon=True).start()
        try:
            yield pipe
        finally:
            for step in script:
                if isinstance(step, threading.Event):
                    step.set()


def joined(clips):
    """The painted numbers, the times and the indices of all of them."""
    numbers = [number for clip in clips for number in painted_numbers(clip.frames)]
    times = np.concatenate([clip.timestamps for clip in clips])
    return numbers, times, [index for clip in clips for index in clip.indices.tolist()]


def gaps_in(clips):
    return [damage for clip in clips for damage in clip.report.damage]


class StreamServer(AbstractContextManager):
    """Each request gets the next script, or a status. After the last, it gets 404."""

    def __init__(self, *scripts, chunked=True, headers=()):
        self.requests, scripts = [], list(scripts)
        requests = self.requests

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                requests.append(dict(self.headers))
                script, self.close_connection = scripts.pop(0) if scripts else 404, True
                self.send_response(script if isinstance(script, int) else 200)
                for name, value in {
                    **dict(headers),
                    **({"Transfer-Encoding": "chunked"} if chunked else {}),
                }.items():
                    self.send_header(name, value)
                self.send_header("Connection", "close")
                self.end_headers()
                with suppress(OSError):
                    if play([] if isinstance(script, int) else script, self.write):
                        self.write(b"")

            def write(self, data):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data) if chunked else data)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/live"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exc_info):
        self._server.shutdown()
        self._server.server_close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(is_so):
    gives_up_at = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < gives_up_at
        time.sleep(0.02)


class MediaServer(AbstractContextManager):
    """mediamtx, with RTSP over TCP and HLS on loopback, and nothing else. Its defaults listen everywhere."""

    PASSWORD = "hunter2-secret"

    def __init__(self, folder, hls="fmp4"):
        self._program, self._log, self._settings = (
            need_program("mediamtx"),
            folder / "mediamtx.log",
            folder / "mediamtx.yml",
        )
        self.port, hls_port, self._children = free_port(), free_port(), []
        self.rtsp = f"rtsp://127.0.0.1:{self.port}/cam"
        self.hls = f"http://127.0.0.1:{hls_port}/cam/index.m3u8"
        self.private = f"rtsp://viewer:{self.PASSWORD}@127.0.0.1:{self.port}/private"
        anyone = [{"action": "publish"}, {"action": "read", "path": "cam"}]
        settings = dict.fromkeys(("rtmp", "webrtc", "srt", "api", "metrics", "pprof", "playback"), False) | {
            "rtspTransports": ["tcp"],
            "rtspAddress": f"127.0.0.1:{self.port}",
            "hlsAddress": f"127.0.0.1:{hls_port}",
            "hlsVariant": hls,
            "hlsAlwaysRemux": True,
            "hlsSegmentDuration": "400ms",
            "authInternalUsers": [
                {"user": "any", "permissions": anyone},
                {"user": "viewer", "pass": self.PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        self._settings.write_text(json.dumps(settings))
        self.start()

    def start(self):
        with self._log.open("wb") as log:
            self._children.append(
                subprocess.Popen([self._program, self._settings], stdout=log, cwd=self._log.parent)
            )
        wait_until(lambda: "[HLS] listener opened" in self._log.read_text())

    def publish(self, path, name="cam"):
        """Play a file in real time, and give the process that does."""
        before = self.publishers()
        command = [
            need_program("ffmpeg"),
            "-v",
            "fatal",
            "-re",
            "-i",
            path,
            "-c",
            "copy",
            "-rtsp_transport",
            "tcp",
        ]
        url = f"rtsp://127.0.0.1:{self.port}/{name}"
        self._children.append(
            subprocess.Popen([*command, "-muxdelay", "0", "-f", "rtsp", url], stdin=subprocess.DEVNULL)
        )
        wait_until(lambda: self.publishers() > before)
        return self._children[-1]

    def publishers(self):
        return self._log.read_text().count("is publishing")

    def freeze(self, seconds):
        self._children[0].send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self._children[0].send_signal(signal.SIGCONT)

    def kill(self):
        while self._children:
            child = self._children.pop()
            child.kill()
            child.wait()

    def __exit__(self, *exc_info):
        self.kill()
