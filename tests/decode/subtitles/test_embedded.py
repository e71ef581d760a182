"""A video's own text track: its words, its clock, and what reading it costs."""

import struct

import av
import numpy as np
import pytest

import framewire as fw
from tests.support.clips import ffmpeg, numbered_clip, painted_numbers
from tests.support.http import FileServer
from tests.support.needs import media
from tests.support.subtitles import CUES, listed, srt, subtitled

# Off the frames' own times, and in hundredths for ASS.
TIMED = [(0.85, 1.45, "first"), (1.93, 2.57, "second"), (3.01, 3.51, "third")]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("video") / "plain.mp4", 100, fps=25, options={"g": "25"})


@pytest.mark.parametrize(
    ("name", "codec", "flags"),
    [
        ("a.mp4", "mov_text", []),
        ("a.mov", "mov_text", []),
        ("a.mkv", "srt", []),
        ("a.mkv", "ass", []),
        ("a.mkv", "webvtt", []),
        ("a.webm", "webvtt", ["-c:v", "libvpx", "-deadline", "realtime"]),
    ],
)
def test_every_text_codec_gives_the_same_plain_cues(video, tmp_path, name, codec, flags):
    marked = [(start, end, f"<i>{text}</i>") for start, end, text in CUES]
    path = subtitled(video, tmp_path / name, marked, codec=codec, flags=flags)
    cues = fw.load_subtitles(path, strict=True)
    assert listed(cues) == CUES
    assert (cues.stream, cues.language, cues.report.notes()) == (1, None, [])
    assert listed(fw.load_subtitles(path, start=2, end=3)) == CUES[1:2]


@pytest.mark.parametrize(("codec", "first"), [("srt", [(1, 2, "instant")]), ("ass", [])])
def test_a_packet_of_no_length_lasts_until_the_next_except_in_ass(video, tmp_path, codec, first):
    path = subtitled(video, tmp_path / "a.mkv", [(1, 1, "instant"), (2, 3, "next")], codec=codec)
    assert listed(fw.load_subtitles(path)) == [*first, (2, 3, "next")]


def test_cues_that_are_stored_after_all_the_frames_are_found(tmp_path):
    slow = numbered_clip(tmp_path / "slow.mp4", 60, fps=1, options={"bf": "0"})
    path, late = subtitled(slow, tmp_path / "a.mkv"), tmp_path / "late.mkv"
    with av.open(path) as old, av.open(late, "w", container_options={"max_interleave_delta": "1"}) as new:
        streams = [new.add_stream_from_template(stream, opaque=True) for stream in old.streams]
        for packet in sorted((it for it in old.demux() if it.size), key=lambda it: it.stream_index):
            packet.stream = streams[packet.stream_index]
            new.mux(packet)
    assert late.read_bytes().index(b"Hello") > 0.8 * late.stat().st_size
    assert listed(fw.load_subtitles(late, end=2)) == CUES[:2]


def test_fragments_give_their_cues(video, tmp_path):
    # With gaps between them, ffmpeg would make a fragment's last cue longer.
    cues = [(0.5, 1.5, "one"), (1.5, 3.0, "two"), (3.0, 3.5, "three")]
    path = subtitled(video, tmp_path / "a.mp4", cues, flags=["-movflags", "frag_keyframe+delay_moov"])
    assert listed(fw.load_subtitles(path, strict=True)) == cues


def test_both_real_tracks_are_what_ffmpeg_extracts():
    path = media("nasa_13013.mp4")
    for asked, number in [(None, 2), (5, 5)]:
        cues = fw.load_subtitles(path, stream=asked)
        assert (cues.stream, cues.language, len(cues)) == (number, "eng", 4)
        assert srt(listed(cues)) == ffmpeg("-i", path, "-map", f"0:{number}", "-f", "srt", "-").decode()


def burnt_frames(path):
    """The painted numbers of the frames that ffmpeg draws a subtitle on, in runs."""
    plain, burnt = (
        np.frombuffer(
            ffmpeg(
                "-copyts", "-i", path, "-vf", step, "-vsync", 0, "-pix_fmt", "rgb24", "-f", "rawvideo", "-"
            ),
            np.uint8,
        ).reshape(-1, 64, 96, 3)
        for step in ("null", f"subtitles={path}")
    )
    numbers = np.array(painted_numbers(plain))[(plain != burnt).any(axis=(1, 2, 3))]
    return [run.tolist() for run in np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)]


SOUND = ["-f", "lavfi", "-i", "sine=d=5:r=8000", "-c:a", "aac"]
SHAPES = {
    "an edit that hides frames": lambda video: ["-ss", 0.3, "-i", video],
    "a first frame after zero": lambda video: ["-itsoffset", 0.6, "-i", video],
    "audio that starts earlier": lambda video: ["-itsoffset", 0.6, "-i", video, *SOUND],
    "a cue from before the first frame": lambda video: ["-itsoffset", 1.2, "-i", video, *SOUND],
    "a cue that ends before it": lambda video: ["-itsoffset", 1.6, "-i", video, *SOUND],
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_cue_spans_the_frames_that_ffmpeg_burns_it_into(video, tmp_path, shape, suffix):
    ffmpeg(*SHAPES[shape](video), "-c:v", "copy", shaped := tmp_path / f"shaped{suffix}")
    path = subtitled(shaped, tmp_path / f"whole{suffix}", TIMED)
    clip = fw.load_video(path, stride=1)
    numbers, times = np.array(painted_numbers(clip.frames)), clip.timestamps
    cues = fw.load_subtitles(path, strict=True)
    assert len(cues) >= 2
    assert [numbers[(cue.start <= times) & (times < cue.end)].tolist() for cue in cues] == burnt_frames(path)


def test_an_edit_that_begins_within_a_cue_moves_no_other(video, tmp_path):
    # As QuickTime trims: every track keeps its samples, and its edit shows those from 1.2 s to 3.2 s.
    data = bytearray(subtitled(video, tmp_path / "a.mp4", TIMED).read_bytes())
    for edits, header in [
        (data.find(b"elst"), data.find(b"mdhd")),
        (data.rfind(b"elst"), data.rfind(b"mdhd")),
    ]:
        (rate,), (first,) = (
            struct.unpack_from(">I", data, header + 16),
            struct.unpack_from(">I", data, edits + 16),
        )
        struct.pack_into(">II", data, edits + 12, 2000, first + round(1.2 * rate))
    assert painted_numbers(fw.load_video(data, first=1).frames) == [30]
    assert listed(fw.load_subtitles(data)) == [(0, 0.25, "first"), (0.73, 1.37, "second"), (1.81, 2, "third")]


def test_with_no_video_the_clock_is_the_audios(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=4", "-output_ts_offset", 0.25, sound := tmp_path / "late.mka")
    cues = fw.load_subtitles(subtitled(sound, tmp_path / "a.mka"))
    assert [cue.start for cue in cues] == pytest.approx([start - 0.25 for start, _, _ in CUES], abs=0.005)


def test_webvtt_as_mkvmerge_names_it(video, tmp_path):
    data = subtitled(video, tmp_path / "a.mkv").read_bytes()
    # The codec's ID grows by two bytes, which the track's UID gives up.
    uid = data.rindex(b"\x73\xc5\x88", 0, data.index(b"S_TEXT/UTF8"))
    data = data[:uid] + b"\x73\xc5\x86" + data[uid + 5 :].replace(b"\x8bS_TEXT/UTF8", b"\x8dS_TEXT/WEBVTT")
    assert listed(fw.load_subtitles(data, strict=True)) == CUES


def test_webvtt_in_mp4_joins_the_pieces_of_a_cue(video, tmp_path):
    def box(kind, content):
        return struct.pack(">I4s", 8 + len(content), kind) + content

    one, two = (box(b"vttc", box(b"payl", text)) for text in (b"<b>one</b>", b"two"))
    # FFmpeg cannot write it, so each sample takes the place of timed text of its size.
    samples = dict(zip("#$%", [one, one + two, two], strict=True))
    stand_ins = [(n, n + 1, sign * (len(samples[sign]) - 2)) for n, sign in enumerate(samples, 1)]
    data = subtitled(video, tmp_path / "a.mp4", stand_ins).read_bytes().replace(b"tx3g", b"wvtt")
    for _, _, text in stand_ins:
        data = data.replace(len(text).to_bytes(2) + text.encode(), samples[text[0]])
    assert listed(fw.load_subtitles(data, strict=True)) == [(1, 3, "one"), (2, 4, "two")]


def test_a_track_in_a_code_page_needs_its_encoding(video, tmp_path):
    data = subtitled(video, tmp_path / "a.mkv", [(1, 2, "######")]).read_bytes()
    data = data.replace(b"######", "Привет".encode("cp1251"))
    with pytest.raises(fw.InvalidMedia, match="Give its encoding"):
        fw.load_subtitles(data)
    assert fw.load_subtitles(data, encoding="cp1251")[0].text == "Привет"


def test_timed_text_may_be_utf_16(video, tmp_path):
    data = subtitled(video, tmp_path / "a.mp4", [(1, 2, "######")]).read_bytes()
    assert fw.load_subtitles(data.replace(b"######", "\ufeff你好".encode("utf-16-be")))[0].text == "你好"


@pytest.mark.parametrize(("name", "flags"), [("a.mkv", []), ("a.mp4", ["-movflags", "faststart"])])
@pytest.mark.parametrize("flaw", ["cut", "hole"])
def test_cues_that_damage_took_are_reported(video, tmp_path, name, flags, flaw):
    data = subtitled(video, tmp_path / name, flags=flags).read_bytes()
    at = data.index(b"Caf") - 12
    data = data[:at] if flaw == "cut" else data[:at] + bytes(40) + data[at + 40 :]
    cues = fw.load_subtitles(data)
    assert listed(cues) == (CUES[:1] if flaw == "cut" else CUES[::2])
    (damage,) = cues.report.damage
    assert damage.start <= 1.5 <= (damage.end or 9)
    with pytest.raises(fw.InvalidMedia, match="Damage in"):
        fw.load_subtitles(data, strict=True)


def test_a_second_file_that_is_joined_on_is_reported(video, tmp_path):
    cues = fw.load_subtitles(2 * subtitled(video, tmp_path / "a.mkv").read_bytes())
    assert listed(cues) == CUES
    assert "joined" in cues.report.damage[0].reason


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    """Five minutes of real footage at 2 Mbit/s."""
    path = tmp_path_factory.mktemp("long") / "plain.mp4"
    ffmpeg("-stream_loop", 56, "-i", media("bigbuckbunny.mp4"), "-an", "-c", "copy", path)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(("name", "span", "most"), [("a.mp4", {}, 0.15), ("a.mkv", {"end": 10}, 0.25)])
def test_little_of_a_remote_video_is_fetched(long_video, tmp_path, name, span, most):
    cues = [(at, at + 3, f"at {at}") for at in range(1, 295, 5)]
    data = subtitled(long_video, tmp_path / name, cues).read_bytes()
    with FileServer() as server:
        read = fw.load_subtitles(server.serve(f"/{name}", data), **span)
        assert listed(read) == (cues[:2] if span else cues)
        assert 0 < read.report.bytes_read <= server.bytes_sent < most * len(data)
