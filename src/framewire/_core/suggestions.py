"""Refusing a keyword that does not exist, with the one that was probably meant."""

import difflib
import reprlib
from collections.abc import Collection

from framewire.errors import InvalidRequest

# An option, the advice that names it, and what other libraries call it. Spelling cannot find these.
_SYNONYMS = (
    ("width", "Did you mean width or height?", "resize size resolution image_size frame_size shape scale"),
    ("num_frames", "Did you mean num_frames?", "n_frames nframes frames count num_samples frame_count"),
    ("fps", "Did you mean fps?", "rate frame_rate framerate"),
    ("indices", "Did you mean indices?", "index indexes frame_indices frame_ids"),
    ("timestamps", "Did you mean timestamps?", "times seconds pts"),
    ("start", "Did you mean start?", "start_time start_seconds start_pts offset"),
    ("end", "Did you mean end?", "end_time end_seconds stop_seconds end_pts duration"),
    ("sample_rate", "Did you mean sample_rate?", "sr sampling_rate audio_fps"),
    ("threads", "Did you mean threads?", "num_threads num_ffmpeg_threads thread_count"),
    ("device", "Did you mean device?", "ctx gpu hwaccel"),
    ("codec", "Did you mean codec?", "vcodec video_codec fourcc"),
    ("max_new_tokens", "Did you mean max_new_tokens?", "max_tokens max_length max_completion_tokens"),
    (
        "codec_options",
        'Use quality, or pass the encoder\'s own settings as codec_options={{"{name}": ...}}.',
        "crf qp cq preset tune profile level bitrate bit_rate maxrate bufsize g gop bf",
    ),
)


def refuse_unknown(keywords: Collection[str], known: Collection[str]) -> None:
    for name in keywords:
        if name not in known:
            raise InvalidRequest(f"Unknown option {reprlib.repr(name)}. {_advice(name, known)}")


def _advice(name: str, known: Collection[str]) -> str:
    for ours, advice, theirs in _SYNONYMS:
        if ours in known and name in theirs.split():
            return advice.format(name=name)
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}."
