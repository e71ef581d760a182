"""Enough of S3, Google Cloud Storage, Azure Blobs and the Hugging Face Hub for their clients to read."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

DATE = "Mon, 05 Jan 2026 10:00:00 GMT"


class Cloud(ThreadingHTTPServer):
    """Every name leads to `content`. `listings` holds the requests that name no one file."""

    def __init__(self, content):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.content, self.ranges = content, True
        self.requests, self.listings, self.sent = [], [], []
        self.base = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):
        # The base class would look the address's name up.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        cloud, url = self.server, urlsplit(self.path)
        cloud.requests.append((url.path, self.headers.get("authorization")))
        tag, query = hashlib.sha1(cloud.content).hexdigest(), parse_qs(url.query)
        if "/resolve/" in url.path:
            self._answer(302, {"Location": f"/cdn/{tag}.mp4"})
        elif query.get("maxResults") == ["1"] and query["prefix"][0].endswith(".mp4/"):
            # gcsfs asks whether the file's name is a folder's too.
            self._answer(200, {"Content-Type": "application/json"}, b"{}")
        elif not url.path.endswith(".mp4"):
            cloud.listings.append(self.path)
            self._answer(404, {})
        elif url.path.startswith("/storage/"):
            facts = {"name": unquote(url.path.rpartition("/")[2]), "size": len(cloud.content), "etag": tag}
            self._answer(200, {"Content-Type": "application/json"}, json.dumps(facts).encode())
        else:
            self._send_content(
                cloud, {"ETag": f'"{tag}"', "Last-Modified": DATE, "x-ms-blob-type": "BlockBlob"}
            )

    do_HEAD = do_GET

    def _send_content(self, cloud, headers):
        body, asked = cloud.content, self.headers.get("range") or self.headers.get("x-ms-range") or ""
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", asked) if cloud.ranges else None
        if span:
            body = body[int(span[1]) : int(span[2]) + 1]
            headers["Content-Range"] = f"bytes {span[1]}-{int(span[1]) + len(body) - 1}/{len(cloud.content)}"
        if self.command == "GET":
            cloud.sent.append(len(body))
        self._answer(206 if span else 200, headers, body)

    def _answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
