"""The replacement for `process_mm_info`, against the package that it replaces."""

import base64

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.integrations.qwen import process_mm_info
from tests.support.clips import ffmpeg, paint, painted_numbers
from tests.support.http import FileServer
from tests.support.needs import media, need_module
from tests.support.talks import talk

need_module("decord")
original = need_module("qwen_omni_utils")
pytestmark = pytest.mark.extras
TRUSTED = {"access": fw.Access.trusted()}


@pytest.fixture(scope="module", autouse=True)
def librosa_compiles_nothing():
    """On import it would spend twenty seconds compiling functions that `librosa.load` does not call."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("jit", "vectorize", "guvectorize"):
            patch.setattr(f"numba.{name}", lambda *_, **__: lambda function: function)
        need_module("librosa.core.audio")


@pytest.fixture(autouse=True)
def original_reads_with_decord(monkeypatch):
    monkeypatch.setattr(original.v2_5.vision_process, "get_video_reader_backend", lambda: "decord")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return talk(tmp_path_factory.mktemp("omni") / "talk.mov", 3)


def chat(*parts):
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [*parts, {"type": "text", "text": "What happens?"}]},
    ]


def small(source, **keys):
    return {"type": "video", "video": str(source), "min_pixels": 3136, "max_pixels": 12_000, **keys}


def assert_same_audio(ours, theirs):
    """Each resamples with its own filter. A shift of one sample would differ by several times this."""
    assert len(ours) == len(theirs)
    for found, expected in zip(ours, theirs, strict=True):
        assert (found.ndim, found.dtype) == (1, expected.dtype)
        assert abs(len(found) - len(expected)) <= 1
        count = min(len(found), len(expected))
        assert np.std(found[:count] - expected[:count]) < 0.025 * np.std(expected)


@pytest.mark.parametrize(
    ("keys", "asked"),
    [
        ({}, {}),
        ({"video_start": 0.75, "video_end": 2.5, "nframes": 4}, {"return_video_kwargs": True}),
        ({"video_start": 1, "fps": 3}, {"return_video_kwargs": True, "return_video_metadata": True}),
        ({"video_end": 99}, {"image_patch_size": 16}),
    ],
    ids=str,
)
def test_a_video_gives_the_originals_frames_and_audio(keys, asked, video):
    messages = chat(small(video, **keys))
    audios, images, (frames,), *rest = process_mm_info(messages, True, **asked, **TRUSTED)
    their_audios, _, (their_frames,), *their_rest = original.process_mm_info(messages, True, **asked)
    assert (images, rest) == (None, their_rest)
    assert_same_audio(audios, their_audios)
    if asked.get("return_video_metadata"):
        (frames, metadata), (their_frames, their_metadata) = frames, their_frames
        assert metadata == {**their_metadata, "video_backend": "framewire"}
    assert (frames.shape, frames.dtype) == (their_frames.shape, their_frames.dtype)
    assert painted_numbers(frames.permute(0, 2, 3, 1)) == painted_numbers(their_frames.permute(0, 2, 3, 1))


@pytest.mark.parametrize("with_video_audio", [True, False])
def test_every_form_of_audio_comes_in_the_originals_order(with_video_audio, video):
    wav = video.with_suffix(".wav")
    span = {"audio_start": 0.5, "audio_end": 1.25}
    with FileServer() as server:
        first = chat(
            {"type": "audio", "audio": str(wav)},
            small(f"file://{video}", video_end=1),
            {"type": "image", "image": Image.fromarray(paint(3))},
            {"type": "audio", "audio_url": f"file://{wav}", **span},
        )
        second = chat(
            {"type": "audio", "audio": np.sin(np.arange(32_000.0)), **span},
            {
                "type": "audio",
                "audio": f"data:audio/wav;base64,{base64.b64encode(wav.read_bytes()).decode()}",
            },
            {"type": "audio", "audio": server.serve("/a.wav", wav.read_bytes()), "audio_start": 2},
        )
        ours = process_mm_info([first, second], use_audio_in_video=with_video_audio, **TRUSTED)
        theirs = original.process_mm_info([first, second], use_audio_in_video=with_video_audio)
    assert len(ours[0]) == 5 + with_video_audio
    assert_same_audio(ours[0], theirs[0])
    assert np.array_equal(ours[1], theirs[1])


def test_a_real_film_in_six_channels_is_mixed_as_the_original_mixes_it():
    messages = chat(small(media("bigbuckbunny.mp4"), nframes=2, video_start=1, video_end=3))
    assert_same_audio(
        process_mm_info(messages, True, **TRUSTED)[0], original.process_mm_info(messages, True)[0]
    )


def test_no_media_and_a_list_of_frames_give_no_audio():
    assert process_mm_info(chat(), True) == original.process_mm_info(chat(), True) == (None, None, None)
    messages = chat({"type": "video", "video": [Image.fromarray(paint(3))] * 2})
    ours, theirs = process_mm_info(messages, False), original.process_mm_info(messages, False)
    assert (ours[0], ours[2][0].shape) == (theirs[0], theirs[2][0].shape)


def test_the_audio_is_on_the_frames_clock(video, tmp_path):
    ffmpeg(
        "-itsoffset",
        1,
        "-i",
        video,
        "-i",
        video,
        "-map",
        "0:v",
        "-map",
        "1:a",
        "-c",
        "copy",
        tmp_path / "a.mkv",
    )
    (late,), _, _ = process_mm_info(chat(small(tmp_path / "a.mkv", video_end=1)), True, **TRUSTED)
    assert_same_audio([late], [original.process_mm_info(chat(small(video)), True)[0][0][16_000:32_000]])


def test_a_url_is_downloaded_once(video):
    with FileServer() as server:
        process_mm_info(chat(small(server.serve("/talk.mov", video.read_bytes()))), True, **TRUSTED)
    assert server.bytes_sent == video.stat().st_size


def test_messages_are_untrusted(video):
    with FileServer() as server:
        for source in (str(video), f"file://{video}", server.serve("/talk.mov", video.read_bytes())):
            for part in (small(source), {"type": "audio", "audio": source}):
                with pytest.raises(fw.AccessDenied):
                    process_mm_info(chat(part), True)
    assert not server.seen
    for part in (small(video, nframes=2), {"type": "audio", "audio": str(video)}):
        with pytest.raises(fw.LimitExceeded):
            process_mm_info(chat(part), True, limits=fw.Limits(max_output_bytes=180_000), **TRUSTED)


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ({"type": "video", "video": [Image.new("RGB", (56, 56))]}, "a list of frames has no audio"),
        ({"type": "audio"}, "needs a key"),
        ({"type": "audio", "audio": np.zeros((2, 100))}, "one channel"),
        ({"type": "audio", "audio": "a.wav", "audio_start": "1"}, "audio_start"),
        ({"type": "audio", "audio": "a.wav", "audio_start": 2, "audio_end": 1}, "must come after"),
    ],
)
def test_a_bad_part_is_refused(part, words):
    with pytest.raises(fw.InvalidRequest, match=words):
        process_mm_info(chat(part), True)


def test_a_silent_video_is_refused_as_the_original_refuses_it(clip):
    with pytest.raises(AssertionError):
        original.process_mm_info(chat(small(clip)), True)
    with pytest.raises(fw.InvalidRequest, match=r"clip\.mp4 has no audio"):
        process_mm_info(chat(small(clip)), True, **TRUSTED)
