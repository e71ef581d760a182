"""Stand-ins for a model: a backend that follows a script, and an OpenAI-compatible server on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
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


def error_event(status, message):
    """How vLLM and SGLang refuse a stream that their engine does not take."""
    event = json.dumps({"error": {"message": message, "type": "BadRequestError", "code": status}})
    return 200, {"Content-Type": "text/event-stream"}, f"data: {event}\n\ndata: [DONE]\n\n"


def answering(message, finish="stop", **fields):
    """Gives `message` whole, or as the request asks in a delta for each of its fields. `fields` go beside."""

    def reply(body):
        if not body.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
            return 200, {"Content-Type": "application/json"}, json.dumps({"choices": [choice], **fields})
        choices = [{"delta": {name: value}} for name, value in message.items()]
        events = [{"choices": [each]} for each in (*choices, {"delta": {}, "finish_reason": finish})]
        lines = [*map(json.dumps, [*events, {"choices": [], **fields}]), "[DONE]"]
        return 200, {"Content-Type": "text/event-stream"}, "".join(f"data: {line}\n\n" for line in lines)

    return reply


_HIDDEN_THOUGHTS = {"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 9}}
# Replies with the status 200 that are no answer, and words of the error for each.
NO_ANSWERS = {
    "aborted": (answering({"content": "The man"}, "abort"), r"gave up .*\(abort\)"),
    "filtered": (answering({"content": "The man"}, "content_filter"), "content filter"),
    "refused": (answering({"content": None, "refusal": "I cannot help."}), "refused to answer: I cannot"),
    "vLLM's reasoning": (answering({"reasoning": "Hm", "content": "\n\n"}), "only reasoning.*Ask again"),
    "SGLang's reasoning": (answering({"reasoning_content": "Hm"}, "length"), "only reasoning.*Raise max_"),
    "OpenAI's reasoning": (answering({"content": ""}, usage=_HIDDEN_THOUGHTS), "only reasoning"),
    "OpenAI's reasoning with no usage": (answering({"content": ""}, "length"), "only reasoning.*Raise max_"),
    "reasoning that the template opened": (answering({"content": "Hm\n</think>\n\n"}), "only reasoning"),
    "reasoning in the text": (answering({"content": "<think>Hm"}, "length"), "only reasoning"),
}


def reasoning_model(reply):
    """Refuses the fields that OpenAI's reasoning models do, one at a time and in their words."""
    complaints = {
        "max_tokens": "Unsupported parameter: 'max_tokens' is not supported with this model. "
        "Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0.0 with this model.",
        "top_p": "Unsupported parameter: 'top_p' is not supported with this model.",
        "stop": "Unsupported parameter: 'stop' is not supported with this model.",
    }

    def check(body):
        for name, message in complaints.items():
            if name in body:
                return 400, {}, json.dumps({"error": {"message": message, "param": name}})
        return reply(body)

    return check


def _fine(body):
    return event_stream("Fine.") if body.get("stream") else answering({"content": "Fine."})(body)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.listings.append(self.path)
        self.server.awake.wait()
        self._reply(200, {}, json.dumps({"data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "headers": dict(self.headers), "body": body})
        self.server.awake.wait()
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        self._reply(*(reply(body) if callable(reply) else reply))

    def _reply(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        # The client may have stopped waiting.
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def upstream(*replies, models=("served-7B",)):
    """A server with `url` and `requests`. It gives or calls each of `replies`, repeating the last.

    `listings` has the paths of its GETs. While the event `awake` is cleared, it reads requests and is silent.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.replies, server.models, server.requests = list(replies) or [_fine], models, []
        server.listings, server.awake = [], threading.Event()
        server.awake.set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()
            thread.join()
