"""The Python client, against a real server."""

import base64
import io
import subprocess
import sys

import httpx
import numpy as np
import pytest

import framewire as fw
from framewire.client.client import Client
from tests.server.helpers import KEY, data_url
from tests.support.clips import numbered_clip
from tests.support.http import FileServer
from tests.support.server import Server
from tests.support.talks import heard_between, talk


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("clip") / "clip.mp4")


@pytest.fixture(scope="module")
def web():
    with FileServer() as files:
        yield files


@pytest.fixture(scope="module")
def server(tmp_path_factory, web):
    with Server(
        tmp_path_factory.mktemp("server"), "--allow-hosts", web.host, "--workers", 1, key=KEY
    ) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.url, api_key=KEY) as made:
        yield made


def test_the_client_gives_what_the_library_gives(client, clip, web):
    options = {
        "timestamps": np.array([0.5, 1.5]),
        "width": 64,
        "height": 32,
        "fit": "pad",
        "preset": "qwen3-vl",
    }
    here, data = fw.load_video(clip, **options), clip.read_bytes()
    remote = web.serve("/c.mp4", data), data_url(data), base64.b64encode(data).decode(), client.upload(clip)
    for source in (clip, str(clip), data, io.BytesIO(data), *remote):
        there = client.load_video(source, **options)
        assert np.array_equal(there.frames, here.frames)
        assert (there.indices.tolist(), there.timestamps.tolist()) == ([15, 45], [0.5, 1.5])
        assert (there.info, there.visual_tokens) == (here.info, here.visual_tokens)
    assert there.frames.flags.writeable
    assert client.probe(clip, exact=True) == fw.probe(clip)


def test_the_client_raises_the_errors_of_the_library(server, client, clip, web, tmp_path):
    with pytest.raises(fw.InvalidMedia):
        client.probe(b"not a video")
    with pytest.raises(fw.InvalidRequest, match="num_frames"):
        client.load_video(clip, num_frame=3)
    with pytest.raises(fw.InvalidRequest, match="limits"):
        client.load_video(clip, limits=fw.Limits())
    with pytest.raises(fw.SourceUnavailable, match="404"):
        client.probe(f"{web.base}/missing.mp4")
    with pytest.raises(fw.SourceUnavailable, match="could not be read"):
        client.probe(tmp_path / "missing.mp4")
    with Client(server.url) as keyless, pytest.raises(fw.AccessDenied, match="API key"):
        keyless.probe(clip)


def test_the_client_and_the_command_load_nothing_of_the_extra():
    script = (
        "import sys, framewire.client.client, framewire.server.media.tasks, framewire.cli.commands.serve;"
        "print({'fastapi', 'starlette', 'pydantic', 'msgpack', 'opentelemetry'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_keywords_for_training_give_what_the_library_gives(client, clip):
    options = {"crop": np.array([8, 0, 64, 48]), "short_side": 24, "color_matrix": "bt709", "dtype": "uint16"}
    for choice in (
        {"stride": 25, "first": 4, "pad": True},
        {"timestamps": [0.03], "match": "nearest"},
        {"indices": np.array([9.0, 2.0])},
    ):
        there = client.load_video(np.fromfile(clip, np.uint8), **options, **choice)
        assert there.frames.dtype == np.uint16
        assert np.array_equal(there.frames, fw.load_video(clip, **options, **choice).frames)


def test_a_value_that_cannot_be_sent_gets_the_librarys_refusal(client):
    with pytest.raises(fw.InvalidRequest, match="dtype must be one of 'uint8', 'uint16'"):
        client.load_video(b"unread", dtype=np.uint16)


def test_audio_comes_with_the_frames(client, server, clip, tmp_path):
    source = talk(tmp_path / "talk.mov", 2)
    audio = client.load_video(source, num_frames=3, start=1, audio=True).audio
    assert (audio.start, audio.sample_rate) == (1, 48_000)
    assert np.array_equal(audio.samples, heard_between(source, 1, 2))
    assert client.load_video(clip, first=1, audio=True).audio is None

    def reply_for(path):
        url, headers = f"{server.url}/v1/media/frames", {"Authorization": f"Bearer {KEY}"}
        options = {"audio": "true", "start": 1, "num_frames": 1, "channels": 1}
        return httpx.post(url, data=options, files={"file": path.read_bytes()}, headers=headers).json()

    sent = reply_for(source)["audio"]
    assert (sent["start"], sent["duration"], sent["channels"]) == (1, 1, 1)
    assert np.abs(fw.load_audio(sent["url"]).samples - audio.samples.mean(axis=0)).max() < 1e-4
    assert reply_for(clip)["audio"] is None
