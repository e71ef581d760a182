"""Making and editing images, through OpenAI's SDK."""

import base64
import io

import pytest
from PIL import Image

from tests.server.helpers import data_url, number_on, picture, refused


def test_the_sdk_generates_images(server, sdk):
    inline = sdk.images.generate(
        prompt="still", n=2, size="192x128", response_format="b64_json", extra_body={"seed": 3}
    )
    files = [base64.b64decode(image.b64_json) for image in inline.data]
    assert ([number_on(file) for file in files], inline.data[0].url) == ([3, 4], None)
    assert Image.open(io.BytesIO(files[0])).size == (192, 128)
    (linked,) = sdk.images.generate(
        prompt="still", output_format="webp", response_format="url", extra_body={"seed": 8}
    ).data
    reply = server.http.get(linked.url)
    assert (reply.headers["Content-Type"], number_on(reply.content)) == ("image/webp", 8)
    assert linked.b64_json is None


def test_without_a_format_an_image_comes_both_ways(server, sdk):
    reply = sdk.images.generate(prompt="both", model="gpt-image-2.6-flare", safety_identifier="someone")
    type(reply).model_validate(reply.model_dump())
    assert base64.b64decode(reply.data[0].b64_json) == server.http.get(reply.data[0].url).content


def test_each_of_openais_qualities_is_higher_than_the_last(sdk):
    def size(quality):
        reply = sdk.images.generate(prompt="noise", quality=quality, output_format="jpeg")
        return len(reply.data[0].b64_json)

    sizes = list(map(size, ["low", "medium", "high", "xhigh", "max"]))
    assert sizes == sorted(set(sizes))


def test_the_sdk_edits_uploads_stored_files_and_urls(server, sdk, web):
    id, url = sdk.files.create(file=picture(3), purpose="vision").id, web.serve("/edit.png", picture(4))
    defaults = {"n": 1, "size": "auto", "quality": "auto", "background": "auto", "moderation": "auto"}
    defaults |= {"stream": False, "store": False, "partial_images": 0, "input_fidelity": "low"}
    cases = [
        ({"image": picture(1)}, [1]),
        ({"image": [("a.png", picture(1)), io.BytesIO(picture(2))], **defaults}, [1, 2]),
        ({"images": [{"file_id": id}, {"image_url": url}], **defaults}, [3, 4]),
    ]
    for number, (fields, shown) in enumerate(cases):
        (image,) = sdk.images.edit(prompt=f"edit {number}", extra_body={"seed": 5}, **fields).data
        assert number_on(base64.b64decode(image.b64_json)) == 5
        assert server.journal(f"edit {number}")[0]["images"] == shown
    sglangs = {"prompt": "edit by URL", "url[]": [url], "num_frames": 1, "allow_dynamic_batching": True}
    server.http.post("/v1/images/edits", data=sglangs).raise_for_status()
    assert server.journal("edit by URL")[0]["images"] == [4]


@pytest.mark.parametrize(
    ("fields", "status", "word"),
    [
        ({}, 400, "Give the image"),
        ({"image": data_url(picture(1)), "mask": data_url(picture(1))}, 400, "mask"),
        ({"image": [data_url(picture(1))] * 3}, 400, "2 image(s)"),
        ({"image": data_url(picture(1)), "stream": True}, 400, "stream"),
        ({"image": data_url(b"junk")}, 422, "data URL"),
        ({"url": __file__}, 403, ""),
    ],
)
def test_a_bad_edit_is_refused(server, fields, status, word):
    refused(server.http.post("/v1/images/edits", json={"prompt": "bad", **fields}), status, word)
