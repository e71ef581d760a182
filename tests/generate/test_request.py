import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import framewire as fw
from framewire.generate import Engine, Lora, Request
from tests.support.generators import Scripted


def plan(traits=None, **keywords):
    with Engine(Scripted(**traits or {})) as engine:
        return engine.check(keywords.pop("prompt", "a cat"), **keywords)


@pytest.mark.parametrize(
    ("prompt", "seed", "outputs"),
    [
        ("a", 7, [("a", 7), ("a", 8)]),
        ("a", 0, [("a", 0), ("a", 1)]),
        ("a", [5, 3], [("a", 5), ("a", 3)]),
        (["a", "b"], 7, [("a", 7), ("a", 8), ("b", 7), ("b", 8)]),
        (["a", "b"], [5, 3], [("a", 5), ("a", 3), ("b", 5), ("b", 3)]),
        (["a", "b"], [5, 3, 9, 1], [("a", 5), ("a", 3), ("b", 9), ("b", 1)]),
    ],
)
def test_each_output_has_its_seed(prompt, seed, outputs):
    assert plan(prompt=prompt, seed=seed, num_outputs=2).outputs == outputs


def test_a_chosen_seed_is_written_into_the_request():
    first = plan(num_outputs=2)
    again = Request.from_json(first.request.to_json())
    assert plan(seed=again.seed, num_outputs=2).outputs == first.outputs
    assert len({plan().request.seed for _ in range(4)}) > 1


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"seed": [1, 2, 3], "num_outputs": 2}, "seeds"),
        ({"seed": []}, "seeds"),
        ({"seed": [None]}, "seed"),
        ({"seed": -1}, "seed"),
        ({"seed": 1.5}, "seed"),
        ({"seed": True}, "seed"),
        ({"seed": 2**63 - 1, "num_outputs": 2}, "seed"),
        ({"num_outputs": 0}, "num_outputs"),
        ({"num_outputs": 10**9}, "outputs"),
        ({"prompt": []}, "prompt"),
        ({"prompt": ["a", 3]}, "prompt"),
        ({"prompt": "  "}, "empty"),
        ({"prompt": "\ud800"}, "Unicode"),
        ({"size": "832 by 480"}, "size"),
        ({"size": "0x480"}, "width"),
        ({"size": "832x480", "width": 640}, "contradicts"),
        ({"fps": 0}, "fps"),
        ({"fps": float("nan")}, "fps"),
        ({"fps": 600, "interpolation_exp": 1}, "fps"),
        ({"seconds": 1e200}, "seconds"),
        ({"seconds": 2, "num_frames": 9}, "only one"),
        ({"num_inference_steps": 0}, "num_inference_steps"),
        ({"guidance_scale": float("inf")}, "guidance_scale"),
        ({"boundary_ratio": 1.5}, "boundary_ratio"),
        ({"video_last": 5}, "Give video"),
        ({"extra": [1]}, "extra"),
        ({"lora": {"strength": 1}}, "path"),
        ({"lora": {"path": "x", "scale": 1}}, "scale"),
        ({"lora": {"path": "x", "strength": float("nan")}}, "strength"),
        ({"num_frame": 9}, "Did you mean num_frames"),
        ({"quality": 101}, "quality"),
        ({"codec_options": {"no-such-option": "1"}}, "no-such-option"),
        # Sound in themselves, but not for this model.
        ({"guidance_scale": 0, "image": b"x"}, "does not take guidance_scale or image"),
        ({"extra": {"strength": 1}}, "does not take 'strength'"),
        ({"lora": "x.safetensors"}, "does not take a lora"),
        ({"sound": True}, "no sound"),
        ({"traits": {"size_multiple": 16}, "width": 100}, "such as 96"),
        ({"traits": {"still": True}, "seconds": 2}, "still images"),
        ({"traits": {"accepts": ["image"]}, "image": [b"x", b"y"]}, "takes 1 image"),
    ],
)
def test_bad_values_are_refused_by_name(keywords, named):
    with pytest.raises(fw.InvalidRequest, match=named):
        plan(**keywords)


@pytest.mark.parametrize(
    "keywords", [{"size": "60000x60000"}, {"num_frames": 10**7}, {"size": "4096x4096", "upscale": 4}]
)
def test_a_request_past_the_limits_is_refused(keywords):
    with pytest.raises(fw.LimitExceeded):
        plan(**keywords)


@pytest.mark.parametrize(
    ("traits", "asked", "count"),
    [
        ({"frame_step": 4}, {"num_frames": 12}, 13),
        ({"frame_step": 4}, {"num_frames": 11}, 9),
        ({"frame_step": 4}, {"num_frames": 2}, 1),
        ({"frame_step": 4, "fps": 16}, {"seconds": 5}, 81),
        ({"frame_step": 8}, {"seconds": 2}, 49),
        ({"frame_step": 4, "chunk_frames": 33}, {"num_frames": 67}, 97),
    ],
)
def test_a_rounded_frame_count_is_reported_and_then_stays(traits, asked, count):
    rounded = plan(traits, **asked)
    assert rounded.num_frames == count
    assert f"to {count}" in rounded.notes[0]
    again = plan(traits, num_frames=count)
    assert (again.num_frames, again.notes) == (count, ())


def test_one_side_keeps_the_shape_of_the_model():
    sized = plan({"size_multiple": 16}, width=192)
    assert (sized.width, sized.height) == (192, 128)


def test_a_request_survives_json():
    request = Request.of(
        prompt=["a", "ü 猫"],
        size="64x32",
        seed=[np.int64(1), 2],
        fps="30000/1001",
        image=["a.png", "https://example.org/b.png"],
        lora=[Lora(path=Path("x.safetensors"), strength=0.5), {"nickname": "style"}],
        extra={"sigmas": [1.0, 0.5]},
        upscale_model="up.pth",
        quality=80,
        encode_device="auto",
    )
    stored = json.dumps(request.to_json())
    assert Request.from_json(json.loads(stored)) == request
    assert request.weights == ["x.safetensors", "up.pth"]
    with pytest.raises(fw.InvalidRequest, match="version"):
        Request.from_json({**json.loads(stored), "version": 2})


def test_references_in_memory_are_stored_whole_or_refused():
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 255, (8, 12, 3), np.uint8))
    stored = Request(prompt="a", image=picture).to_json()
    assert np.array_equal(fw.load_image(stored["image"]), picture)
    for keywords in ({"video": io.BytesIO()}, {"extra": {"latents": np.zeros(3)}}):
        with pytest.raises(fw.InvalidRequest, match="JSON"):
            Request(prompt="a", **keywords).to_json()


def test_a_stored_image_keeps_its_alpha_and_orientation():
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 255, (8, 12, 4), np.uint8))
    picture.getexif()[ExifTags.Base.Orientation] = 6
    url = Request(image=picture).to_json()["image"]
    stored = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert np.array_equal(stored, picture)
    assert stored.getexif()[ExifTags.Base.Orientation] == 6
