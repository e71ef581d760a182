"""Stand-ins for a model: a backend that follows a script, and an OpenAI-compatible server on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from framewire.understand.backends.base import Capacity, Finish, Reply


class ScriptedBackend:
    """Answers `answer(messages, schema)`, or a fixed text, word by word, and keeps what it was asked."""

    name = "scripted"

    def __init__(self, answer="It is a test.", capacity=None):
        self.answer, self.capacity, self.calls = answer, capacity or Capacity(), []

    def chat(self, messages, options=None, *, schema=None):
        def pieces():
            self.calls.append((messages, options, schema))
            first, *rest = (self.answer(messages, schema) if callable(self.answer) else self.answer).split(
                " "
            )
            yield from [first, *(f" {word}" for word in rest)]
            return Finish(prompt_tokens=1, completion_tokens=1 + len(rest))

        return Reply(pieces())


def event_stream(*texts, finish="stop"):
    """A (status, headers, body) reply that streams `texts`. With `finish=None` it breaks off."""
    events = [{"choices": [{"delta": {"content": text}}]} for text in texts]
    if finish:
        usage = {"prompt_tokens": 7, "completion_tokens": len(texts)}
        events += [{"choices": [{"delta": {}, "finish_reason": finish}]}, {"choices": [], "usage": usage}]
    lines = [json.dumps(event, ensure_ascii=False) for event in events] + ["[DONE]"] * bool(finish)
    return 200, {"Content-Type": "text/event-stream"}, "".join(f"data: {line}\n\n" for line in lines)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply(200, {}, json.dumps({"data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "headers": dict(self.headers), "body": body})
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        self._reply(*(reply(body) if callable(reply) else reply))

    def _reply(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def upstream(*replies, models=("served-7B",)):
    """A server with `url` and `requests`. It gives or calls each of `replies`, repeating the last."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.replies, server.models, server.requests = list(replies) or [event_stream("Fine.")], models, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
