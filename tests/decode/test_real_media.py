"""Files from phones, browsers and cameras, against what ffprobe says and what a plain decode gives."""

import json

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

import framewire as fw
from tests.support.clips import ffmpeg
from tests.support.needs import media

EXPECTED = json.loads(media("expected.json").read_text())


def difference(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


@pytest.mark.parametrize("name", EXPECTED)
def test_video_agrees_with_what_a_player_shows(name):
    expected, info = EXPECTED[name], fw.probe(media(name))
    found = {"stream": info.stream, "frames": info.num_frames, "width": info.width, "height": info.height}
    assert found | {"hdr": info.hdr} == {key: expected[key] for key in (*found, "hdr")}

    clip = fw.load_video(media(name), num_frames=3)
    assert clip.frames.shape == (3, expected["height"], expected["width"], 3)
    assert clip.indices[-1] == expected["frames"] - 1
    assert clip.timestamps[0] == 0
    assert clip.timestamps[-1] < info.duration
    if expected["last_timestamp"] is not None:
        assert clip.timestamps[-1] == pytest.approx(expected["last_timestamp"], abs=0.001)
    assert clip.report.fallback is None
    assert bool(clip.report.damage) == (name == "annex-b.mp4")


@pytest.mark.parametrize("name", EXPECTED)
def test_decoded_planes_are_those_of_a_plain_decode(name, monkeypatch):
    from framewire.decode.pixels.converter import FrameConverter

    luma = []
    paint = FrameConverter.convert

    def checksum(frame):
        plane = frame.planes[0]
        width = frame.width * (2 if "10" in frame.format.name else 1)
        return hash(np.frombuffer(plane, np.uint8).reshape(frame.height, -1)[:, :width].tobytes())

    monkeypatch.setattr(
        FrameConverter, "convert", lambda *args: (luma.append(checksum(args[1])), paint(*args))
    )
    count = min(EXPECTED[name]["frames"], 110)
    wanted = sorted({count // 3, count // 2, count - 2})
    fw.load_video(media(name), indices=wanted, width=64)

    with av.open(str(media(name))) as container:
        frames = zip(
            range(count - 1), container.decode(container.streams[EXPECTED[name]["stream"]]), strict=False
        )
        assert sorted(luma) == sorted(checksum(frame) for index, frame in frames if index in wanted)


@pytest.mark.parametrize(
    "name",
    [
        "pixel-motion-photo-2-hevc-tracks.mp4",
        "internal_emulator_transformer_output_180_rotated.mp4",
        "sar_2x1.mp4",
    ],
)
def test_picture_matches_the_ffmpeg_command(name):
    ours = fw.load_video(media(name), first=1, width=96, height=96).frames[0]
    theirs = ffmpeg(
        "-i",
        media(name),
        "-map",
        "0:0",
        "-frames:v",
        1,
        "-s",
        "96x96",
        "-pix_fmt",
        "rgb24",
        "-f",
        "rawvideo",
        "-",
    )
    assert difference(ours, np.frombuffer(theirs, np.uint8).reshape(96, 96, 3)) < 4


def test_another_track_on_request():
    assert fw.probe(media("nasa_13013.mp4")).video_streams == (0, 3)
    clip = fw.load_video(media("nasa_13013.mp4"), stream=0, last=1)
    assert (clip.frames.shape, clip.indices.tolist()) == ((1, 180, 320, 3), [324])
    with pytest.raises(fw.InvalidRequest, match=r"\[0, 3\]"):
        fw.probe(media("nasa_13013.mp4"), stream=1)


def test_hdr_highlights_stay_apart():
    chart = fw.load_video(media("hlg10-color-test.mp4"), first=1, width=640).frames[0]
    greys = [chart[280:300, x - 10 : x + 10].mean() for x in range(97, 540, 82)]
    assert (np.diff(greys) < -4).all()
    assert 225 < greys[0] < 253


def test_cover_art_is_not_a_video():
    with pytest.raises(fw.InvalidMedia, match="only audio and cover art"):
        fw.load_video(media("bear-id3.mp3"))
    sound = fw.load(media("bear-id3.mp3"))
    theirs = (
        np.frombuffer(ffmpeg("-i", media("bear-id3.mp3"), "-f", "f32le", "-"), np.float32).reshape(-1, 2).T
    )
    assert sound.samples.shape == theirs.shape
    assert np.abs(sound.samples - theirs).max() < 1e-4


def test_images_come_out_upright():
    landscape = fw.load(media("Landscape_6.jpg"))
    with Image.open(media("Landscape_6.jpg")) as stored:
        assert difference(landscape, ImageOps.exif_transpose(stored)) == 0
    assert landscape.size == (1800, 1200)

    arrow = np.asarray(fw.load_image(media("arrow.heic").read_bytes(), width=300).convert("L"))
    assert arrow.shape == (400, 300)
    # The arrow points up, so its ink is narrower near the top than across its head.
    ink = arrow < 70
    assert np.ptp(np.nonzero(ink[35:60])[1]) < np.ptp(np.nonzero(ink[150:200])[1]) / 2


@pytest.mark.parametrize(("name", "count"), [("chi.gif", 31), ("iss634.webp", 42)])
def test_animation_matches_pillow(name, count):
    clip = fw.load(media(name), num_frames=100)
    assert len(clip) == count
    seconds = 0
    with Image.open(media(name)) as animation:
        for index in range(count):
            animation.seek(index)
            flat = Image.alpha_composite(
                Image.new("RGBA", animation.size, "white"), animation.convert("RGBA")
            )
            assert difference(clip.frames[index], flat.convert("RGB")) < 0.5
            assert clip.timestamps[index] == pytest.approx(seconds)
            seconds += animation.info["duration"] / 1000 if animation.info["duration"] > 10 else 0.1


@pytest.mark.parametrize(("name", "most"), [("sample_edit_list.mp4", 30), ("hdr10-av1.mp4", 60)])
def test_unneeded_reference_frames_are_left_out(name, most):
    assert fw.load_video(media(name), num_frames=3, width=64).report.frames_decoded < most
