"""The files and servers that the examples name."""

import json
import shutil
import socket
import wave

import numpy as np
import pytest
from PIL import Image

from tests.support.clips import numbered_clip, paint
from tests.support.http import FileServer
from tests.support.live import StreamServer
from tests.support.subtitles import CUES, in_languages, srt
from tests.support.upstream import event_stream, upstream
from tests.understand.screens import counting, judge, write_video
from tests.understand.workbooks import workbook

STEPS = ("Click cell B2", "Type 1250", "Press Enter")


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    for name in ("clips", "recordings", "shots"):
        (folder / name).mkdir()
    numbered_clip(folder / "talk.mp4", 100, size=(160, 90))
    numbered_clip(folder / "long.mp4", 320, fps=4)
    in_languages(folder / "talk.mp4", folder / "film.mkv", ger=CUES)
    for name in ("film.srt", "talk.srt"):
        (folder / name).write_text(srt(), "utf-8")
    for name in ("clip.mp4", "clips/first.mp4"):
        numbered_clip(folder / name, 12)
    write_video(folder / "attempt.mp4", counting(2))
    for name in ("demo.mp4", "recordings/attempt.mp4"):
        shutil.copy(folder / "attempt.mp4", folder / name)
    for number, name in enumerate(("before.png", "after.png", "shots/0.png", "shots/1.png")):
        Image.fromarray(paint(number)).save(folder / name)
    np.save(folder / "frames.npy", np.stack([paint(number) for number in range(12)]))
    with wave.open(str(folder / "speech.wav"), "wb") as audio:
        audio.setparams((1, 2, 16000, 0, "NONE", ""))
        audio.writeframes(bytes(24000))
    (folder / "rubric.txt").write_text("".join(f"{number}. {step}\n" for number, step in enumerate(STEPS, 1)))
    (folder / "rubric.xlsx").write_bytes(workbook(Steps=[[cell] for cell in ["description", *STEPS]]))
    (folder / "rubric.yaml").write_text("".join(f"- {step}\n" for step in STEPS))
    return folder


@pytest.fixture
def folder(prepared, tmp_path, monkeypatch):
    """A copy of the files as the current folder, in a process that can look up no other host."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **keywords):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            pytest.fail(f"An example looks up {host}. Swap it for a server of the test's own.")
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "folder"))
    return tmp_path / "folder"


@pytest.fixture(scope="session")
def files(prepared):
    with FileServer() as server:
        for name in ("talk.mp4", "long.mp4"):
            server.serve(f"/{name}", (prepared / name).read_bytes())
        yield server


@pytest.fixture
def camera(prepared):
    """Swaps the examples' camera for one that shows ten frames a second for four seconds."""
    data = numbered_clip(prepared / "camera.ts", 40, fps=10, options={"g": "10"}).read_bytes()
    with StreamServer([data]) as server:
        yield {"http://localhost:8080/camera.ts": server.url}


@pytest.fixture(scope="session")
def model():
    """A served model in the place of a downloaded one. It counts its pictures, or sees two steps done."""
    verdicts = judge({(STEPS[0], "0:02"): "done", (STEPS[1], "0:04"): "done"})

    def reply(body):
        parts = body["messages"][0]["content"]
        prompt = "".join(part.get("text", "") for part in parts)
        count = sum(part["type"] == "image_url" for part in parts)
        text = verdicts(prompt) if STEPS[0] in prompt else f"I see {count} pictures."
        if body.get("stream"):
            return event_stream(text)
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return 200, {"Content-Type": "application/json"}, json.dumps({"choices": [choice]})

    with upstream(reply) as server:
        yield server
