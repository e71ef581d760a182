"""A video's words in the chat and grading routes."""

import json

import pytest

from tests.server.helpers import completion, data_url, number_on, passing_first_step, refused
from tests.support.subtitles import in_languages, srt

CUES = [(0.2, 0.6, "First."), (1.5, 1.9, "Second.")]


@pytest.fixture(scope="module")
def video(clip, tmp_path_factory):
    return in_languages(
        clip, tmp_path_factory.mktemp("words") / "talk.mp4", eng=CUES, fra=[(0, 1, "Premier.")]
    )


def chat(server, pointer, **fields):
    parts = [{"type": "video_url", "video_url": {"fps": 1, **pointer}}, {"type": "text", "text": "What?"}]
    body = {"messages": [{"role": "user", "content": parts}], **fields}
    return server.http.post("/v1/chat/completions", json=body)


def sent(upstream):
    """The painted numbers and the quoted words, in order."""
    return [
        number_on(part["image_url"]["url"]) if part["type"] == "image_url" else part["text"].split('"')[1]
        for part in upstream.requests[-1]["body"]["messages"][0]["content"]
        if part["type"] == "image_url" or part["text"].strip().startswith("Words at")
    ]


def test_subtitles_come_from_the_video_a_url_or_a_stored_file(server, upstream, web, clip, video):
    file = srt(CUES).encode()
    stored = server.http.post("/v1/files", files={"file": ("talk.srt", file)}).raise_for_status().json()
    plain = data_url(clip.read_bytes())
    for pointer in (
        {"url": data_url(video.read_bytes()), "subtitles": True},
        {"url": plain, "subtitles": web.serve("/talk.srt", file)},
        {"url": plain, "subtitles": data_url(file, "text/plain")},
        {"url": plain, "subtitles": stored["id"]},
    ):
        assert "X-Notes" not in chat(server, pointer).raise_for_status().headers
        assert sent(upstream) == [0, "First.", 30, "Second."]


def test_the_request_may_ask_for_all_its_videos_and_a_part_overrides(server, upstream, video):
    url, shared = data_url(video.read_bytes()), {"video": {"subtitles": True, "language": "en"}}
    chat(server, {"url": url, "language": "fr"}, media_io_kwargs=shared).raise_for_status()
    assert sent(upstream) == [0, "Premier.", 30]
    chat(server, {"url": url, "subtitles": False}, media_io_kwargs=shared).raise_for_status()
    assert sent(upstream) == [0, 30]


def test_missing_words_are_told_in_a_header(server, upstream, clip):
    reply = chat(server, {"url": data_url(clip.read_bytes()), "subtitles": True}, stream=True)
    assert json.loads(reply.headers["X-Notes"]) == ["There are no subtitles, so the model got no words."]
    assert (
        "beside the video's url"
        in chat(server, {"url": data_url(clip.read_bytes())}, subtitles=True).headers["X-Notes"]
    )


def test_a_client_names_no_file_and_no_model(server, upstream, video):
    url = data_url(video.read_bytes())
    refused(chat(server, {"url": url, "subtitles": str(video.with_name(f"{video.name}.1.srt"))}), 403)
    refused(chat(server, {"url": url, "transcribe": True, "transcriber": "a/b"}), 400, "transcriber")
    refused(chat(server, {"url": url, "transcribe": True}), 400, "--transcriber")
    assert upstream.requests == []


def test_grading_takes_a_narration_from_a_form(server, upstream, slides, tmp_path):
    upstream.replies = [completion(passing_first_step)]
    narrated = in_languages(slides, tmp_path / "narrated.mp4", eng=CUES)
    for files, fields in (
        ({"file": narrated.read_bytes()}, {"subtitles": "True"}),
        ({"file": slides.read_bytes(), "subtitles": srt(CUES).encode()}, {}),
    ):
        reply = server.http.post("/v1/grade", files=files, data={"rubric": "Say first", **fields})
        assert reply.raise_for_status().json()["warnings"] == []
        assert sent(upstream) == [341, "First.", 682, "Second."]
