import base64
import io
import json
import runpy
from pathlib import Path

import pytest
from PIL import Image

import framewire as fw
from framewire.integrations.huggingface import EndpointHandler
from framewire.understand.backends.base import Capacity
from tests.support.upstream import ScriptedBackend, event_stream, upstream
from tests.understand.screens import counting, judge, text_of, write_video


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("handler") / "count.mp4", counting(2))


@pytest.fixture(scope="module")
def video(path):
    return base64.b64encode(path.read_bytes()).decode()


@pytest.fixture(scope="module")
def loader():
    with fw.Loader(workers=1) as loader:
        yield loader


def picture(size=(50, 30)):
    file = io.BytesIO()
    Image.new("RGB", size, "red").save(file, "JPEG")
    return base64.b64encode(file.getvalue()).decode()


def call(loader, body, backend=None):
    backend = backend or ScriptedBackend()
    reply = EndpointHandler(backend=backend, reader=loader)(body)
    return json.loads(json.dumps(reply)), backend.calls and backend.calls[0][0][0].parts


@pytest.mark.parametrize("key", ["inputs", "video", "image"])
def test_bare_base64_video_is_told_by_its_content(loader, video, key):
    reply, (clip, prompt) = call(loader, {key: video, "parameters": {"prompt": "What?"}})
    metadata = {"duration": 6.0, "total_frames": 60, "sampled_frames": 12, "video_fps": 10.0}
    assert reply == {"generated_text": "It is a test.", "video_metadata": metadata}
    assert clip.indices.tolist() == [n * 59 // 11 for n in range(12)]
    assert prompt == "What?"


@pytest.mark.parametrize(
    ("parameters", "count"),
    [({"fps": "0.5"}, 3), ({"max_frames": 5}, 5), ({"fps": 0.01, "max_frames": 9}, 9), ({"fps": 99}, 40)],
)
def test_the_number_of_frames(loader, video, parameters, count):
    backend = ScriptedBackend(capacity=Capacity(max_frames=40))
    reply, _ = call(loader, {"inputs": video, "parameters": parameters}, backend)
    assert reply["video_metadata"]["sampled_frames"] == count


@pytest.mark.parametrize(
    "image", [picture(), f"data:image/jpeg;base64,{picture()}", Image.new("RGB", (50, 30))], ids=range(3)
)
def test_an_image(loader, image):
    reply, parts = call(loader, {"inputs": image})
    assert reply["image_size"] == {"width": 50, "height": 30}
    assert parts[0].size == (50, 30)


def test_several_images_with_the_question_in_inputs(loader):
    body = {
        "inputs": "Which is wider?",
        "images": [picture(), picture((80, 30))],
        "parameters": {"promt": "x"},
    }
    reply, parts = call(loader, body)
    assert (reply["num_images"], parts[1].size, parts[2]) == (2, (80, 30), "Which is wider?")
    assert "promt" in reply["warnings"][0]


def test_a_rubric(loader, video):
    answer = judge({("A", "0:04"): "done", ("B", "0:02"): "unclear"})
    rubric = [{"step": n, "description": text} for n, text in enumerate("ABC", 5)]
    backend = ScriptedBackend(lambda messages, schema: answer(text_of(messages)))
    reply, _ = call(loader, {"inputs": video, "parameters": {"mode": "rubric", "rubric": rubric}}, backend)
    assert [
        (it["step"], it["completed"], it["timestamp"], it["verdict"]) for it in reply["grading_results"]
    ] == [
        (5, True, "0:04.1", "completed"),
        (6, False, "0:02.1", "cannot_tell"),
        (7, False, None, "not_completed"),
    ]
    assert json.loads(reply["generated_text"]) == reply["grading_results"]
    assert reply["rubric"] == rubric


@pytest.mark.parametrize("reader", [None, fw])
def test_callers_are_untrusted(path, reader):
    handler = EndpointHandler(backend=ScriptedBackend(), reader=reader)
    with upstream() as server:
        for source in (str(path), path.as_uri(), f"{server.url}/clip.mp4"):
            for parameters in ({}, {"mode": "rubric", "rubric": ["A"]}):
                assert handler({"inputs": source, "parameters": parameters})["error_type"] == "AccessDenied"


@pytest.mark.parametrize(
    "body",
    [
        None,
        {},
        {"inputs": 5},
        {"inputs": [[picture()]]},
        {"inputs": picture(), "parameters": [1]},
        {"inputs": picture(), "parameters": {"max_new_tokens": "many"}},
        {"inputs": picture(), "parameters": {"prompt": 5}},
        {"inputs": picture(), "parameters": {"mode": "rubric"}},
    ],
    ids=range(8),
)
def test_a_bad_request_gives_an_error_and_no_traceback(loader, body):
    reply, _ = call(loader, body)
    assert (set(reply), reply["error_type"]) == ({"error", "error_type"}, "InvalidRequest")


@pytest.mark.parametrize("in_worker", [False, True])
def test_a_missing_file_is_reported_by_its_public_name(loader, tmp_path, in_worker):
    reader = loader if in_worker else fw
    handler = EndpointHandler(backend=ScriptedBackend(), reader=reader, access=fw.Access.trusted())
    assert handler({"inputs": str(tmp_path / "gone.mp4")})["error_type"] == "SourceUnavailable"


def test_an_unexpected_failure_tells_nothing_of_itself(loader, caplog):
    def fail(messages, schema):
        raise KeyError("inner detail")

    reply, _ = call(loader, {"inputs": picture()}, ScriptedBackend(fail))
    assert reply["error_type"] == "InternalError"
    assert "inner detail" not in reply["error"]
    assert "inner detail" in caplog.text


def test_the_example_folder_works_as_the_toolkit_calls_it(monkeypatch):
    folder = Path(__file__).parents[2] / "examples" / "hf_endpoint"
    with upstream(event_stream("Red.")) as server:
        monkeypatch.setenv("FRAMEWIRE_UPSTREAM", server.url)
        handler = runpy.run_path(str(folder / "handler.py"))["EndpointHandler"](str(folder))
        assert handler({"inputs": picture()})["generated_text"] == "Red."
