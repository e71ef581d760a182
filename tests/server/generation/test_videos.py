"""Generation over HTTP, in each dialect."""

import io
import json
import socket
import wave
from urllib.parse import urlsplit

import av
import pytest
from PIL import Image

from tests.server.helpers import KEY, data_url, decoded, number_on, numbers_in, picture, refused
from tests.support.needs import need_module
from tests.support.server import eventually

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def sync(server, **request):
    return server.http.post("/v1/videos/sync", **request)


def test_the_sdk_creates_polls_downloads_and_deletes(server, sdk):
    video = sdk.videos.create_and_poll(
        prompt="sdk", model="sora-2", seconds="2", size="128x72", extra_body={"seed": 7}
    )
    assert (video.status, video.progress, video.seconds, video.size) == ("completed", 100, "2", "128x72")
    assert video.created_at <= video.completed_at < video.expires_at
    type(video).model_validate(video.model_dump() | {"seconds": "4", "size": "1280x720"})
    mp4 = sdk.videos.download_content(video.id).read()
    assert numbers_in(mp4) == list(range(7, 23))
    with av.open(io.BytesIO(mp4)) as container:
        assert container.streams.audio[0].sample_rate == 16_000
    thumbnail = sdk.videos.download_content(video.id, variant="thumbnail").read()
    assert (thumbnail[8:12], number_on(thumbnail)) == (b"WEBP", 15)
    sheet = Image.open(io.BytesIO(sdk.videos.download_content(video.id, variant="spritesheet").read()))
    assert (sheet.format, sheet.size) == ("JPEG", (5 * 128, 4 * 72))
    assert sdk.videos.delete(video.id).deleted
    refused(server.http.get(f"/v1/videos/{video.id}"), 404)
    assert not (server.data / "items" / video.id).exists()


def test_the_sdk_lists_across_pages_even_while_it_deletes(server, sdk):
    ids = [sdk.videos.create(prompt="listed").id for _ in range(5)]
    assert [video.id for video in sdk.videos.list(limit=2)][:5] == ids[::-1]
    assert [video.id for video in sdk.videos.list(limit=2, order="asc", after=ids[0])] == ids[1:]
    assert sdk.videos.list(after="unknown").data == []
    refused(server.http.get("/v1/videos", params={"limit": 101}), 400, "100")
    for video in sdk.videos.list(limit=2):
        sdk.videos.delete(video.id)
    assert sdk.videos.list().data == []


def test_a_failed_job_is_a_result_to_the_sdk_and_the_next_one_runs(server, sdk):
    video = sdk.videos.create_and_poll(prompt="fail")
    assert (video.status, video.error.code) == ("failed", "generation_failed")
    refused(server.http.get(f"/v1/videos/{video.id}/content"), 422, "strings broke")
    reply = sync(server, json={"prompt": "fail"})
    refused(reply, 500, "strings broke")
    assert reply.headers["X-Should-Retry"] == "false"
    assert sdk.videos.create_and_poll(prompt="fine").status == "completed"


def test_deleting_cancels_a_running_job_and_a_queued_one(server, tmp_path):
    running, queued = server.hold(tmp_path / "never"), server.create("never begun")
    eventually(lambda: server.http.get(f"/v1/videos/{running['id']}").json()["progress"] == 50)
    assert server.http.get(f"/v1/videos/{queued['id']}").json()["status"] == "queued"
    assert refused(server.http.get(f"/v1/videos/{running['id']}/content"), 404)["code"] == "not_ready"
    for job in (queued, running):
        reply = server.http.delete(f"/v1/videos/{job['id']}").json()
        assert reply == {"id": job["id"], "object": "video.deleted", "deleted": True, "status": "deleted"}
    assert server.finished(server.create("next"))["status"] == "completed"
    assert not server.journal("never begun")
    eventually(lambda: not (server.data / "items" / running["id"]).exists())


def test_content_takes_ranges_and_each_output_has_its_seed(server):
    job = server.finished(server.create("three", n=3, seed=[30, 10, 20], num_frames=4, seconds=9))
    assert (job["seeds"], job["num_frames"], job["duration_s"]) == ([30, 10, 20], 4, 0.5)
    assert [numbers_in(server.http.get(url).content)[0] for url in job["urls"]] == [30, 10, 20]
    assert number_on(server.content(job, variant="preview_2")) == 22
    whole, path = server.content(job), f"/v1/videos/{job['id']}/content"
    part = server.http.get(path, headers={"Range": "bytes=100-199"})
    assert (part.status_code, part.content) == (206, whole[100:200])
    assert server.http.get(path, headers={"Range": "bytes=-50"}).content == whole[-50:]
    beyond = server.http.get(path, headers={"Range": f"bytes={len(whole)}-"})
    refused(beyond, 416, str(len(whole)))
    assert beyond.headers["Content-Range"] == f"bytes */{len(whole)}"
    for file in (path, "/page/main.js"):
        refused(server.http.get(file, headers={"Range": "bytes=9-2"}), 400, "Range")
    assert int(server.http.head(path).headers["Content-Length"]) == len(whole)
    refused(server.http.get(path, params={"variant": 3}), 404)
    refused(server.http.get(path, params={"variant": "../../lock"}), 400)


def test_sync_answers_with_the_video_and_keeps_nothing(server):
    reply = sync(server, data={"prompt": "[now]", "seed": 5, "fps": 16, "seconds": "1"})
    assert (reply.headers["Content-Type"], numbers_in(reply.content)) == ("video/mp4", list(range(5, 21)))
    assert {"generate", "encode"} <= set(json.loads(reply.headers["X-Stage-Durations"]))
    assert float(reply.headers["X-Inference-Time-S"]) > 0
    assert reply.headers["X-Request-Id"] and reply.headers["X-Model"] and reply.headers["X-Peak-Memory-MB"]
    eventually(lambda: not list((server.data / "items").glob("sync_*")))


def test_a_disconnect_cancels_a_sync_job(server, tmp_path):
    prompt, address = f"hold {tmp_path}/never", urlsplit(server.url)
    body = json.dumps({"prompt": prompt})
    head = f"Host: localhost\r\nAuthorization: Bearer {KEY}\r\nContent-Length: {len(body)}"
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(f"POST /v1/videos/sync HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        eventually(lambda: server.journal(prompt))
    eventually(lambda: server.journal(prompt, "ended"))
    eventually(lambda: not list((server.data / "items").glob("sync_*")))


def test_references_arrive_in_every_dialect(server, sdk, web, clip):
    video, sound = clip.read_bytes(), io.BytesIO()
    with wave.open(sound, "w") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(8000))
    id, url = sdk.files.create(file=picture(3), purpose="vision").id, web.serve("/4.png", picture(4))
    first_frames = list(range(8))
    cases = [
        ({"files": {"input_reference": ("upload", picture(1))}}, {"images": [1]}),
        ({"files": {"input_reference": ("wrong.png", video, "image/png")}}, {"video": first_frames}),
        ({"files": [("input_references", picture(1)), ("input_references", picture(2))]}, {"images": [1, 2]}),
        ({"data": {"input_reference[file_id]": id}}, {"images": [3]}),
        ({"data": {"input_reference[image_url]": url}}, {"images": [4]}),
        (
            {"data": {"image_reference": json.dumps([{"file_id": id}, {"image_url": url}])}},
            {"images": [3, 4]},
        ),
        ({"data": {"image_reference[][image_url]": [url, url]}}, {"images": [4, 4]}),
        ({"data": {"video_reference": json.dumps({"video_url": data_url(video)})}}, {"video": first_frames}),
        ({"files": {"video_reference": video, "audio_reference": sound.getvalue()}}, {"audio": 0.5}),
        ({"data": {"reference_url": url, "video_url": web.serve("/v.mp4", video)}}, {"video": first_frames}),
    ]
    for number, (request, expected) in enumerate(cases):
        sync(
            server, **request | {"data": {"prompt": f"ref {number}", **request.get("data", {})}}
        ).raise_for_status()
        assert server.journal(f"ref {number}")[0].items() >= expected.items()
    sdk.videos.create_and_poll(prompt="sdk reference", input_reference=picture(9))
    assert server.journal("sdk reference")[0]["images"] == [9]


def test_a_queued_job_outlives_the_file_that_it_refers_to(server, sdk, tmp_path):
    server.hold(tmp_path / "latch")
    id = sdk.files.create(file=picture(6), purpose="vision").id
    job = server.create("orphan", input_reference=id)
    sdk.files.delete(id)
    (tmp_path / "latch").touch()
    assert server.finished(job)["status"] == "completed"
    assert server.journal("orphan")[0]["images"] == [6]


def test_wrappers_and_extra_arguments_reach_the_model_with_their_types(server, sdk):
    extra = {"extra_params": {"strength": 0.5}, "max_sequence_length": 16, "num_inference_steps": 3}
    sdk.videos.create_and_poll(prompt="flattened", extra_body=extra)
    sync(server, data={"prompt": "text", "extra_body": json.dumps(extra), "enable_teacache": "false"})
    sync(server, json={"prompt": "wrapped", "extra_json": extra, "generator_device": "cuda", "user": "u"})
    for prompt in ("flattened", "text", "wrapped"):
        (entry,) = server.journal(prompt)
        assert (entry["extra"], entry["steps"]) == ({"strength": 0.5, "max_sequence_length": 16}, 3)


def test_interpolation_upscaling_shape_and_quality_are_applied(server):
    need_module("cv2")
    enhance = {"enable_frame_interpolation": True, "enable_upscaling": True, "upscaling_scale": 2}
    queued = server.create("enhanced", aspect_ratio="2:1", short_edge=48, **enhance)
    job = server.finished(queued)
    assert (queued["size"], job["size"], job["fps"]) == ("192x96", "192x96", 16)
    assert decoded(server.content(job)).shape == (15, 96, 192, 3)
    qualities = [
        {"output_quality": "low"},
        {},
        {"quality": "high"},
        {"extra_params": {"video_codec_options": {"crf": 0, "preset": "ultrafast"}}},
    ]
    sizes = [len(sync(server, json={"prompt": "noise q", "seed": 1, **each}).content) for each in qualities]
    assert sizes == sorted(set(sizes))


@pytest.mark.parametrize(
    ("fields", "status", "word"),
    [
        ({"prompt": None}, 400, "prompt"),
        ({"prompt": " "}, 400, "empty"),
        ({"size": "big"}, 400, "WIDTHxHEIGHT"),
        ({"size": "9000x9000"}, 413, "9000x9000; --max-generated-pixels allows 16,777,216"),
        ({"seconds": 1e9}, 413, "frames"),
        ({"n": 11}, 400, "10"),
        ({"n": 2, "seed": [1]}, 400, "one for each"),
        ({"sed": 1}, 400, "seed"),
        ({"flow_shift": 3}, 400, "flow_shift"),
        ({"enable_teacache": True}, 400, "enable_teacache"),
        ({"profile": True}, 400, "profile"),
        ({"lora": {"nam": "x"}}, 400, "lora.nam"),
        ({"lora": [{"name": "x"}] * 33}, 400, "lora"),
        ({"video_codec_options": {"x264-params": "stats=x"}}, 400, "video_codec_options"),
        ({"video_codec_options": {"preset": "warp"}}, 400, "preset"),
        ({"input_reference": data_url(b"junk")}, 422, "data URL"),
        ({"video_reference": {"video_url": data_url(picture(1))}}, 422, "takes video"),
        ({"image_reference": {"file_id": "file-x"}}, 404, "no file"),
    ],
)
def test_a_bad_request_is_refused_and_not_queued(server, fields, status, word):
    before = len(list((server.data / "items").glob("video_*")))
    refused(server.http.post("/v1/videos", json={"prompt": "bad", **fields}), status, word)
    assert len(list((server.data / "items").glob("video_*"))) <= before


def test_a_client_names_no_path_outside_the_allowed_folders(server, tmp_path, clip):
    outside = tmp_path / "weights.safetensors"
    outside.write_bytes(b"x")
    for name in ("weights", "outputs"):
        (server.folder / name / "link").symlink_to(tmp_path)
    for path in (str(outside), f"../../{tmp_path.name}/{outside.name}", f"link/{outside.name}"):
        for fields in (
            {"lora": {"name": "a", "path": path}},
            {"enable_upscaling": True, "upscaling_model_path": path},
            {"enable_frame_interpolation": True, "frame_interpolation_model_path": path},
            {"extra_params": {"output_path": path}},
        ):
            refused(server.http.post("/v1/videos", json={"prompt": "p", **fields}), 403, "--allow-")
        refused(server.http.post("/v1/set_lora", json={"lora_nickname": "a", "lora_path": path}), 403)
    refused(server.http.post("/v1/videos", json={"prompt": "p", "video_path": str(clip)}), 403)
    unlisted = {"enable_upscaling": True, "upscaling_model_path": "owner/repo"}
    refused(server.http.post("/v1/videos", json={"prompt": "p", **unlisted}), 400, "no weights")
    assert list(tmp_path.iterdir()) == [outside]


def test_output_path_gets_a_copy(server):
    job = server.finished(server.create("saved", output_path="today/take.mp4", n=2, seed=40))
    paths = [server.folder / "outputs" / "today" / f"take_{index}.mp4" for index in (0, 1)]
    assert job["file_paths"] == [str(path.resolve()) for path in paths]
    assert [numbers_in(path.read_bytes())[0] for path in paths] == [40, 41]


def test_sglangs_defaults_are_taken(server):
    """The fields of its VideoGenerationsRequest that have a value when only the prompt is given."""
    defaults = {
        "n": 1,
        "seconds": 4,
        "size": "",
        "generator_device": "cuda",
        "output_quality": "default",
        "frame_interpolation_exp": 1,
        "frame_interpolation_scale": 1.0,
        "upscaling_scale": 4,
        **dict.fromkeys(["enhance_prompt", "enable_teacache", "profile", "profile_all_stages"], False),
        **dict.fromkeys(["enable_frame_interpolation", "enable_upscaling"], False),
    }
    for encoding in ("json", "data"):
        reply = sync(server, **{encoding: {"prompt": "sglang", "allow_dynamic_batching": True, **defaults}})
        assert decoded(reply.raise_for_status().content).shape == (32, 64, 96, 3)


def test_a_seed_of_19_digits_survives(server):
    seed = 2**63 - 25
    for request in (
        {"files": {"prompt": (None, "seeded"), "seed": (None, str(seed))}},
        {"json": {"prompt": "seeded", "seed": seed}},
        {"json": {"prompt": "seeded", "seed": str(seed)}},
    ):
        job = server.finished(server.http.post("/v1/videos", **request).json())
        assert (job["seeds"], numbers_in(server.content(job))[0]) == ([seed], seed % 400)
        assert server.http.post("/v1/images/generations", **request).json()["data"][0]["seed"] == seed
    refused(server.http.post("/v1/videos", json={"prompt": "seeded", "seed": 2**63}), 400, str(2**63 - 1))


def test_a_reference_that_opens_but_cannot_be_used_is_refused_and_not_queued(server, clip):
    for files, word in [
        ({"input_reference": picture(1)[:60]}, "upload"),
        ({"audio_reference": clip.read_bytes()}, "audio"),
    ]:
        refused(server.http.post("/v1/videos", data={"prompt": "unusable"}, files=files), 422, word)
