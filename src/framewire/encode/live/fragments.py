"""The boxes of a fragmented MP4 (ISO/IEC 14496-12, section 8.8).

FFmpeg's muxer ends a fragment only when the next one begins, and PyAV offers no way to flush it, so a
chunk's last frames would wait for the next chunk. FFmpeg writes the init segment; fragments are made here.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

_BASE_IS_MOOF = 0x020000
_HAS_OFFSET_DURATIONS_SIZES_FLAGS = 0x000701
_SYNC_SAMPLE, _DEPENDENT_SAMPLE = 0x02000000, 0x01010000


class Sample(NamedTuple):
    data: bytes
    duration: int
    is_keyframe: bool


class TrackRun(NamedTuple):
    """Consecutive samples of one track. `start` and their durations are in the track's time scale."""

    track_id: int
    start: int
    samples: Sequence[Sample]


def fragment(sequence_number: int, runs: Sequence[TrackRun]) -> bytes:
    """One moof box and its mdat."""
    data = [sample.data for run in runs for sample in run.samples]
    # The offsets that a moof holds depend on its size, but its size does not depend on them.
    moof = _moof(sequence_number, runs, len(_moof(sequence_number, runs, 0)) + 8)
    return b"".join([moof, struct.pack(">I4s", 8 + sum(map(len, data)), b"mdat"), *data])


def _moof(sequence_number: int, runs: Sequence[TrackRun], offset: int) -> bytes:
    boxes = [_box(b"mfhd", struct.pack(">II", 0, sequence_number))]
    for track_id, start, samples in runs:
        rows = [
            struct.pack(">III", duration, len(data), _SYNC_SAMPLE if is_keyframe else _DEPENDENT_SAMPLE)
            for data, duration, is_keyframe in samples
        ]
        header = _box(b"tfhd", struct.pack(">II", _BASE_IS_MOOF, track_id))
        time = _box(b"tfdt", struct.pack(">B3xQ", 1, start))
        table = _box(
            b"trun", struct.pack(">IIi", _HAS_OFFSET_DURATIONS_SIZES_FLAGS, len(rows), offset), *rows
        )
        boxes.append(_box(b"traf", header, time, table))
        offset += sum(len(sample.data) for sample in samples)
    return _box(b"moof", *boxes)


def _box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), kind), *parts])


def length_prefixed(annex_b: bytes) -> bytes:
    """H.264 as encoders give it, with start codes, in the form that MP4 stores."""
    # No unit ends in a zero byte, so trailing zeros belong to the next start code.
    units = (unit.rstrip(b"\0") for unit in annex_b.split(b"\0\0\1"))
    return b"".join(part for unit in units if unit for part in (struct.pack(">I", len(unit)), unit))


def avc_codec_string(init_segment: bytes) -> str:
    """The RFC 6381 name of the video: its profile, constraints and level."""
    start = init_segment.index(b"avcC") + 5
    return f"avc1.{init_segment[start : start + 3].hex()}"
