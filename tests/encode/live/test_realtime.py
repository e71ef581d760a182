import gzip
import io
import itertools
import tracemalloc
import zlib

import av
import numpy as np
import pytest
from PIL import Image

from framewire import FramewireError, InvalidMedia, InvalidRequest, LimitExceeded, Limits
from framewire.encode.live.realtime import FrameEncoder
from framewire.encode.live.realtime_decoder import FrameDecoder
from tests.encode.playback import bar_error, colour_bars
from tests.support.needs import media

RGBA = np.random.default_rng(0).integers(0, 256, (40, 9, 11, 4), np.uint8)
RGB = RGBA[..., :3]


def encoded(format, *chunks, **options):
    encoder = FrameEncoder(format, **options)
    return [batch for chunk in chunks for batch in encoder.encode(chunk)]


def decoded(batches, decoder=None):
    decoder = decoder or FrameDecoder()
    return np.concatenate([decoder.decode(batch.header, batch.payload) for batch in batches])


def read_with_gzip_and_xor(batches):
    frames = []
    for batch in batches:
        shape = [batch.header[name] for name in ("num_frames", "height", "width", "channels")]
        previous = frames[-1] if batch.header.get("delta_reference") == "previous-frame" else 0
        for delta in np.frombuffer(gzip.decompress(batch.payload), np.uint8).reshape(shape):
            frames.append(previous := delta ^ previous)
    return frames


@pytest.mark.parametrize(
    ("format", "content_type", "video"),
    [
        ("raw", "application/x-raw-rgb", RGB),
        ("delta", "application/x-raw-rgb-delta-gzip", RGB),
        ("rgba-delta", "application/x-raw-rgba-delta-gzip", RGBA),
    ],
)
def test_lossless_types(format, content_type, video):
    batches = encoded(format, video[:35] / 255, video[35:])
    assert batches == encoded(content_type, video[:35], video[35:])
    assert {batch.header["content_type"] for batch in batches} == {content_type}
    names = "chunk_index", "frame_batch_index", "num_frame_batches", "is_final_frame_batch", "num_frames"
    assert [tuple(batch.header[name] for name in names) for batch in batches] == [
        (0, 0, 3, False, 16),
        (0, 1, 3, False, 16),
        (0, 2, 3, True, 3),
        (1, 0, 1, True, 5),
    ]
    np.testing.assert_array_equal(decoded(batches), video)
    if format != "raw":
        assert ["delta_reference" in batch.header for batch in batches] == [False, True, True, True]
        np.testing.assert_array_equal(read_with_gzip_and_xor(batches), video)


def test_raw_metadata():
    (batch,) = encoded("raw", RGB[:2])
    assert batch.payload == RGB[:2].tobytes()
    due = {"format": "rgb24", "encoding": "raw", "width": 11, "height": 9, "channels": 3}
    assert (
        batch.header.items() >= (due | {"bytes_per_frame": 297, "raw_size": 594, "total_size": 594}).items()
    )


@pytest.mark.parametrize("format", ["webp", "jpeg"])
def test_previews_are_whole_images_with_their_metadata(format):
    batches = encoded(format, colour_bars(7))
    assert [batch.header["num_frames"] for batch in batches] == [6, 1]
    assert bar_error(decoded(batches)) <= 5
    (batch,) = encoded(format, colour_bars(2), max_width=100)
    due = {
        "content_type": f"image/{format}",
        "format": format,
        "encoding": format,
        "bytes_per_frame": 448 * 64 * 3,
    }
    due |= {"source_width": 448, "source_height": 64, "preview_width": 100, "preview_height": 14}
    assert batch.header.items() >= (due | {"width": 100, "height": 14}).items()
    first, second = batch.header["payload_lengths"]
    assert first + second == batch.header["total_size"] == len(batch.payload)
    with Image.open(io.BytesIO(batch.payload[first:])) as image:
        assert (image.format, image.size) == (format.upper(), (100, 14))
    assert len(encoded(format, RGB[:1], quality=5)[0].payload) < len(encoded(format, RGB[:1])[0].payload)


def test_real_video_is_lossless_and_as_small_as_gzip_makes_it():
    with av.open(media("bigbuckbunny.mp4")) as container:
        video = np.stack(
            [f.to_ndarray(format="rgb24") for f in itertools.islice(container.decode(video=0), 24)]
        )
    batches = encoded("delta", video)
    assert sum(len(batch.payload) for batch in batches) < video.nbytes / 2
    assert len(batches[1].payload) < 1.02 * len(gzip.compress(gzip.decompress(batches[1].payload), 1))
    assert np.array_equal(read_with_gzip_and_xor(batches), video)
    assert np.array_equal(decoded(batches), video)


def test_a_new_size_or_a_reset_makes_a_batch_stand_alone():
    encoder, buffer = FrameEncoder("delta"), RGB[:2].copy()
    batches = encoder.encode(RGB[:2, :6]) + encoder.encode(buffer)
    buffer[:] = RGB[2:4]
    batches += encoder.encode(buffer)
    encoder.reset()
    batches += encoder.encode(RGB[4:6])
    assert ["delta_reference" in batch.header for batch in batches] == [False, False, True, False]
    np.testing.assert_array_equal(decoded(batches[1:]), RGB[:6])


def test_another_senders_delta_builds_on_raw_frames_and_not_on_previews():
    raw, preview = encoded("raw", RGB[:2])[0], encoded("jpeg", RGB[:1], RGB[5:6])[1]
    payload = gzip.compress((RGB[2:4] ^ RGB[1:3]).tobytes(), compresslevel=0)
    header = raw.header | {"chunk_index": 2, "total_size": len(payload), "delta_reference": "previous-frame"}
    header["content_type"] = "application/x-raw-rgb-delta-gzip"
    decoder = FrameDecoder()
    decoder.decode(raw.header, raw.payload)[:] = 0  # The frames are the caller's to change.
    decoded([preview], decoder)
    np.testing.assert_array_equal(decoder.decode(header, payload), RGB[2:4])


@pytest.mark.parametrize("format", ["raw", "delta", "jpeg"])
def test_a_missing_repeated_or_reordered_batch_is_noticed(format):
    batches = encoded(format, RGB[:20], RGB[20:22], RGB[22:])
    decoder, frames = FrameDecoder(), [decoded(batches[:1])]
    decoded(batches[:1], decoder)
    for due in batches[1:]:
        for other in (batch for batch in batches if batch is not due):
            with pytest.raises(InvalidMedia, match="missing or out of order"):
                decoded([other], decoder)
        frames.append(decoded([due], decoder))
    np.testing.assert_array_equal(np.concatenate(frames), decoded(batches))


def test_after_a_gap_only_a_batch_that_stands_alone_is_shown():
    encoder, decoder = FrameEncoder("delta"), FrameDecoder()
    decoded(encoder.encode(RGB[:2]), decoder)
    encoder.encode(RGB[2:4])
    decoder.reset()
    with pytest.raises(InvalidMedia, match="never arrived"):
        decoded(encoder.encode(RGB[4:6]), decoder)
    encoder.reset()
    np.testing.assert_array_equal(decoded(encoder.encode(RGB[6:8]), decoder), RGB[6:8])


def test_inflating_stops_at_the_stated_size():
    payload = zlib.compress(bytes(32 << 20), 1, wbits=31)
    header = encoded("delta", RGB[:2])[0].header | {"total_size": len(payload)}
    tracemalloc.start()
    try:
        with pytest.raises(InvalidMedia, match="inflates to more"):
            FrameDecoder().decode(header, payload)
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


def test_the_stated_size_is_bounded_too():
    (batch,) = encoded("delta", RGB[:2])
    with pytest.raises(LimitExceeded, match="max_output_bytes"):
        FrameDecoder().decode(batch.header | {"width": 9000, "height": 9000, "num_frames": 16}, batch.payload)
    with pytest.raises(LimitExceeded, match="max_frame_pixels"):
        decoded([batch], FrameDecoder(limits=Limits(max_frame_pixels=50)))


@pytest.mark.parametrize("format", ["raw", "delta", "webp", "jpeg"])
def test_damage_is_a_typed_error(format):
    (batch,) = encoded(format, RGB[:2])
    header, payload = batch.header, batch.payload
    for broken in (b"", payload[:-1], payload + b"x"):
        with pytest.raises(InvalidMedia):
            FrameDecoder().decode(header | {"total_size": len(broken)}, broken)
    if format != "raw":
        with pytest.raises(InvalidMedia, match="damaged"):
            FrameDecoder().decode(header, payload[::-1])
    for name, value in itertools.product(
        ["content_type", "num_frames", "width", "height", "total_size"], [None, -1, 5, 1.5, "9", [], 1 << 70]
    ):
        with pytest.raises(FramewireError):
            FrameDecoder().decode(header | {name: value}, payload)
    with pytest.raises(InvalidMedia, match="a map and bytes"):
        FrameDecoder().decode(payload, header)


def test_a_flipped_bit_in_a_delta_is_noticed():
    (batch,) = encoded("delta", RGB[:2])
    payload = bytearray(batch.payload)
    payload[len(payload) // 2] ^= 1
    with pytest.raises(InvalidMedia):
        FrameDecoder().decode(batch.header, payload)


def test_an_unknown_format_lists_the_known():
    with pytest.raises(InvalidRequest, match="'rgba-delta'"):
        FrameEncoder("png")


@pytest.mark.parametrize("format", ["raw", "delta"])
def test_an_iterator_may_fill_one_buffer_again(format):
    def refilled():
        buffer = np.empty(RGB.shape[1:], np.uint8)
        for frame in RGB[:5]:
            buffer[...] = frame
            yield buffer

    (batch,) = FrameEncoder(format).encode(refilled())
    assert np.array_equal(FrameDecoder().decode(batch.header, batch.payload), RGB[:5])
