"""Truncated, damaged and foreign input."""

import base64
import io
import random
import socket
from contextlib import suppress

import av
import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support.clips import ffmpeg, numbered_clip, paint, painted_numbers, plain_decode

GOP_20 = {
    "libx264": {"x264-params": "keyint=20:scenecut=0"},
    "libx265": {"x265-params": "log-level=none:keyint=20:scenecut=0:open-gop=0"},
    "libvpx-vp9": {"g": "20", "cpu-used": "5"},
    "mpeg4": {"g": "20", "b": "500k"},
}
KINDS = [
    ("libx264", "mp4", {"movflags": "faststart"}),
    ("libx264", "mp4", {"movflags": "frag_keyframe+empty_moov"}),
    ("libx264", "mkv", {"cluster_time_limit": "600"}),
    ("libx264", "ts", {}),
    ("libx265", "mp4", {"movflags": "faststart"}),
    ("libvpx-vp9", "webm", {"live": "1"}),
    ("mpeg4", "avi", {}),
]


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: f"{kind[0]}-{kind[1]}-{len(str(kind[2]))}")
def intact(request, tmp_path_factory):
    codec, suffix, mux = request.param
    path = tmp_path_factory.mktemp("intact") / f"a.{suffix}"
    numbered_clip(path, 100, fps=25, size=(192, 128), codec=codec, options=GOP_20[codec], mux=mux)
    with av.open(str(path)) as container:
        places = [(packet.pos, packet.size) for packet in container.demux() if packet.size]
    return path.read_bytes(), plain_decode(path)[0], places


def assert_true_frames(clip, pixels):
    assert np.array_equal(clip.frames, pixels[np.rint(clip.timestamps * 25).astype(int)])


def test_a_truncated_file_gives_what_is_there(intact):
    data, pixels, places = intact
    cut = data[: places[70][0] + places[70][1] // 2]
    clip = fw.load_video(cut, num_frames=1000)
    assert 66 <= len(clip) <= 71
    assert_true_frames(clip, pixels)
    assert (clip.report.damage[-1].reason, clip.report.damage[-1].end) == ("the file is cut short", None)
    with pytest.raises(fw.InvalidMedia, match=r"cut short|corrupt|decode"):
        fw.load_video(cut, num_frames=1000, strict=True)
    assert not fw.load_video(data, strict=True).report.damage


@pytest.mark.parametrize("threads", [1, 2])
def test_reading_resumes_at_the_next_keyframe(intact, threads):
    data, pixels, places = intact
    start, stop = places[45][0] + 8, places[51][0]
    damaged = data[:start] + bytes(stop - start) + data[stop:]
    clip = fw.load_video(damaged, num_frames=1000, threads=threads)
    numbers = painted_numbers(clip.frames)
    assert {*range(40), *range(80, 100)} <= set(numbers)
    assert np.array_equal(clip.frames, pixels[numbers])
    assert 1.5 <= clip.report.damage[0].start <= 2.1
    batches = list(fw.iter_video(damaged, threads=threads))
    assert painted_numbers(np.concatenate([batch.frames for batch in batches])) == numbers
    assert batches[-1].report.damage
    ticks = fw.iter_video(damaged, fps=25, repeat=True, threads=threads)
    held = fw.load_video(damaged, fps=25, repeat=True, threads=threads)
    assert np.concatenate([batch.indices for batch in ticks]).tolist() == held.indices.tolist()

    sampled = fw.load_video(damaged, num_frames=16, threads=threads)
    assert len(set(sampled.indices)) == 16
    assert np.array_equal(sampled.frames, pixels[painted_numbers(sampled.frames)])
    with pytest.raises(fw.InvalidMedia, match="strict"):
        fw.load_video(damaged, num_frames=1000, strict=True)


@pytest.mark.slow
def test_random_damage_gives_frames_or_a_typed_error(intact):
    rng, gave_frames = random.Random(7), 0
    for _ in range(30):
        data = bytearray(intact[0])
        for _ in range(rng.choice([1, 5, 50])):
            at = rng.randrange(rng.choice([2000, len(data)]))
            data[at : at + 4] = rng.randbytes(4)
        with suppress(fw.InvalidMedia, fw.LimitExceeded):
            clip = fw.load_video(data[: rng.choice([None, rng.randrange(len(data))])], num_frames=6, width=48)
            assert len(clip.frames) == len(clip.timestamps) > 0
            assert (np.diff(clip.timestamps) >= 0).all()
            gave_frames += 1
    assert gave_frames >= 8


def test_a_truncated_animation():
    for format in ("GIF", "WEBP"):
        frames, file = [Image.fromarray(paint(n)) for n in range(10)], io.BytesIO()
        frames[0].save(file, format, save_all=True, append_images=frames[1:], duration=100, lossless=True)
        clip = fw.load_video(file.getvalue()[: file.tell() * 3 // 4])
        assert painted_numbers(clip.frames)[:6] == list(range(6))
        assert clip.report.damage


@pytest.mark.parametrize(
    ("data", "finding"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><title>Sign in</title>", "HTML page"),
        (b"%PDF-1.7\n" + bytes(100), "PDF"),
        (bytes(5000), "no known media format"),
        (random.Random(0).randbytes(5000), "no known media format"),
        (b"\0\0\0\x18ftypisom\0\0\0\0isommp42\0\0\1\0mdat" + bytes(100), "index .moov. is missing"),
        (b"\xff\xd8\xff\xe0" + bytes(100), "jpeg image is damaged"),
    ],
)
@pytest.mark.parametrize("call", [fw.probe, fw.load_video, fw.load, fw.load_image])
def test_other_content_is_named(call, data, finding):
    with pytest.raises(fw.InvalidMedia, match=finding):
        call(data)


def test_the_wrong_kind_of_media_names_the_right_call(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.2", tmp_path / "a.m4a")
    video = numbered_clip(tmp_path / "a.mp4", 3)
    for call, path, advice in [
        (fw.load_video, tmp_path / "a.m4a", "only audio.*load_audio"),
        (fw.load_image, video, "load_video"),
        (fw.load_audio, video, "no audio"),
    ]:
        with pytest.raises(fw.InvalidMedia, match=advice):
            call(path)


@pytest.mark.parametrize("padding", [b"", b"#" + bytes(range(128, 256)) * 8 + b"\n"])
def test_a_list_under_a_videos_name_opens_nothing(tmp_path, monkeypatch, padding):
    monkeypatch.chdir(tmp_path)
    numbered_clip("secret.ts", 5)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        lists = [
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{name}\n#EXT-X-ENDLIST\n"
            for name in (url, "secret.ts")
        ]
        for text in [*lists, "ffconcat version 1.0\nfile secret.ts\n"]:
            (tmp_path / "list.mp4").write_bytes(text.encode() + padding)
            with pytest.raises(fw.InvalidMedia):
                fw.load("list.mp4")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_errors_hold_no_payload(capfd):
    payload = base64.b64encode(b"\x1a\x45\xdf\xa3" + b"private words " * 50).decode()
    for source in (payload, f"data:video/webm;base64,{payload}"):
        with pytest.raises(fw.InvalidMedia) as caught:
            fw.load_video(source)
        assert payload[8:28] not in f"{caught.value} {caught.value.__cause__} {capfd.readouterr()}"


def test_a_failing_reader_is_not_taken_for_damage(intact):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() + size > len(intact[0]) // 2 > self.tell() > 0:
                raise OSError("the disk went away")
            return super().read(min(size, 512))

    with pytest.raises(fw.SourceUnavailable):
        fw.load_video(Failing(intact[0]), num_frames=1000)


@pytest.mark.parametrize("suffix", ["flv", "mxf", "ogv", "wmv"])
def test_a_cut_that_spares_the_last_picture_is_still_reported(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=96x64:d=2", "-f", "lavfi", "-i", "anoisesrc=d=2:seed=1", path)
    data = path.read_bytes()
    assert not fw.load_video(data, last=1).report.damage
    for percent in range(50, 90, 5):
        damage = fw.load_video(data[: len(data) * percent // 100], last=1).report.damage
        assert "the file is cut short" in [found.reason for found in damage]
