"""A large model's stored replies, as a backend.

A request is known by its text, which holds the time of every picture. One that has no stored reply is written
out, as `prompt.txt` and its pictures. The next run stores the `reply.txt` that it finds beside them.
"""

import hashlib
import json

from benchmarks.grading.sets import HERE
from framewire.understand.backends.base import Finish, Reply

PENDING = HERE.parents[1] / "build" / "requests"


class Unanswered(Exception):
    pass


class StoredReplies:
    name = "stored replies"

    def __init__(self, take):
        self._path = HERE / "replies" / f"{take.name}.json"
        self._replies = json.loads(self._path.read_text("utf-8")) if self._path.exists() else {}

    def chat(self, messages, options=None, *, schema=None):
        [message] = messages
        pictures = [part for part in message.parts if not isinstance(part, str)]
        numbers = iter(range(1, len(pictures) + 1))
        prompt = "".join(it if isinstance(it, str) else f" <{next(numbers):02}.png>" for it in message.parts)
        key = hashlib.sha256(f"{prompt}{[it.size for it in pictures]}".encode()).hexdigest()[:16]
        if key not in self._replies:
            self._replies[key] = _reply_in(PENDING / key, prompt, pictures)
            self._path.parent.mkdir(exist_ok=True)
            self._path.write_text(json.dumps(self._replies, indent=1, ensure_ascii=False) + "\n", "utf-8")

        def pieces():
            yield self._replies[key]
            return Finish()

        return Reply(pieces())


def _reply_in(folder, prompt, pictures):
    if (folder / "reply.txt").exists():
        return (folder / "reply.txt").read_text("utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "prompt.txt").write_text(prompt, "utf-8")
    for number, picture in enumerate(pictures, 1):
        picture.save(folder / f"{number:02}.png", compress_level=1)
    raise Unanswered(folder)
