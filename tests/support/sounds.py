"""Sounds in many codecs and containers, and what the ffmpeg command hears in them."""

import wave

import av
import numpy as np

from tests.support.clips import ffmpeg

_AAC, _MP3 = "-c aac -aac_coder fast", "-c libmp3lame -compression_level 9"
_OPUS = "-c libopus -compression_level 0"
ENCODINGS = {
    "aac.m4a": _AAC,
    "aac.aac": _AAC,
    "aac.ts": _AAC,
    "aac.mka": _AAC,
    "aac.flv": _AAC,
    "fragments.mp4": f"{_AAC} -movflags empty_moov -frag_duration 1000000",
    "constant.mp3": _MP3,
    "variable.mp3": f"{_MP3} -q:a 5",
    "headerless.mp3": f"{_MP3} -write_xing 0",
    "mp3.mp4": _MP3,
    "mp3.avi": _MP3,
    "mp3.wav": _MP3,
    "opus.ogg": _OPUS,
    "opus.webm": _OPUS,
    "opus.mp4": _OPUS,
    "vorbis.ogg": "-c libvorbis",
    "vorbis.webm": "-c libvorbis",
    "flac.flac": "-frame_size 1024",
    "flac.mka": "-c flac -frame_size 1024",
    "alac.m4a": "-c alac",
    "pcm.wav": "",
    "pcm.mov": "-c pcm_s24le",
    "pcm.mka": "-c pcm_s16le",
    "pcm.avi": "-c pcm_s16le",
    "adpcm.wav": "-c adpcm_ms",
    "ac3.ac3": "",
    "eac3.eac3": "",
    "mp2.mpg": "",
    "wma.wma": "",
}


def write_wav(path, samples, rate):
    """A plain header, which states no layout."""
    with wave.open(str(path), "wb") as file:
        file.setparams((len(samples), 2, rate, 0, "NONE", ""))
        file.writeframes((samples.T * 32767).astype("<i2").tobytes())
    return path


def sound(seconds, rate=44_100):
    """A chirp with bursts of noise beside a tone, so that no stretch is like another."""
    times = np.arange(round(seconds * rate)) / rate
    noise = 0.05 * np.random.default_rng(0).standard_normal(len(times)) * (np.sin(7 * times) > 0.5)
    return np.stack([0.4 * np.sin((600 + 150 * times) * times) + noise, 0.4 * np.cos(2000 * times)])


def encode(source, names, folder):
    ffmpeg("-i", source, *(word for name in names for word in (*ENCODINGS[name].split(), folder / name)))


def heard_by_ffmpeg(path, *options, channels=2):
    raw = ffmpeg("-i", path, *options, "-f", "f32le", "-")
    return np.frombuffer(raw, np.float32).reshape(-1, channels).T


def restamp(source, path, edit):
    """Copy the audio's packets, with the timestamp that `edit` makes of each one's number and own."""
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        stream = new.add_stream_from_template(old.streams.audio[0], opaque=True)
        for number, packet in enumerate([packet for packet in old.demux(audio=0) if packet.size]):
            if (seconds := edit(number, float(packet.pts * packet.time_base))) is not None:
                packet.pts = packet.dts = round(seconds / packet.time_base)
                packet.stream = stream
                new.mux(packet)
    return path


def slice_of(audio, start, end):
    return audio.samples[:, round(start * audio.sample_rate) : end and round(end * audio.sample_rate)]
