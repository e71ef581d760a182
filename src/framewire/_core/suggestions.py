"""Refusing a keyword that does not exist, with the one that was probably meant."""

import difflib
import reprlib
from collections.abc import Collection

from framewire.errors import InvalidRequest

# Our options, and what other libraries call them. Spelling cannot find these.
_SYNONYMS = {
    "width height": "resize size resolution image_size frame_size shape scale",
    "num_frames": "n_frames nframes frames count num_samples frame_count",
    "fps": "rate frame_rate framerate",
    "indices": "index indexes frame_indices frame_ids",
    "timestamps": "times seconds pts",
    "stride": "step frame_step frame_stride frame_interval",
    "short_side": "shortest_edge short_edge shorter_side min_side",
    "crop": "roi region bbox box",
    "start": "start_time start_seconds start_pts offset",
    "end": "end_time end_seconds stop_seconds end_pts duration",
    "sample_rate": "sr sampling_rate audio_fps",
    "threads": "num_threads num_ffmpeg_threads thread_count",
    "device": "ctx gpu hwaccel",
    "codec": "vcodec video_codec fourcc",
    "max_new_tokens": "max_tokens max_length max_completion_tokens",
    "quality codec_options": "crf qp cq preset tune profile level bitrate bit_rate maxrate bufsize g gop bf",
}
_FFMPEG_NAMES = {"bitrate": "b", "bit_rate": "b", "gop": "g"}


def refuse_unknown(keywords: Collection[str], known: Collection[str], *named: str) -> None:
    """`named` are the call's own parameters, which are worth suggesting too."""
    for name in keywords:
        if name not in known:
            raise InvalidRequest(f"Unknown option {reprlib.repr(name)}. {_advice(name, [*named, *known])}")


def probably_meant(name: str, known: Collection[str]) -> list[str]:
    for ours, theirs in _SYNONYMS.items():
        if name in theirs.split() and set(ours.split()) <= set(known):
            return ours.split()
    return difflib.get_close_matches(name, known, n=1, cutoff=0.7)


def _advice(name: str, known: Collection[str]) -> str:
    meant = probably_meant(name, known)
    if meant == ["quality", "codec_options"]:
        setting = _FFMPEG_NAMES.get(name, name)
        return f'Use quality, or pass the encoder\'s own settings as codec_options={{"{setting}": ...}}.'
    return f"Did you mean {' or '.join(meant)}?" if meant else f"The options are {', '.join(known)}."
