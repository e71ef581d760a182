"""The media routes and /v1/files."""

import base64
import io
import json
import time

import av
import numpy as np
import pytest

import framewire as fw
from tests.server.helpers import data_url, number_on, refused
from tests.support.clips import painted_numbers, plain_decode
from tests.support.http import FileServer
from tests.support.needs import need_module
from tests.support.playlists import listing, package, publish
from tests.support.server import eventually


def numbers(reply):
    return [number_on(frame["url"]) for frame in reply.raise_for_status().json()["frames"]]


def test_a_playlist_is_read_under_the_servers_policy(server, web, clip, tmp_path):
    url = publish(web, package(clip, tmp_path, seconds=1), "/hls")
    assert numbers(server.http.post("/v1/media/frames", json={"source": url, "indices": [59, 3]})) == [59, 3]
    with FileServer() as forbidden:
        for entry in (forbidden.serve("/a.ts"), "content", str(tmp_path / "a0.ts")):
            reply = server.http.post("/v1/media/frames", files={"file": ("a.m3u8", listing(entry))})
            assert reply.is_client_error and "Give its URL" in reply.text
        reply = server.http.post(
            "/v1/media/frames", json={"source": web.serve("/b.m3u8", listing(forbidden.serve("/a.ts")))}
        )
        assert reply.status_code == 403
        assert forbidden.seen == []


def test_every_way_of_sending_a_video_gives_the_same_frames(server, web, clip, sdk):
    data, options = clip.read_bytes(), {"indices": [59, 3, 3]}
    id = sdk.files.create(file=clip, purpose="vision").id
    sources = [
        web.serve("/clip.mp4", data),
        data_url(data),
        base64.b64encode(data).decode(),
        id,
        {"file_id": id},
    ]
    requests = [
        *({"json": {"source": source, **options}} for source in sources),
        {"json": {"file_id": id, **options}},
        {"files": {"file": data}, "data": {"indices": "59,3,3"}},
        {"files": {"source": data}, "data": {"indices": "[59, 3, 3]", "width": ""}},
        {"files": {"file": data}, "data": {"indices[]": [59, 3, 3]}},
        {"data": {"file_id": id, "indices": [59, 3, 3]}},
        {"content": data, "params": {"indices": "59,3,3"}, "headers": {"Content-Type": "video/mp4"}},
        {
            "content": b"\xef\xbb\xbf" + json.dumps({"file_id": id, **options}).encode(),
            "headers": {"Content-Type": "application/json; charset=UTF-8"},
        },
        {
            "content": json.dumps({"file_id": id, **options}),
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
        },
    ]
    for request in requests:
        assert numbers(server.http.post("/v1/media/frames", **request)) == [59, 3, 3]


def test_frames_come_with_their_times_size_and_token_cost(bare, clip):
    fields = {"num_frames": 4, "preset": "qwen3-vl", "width": 128, "height": 64, "format": "png"}
    reply = bare.http.post("/v1/media/frames", files={"file": clip.read_bytes()}, data=fields).json()
    assert [frame["index"] for frame in reply["frames"]] == [
        number_on(frame["url"]) for frame in reply["frames"]
    ]
    assert [frame["timestamp"] * 30 for frame in reply["frames"]] == pytest.approx([0, 20, 39, 59])
    assert reply["frames"][0]["url"].startswith("data:image/png")
    assert (reply["width"], reply["height"], reply["visual_tokens"]) == (128, 64, 2 * 4 * 2)
    assert reply["info"]["num_frames"] == 60


def test_the_binary_reply_is_a_safetensors_file(bare, clip):
    fields = {"format": "safetensors", "last": 3}
    reply = bare.http.post("/v1/media/frames", files={"file": clip.read_bytes()}, data=fields)
    arrays = need_module("safetensors.numpy").load(reply.content)
    frames, seconds = plain_decode(clip)
    assert np.abs(arrays["frames"].astype(int) - frames[-3:]).mean() < 3
    assert painted_numbers(arrays["frames"]) == arrays["indices"].tolist() == [57, 58, 59]
    assert arrays["timestamps"] == pytest.approx(seconds[-3:])


@pytest.mark.parametrize(
    ("fields", "status", "word"),
    [
        ({"max_frame": 3}, 400, "max_frames"),
        ({"access": {}}, 400, "Unknown option"),
        ({"threads": 64}, 400, "Unknown option"),
        ({"num_frames": "many"}, 400, "num_frames"),
        ({"num_frames": 0}, 400, "at least 1|from 1"),
        ({"num_frames": 3, "fps": 2}, 400, "only one"),
        ({"num_frames": 60}, 413, "max_output_frames"),
        ({"file_id": "file-1"}, 400, "exactly one"),
        ({"source": None}, 400, "exactly one"),
        ({"source": {"file_id": "file-1"}}, 404, "no file"),
        ({"source": data_url(b"not a video")}, 422, "data URL"),
    ],
)
def test_bad_requests_are_refused_clearly(bare, clip, fields, status, word):
    reply = bare.http.post("/v1/media/frames", json={"source": data_url(clip.read_bytes()), **fields})
    assert any(each in refused(reply, status)["message"] for each in word.split("|"))


@pytest.mark.parametrize("text", ["", "{", "[1]", '{"fps": NaN}', '{"source": "\\ud800"}', "[" * 50_000])
def test_a_body_that_is_no_json_object_is_refused(bare, text):
    refused(
        bare.http.post("/v1/media/probe", content=text, headers={"Content-Type": "application/json"}), 400
    )


def test_local_paths_and_unlisted_hosts_are_not_read(bare, web, clip):
    url = web.serve("/private.mp4", clip.read_bytes())
    for source in (str(clip), clip.as_uri(), url):
        refused(bare.http.post("/v1/media/probe", json={"source": source}), 403)
    assert not [seen for seen in web.seen if seen.target == "/private.mp4"]


def test_files_are_listed_read_and_deleted_through_the_sdk(server, sdk, clip):
    name = 'a "clip" <b>é.mp4'
    made = [sdk.files.create(file=(name, clip.read_bytes()), purpose="evals") for _ in range(3)]
    assert (made[0].bytes, made[0].status) == (clip.stat().st_size, "processed")
    assert made[0].filename.endswith("<b>é.mp4")
    assert [file.id for file in sdk.files.list(limit=2, order="asc", purpose="evals")] == [
        file.id for file in made
    ]
    content = server.http.get(f"/v1/files/{made[0].id}/content")
    assert content.content == clip.read_bytes()
    assert content.headers["Content-Disposition"].startswith("attachment")
    assert all(sdk.files.delete(file.id).deleted for file in made)
    refused(server.http.get(f"/v1/files/{made[0].id}"), 404)
    assert not (server.data / "items" / made[0].id).exists()


def test_a_file_expires_when_it_was_asked_to(server, sdk):
    file = sdk.files.create(file=b"x", purpose="vision", expires_after={"anchor": "created_at", "seconds": 1})
    assert file.expires_at == pytest.approx(time.time() + 1, abs=30)
    eventually(lambda: server.http.get(f"/v1/files/{file.id}").status_code == 404)


def test_the_keywords_for_training_in_every_form_and_16_bits_where_they_fit(server, clip):
    options = {
        "stride": 40,
        "first": 3,
        "pad": True,
        "short_side": 24,
        "color_matrix": "bt709",
        "dtype": "uint16",
    }
    data, expected = clip.read_bytes(), fw.load_video(clip, crop=(8, 0, 64, 48), **options).frames
    typed = {**options, "crop": "8,0,64,48", "format": "png"}
    for request in (
        {"json": {**typed, "source": data_url(data), "crop": [8, 0, 64, 48]}},
        {"files": {"file": data}, "data": typed},
        {"content": data, "params": typed, "headers": {"Content-Type": "video/mp4"}},
    ):
        reply = server.http.post("/v1/media/frames", **request).raise_for_status().json()
        files = [base64.b64decode(frame["url"].partition(",")[2]) for frame in reply["frames"]]
        frames = [next(av.open(io.BytesIO(file)).decode()).to_ndarray() for file in files]
        assert np.array_equal(frames, expected)
    assert (reply["info"]["stored_width"], reply["info"]["pixel_format"]) == (96, "yuv420p")

    def post(**fields):
        return server.http.post("/v1/media/frames", files={"file": data}, data=typed | fields)

    arrays = need_module("safetensors.numpy").load(post(format="safetensors").content)
    assert np.array_equal(arrays["frames"], expected)
    refused(post(format="jpeg"), 400, "png or safetensors")
    refused(post(crop="8,0,64"), 400, "four numbers")
    refused(post(crop="90,0,64,48"), 400, "outside")
    described = server.http.get("/openapi.json").json()["paths"]["/v1/media/frames"]["post"]["requestBody"]
    assert described["content"]["application/json"]["schema"]["properties"].keys() >= {*typed, "match"}


def test_a_frame_may_have_as_many_rows_as_channels(server, clip):
    fields = {"first": 1, "crop": "0,0,8,3"}
    reply = server.http.post("/v1/media/frames", files={"file": clip.read_bytes()}, data=fields)
    file = base64.b64decode(reply.raise_for_status().json()["frames"][0]["url"].partition(",")[2])
    frame = next(av.open(io.BytesIO(file)).decode())
    assert (frame.width, frame.height) == (8, 3)
