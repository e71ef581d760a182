"""Cropping that only the container states, against a slice of the whole picture."""

import struct

import av
import numpy as np
import pytest

import framewire as fw
from tests.support.clips import numbered_clip, plain_decode
from tests.support.needs import case


def with_aperture(path, *terms, pix_fmt="yuv420p"):
    """A MOV whose sample description gets a `clap` box. Its index is at the end, so nothing moves."""
    data = bytearray(numbered_clip(path, 5, pix_fmt=pix_fmt).read_bytes())
    box = struct.pack(">I4s4IiIiI", 40, b"clap", *terms)
    movie = data.rindex(b"moov") - 4
    starts = [data.index(kind, movie) - 4 for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")]
    entry = starts[-1] + 16
    data[entry + 86 : entry + 86] = box
    for start in [*starts, entry]:
        data[start : start + 4] = (int.from_bytes(data[start : start + 4]) + len(box)).to_bytes(4)
    path.write_bytes(data)
    return path


def with_pixel_crop(path, elements, codec):
    """A live Matroska file has no positions to mend, only the sizes around its track."""
    data = bytearray(numbered_clip(path, 5, codec=codec, mux={"live": "1", "write_crc32": "0"}).read_bytes())
    added = b"".join(name.to_bytes(2) + b"\x81" + bytes([value]) for name, value in elements.items())
    tracks = data.rindex(b"\x16\x54\xae\x6b") + 4
    track = data.index(b"\xae", tracks) + 1
    video = data.index(b"\xb0\x81\x60\xba\x81\x40", track)
    sizes = [tracks, track, data.rindex(b"\xe0", track, video) + 1]
    data[video:video] = added
    for at in reversed(sizes):
        length = 9 - data[at].bit_length()
        size = (int.from_bytes(data[at : at + length]) & (1 << 7 * length) - 1) + len(added)
        data[at : at + length] = (1 << 56 | size).to_bytes(8)
        added += bytes(8 - length)
    path.write_bytes(data)
    return path


def assert_shows(path, expected, levels=0):
    clip = fw.load_video(path, indices=range(len(expected)))
    assert (clip.info.height, clip.info.width) == expected.shape[1:3] == clip.frames.shape[1:3]
    assert np.abs(clip.frames.astype(int) - expected).max() <= levels


def test_a_clean_aperture_is_applied():
    whole, _ = plain_decode(case("cropped.mov"))
    assert_shows(case("cropped.mov"), whole[:, 16:80, 20:140])


@pytest.mark.parametrize(
    ("terms", "rows", "columns"),
    [
        ((64, 1, 32, 1, 0, 1, 0, 1), slice(16, 48), slice(16, 80)),
        ((128, 2, 96, 3, -20, 2, 6, 1), slice(22, 54), slice(6, 70)),
    ],
)
def test_apertures_anywhere(tmp_path, terms, rows, columns):
    path = with_aperture(tmp_path / "a.mov", *terms)
    assert_shows(path, plain_decode(path)[0][:, rows, columns])


@pytest.mark.skipif(av.__version__.startswith("15."), reason="FFmpeg 7 cannot open these")
@pytest.mark.parametrize(
    "terms", [(200, 1, 32, 1, 0, 1, 0, 1), (64, 1, 32, 1, 40, 1, 0, 1), (64, 0, 32, 1, 0, 1, 0, 0)]
)
def test_an_aperture_that_is_not_within_the_picture_is_ignored(tmp_path, terms):
    path = with_aperture(tmp_path / "a.mov", *terms)
    assert_shows(path, plain_decode(path)[0])


def test_an_odd_aperture_is_exact(tmp_path):
    path = with_aperture(tmp_path / "a.mp4", 61, 1, 33, 1, 1, 2, -5, 2, pix_fmt="yuv444p")
    assert_shows(path, plain_decode(path)[0][:, 13:46, 18:79], levels=1)


def test_cropping_comes_before_turning_and_resizing(tmp_path):
    path = with_aperture(tmp_path / "a.mov", 64, 1, 32, 1, -10, 1, 6, 1)
    data = bytearray(path.read_bytes())
    at = data.rindex(b"tkhd") + 44
    data[at : at + 20] = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data)
    expected = np.rot90(plain_decode(path)[0][:, 22:54, 6:70], -1, (1, 2))
    assert_shows(path, expected)
    halved = fw.load_video(path, first=5, width=16).frames
    assert np.abs(halved - expected.reshape(5, 32, 2, 16, 2, 3).mean((2, 4))).mean() < 6


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "libx264"), ("webm", "libvpx-vp9")])
@pytest.mark.parametrize("display", [{}, {0x54B0: 80, 0x54BA: 48}, {0x54B0: 96, 0x54BA: 64}])
def test_matroskas_pixel_crop_is_applied(tmp_path, suffix, codec, display):
    sides = {0x54CC: 10, 0x54DD: 6, 0x54BB: 4, 0x54AA: 12}
    path = with_pixel_crop(tmp_path / f"a.{suffix}", sides | display, codec)
    assert_shows(path, plain_decode(path)[0][:, 4:52, 10:90])


def test_matroskas_display_size_is_that_of_the_cropped_picture(tmp_path):
    path = with_pixel_crop(tmp_path / "a.mkv", {0x54CC: 16, 0x54B0: 160, 0x54BA: 64}, "libx264")
    info = fw.probe(path)
    assert (info.width, info.height) == (160, 64)
