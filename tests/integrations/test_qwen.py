"""The replacement for `process_vision_info`, against the package that it replaces."""

import base64
import io
import random

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.integrations import qwen
from framewire.integrations.qwen import process_vision_info
from framewire.sampling.size import Size
from tests.support.clips import paint, painted_numbers
from tests.support.needs import need_module

need_module("decord")
original = need_module("qwen_vl_utils.vision_process")
TRUSTED = {"access": fw.Access.trusted()}


@pytest.fixture(autouse=True)
def original_reads_with_decord(monkeypatch):
    monkeypatch.setattr(original, "get_video_reader_backend", lambda: "decord")


def chat(*parts):
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [*parts, {"type": "text", "text": "What happens?"}]},
    ]


def picture(number=5, size=(200, 120)):
    return Image.fromarray(paint(number, size))


def assert_same_video(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert painted_numbers(ours.permute(0, 2, 3, 1).numpy()) == painted_numbers(
        theirs.permute(0, 2, 3, 1).numpy()
    )
    # Of 255. decord does not interpolate chroma, and the test picture's is vivid.
    assert (ours - theirs).abs().mean() < 5


@pytest.mark.parametrize(
    ("keys", "patch"),
    [
        ({}, 14),
        ({}, 16),
        ({"nframes": 7}, 14),
        ({"fps": 0.7, "min_pixels": 4 * 28 * 28, "max_pixels": 20 * 28 * 28}, 14),
        ({"fps": 30, "max_frames": 9, "video_start": 1.01, "video_end": 6.5}, 16),
        ({"fps": 0.1, "min_frames": 5, "video_start": -1, "video_end": None}, 14),
        ({"min_pixels": 1024, "total_pixels": 100_000}, 16),
        ({"nframes": 2, "resized_height": 100, "resized_width": 300}, 14),
    ],
    ids=str,
)
def test_a_video_file_gives_the_originals_result(keys, patch, steady):
    messages = chat({"type": "video", "video": str(steady), **keys})
    asked = {"return_video_kwargs": True, "return_video_metadata": True, "image_patch_size": patch}
    images, [(frames, metadata)], keywords = process_vision_info(messages, **asked, **TRUSTED)
    _, [(their_frames, their_metadata)], their_keywords = original.process_vision_info(messages, **asked)
    assert images is None
    assert_same_video(frames, their_frames)
    assert metadata == {**their_metadata, "video_backend": "framewire"}
    assert keywords == their_keywords


def test_a_batch_of_conversations_keeps_its_order_and_rates(steady):
    video = {"video": str(steady), "nframes": 4}
    batch = [chat({"image": picture(1)}, video), chat({**video, "video_end": 3}, {"image_url": picture(2)})]
    images, videos, keywords = process_vision_info(batch, True, **TRUSTED)
    their_images, their_videos, their_keywords = original.process_vision_info(batch, True)
    assert images == their_images
    assert keywords == their_keywords
    for ours, theirs in zip(videos, their_videos, strict=True):
        assert_same_video(ours, theirs)
    assert process_vision_info(chat()) == original.process_vision_info(chat()) == (None, None)


@pytest.mark.parametrize(
    "keys", [{}, {"sample_fps": 1, "raw_fps": 25, "fps": 9}, {"max_pixels": 120_000}], ids=str
)
def test_a_list_of_frames_gives_the_originals_result(keys):
    messages = chat({"type": "video", "video": [picture(number) for number in range(5)], **keys})
    _, [(frames, metadata)] = process_vision_info(messages, return_video_metadata=True)
    _, [(their_frames, their_metadata)] = original.process_vision_info(messages, return_video_metadata=True)
    assert_same_video(frames, their_frames)
    assert metadata == their_metadata
    assert process_vision_info(messages, True)[2] == original.process_vision_info(messages, True)[2]


@pytest.mark.parametrize(
    "keys",
    [{}, {"max_pixels": 9000}, {"min_pixels": 90_000}, {"resized_width": 90, "resized_height": 333}],
    ids=str,
)
def test_images_are_the_originals_to_the_pixel(keys, tmp_path):
    path, faded = tmp_path / "100% of a picture.png", picture().convert("RGBA")
    faded.putalpha(100)
    faded.save(path)
    inline = "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
    sources = [picture(), picture().convert("L"), picture(size=(300, 9)), str(path), f"file://{path}", inline]
    messages = chat(*({"type": "image", "image": source, **keys} for source in sources))
    ours, theirs = process_vision_info(messages, **TRUSTED)[0], original.process_vision_info(messages)[0]
    assert [(image.size, image.tobytes()) for image in ours] == [
        (image.size, image.tobytes()) for image in theirs
    ]


def test_counts_spans_and_sizes_are_the_originals_for_any_video():
    draw = random.Random(0)
    for _ in range(2000):
        total, fps = (
            round(10 ** draw.uniform(1.5, 5)),
            draw.choice([10, 25, 30000 / 1001, draw.uniform(1, 60)]),
        )
        keys = {
            "fps": draw.uniform(0.1, 8),
            "min_frames": draw.randint(1, 20),
            "max_frames": draw.randint(2, 1000),
            "video_start": draw.uniform(0, 0.4) * total / fps,
            "video_end": draw.uniform(0.6, 1.2) * total / fps,
        }
        part = dict(draw.sample(sorted(keys.items()), draw.randint(0, 5)))
        info = fw.VideoInfo(width=1, height=1, num_frames=total, duration=total / fps, fps=fps, codec="")
        first, last, length = original.calculate_video_frame_range(part, total, fps)
        indices = qwen._indices(part, info)
        assert (indices[0], indices[-1], len(indices)) == (
            first,
            last,
            original.smart_nframes(part, length, fps),
        )

        width, height = (round(10 ** draw.uniform(1.1, 3.39)) for _ in range(2))
        bounds = draw.choice([(4 * 784, 16384 * 784), (128 * 784, 768 * 784), (784, 300 * 784)])
        assert qwen._size(Size(width, height), {}, 28, *bounds)[::-1] == original.smart_resize(
            height, width, 28, *bounds
        )


def test_local_files_are_refused_unless_allowed(steady, tmp_path):
    picture().save(path := tmp_path / "picture.png")
    for part in (
        {"video": str(steady)},
        {"video": f"file://{steady}"},
        {"image": str(path)},
        {"video": [str(path)]},
    ):
        with pytest.raises(fw.AccessDenied, match="allow_folders"):
            process_vision_info(chat(part))
    assert process_vision_info(
        chat({"image": str(path)}), access=fw.Access.untrusted(allow_folders=[tmp_path])
    )[0]


def test_inline_video_and_openai_image_parts_need_no_permission(steady):
    picture().save(file := io.BytesIO(), "PNG")
    image = {"type": "image_url", "image_url": {"url": fw.to_data_url(file.getvalue())}}
    video = {"video": "data:video/mp4;base64," + base64.b64encode(steady.read_bytes()).decode(), "nframes": 2}
    [image], [frames] = process_vision_info(chat(image, video))
    assert painted_numbers([np.asarray(image)]) == [5]
    assert painted_numbers(frames.permute(0, 2, 3, 1).numpy()) == [0, 308]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"fps": 2, "nframes": 4}, "only one"),
        ({"nframes": 400}, "309, not 400"),
        ({"nframes": "4"}, "nframes must be"),
        ({"fps": float("nan")}, "fps must be"),
        ({"video_start": 5, "video_end": 4}, "under 2 frames"),
        ({"max_pixels": 1000}, "less than min_pixels"),
        ({"resized_width": 9000, "resized_height": 10}, "200 to 1"),
        ({"resized_width": 1e-300, "resized_height": 1e-300}, "at least 1"),
        ({"video": []}, "empty"),
    ],
    ids=str,
)
def test_bad_keys_are_value_errors_that_say_why(keys, complaint, steady):
    with pytest.raises(ValueError, match=complaint):
        process_vision_info(chat({"video": steady.read_bytes(), **keys}))


@pytest.mark.parametrize(
    "messages", ["hello", ["hello"], chat("hello"), chat({"type": "video"}), chat({"image": None})]
)
def test_malformed_conversations_are_refused(messages):
    with pytest.raises(fw.InvalidRequest):
        process_vision_info(messages)


@pytest.mark.parametrize("kind", ["image", "video"])
def test_a_huge_size_is_refused_before_it_is_made(kind, steady):
    source = picture() if kind == "image" else steady.read_bytes()
    with pytest.raises(fw.LimitExceeded):
        process_vision_info(chat({kind: source, "min_pixels": 10**12, "max_pixels": 10**13}))
