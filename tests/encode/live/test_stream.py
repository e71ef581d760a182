from fractions import Fraction

import numpy as np
import pytest

from framewire import Audio, InvalidRequest
from framewire.encode.live.stream import StreamEncoder
from tests.encode import playback
from tests.encode.playback import boxes, loudness, numbered, numbers, streams, tone


def shown(*parts):
    return numbers(playback.frames(b"".join(parts)))


@pytest.mark.parametrize("sample_rate", [None, 24000])
def test_each_write_gives_whole_fragments_with_every_frame(sample_rate):
    stream, sent, count = StreamEncoder(fps=24, sample_rate=sample_rate), b"", 0
    for length in (9, 1, 30):
        data = stream.write(numbered(length, count))
        assert boxes(data) == ([] if sent else ["ftyp", "moov"]) + ["moof", "mdat"]
        sent, count = sent + data, count + length
        assert shown(sent) == list(range(count))
    assert boxes(stream.close()) == (["moof", "mdat"] if sample_rate else [])


def test_colours_tags_and_rate():
    data = StreamEncoder(fps=29.97, value_range=(-1, 1)).write(playback.colour_bars(6) / 127.5 - 1)
    (video,) = streams(data)
    assert (video["color_space"], video["r_frame_rate"], video["has_b_frames"]) == ("bt709", "30000/1001", 0)
    assert playback.bar_error(playback.frames(data)) <= 3


def test_the_mime_type_names_the_real_profile_and_level():
    stream = StreamEncoder(fps=24, sample_rate=48000)
    assert stream.mime_type == 'video/mp4; codecs="avc1.640033, mp4a.40.2"'
    video, audio = streams(stream.write(numbered(9)))
    assert (video["profile"], audio["profile"]) == ("High", "LC")
    assert stream.mime_type == f'video/mp4; codecs="avc1.6400{video["level"]:02x}, mp4a.40.2"'


def test_a_viewer_can_join_at_a_later_chunk():
    stream = StreamEncoder(fps=24)
    with pytest.raises(InvalidRequest, match="after the first write"):
        _ = stream.init_segment
    chunks = [stream.write(numbered(4, start), keyframe=start != 12) for start in range(0, 16, 4)]
    assert chunks[0].startswith(stream.init_segment)
    assert boxes(stream.init_segment) == ["ftyp", "moov"]
    assert shown(stream.init_segment, *chunks[2:]) == list(range(8, 16))


def test_a_chunk_without_a_keyframe_is_smaller():
    still = np.random.default_rng(0).integers(0, 256, (1, 48, 64, 3), np.uint8)
    stream = StreamEncoder(fps=24)
    stream.write(still, keyframe=False)
    assert len(stream.write(still, keyframe=False)) < len(stream.write(still)) / 2


def test_a_chunk_may_be_a_frame_a_list_or_an_iterator():
    stream, video = StreamEncoder(fps=24), numbered(7)
    assert stream.write(video[:0]) == b""
    chunks = video[0], list(video[1:3]), iter([video[3:5], video[5:]])
    assert shown(*map(stream.write, chunks)) == list(range(7))


@pytest.mark.parametrize(
    ("chunk", "audio", "advice"),
    [
        (numbered(2, size=(32, 48)), None, "32x48 arrived in a video of 64x48"),
        ([*numbered(2), numbered(1, size=(64, 47))[0]], None, "64x47 arrived"),
        ([*numbered(2), numbered(1)[0] - 300.0], None, "value_range"),
        (numbered(2), np.zeros((6, 99)), "6 channels"),
        (numbered(0), np.zeros(99), "no frames"),
    ],
)
def test_a_refused_chunk_leaves_the_stream_as_it_was(chunk, audio, advice):
    stream, untouched = (StreamEncoder(fps=24, sample_rate=48000) for _ in range(2))
    assert stream.write(numbered(3)) == untouched.write(numbered(3))
    with pytest.raises(InvalidRequest, match=advice):
        stream.write(chunk, audio)
    assert (
        stream.write(numbered(3, 3)) + stream.close() == untouched.write(numbered(3, 3)) + untouched.close()
    )


def test_a_refused_first_chunk_does_not_fix_the_size():
    stream = StreamEncoder(fps=24, sample_rate=48000, channels=2)
    with pytest.raises(InvalidRequest, match="6 channels"):
        stream.write(numbered(2, size=(32, 32)), np.zeros((6, 99)))
    assert shown(stream.write(numbered(9))) == list(range(9))


def test_sound_is_continuous_across_chunks_and_missing_sound_is_silence():
    stream, samples = StreamEncoder(fps=10), tone(1, 48000, (440, 880))
    pieces = [
        Audio(samples=piece, sample_rate=48000) for piece in np.split(samples, [9000, 20000, 28000, 39000], 1)
    ]
    parts = [stream.write((numbered(2), piece)) for piece in pieces]
    heard = playback.sound(b"".join([*parts, stream.write(numbered(5)), stream.close()]))
    assert playback.difference(heard, samples) < 0.05
    assert loudness(heard, 1.05, 1.5) < 0.001
    assert heard.shape[1] == pytest.approx(72000, abs=1024)


@pytest.mark.slow
def test_sound_and_picture_are_within_a_frame_after_ten_minutes():
    """Each chunk's sound is 3% short, as a real model's is, and late chunks begin with a flash and a beep."""
    rate, length, sample_rate = Fraction(24000, 1001), 25, 22050
    stream = StreamEncoder(fps=rate, sample_rate=sample_rate, codec_options={"preset": "ultrafast"})
    dark, silence = np.zeros((length, 16, 16, 3), np.uint8), np.zeros(round(1.01 * sample_rate), np.float32)
    flash, beep = dark.copy(), silence.copy()
    flash[0], beep[:2205] = 255, tone(0.1, sample_rate)
    parts = [stream.write(dark, silence) for _ in range(576)]
    parts += [stream.write(flash, beep), stream.write(dark, silence), stream.close()]
    data = b"".join(parts)
    seen_at = playback.frames(data)[:, 8, 8, 0].argmax() / rate
    # Counting samples from the start shows a drift that correct timestamps would hide.
    heard_at = (np.abs(playback.sound(data, 8000)[0]) > 0.1).argmax() / 8000
    assert seen_at > 600
    assert abs(heard_at - seen_at) < 1 / rate
    video, audio = streams(data)
    assert abs(float(video["duration"]) - float(audio["duration"])) < 1 / rate


def test_misuse_says_what_to_do():
    with pytest.raises(InvalidRequest, match="h264 in mp4"):
        StreamEncoder(fps=24, codec="vp9")
    with pytest.raises(InvalidRequest, match="sample_rate"):
        StreamEncoder(fps=24, channels=2)
    with pytest.raises(InvalidRequest, match="hold frames back"):
        StreamEncoder(fps=24, codec_options={"tune": "film"}).write(numbered(3))
    with StreamEncoder(fps=24) as stream:
        stream.write(numbered(1))
        with pytest.raises(InvalidRequest, match="began without sound"):
            stream.write(numbered(1), np.zeros(99))
    assert stream.close() == b""
    with pytest.raises(InvalidRequest, match="closed"):
        stream.write(numbered(1))
