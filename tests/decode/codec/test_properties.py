"""Whatever is asked of whatever stream, the pixels are those of a plain decode from the start."""

import random

import av
import numpy as np
import pytest

import framewire as fw
from tests.support.clips import numbered_clip, painted_numbers, plain_decode, remux
from tests.support.sequences import check_any_sequence

FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}


def seeds(count, quick):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(count)]


def h264(rng):
    settings = {
        "keyint": rng.choice([1, 5, 12, 30, 250]),
        "bframes": rng.choice([0, 1, 3, 8]),
        "b-pyramid": rng.choice(["none", "strict", "normal"]),
        "b-adapt": 0,
        "ref": rng.choice([1, 2, 5]),
        "open-gop": rng.choice([0, 1]),
        "slices": rng.choice([1, 2]),
        "scenecut": rng.choice([0, 40]),
    }
    return (
        "libx264",
        {"x264-params": parameters(settings)},
        ["mp4", "frag", "mkv", "ts", "flv", "avi", "h264"],
    )


def hevc(rng):
    settings = {
        "log-level": "none",
        "pools": "none",
        "rc-lookahead": 10,
        "keyint": rng.choice([4, 12, 30, 250]),
        "bframes": rng.choice([0, 2, 3, 7]),
        "b-pyramid": rng.choice([0, 1, 1]),
        "b-adapt": 0,
        "ref": rng.choice([1, 1, 3]),
        "open-gop": rng.choice([0, 1]),
        "temporal-layers": rng.choice([0, 0, 2, 3]),
        "weightp": rng.choice([0, 1]),
    }
    if settings["temporal-layers"] == 3:
        # x265 makes these layers from a pyramid of this size, whatever it is told, and then mistimes them.
        settings |= {"bframes": 3, "b-pyramid": 1}
    return (
        "libx265",
        {"preset": "ultrafast", "x265-params": parameters(settings)},
        ["mp4", "mkv", "ts", "frag"],
    )


def vpx(rng):
    options = {
        "g": str(rng.choice([8, 30, 250])),
        "cpu-used": "5",
        "auto-alt-ref": "1",
        "lag-in-frames": "16",
    }
    return rng.choice(["libvpx", "libvpx-vp9"]), options, ["webm", "ivf"]


def av1(rng):
    return "libsvtav1", {"g": str(rng.choice([16, 33, 250]))}, ["mp4", "mkv", "ivf"]


def mpeg(rng):
    options = {"g": str(rng.choice([6, 15])), "bf": str(rng.choice([0, 2])), "b": "500k"}
    return rng.choice(["mpeg2video", "mpeg4"]), options, ["mp4", "mkv", "ts", "avi"]


def other(rng):
    return rng.choice(
        [("prores_ks", {}, ["mov"]), ("ffv1", {}, ["mkv", "avi"]), ("flv", {"b": "500k"}, ["flv"])]
    )


def parameters(settings):
    return ":".join(f"{name}={value}" for name, value in settings.items())


def random_clip(rng, folder, family):
    codec, options, containers = family(rng)
    container, count = (
        rng.choice(containers),
        rng.randint(1, 8) if rng.random() < 0.1 else rng.randint(40, 200),
    )
    uneven = container in ("mp4", "mkv", "webm") and not codec.startswith("mpeg") and rng.random() < 0.4
    path = numbered_clip(
        folder / f"clip.{container.replace('frag', 'mp4')}",
        count,
        fps=25,
        codec=codec,
        pix_fmt="yuv422p10le" if codec == "prores_ks" else "yuv420p",
        options=options,
        mux=FRAGMENTED if container == "frag" else None,
        times=np.cumsum([rng.choice([7, 33, 40, 900]) for _ in range(count)]) if uneven else None,
    )
    return path, count


def random_request(rng, count, duration):
    start = rng.uniform(0, duration / 2)
    return rng.choice(
        [
            {"num_frames": rng.randint(1, 40)},
            {"num_frames": rng.randint(1, 12), "spacing": "time", "start": start},
            {"num_frames": rng.randint(1, 12), "tolerance": rng.choice(["auto", 0.2])},
            {"indices": [rng.randrange(count) for _ in range(rng.randint(1, 12))]},
            {"indices": [rng.randrange(count)]},
            {"timestamps": [rng.uniform(0, duration) for _ in range(4)]},
            {"fps": rng.uniform(0.5, 30), "start": start, "end": start + 1, "repeat": rng.random() < 0.5},
            {"first": rng.randint(1, 9)},
            {"last": rng.randint(1, 9)},
        ]
    )


def check_requests(rng, path, pixels, times):
    info = fw.probe(path)
    assert info.num_frames == len(pixels)
    for _ in range(8):
        request = random_request(rng, len(pixels), info.duration) | {"threads": rng.choice([1, 2])}
        clip = fw.load_video(path, **request)
        assert np.array_equal(clip.frames, pixels[clip.indices]), request
        assert clip.indices.tolist() == request.get("indices", clip.indices.tolist())
        assert not clip.report.damage
        assert not any("spliced" in repair for repair in clip.report.repairs)
        # These containers have no presentation times for the plain decode to go by.
        if path.suffix not in (".avi", ".h264"):
            assert clip.timestamps == pytest.approx(times[clip.indices], abs=1e-6)
        if "first" not in request:
            batches = list(fw.iter_video(path, batch_size=5, **request))
            assert np.array_equal(np.concatenate([batch.frames for batch in batches]), clip.frames), request
    dense = np.concatenate([batch.frames for batch in fw.iter_video(path)])
    assert np.array_equal(dense, pixels)
    check_any_sequence(rng, path, pixels)
    return clip


@pytest.mark.parametrize("seed", seeds(96, quick=16))
def test_any_selection_equals_a_plain_decode(tmp_path, seed):
    rng = random.Random(seed)
    path, count = random_clip(rng, tmp_path, [h264, hevc, h264, vpx, hevc, av1, mpeg, other][seed % 8])
    pixels, times = plain_decode(path)
    assert painted_numbers(pixels) == list(range(count))

    clip = check_requests(rng, path, pixels, times)
    if path.suffix == ".flv" and clip.info.codec == "h264" and av.__version__.startswith("15."):
        assert "because PyAV 15" in clip.report.fallback
    elif path.suffix not in (".avi", ".h264") and clip.info.codec != "flv1":
        assert clip.report.fallback is None


@pytest.mark.parametrize("seed", seeds(24, quick=8))
def test_a_stream_cut_anywhere_equals_a_plain_decode(tmp_path, seed):
    """An edit list hides the first frames, and a cut transport stream starts between keyframes."""
    rng = random.Random(seed)
    codec, options, _ = (h264, hevc)[seed % 2](rng)
    options = {name: value.replace("keyint=250", "keyint=20") for name, value in options.items()}
    whole = numbered_clip(tmp_path / "whole.mp4", 120, codec=codec, options=options)
    cut = rng.randint(1, 40)

    def shift(packets):
        by = int(cut / 30 / packets[0].time_base)
        for packet in packets:
            packet.pts, packet.dts = packet.pts - by, packet.dts - by
        return packets

    if seed % 4 < 2:
        path = remux(whole, tmp_path / "edited.mp4", shift)
    else:
        path = tmp_path / "cut.ts"
        data = numbered_clip(tmp_path / "whole.ts", 120, codec=codec, options=options).read_bytes()
        path.write_bytes(data[len(data) * cut // 200 // 188 * 188 :])
    pixels, times = plain_decode(path)
    assert painted_numbers(pixels) == list(range(120 - len(pixels), 120))

    check_requests(rng, path, pixels, times)
