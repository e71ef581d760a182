import base64
import io
import subprocess
import sys

import pytest
from PIL import Image

from tests.support.subtitles import in_languages
from tests.support.upstream import NO_ANSWERS, event_stream, upstream
from tests.understand.screens import counting, write_video


def run(*arguments, **options):
    command = [sys.executable, "-m", "framewire", "ask", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, timeout=120, **options)


def sizes_sent(server):
    content = server.requests[0]["body"]["messages"][0]["content"]
    urls = [part["image_url"]["url"] for part in content if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).size for url in urls]


def test_a_video_from_standard_input(tmp_path):
    video = write_video(tmp_path / "count.mp4", counting(1)).read_bytes()
    with upstream(event_stream("Two", "\x1b numbers", finish="length")) as server:
        result = run("-", "What?", "--upstream", server.url, "--num-frames", 3, "--width", 64, input=video)
    assert result.stdout == b"Two numbers\n"
    assert b"--max-new-tokens" in result.stderr
    assert sizes_sent(server) == [(64, 36)] * 3


def test_several_images_keep_their_detail(tmp_path):
    Image.new("RGB", (1920, 1080)).save(tmp_path / "a.png")
    Image.new("RGB", (30, 20)).save(tmp_path / "b.jpg")
    with upstream() as server:
        assert run(tmp_path / "a.png", tmp_path / "b.jpg", "Which?", "--upstream", server.url).returncode == 0
    assert sizes_sent(server) == [(1920, 1080), (30, 20)]


def test_extra_fields_are_sent_and_an_aborted_answer_fails(tmp_path):
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    extra = '{"chat_template_kwargs": {"enable_thinking": false}}'
    with upstream(NO_ANSWERS["aborted"][0]) as server:
        result = run(tmp_path / "a.png", "Who?", "--upstream", server.url, "--extra-body", extra)
    assert server.requests[0]["body"]["chat_template_kwargs"] == {"enable_thinking": False}
    assert (result.returncode, result.stdout) == (1, b"The man\n")
    assert b"(abort)" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([__file__], b"then the question"),
        ([__file__, "what", "now"], b"add quotes"),
        ([__file__, "what", "--extra-body", "top_k=1"], b"expected JSON"),
    ],
)
def test_mistakes_are_found_before_a_model_is_loaded(arguments, message):
    result = run(*arguments)
    assert result.returncode
    assert message in result.stderr
    assert result.stderr.count(b"\n") == 1


def test_words_come_from_the_video_or_from_a_file_after_the_flag(tmp_path):
    plain = write_video(tmp_path / "count.mp4", counting(1))
    video = in_languages(plain, tmp_path / "talk.mkv", eng=[(1, 2, "Hello")])
    file = tmp_path / "talk.mkv.1.srt"
    for arguments in (
        [video, "--subtitles", "What?"],
        [plain, "What?", "--subtitles", file],
        [plain, "--subtitle-file", file, "What?"],
    ):
        with upstream() as server:
            assert run(*arguments, "--upstream", server.url).stderr == b""
        texts = [part.get("text") for part in server.requests[0]["body"]["messages"][0]["content"]]
        assert 'Words at 1.0 s: "Hello"\n' in texts
