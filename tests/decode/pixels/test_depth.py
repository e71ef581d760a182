"""`dtype="uint16"` and `color_matrix`, against the stored samples and against arithmetic done here."""

import av
import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.decode.pixels.converter import FrameConverter, View
from framewire.sampling.size import Size
from tests.decode.pixels.test_pictures import COLOURS, hdr_bars, pq, read_bars, write_bars
from tests.support import pictures

RANDOM = np.random.default_rng(0).integers(0, 1 << 16, (32, 64, 4)).astype(np.uint16)
RANDOM[0, :2] = np.array([[0], [65535]])


def deep(source, **options):
    frames = fw.load_video(source, dtype="uint16", **options).frames
    assert frames.dtype == np.uint16
    return frames[0]


def write_samples(path, codec, format, samples, color_range=0):
    with av.open(str(path), "w") as out:
        options = {"x265-params": "lossless=1:log-level=none"} if codec == "libx265" else {}
        stream = out.add_stream(codec, 25, options=options)
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt = samples.shape[:2], format
        encoder.color_range, encoder.thread_count = color_range, 1
        out.mux(stream.encode(av.VideoFrame.from_ndarray(samples, format=format)) + stream.encode())
    return path


@pytest.mark.parametrize(
    ("codec", "format", "bits", "color_range"),
    [
        ("libx265", "gray12le", 12, 0),
        ("libx265", "gray12le", 12, 1),
        ("ffv1", "gray", 8, 1),
        ("ffv1", "gray10le", 10, 0),
        ("ffv1", "gray16le", 16, 1),
        ("ffv1", "gbrp10le", 10, 0),
        ("png", "gray16be", 16, 0),
        ("png", "rgb48be", 16, 0),
        ("png", "rgb24", 8, 0),
    ],
)
def test_the_top_bits_are_the_stored_samples(tmp_path, codec, format, bits, color_range):
    stored = (RANDOM[..., :3] >> (16 - bits)).astype(np.uint8 if bits == 8 else np.uint16)
    samples = stored[..., 0].copy() if format.startswith("gray") else stored
    path = write_samples(
        tmp_path / ("a.mov" if codec == "png" else "a.mkv"), codec, format, samples, color_range
    )
    frame = deep(path)
    assert (frame >> (16 - bits) == samples.reshape(32, 64, -1)).all()
    assert frame[0, :2].tolist() == [[0] * 3, [65535] * 3]
    assert np.abs(deep(path, width=16).mean() - frame.mean()) < 100


def test_resizing_keeps_an_even_depth_exactly(tmp_path):
    path = write_samples(tmp_path / "a.mkv", "ffv1", "gray16le", np.full((32, 64), 12345, np.uint16))
    for options in ({"width": 20}, {"width": 100}, {"crop": (3, 3, 21, 21), "width": 10}):
        assert (deep(path, **options) == 12345).all()


def test_rows_that_are_stored_upwards(tmp_path):
    grey = (RANDOM[..., 0] >> 8).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(grey, format="gray")
    graph = av.filter.Graph()
    entry = graph.add("buffer", video_size="64x32", pix_fmt="gray", time_base="1")
    graph.link_nodes(entry, graph.add("vflip"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    canvas = np.empty((32, 64, 3), np.uint16)
    FrameConverter(View(Size(64, 32)), "stretch", fw.Limits(), tone_map=True).convert(graph.vpull(), canvas)
    assert np.array_equal(canvas[..., 0] >> 8, grey[::-1])


@pytest.mark.parametrize("width", [None, 60])
@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("full", [False, True])
def test_yuv_reaches_full_scale_within_its_own_rounding(tmp_path, full, bits, width):
    colours = np.vstack([COLOURS[:4] / 255, np.zeros(3), np.ones(3)])
    path = write_bars(tmp_path / "a.mp4", colours, full=full, bits=bits)
    bars = read_bars(path, 6, width=width, dtype="uint16")
    assert np.abs(bars / 65535 - colours).max() < 1.7 / 2**bits
    assert bars[4].max() <= 16
    assert bars[5].min() >= 65535 - 16


def test_every_level_of_ten_bits_is_kept(tmp_path):
    levels = np.repeat(np.arange(200, 232)[:, None], 3, axis=1) / 876
    bars = read_bars(write_bars(tmp_path / "a.mp4", levels, bits=10), 32, dtype="uint16")
    assert np.abs(bars / 65535 - levels).max() < 0.2 / 876


def test_hdr_with_and_without_mapping(tmp_path):
    nits = np.array([0, 5, 5.2, 36, 203, 1000, 4000, 10_000])
    path = hdr_bars(tmp_path / "a.mp4", np.repeat(pq(nits)[:, None], 3, axis=1), 16)
    mapped = read_bars(path, 8, dtype="uint16")
    assert np.abs(mapped / 257 - read_bars(path, 8)).max() <= 1
    assert (mapped % 257).any()
    assert read_bars(path, 8, dtype="uint16", tone_map=False)[:, 1] / 65535 == pytest.approx(
        pq(nits), abs=1e-3
    )


def test_alpha_is_over_white_in_sixteen_bits(tmp_path):
    expected = 65535 - (65535 - RANDOM[..., :3]) * (RANDOM[..., 3:] / 65535)
    assert np.abs(deep(write_samples(tmp_path / "a.mov", "png", "rgba64be", RANDOM)) - expected).max() <= 1
    # A still's alpha has 8 bits.
    assert np.abs(deep(pictures.png(RANDOM, bits=16)) - expected).max() <= 257


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("kind", ["png", "tiff", "list", "apng"])
def test_stills_keep_their_sixteen_bits(kind, channels):
    samples = RANDOM[..., :channels].copy()
    if channels == 2:
        samples[..., 1] = 65535
    data = pictures.tiff(samples) if kind == "tiff" else pictures.png(samples, bits=16)
    if kind == "apng":
        data = pictures.apng([(samples, 0, 0, 0, 0)] * 2, bits=16)
    assert (deep([data] if kind == "list" else data) == samples[..., : 3 if channels == 3 else 1]).all()


def test_a_callers_image_keeps_its_bits_and_is_turned():
    image = Image.fromarray(RANDOM[..., 0])
    image.getexif()[0x0112] = 6
    assert np.array_equal(deep([image])[..., 1], np.rot90(RANDOM[..., 0], -1))


def test_a_stills_colour_space_is_applied_or_the_loss_is_reported():
    data = pictures.png(RANDOM[..., :3], pictures.gamma(1.0), bits=16)
    assert np.abs(deep(data) / 257 - fw.load_video(data).frames[0]).max() <= 1
    assert np.array_equal(deep(data, tone_map=False), RANDOM[..., :3])
    data = pictures.png(RANDOM[..., :3], pictures.iccp(pictures.rgb_profile()), bits=16)
    assert "8 bits" in fw.load_video(data, dtype="uint16").report.fallback


def test_out_and_limits_count_two_bytes_a_value():
    frames = (RANDOM[None, ..., :3] >> 8).astype(np.uint8)
    for out in (np.empty(frames.shape, np.uint16), bytearray(2 * frames.size)):
        fw.load_video(frames, dtype="uint16", out=out)
        assert np.array_equal(np.frombuffer(out, np.uint16), frames.ravel().astype(int) * 257)
    for out in (np.empty_like(frames), bytearray(frames.size)):
        with pytest.raises(fw.InvalidRequest, match="C-contiguous uint16"):
            fw.load_video(frames, dtype="uint16", out=out)
    with pytest.raises(fw.LimitExceeded, match="max_output_bytes"):
        fw.load_video(frames, dtype="uint16", limits=fw.Limits(max_output_bytes=frames.size))
    assert next(fw.iter_video(frames, dtype="uint16")).frames.dtype == np.uint16


@pytest.mark.parametrize(("name", "matrix"), [("bt601", 6), ("bt709", 1), ("bt2020", 9)])
def test_color_matrix_is_for_a_file_with_no_tag(tmp_path, name, matrix):
    bare = write_bars(tmp_path / "a.mp4", COLOURS / 255, matrix=matrix, tags={"color_primaries": 9})
    assert np.abs(read_bars(bare, 6, color_matrix=name, tone_map=False) - COLOURS).max() <= 2
    tagged = write_bars(tmp_path / "b.mp4", COLOURS / 255, matrix=1)
    assert np.abs(read_bars(tagged, 6, color_matrix=name) - COLOURS).max() <= 2


def test_a_reader_gives_one_frame_with_one_matrix_after_another(tmp_path):
    path = write_bars(tmp_path / "a.mp4", COLOURS / 255, tags={})
    with fw.open_video(path) as video:
        for name in ("bt709", None, "bt2020"):
            assert np.array_equal(
                video.read(color_matrix=name).frames, fw.load_video(path, color_matrix=name).frames
            )
