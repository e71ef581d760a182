import asyncio
import json

import numpy as np
import pytest

import framewire as fw
from framewire.integrations.dynamo import encode_worker
from framewire.integrations.dynamo.encode_worker import EncodeWorker
from framewire.integrations.dynamo.nixl_link import NixlLink
from tests.support.clips import painted_numbers

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def loader(nixl, clip):
    with fw.Loader(1, access=fw.Access.untrusted(allow_folders=[clip.parent])) as loader:
        yield loader


@pytest.fixture
def ask(loader, clip):
    """Sends a request, with `into` on offer if it is given, and gives the frames and the reply."""

    async def exchange(into, defaults, request):
        async with NixlLink() as theirs, NixlLink() as ours:
            request = {"video_url": str(clip), **request}
            if into is not None:
                offer = await ours.offer_writable(into)
                request["serialized_request"] = offer.metadata
            reply = json.loads(json.dumps(await EncodeWorker(loader, theirs, **defaults).handle(request)))
            if into is not None:
                await offer.wait()
            else:
                await ours.read(reply["serialized_request"], into := np.zeros(reply["shape"], reply["dtype"]))
            return into, reply

    return lambda into=None, defaults=(), **request: asyncio.run(exchange(into, dict(defaults), request))


@pytest.mark.parametrize("pushed", [True, False])
def test_the_default_is_eight_frames_of_336_with_their_times(ask, clip, pushed):
    frames, reply = ask(np.zeros((8, 336, 336, 3), np.uint8) if pushed else None, request_id="r1")
    assert np.array_equal(frames, fw.load_video(clip, num_frames=8, width=336, height=336).frames)
    assert painted_numbers(frames) == reply["indices"] == [0, 8, 16, 25, 33, 42, 50, 59]
    assert reply["timestamps"] == pytest.approx(np.array(reply["indices"]) / 30)
    assert (reply["request_id"], reply["shape"], reply["valid_frames"]) == ("r1", [8, 336, 336, 3], 8)
    assert ("serialized_request" in reply) != pushed


def test_uint16_at_a_stride_fills_a_buffer_of_its_true_size(ask, clip):
    options = {"stride": 25, "first": 4, "short_side": 32, "dtype": "uint16"}
    frames, reply = ask(np.zeros((4, 32, 48, 3), np.uint16), options=options)
    assert np.array_equal(frames, fw.load_video(clip, **options, pad=True).frames)
    assert (reply["dtype"], reply["valid_frames"]) == ("uint16", 3)


def test_a_short_clip_repeats_its_last_frame_or_comes_short_as_asked(ask):
    frames, reply = ask(np.zeros((8, 336, 336, 3), np.uint8), options={"end": 0.09})
    assert painted_numbers(frames) == reply["indices"] == [0, 1, 2, 2, 2, 2, 2, 2]
    assert (reply["valid_frames"], len(reply["timestamps"])) == (3, 8)
    frames, reply = ask(options={"end": 0.09, "pad": False})
    assert (painted_numbers(frames), reply["valid_frames"]) == ([0, 1, 2], 3)


@pytest.mark.parametrize(
    ("defaults", "options", "shape"),
    [
        ({}, {"fps": 2, "width": 48}, [4, 32, 48, 3]),
        ({}, {"fps": 2, "max_frames": 6}, [6, 336, 336, 3]),
        ({}, {"max_frames": 12, "fit": "pad"}, [12, 336, 336, 3]),
        ({"fps": 1, "repeat": True, "height": 32}, {"first": 3}, [3, 32, 48, 3]),
        ({"tolerance": "auto", "start": 1}, {"indices": [5, 5]}, [2, 336, 336, 3]),
    ],
)
def test_options_replace_the_defaults_that_they_would_clash_with(ask, defaults, options, shape):
    assert ask(defaults=defaults, options=options)[1]["shape"] == shape


def test_a_preset_brings_its_own_count_and_size(ask, clip):
    frames, reply = ask(options={"preset": "qwen3-vl"})
    expected = fw.load_video(clip, preset="qwen3-vl")
    assert np.array_equal(frames, expected.frames)
    assert reply["visual_tokens"] == expected.visual_tokens


def test_the_later_form_of_request_is_understood(ask, clip):
    inner = {"image_url": None, "video_url": str(clip)}
    _, reply = ask(video_url=None, multimodal_input=inner, sampling_params={}, serialized_request=None)
    assert reply["embeddings_shape"] == [8, 336, 336, 3]


@pytest.mark.parametrize(("options", "decodes"), [({}, 0), ({"fps": 2}, 1)])
def test_a_buffer_of_the_wrong_size_is_left_untouched(ask, loader, options, decodes):
    buffer, before = np.full((7, 336, 336, 3), 9, np.uint8), loader.stats().completed
    with pytest.raises(fw.InvalidRequest, match=r"2,370,816 bytes.*336, 336, 3"):
        ask(buffer, options=options)
    assert (buffer == 9).all()
    assert loader.stats().completed - before == decodes


@pytest.mark.parametrize(
    ("request_", "error", "words"),
    [
        ({"video_url": __file__}, fw.AccessDenied, "allow_folders"),
        ({"video_url": "data:video/mp4;base64,AAAA"}, fw.InvalidMedia, "data URL"),
        ({"video_url": 7}, fw.InvalidRequest, "video_url"),
        ({"num_frames": 4}, fw.InvalidRequest, "within"),
        ({"options": []}, fw.InvalidRequest, "options"),
        ({"options": {"num_frame": 4}}, fw.InvalidRequest, "Did you mean"),
        ({"options": {"access": None}}, fw.InvalidRequest, "Unknown option"),
        ({"options": {"num_frames": 10**9, "width": 8}}, fw.LimitExceeded, "max_output_frames"),
        ({"serialized_request": {}}, fw.InvalidRequest, "descriptors"),
    ],
)
def test_a_bad_request_gets_a_typed_error(ask, request_, error, words):
    with pytest.raises(error, match=words):
        ask(**request_)


def test_unread_frames_cannot_pile_up(loader, clip, monkeypatch):
    monkeypatch.setattr(encode_worker, "_MAX_OFFERED_BYTES", 6 << 20)

    async def scenario():
        async with NixlLink() as link:
            worker = EncodeWorker(loader, link)
            requests = (worker.handle({"video_url": str(clip)}) for _ in range(4))
            return await asyncio.gather(*requests, return_exceptions=True)

    assert [type(outcome) for outcome in asyncio.run(scenario())] == [dict, dict, fw.QueueFull, fw.QueueFull]
