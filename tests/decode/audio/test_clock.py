"""A beep meets its flash, also where the video is decoded from the start."""

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import ffmpeg
from tests.support.sounds import slice_of

FLASH = "color=black:64x64:r=25:d=2,drawbox=c=white:t=fill:enable='between(n,25,29)'"
BEEP = "aevalsrc='0.8*sin(6000*t)*between(t,1,1.2)':s=48000:d=2"
H264 = "-c:v libx264 -preset ultrafast -bf 2"
PLAIN = {
    "h264.avi": f"{H264} -c:a pcm_s16le",
    "mpeg4.avi": "-c:v mpeg4 -bf 2 -c:a pcm_s16le",
    "h264.asf": f"{H264} -c:a pcm_s16le",
    "mpeg1.mpg": "-c:v mpeg1video -bf 2",
    "mpeg2.mpg": "-c:v mpeg2video -bf 2",
    "h264.mpg": H264,
    "mpeg2.vob": "-c:v mpeg2video -bf 2 -c:a ac3",
    "interlaced.ts": f"{H264} -flags +ildct -c:a ac3",
    "a.wmv": "",
    "vorbis.mkv": "-c:v msmpeg4 -c:a libvorbis",
    "alac.mov": "-c:v qtrle -c:a alac",
}
OTHERS = {
    "a.nut": f"{H264} -c:a pcm_s16le",
    "a.mxf": "-bf 2",
    "a.gxf": "-s 720x576 -frames:v 32",
    "a.ogv": "-g 1",
    "fragments.mp4": f"{H264} -movflags frag_keyframe+empty_moov",
    "unedited.mp4": f"{H264} -use_editlist 0",
    "cmaf.mp4": f"{H264} -movflags cmaf -c:a alac",
    "negative-fragments.mp4": f"{H264} -movflags frag_keyframe+delay_moov+negative_cts_offsets",
    "negative.mp4": f"{H264} -movflags negative_cts_offsets",
}


@pytest.fixture(scope="module")
def flashes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flashes")
    outputs = (word for name, words in (PLAIN | OTHERS).items() for word in (*words.split(), folder / name))
    ffmpeg("-f", "lavfi", "-i", FLASH, "-f", "lavfi", "-i", BEEP, *outputs)
    return folder


@pytest.mark.parametrize("name", PLAIN | OTHERS)
def test_the_beep_meets_the_flash(flashes, name):
    clip = fw.load_video(flashes / name, fps=25, start=0.8, end=1.2)
    assert name not in PLAIN or "decoded from the start" in clip.report.fallback
    flash = clip.timestamps[np.argmax(clip.frames.mean(axis=(1, 2, 3)) > 128)]
    audio = fw.load_audio(flashes / name)
    assert np.argmax(np.abs(audio.samples[0]) > 0.3) / audio.sample_rate == pytest.approx(flash, abs=0.001)
    assert not audio.report.repairs + audio.report.damage


JOINED = {
    "mkv": ("-c:a libvorbis", "-c:a flac"),
    "mp4": ("-movflags frag_keyframe+empty_moov",) * 2,
    "ts": ("", "-mpegts_start_pid 500"),
    "ogg": ("-g 1", "-g 1"),
}


@pytest.mark.parametrize("name", JOINED)
def test_joined_recordings_with_other_rates_keep_their_beeps_at_their_flashes(tmp_path, name):
    paths = [tmp_path / f"{number}.{name}" for number in range(2)]
    beep = BEEP.replace("d=2", "d=1.7")
    first, second = (words.split() for words in JOINED[name])
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        FLASH,
        "-f",
        "lavfi",
        "-i",
        beep,
        *first,
        paths[0],
        "-ar",
        32_000,
        *second,
        paths[1],
    )
    data = b"".join(paths[number].read_bytes() for number in (0, 1, 0))
    audio = fw.load_audio(data, strict=True)
    loud = np.flatnonzero(np.abs(audio.samples[0]) > 0.3)
    assert loud[np.diff(loud, prepend=-48_000) > 24_000] / 48_000 == pytest.approx([1, 3, 5], abs=0.001)
    np.testing.assert_array_equal(fw.load_audio(data, start=2.9).samples, slice_of(audio, 2.9, None))
