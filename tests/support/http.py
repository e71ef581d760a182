"""A loopback file server that can be as slow, odd or broken as real ones are."""

import gzip
import hashlib
import re
import socket
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PIECE = 16 << 10
_ENCODERS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": bytes}


@dataclass
class Resource:
    """What one path answers. Tests may change it between requests.

    Each request takes the next of `faults`: None for no fault, a status, "cut" (hang up halfway),
    "drip" (a byte now and then), "drip-headers", "silent" or "garbage".
    """

    content: bytes = b""
    ranges: bool = True
    longest_range: int | None = None
    length: bool = True
    encoding: str | None = None
    etag: str | None = None
    modified: str | None = None
    redirect: str | None = None
    headers: dict = field(default_factory=dict)
    faults: list = field(default_factory=list)


@dataclass
class Seen:
    target: str
    headers: dict
    connection: int
    status: int = 0
    sent: int = 0


class FileServer:
    """`latency` delays each answer, and all connections share `bits_per_second`.

    While the event `answering` is cleared, requests are noted and wait.
    """

    def __init__(self, *, latency=0.0, bits_per_second=None, host="127.0.0.1", tls=None):
        self.latency, self.bits_per_second = latency, bits_per_second
        self.resources = {}
        self.seen = []
        self.most_at_once = 0
        self.answering = threading.Event()
        self.answering.set()
        self._active = 0
        self._line_free_at = 0.0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._connections = set()

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
            request_queue_size = 128

            def server_bind(self):
                # The base class would look the address's name up.
                self.socket.bind(self.server_address)

        self._server = Server((host, 0), _Handler)
        self._server.owner = self
        if tls is not None:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.port = self._server.socket.getsockname()[1]
        self.host = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.base = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def serve(self, path, content=b"", **behaviour):
        """Publish `content`, with an ETag unless told otherwise, and give its URL."""
        behaviour.setdefault("etag", f'"{hashlib.sha1(content).hexdigest()}"')
        self.resources[path] = Resource(content, **behaviour)
        return self.base + path

    @property
    def bytes_sent(self):
        return sum(request.sent for request in self.seen)

    def close(self):
        self._stopped.set()
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def _count(self, change):
        with self._lock:
            self._active += change
            self.most_at_once = max(self.most_at_once, self._active)

    def _pace(self, size):
        if self.bits_per_second:
            with self._lock:
                # A few milliseconds of credit make up for sleeps that end late.
                start = max(self._line_free_at, time.monotonic() - 0.005)
                self._line_free_at = free_at = start + size * 8 / self.bits_per_second
            time.sleep(max(0.0, free_at - time.monotonic()))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        self.owner = self.server.owner
        self.owner._connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.owner._connections.discard(self.connection)

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.seen = Seen(self.path, headers, self.client_address[1])
        self.owner.seen.append(self.seen)
        self.owner._count(1)
        try:
            self.owner.answering.wait()
            time.sleep(self.owner.latency)
            # A request that treats us as a proxy has the whole URL here.
            resource = self.owner.resources.get(re.sub(r"^http://[^/]*|\?.*", "", self.path))
            if resource is None:
                self._start(404, {"Content-Length": 0})
            else:
                self._answer(resource, headers)
        finally:
            self.owner._count(-1)

    def _answer(self, resource, asked):
        with self.owner._lock:
            fault = resource.faults.pop(0) if resource.faults else None
        validators = {"ETag": resource.etag, "Last-Modified": resource.modified}
        headers = {name: value for name, value in validators.items() if value} | resource.headers
        if isinstance(fault, int):
            self._start(fault, resource.headers | {"Content-Length": 0})
        elif fault in ("silent", "drip-headers", "garbage"):
            self._misbehave(fault)
        elif resource.redirect:
            self._start(302, {"Location": resource.redirect, "Content-Length": 0})
        elif asked.get("if-none-match", 0) == resource.etag or (
            asked.get("if-modified-since", 0) == resource.modified
        ):
            self._start(304, headers)
        else:
            self._send_content(resource, asked, headers, fault)

    def _misbehave(self, fault):
        self.close_connection = True
        if fault == "garbage":
            self.wfile.write(f"what is {self.path}?\r\n\r\n".encode())
        elif fault == "silent":
            self.owner._stopped.wait()
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            self._drip(b"z" * 10_000)

    def _send_content(self, resource, asked, headers, fault):
        body, status = memoryview(resource.content), 200
        if resource.encoding:
            body = memoryview(_ENCODERS[resource.encoding](resource.content))
            headers["Content-Encoding"] = resource.encoding
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", asked.get("range", "")) if resource.ranges else None
        if span:
            start, size = int(span[1]), len(body)
            if start >= size:
                self._start(416, {"Content-Range": f"bytes */{size}", "Content-Length": 0})
                return
            stop = min(size, int(span[2] or size) + 1, start + (resource.longest_range or size))
            body, status = body[start:stop], 206
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        framing = {"Content-Length": len(body)} if resource.length else {"Transfer-Encoding": "chunked"}
        self._start(status, headers | framing)
        if fault == "drip":
            self._drip(body)
            return
        if fault == "cut":
            body, self.close_connection = body[: len(body) // 2], True
        for at in range(0, len(body), _PIECE):
            piece = body[at : at + _PIECE]
            self.owner._pace(len(piece))
            self.seen.sent += len(piece)
            self.wfile.write(piece if resource.length else b"%x\r\n%b\r\n" % (len(piece), piece))
        if not resource.length and fault != "cut":
            self.wfile.write(b"0\r\n\r\n")

    def _drip(self, data):
        self.close_connection = True
        for at in range(len(data)):
            if self.owner._stopped.wait(0.02):
                return
            self.wfile.write(data[at : at + 1])

    def _start(self, status, headers):
        self.seen.status = status
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
