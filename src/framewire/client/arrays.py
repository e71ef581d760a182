"""A clip on the wire, as a safetensors file: a standard format that needs no copy at either end."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from framewire._core.options import field_names
from framewire.media import Audio, Clip, Damage, Report, VideoInfo
from framewire.presets.processors.preset import ProcessorPreset

T = TypeVar("T")
MEDIA_TYPE = "application/vnd.safetensors"
_VERSION = "1"
_TYPES = {"F64": "<f8", "I64": "<i8", "F32": "<f4", "U16": "<u2", "U8": "u1"}


def pack(clip: Clip, facts: Mapping[str, Any]) -> list[memoryview]:
    """The parts of the file, in order. Each of `facts` becomes an entry of metadata, as JSON text."""
    header: dict[str, Any] = {"__metadata__": {name: json.dumps(value) for name, value in facts.items()}}
    header["__metadata__"]["version"] = _VERSION
    if isinstance(clip.preset, ProcessorPreset):
        header["__metadata__"]["preset_rules"] = json.dumps(clip.preset.to_dict())
    parts, end = [], 0
    # Widest first, so that each array is aligned.
    arrays = [
        ("timestamps", "F64", clip.timestamps),
        ("indices", "I64", clip.indices),
        *([("audio", "F32", clip.audio.samples)] if clip.audio else []),
        ("frames", f"U{clip.frames.itemsize * 8}", clip.frames),
    ]
    for name, code, values in arrays:
        array = np.ascontiguousarray(values, _TYPES[code])
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": [end, end + array.nbytes]}
        parts.append(array.reshape(-1).view(np.uint8).data)
        end += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return [memoryview(len(text).to_bytes(8, "little") + text), *parts]


def unpack(data: bytearray) -> Clip:
    """The arrays share `data`'s memory."""
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    arrays: dict[str, Any] = {}
    for name in header.keys() & {"timestamps", "indices", "audio", "frames"}:
        dtype = _TYPES[header[name]["dtype"]]
        first, last = header[name]["data_offsets"]
        arrays[name] = np.frombuffer(memoryview(data)[start + first : start + last], dtype)
        arrays[name] = arrays[name].reshape(header[name]["shape"])
    facts = {name: json.loads(text) for name, text in header["__metadata__"].items()}
    audio = None
    if "audio" in arrays:
        about = facts["audio"]
        audio = from_fields(Audio, about, samples=arrays.pop("audio"), report=_to_report(about["report"]))
    preset = ProcessorPreset.from_dict(facts["preset_rules"]) if "preset_rules" in facts else facts["preset"]
    report = _to_report(facts["report"])
    return Clip(**arrays, info=to_info(facts["info"]), report=report, preset=preset, audio=audio)


def _to_report(fields: Mapping[str, Any]) -> Report:
    return from_fields(Report, fields, damage=[from_fields(Damage, each) for each in fields["damage"]])


def to_info(fields: Mapping[str, Any]) -> VideoInfo:
    return from_fields(VideoInfo, fields, video_streams=tuple(fields["video_streams"]))


def from_fields(kind: type[T], fields: Mapping[str, Any], **converted: Any) -> T:
    """A dataclass from JSON. A newer framewire may have written more than `kind` has room for."""
    return kind(**{name: fields[name] for name in field_names(kind) if name in fields} | converted)
