"""The steps that both write a release's stored data and read it again."""

import hashlib
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.support.http import FileServer
from tests.support.upstream import event_stream, upstream
from tests.understand.screens import judge

# A cache's keys hold the URL, so it cannot have a port that changes. A loopback proxy answers for this one.
URL = "http://media.example/clip.mkv"
# A manifest holds absolute paths. This one is the current folder, and tells nothing of the machine.
BATCH_ROOT = Path("/proc/self/cwd")
BATCH_OPTIONS = {"num_frames": 2, "width": 12}
VERDICTS = {("Café, then save", "0:02"): "done", ("=Undo", "0:04"): "wrong"}


@contextmanager
def origin(clip):
    with FileServer() as server:
        server.serve("/clip.mkv", clip.read_bytes())
        own = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        with mock.patch.dict(os.environ, own | {"http_proxy": server.base}, clear=True):
            yield server


def digest(content):
    return hashlib.sha256(content).hexdigest()


def set_times(folder):
    """A batch knows a source by its size and time of change, and git does not keep the time."""
    for path in folder.iterdir():
        os.utime(path, (1_700_000_000, 1_700_000_000))


def grade(folder, video, output):
    """Run `framewire grade` in `folder` with a scripted model, and give its exit status."""

    def reply(body):
        prompt = "".join(part.get("text", "") for part in body["messages"][0]["content"])
        return event_stream(judge(VERDICTS)(prompt))

    with upstream(reply) as model:
        command = ["grade", video, "rubric.txt", "--upstream", model.url, "-o", output]
        return subprocess.run([sys.executable, "-m", "framewire", *map(str, command)], cwd=folder).returncode
