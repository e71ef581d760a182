"""What opening a track tells, against ffprobe and `load_audio`, and what it keeps."""

import gc
import json
import struct
import subprocess
from fractions import Fraction

import av
import pytest

import framewire as fw
from framewire.decode.context import start_read
from framewire.decode.video.indexing import IndexedTrack
from tests.support.clips import ffmpeg
from tests.support.needs import case, media, need_program

REAL = [
    *map(media, ("bigbuckbunny.mp4", "chrome57.webm", "dolbyVision-hdr.MOV", "hevc.ts", "sar_2x1.mp4")),
    *map(media, ("internal_emulator_transformer_output_180_rotated.mp4", "nasa_13013.mp4")),
    case("cropped.mov"),
]
PICTURE, SOUND = "testsrc=s=64x48:r=10:d=0.5", "sine=r=22050:d=0.5"


def ffprobe(path, stream):
    command = [need_program("ffprobe"), "-v", "0", "-select_streams", str(stream), "-of", "json", str(path)]
    entries = "-show_entries", "packet=size:stream:stream_side_data:format"
    found = json.loads(subprocess.run([*command, *entries], capture_output=True, check=True).stdout)
    return found["streams"][0], found["format"], sum(int(packet["size"]) for packet in found["packets"])


def rotation_of(stream):
    degrees = sum(data.get("rotation", 0) for data in stream.get("side_data_list", []))
    return 180 if degrees == -180 else degrees


def open_track(path):
    context = start_read({}, ())
    with context.open(path) as source:
        return IndexedTrack(context, source, None)


def assert_describes_audio(path):
    info = fw.probe(path)
    audio = fw.load_audio(path, end=0.1) if info.has_audio else None
    expected = (audio.sample_rate, len(audio.samples)) if audio else (None, None)
    assert (info.audio_sample_rate, info.audio_channels) == expected


@pytest.mark.parametrize("path", REAL, ids=lambda path: path.name)
def test_facts_of_real_files_are_those_of_ffprobe(path):
    info, header = fw.probe(path, exact=True), open_track(path).header
    stream, container, size = ffprobe(path, info.stream)
    assert (info.stored_width, info.stored_height) == (stream["width"], stream["height"])
    assert (info.pixel_format, info.rotation) == (stream["pix_fmt"], rotation_of(stream))
    assert info.bit_rate == int(stream.get("bit_rate", round(8 * size / info.duration)))
    assert (header.time_base, header.start_time) == (Fraction(stream["time_base"]), stream["start_pts"])
    assert info.start_time == pytest.approx(float(stream["start_time"]), abs=1e-6)
    assert header.frames == (int(stream.get("nb_frames", 0)) or None)
    assert (header.color_trc == 18) == (stream.get("color_transfer") == "arib-std-b67")
    if info.container == "mp4":
        assert (header.duration, header.average_rate) == (
            stream["duration_ts"],
            Fraction(stream["avg_frame_rate"]),
        )
        assert (
            header.duration * header.time_base - 0.05
            < header.container_seconds
            < float(container["duration"]) + 0.05
        )
    assert_describes_audio(path)


@pytest.mark.parametrize("name", ["aac.ts", "aac.mkv", "mp2.mpg", "libopus.mkv"])
def test_audio_is_described_as_it_decodes(tmp_path, name):
    sound = ("-f", "lavfi", "-i", SOUND, "-c:a", name.split(".")[0])
    ffmpeg("-f", "lavfi", "-i", PICTURE, *sound, "-c:v", "mpeg2video", "-r", "25", tmp_path / name)
    assert fw.probe(tmp_path / name).has_audio
    assert_describes_audio(tmp_path / name)


@pytest.mark.parametrize("name", ["nasa_13013.mp4", "chrome57.webm", "hevc.ts"])
def test_an_opened_track_holds_nothing_of_ffmpeg(name):
    seen, waiting = set(), [open_track(media(name))]
    while waiting:
        held = waiting.pop()
        if id(held) not in seen and not callable(held):
            seen.add(id(held))
            assert type(held).__module__.partition(".")[0] != "av"
            waiting += gc.get_referents(held)
    assert len(seen) > 50


def test_he_aac_is_described_as_it_decodes(tmp_path):
    plain, path = tmp_path / "plain.mp4", tmp_path / "he.mkv"
    ffmpeg("-f", "lavfi", "-i", PICTURE, "-f", "lavfi", "-i", SOUND, plain)
    with av.open(str(plain)) as source, av.open(str(path), "w") as out:
        streams = [out.add_stream_from_template(stream) for stream in source.streams]
        # Mono at 22,050 Hz that is extended to 44,100 Hz.
        streams[1].codec_context.extradata = bytes.fromhex("2b8a0800")
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = streams[packet.stream_index]
            out.mux(packet)
    assert fw.probe(path).audio_channels == 2
    assert_describes_audio(path)


@pytest.mark.parametrize(("a", "b", "c", "d"), [(0, -1, 1, 0), (0, 1, 1, 0), (-1, 0, 0, 1), (1, 0, 0, -1)])
def test_rotation_of_a_turned_or_mirrored_video_is_that_of_ffprobe(tmp_path, a, b, c, d):
    def matrix(*terms):
        return struct.pack(">9i", *(term << 16 for term in terms), 0, 0, 0, 1 << 30)

    movie, _, track = media("h265_video.mp4").read_bytes().rpartition(matrix(1, 0, 0, 0, 1))
    (path := tmp_path / "a.mp4").write_bytes(movie + matrix(a, b, 0, c, d) + track)
    assert fw.probe(path).rotation == rotation_of(ffprobe(path, 0)[0])
    assert (fw.probe(path).rotation == 0) == (a == 1)
