"""Chat as a gateway, grading, and the Hugging Face handler's route, in front of a scripted upstream."""

import base64
import io
import json

import pytest
from PIL import Image

import framewire as fw
from tests.server.helpers import completion, data_url, number_on, passing_first_step, picture, refused
from tests.support.needs import need_module
from tests.support.upstream import event_stream

openai = need_module("openai")


def asking(*parts):
    return [{"role": "user", "content": [*parts, {"type": "text", "text": "Which numbers?"}]}]


def video(url=None, **options):
    return {"type": "video_url", "video_url": {"url": url, **options}}


def answer(sdk, *parts, **extra):
    reply = sdk.chat.completions.create(model="served-7B", messages=asking(*parts), extra_body=extra)
    return reply.choices[0].message.content


def test_the_upstream_gets_frames_with_their_times_and_the_rest_of_the_body_whole(sdk, upstream, web, clip):
    tools = [{"type": "function", "function": {"name": "f"}}]
    url = web.serve("/chat.mp4", clip.read_bytes())
    assert answer(sdk, video(url, num_frames=3), tools=tools, top_k=5) == "I see [0, 29, 59]"
    (request,) = upstream.requests
    assert (request["body"]["tools"], request["body"]["top_k"]) == (tools, 5)
    assert "Frame at 0.966667 s" in json.dumps(request["body"])
    assert url not in json.dumps(request["body"])
    assert request["headers"]["Authorization"] == "Bearer upstream-secret"


def test_a_streamed_answer_is_relayed(sdk, upstream, clip):
    messages = asking(video(data_url(clip.read_bytes()), last=2))
    chunks = list(sdk.chat.completions.create(model="served-7B", messages=messages, stream=True))
    assert [chunk.choices[0].delta.content for chunk in chunks if chunk.choices] == [
        "I se",
        "e [58, 59]",
        None,
    ]


def test_each_kind_of_part_and_each_way_to_steer_sampling(sdk, upstream, clip):
    url, id = data_url(clip.read_bytes()), sdk.files.create(file=clip, purpose="vision").id
    image = {"type": "image_url", "image_url": {"url": data_url(picture(77), "image/png"), "detail": "auto"}}
    vllm = {"video": {"fps": 2, "num_frames": 2, "video_backend": "opencv"}}
    assert answer(sdk, image, video(url), media_io_kwargs=vllm) == "I see [77, 0, 45]"
    assert "media_io_kwargs" not in upstream.requests[0]["body"]
    assert answer(sdk, video(url), video(url, first=1), video_config={"fps": 1}) == "I see [0, 30, 0]"
    parts = (
        video(file_id=id, indices=[5]),
        video(id, indices=[6]),
        {"type": "file", "file": {"file_id": id, "last": 1}},
    )
    assert answer(sdk, *parts) == "I see [5, 6, 59]"


def test_a_videos_own_keywords_replace_the_shared_ones_that_they_clash_with(sdk, clip):
    url, shared = data_url(clip.read_bytes()), {"timestamps": [0.03], "match": "nearest", "width": 192}
    own = video(url, stride=40, first=3, pad=True, short_side=128)
    assert answer(sdk, video(url), own, video_config=shared) == "I see [1, 0, 40, 40]"


def test_a_frame_list_is_cropped(sdk):
    pair = Image.new("RGB", (192, 64))
    for x, number in ((0, 4), (96, 9)):
        pair.paste(Image.open(io.BytesIO(picture(number))).resize((96, 64)), (x, 0))
    url = data_url(fw.encode_image(pair, format="jpeg"), "video/jpeg")
    parts = video(url), video(url, crop=[0, 0, 96, 64])
    assert answer(sdk, *parts, video_config={"crop": [96, 0, 96, 64]}) == "I see [9, 4]"


def test_a_frame_list_keeps_its_times(sdk, upstream):
    frames = ",".join(base64.b64encode(picture(number, "jpeg")).decode() for number in (4, 9))
    timing = {"video": {"fps": 10, "frames_indices": [0, 125], "total_num_frames": 200, "num_frames": 2}}
    assert answer(sdk, video(f"data:video/jpeg;base64,{frames}"), media_io_kwargs=timing) == "I see [4, 9]"
    assert "Frame at 12.50 s" in json.dumps(upstream.requests[0]["body"])


def test_no_url_is_passed_on_for_the_upstream_to_fetch(server, sdk, upstream, web, clip):
    for part, status in [
        (video(clip.as_uri()), 403),
        ({"type": "audio_url", "audio_url": {"url": f"{web.base}/a.wav"}}, 400),
        ({"type": "input_audio", "input_audio": {"data": f"{web.base}/a.wav"}}, 400),
        ({"type": "input_audio", "input_audio": {"data": "A" * 64, "url": f"{web.base}/a.wav"}}, 400),
        (video("data:video/jpeg;base64," + "," * 30_000), 413),
        ({"type": "video_url"}, 400),
        (video(data_url(clip.read_bytes()), access={}), 400),
    ]:
        refused(server.http.post("/v1/chat/completions", json={"messages": asking(part)}), status)
    assert not upstream.requests
    answer(sdk, {"type": "text", "text": "hi", "uuid": "u", "video_url": {"url": web.base}})
    assert web.base not in json.dumps(upstream.requests[0]["body"])
    answer(sdk, sound := {"type": "input_audio", "input_audio": {"data": "A" * 64, "format": "wav"}})
    assert upstream.requests[1]["body"]["messages"][0]["content"][0] == sound


def test_the_failures_of_the_upstream_have_fitting_statuses(server, sdk, upstream):
    for status, passed_on, words in [
        (400, 400, "too long"),
        (429, 429, ""),
        (500, 502, ""),
        (401, 502, "key"),
    ]:
        upstream.replies = [(status, {}, json.dumps({"error": {"message": "too long"}}))]
        body = {"messages": asking(), "stream": True}
        refused(server.http.post("/v1/chat/completions", json=body), passed_on, words)
    upstream.replies = [event_stream("Half", finish=None)]
    with pytest.raises(openai.APIError, match="broke off"):
        list(sdk.chat.completions.create(model="m", messages=asking(), stream=True))


def test_the_handler_takes_json_a_file_id_and_a_bare_file(server, sdk, upstream, clip):
    data, parameters = clip.read_bytes(), {"prompt": "Which?", "max_frames": 2}
    id = sdk.files.create(file=clip, purpose="vision").id
    for path, request in [
        ("/", {"json": {"inputs": base64.b64encode(data).decode(), "parameters": parameters}}),
        ("/predict", {"json": {"inputs": id}, "params": parameters}),
        ("/", {"content": data, "params": parameters, "headers": {"Content-Type": "video/mp4"}}),
    ]:
        assert server.http.post(path, **request).json() == {
            "generated_text": "I see [0, 59]",
            "video_metadata": {"duration": 2.0, "total_frames": 60, "sampled_frames": 2, "video_fps": 30.0},
        }
    images = [data_url(picture(number), "image/png") for number in (1, 2)]
    assert server.http.post("/", json={"inputs": images}).json() == {
        "generated_text": "I see [1, 2]",
        "num_images": 2,
    }
    refused(server.http.post("/", json={"inputs": str(clip)}), 403)
    refused(server.http.post("/", json={}), 400, "no media")


def test_grading_gives_each_step_a_result_with_its_evidence(server, upstream, slides):
    upstream.replies = [completion(passing_first_step)]
    files = {
        "file": slides.read_bytes(),
        "rubric": ("r.csv", "step,description\n1,Show two\n2,Sing".encode("utf-16")),
    }
    first, second = server.http.post("/v1/grade", files=files, data={"evidence": "true"}).json()["steps"]
    assert (first["completed"], second["completed"], second["description"]) == (True, False, "Sing")
    assert 1 <= first["timestamp"] < 2
    assert number_on(first["evidence"]["frame"]) == 682
    body = {"source": data_url(slides.read_bytes()), "rubric": ["Show <b>two</b>"]}
    page = server.http.post("/v1/grade", json=body | {"format": "html"}).text
    assert "&lt;b&gt;two" in page
    lines = server.http.post("/v1/grade", json=body | {"stream": True}).text.split("\n\n")
    assert (json.loads(lines[0][5:])["object"], lines[-2]) == ("grades.progress", "data: [DONE]")
    assert json.loads(lines[-3][5:])["steps"][0]["completed"]


def test_a_rubric_is_never_taken_for_a_path(server, upstream, slides, tmp_path):
    upstream.replies = [completion(passing_first_step)]
    (path := tmp_path / "rubric.txt").write_text("1. A secret")
    reply = server.http.post("/v1/grade", files={"file": slides.read_bytes()}, data={"rubric": str(path)})
    assert [step["description"] for step in reply.json()["steps"]] == [str(path)]
