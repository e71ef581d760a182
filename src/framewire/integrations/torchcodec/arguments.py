"""torchcodec's arguments, checked and put in the reader's terms."""

import io
import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from framewire.errors import FrameNotFound
from framewire.integrations.torchcodec.errors import InvalidRequest, WrongType
from framewire.integrations.torchcodec.frames import load_torch
from framewire.media import Indices, Seconds


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InvalidRequest(f"{name} is {' or '.join(map(repr, choices))}, not {value!r}.")


class _Seekable:
    """An object with only `read` and `seek`, which the reader would take for a pipe and copy whole."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def read(self, size: int) -> Any:
        return self._file.read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> Any:
        return self._file.seek(offset, whence)

    def tell(self) -> Any:
        return self._file.seek(0, os.SEEK_CUR)


def as_source(source: Any) -> Any:
    torch = load_torch()
    if isinstance(source, torch.Tensor):
        if source.dtype != torch.uint8:
            raise InvalidRequest(f"A tensor holds the bytes of a file as torch.uint8, not {source.dtype}.")
        return source.flatten()
    if isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        return source
    if isinstance(source, io.TextIOBase):
        raise WrongType("The file object is in text mode. Open it with 'rb'.")
    if not (hasattr(source, "read") and hasattr(source, "seek")):
        raise WrongType(
            "A source is a path, a URL, bytes, a tensor of bytes or an object with read() and seek(), "
            f"not {type(source).__name__}."
        )
    # A subclass of io.RawIOBase says that it cannot seek unless its author thought of that too.
    claims_to_seek = hasattr(source, "tell") and getattr(source, "seekable", lambda: True)()
    return source if claims_to_seek else _Seekable(source)


def as_threads(count: Any) -> int | None:
    if not isinstance(count, int | np.integer):
        raise InvalidRequest(f"num_ffmpeg_threads is a whole number, with 0 for a fair share, not {count!r}.")
    return int(count) if count > 0 else None


def as_gpu(device: Any) -> Any:
    """The CUDA device that frames are to be put on, or None for main memory."""
    torch = load_torch()
    name = str(torch.get_default_device() if device is None else device)
    kind = name.partition(":")[0]
    if kind == "cpu":
        return None
    if kind != "cuda" or not torch.cuda.is_available():
        raise InvalidRequest(f'torch has no CUDA device "{name}" here. Use device="cpu".')
    return torch.device(name)


def frames_in_mappings(mappings: Any) -> int:
    try:
        return len(json.loads(mappings.read() if hasattr(mappings, "read") else mappings)["frames"])
    except (ValueError, TypeError, KeyError) as exc:
        raise InvalidRequest(
            'custom_frame_mappings must be JSON with a list under "frames". Leave it out: it is not needed.'
        ) from exc


def check_listed(listed: int | None, length: int) -> None:
    if listed not in (None, length):
        raise InvalidRequest(
            f"custom_frame_mappings lists {listed} frames, and the video has {length}. "
            "Leave it out: it is not needed."
        )


def as_index(index: Any, length: int) -> int:
    if not hasattr(index, "__index__"):
        raise InvalidRequest(f"A frame's index is a whole number, not {index!r}.")
    number: int = index.__index__()
    if not -length <= number < length:
        raise FrameNotFound(f"There is no frame {number}: the video has {length}.")
    return number % length


def as_indices(indices: Any, length: int) -> Indices:
    torch = load_torch()
    # torchcodec cuts the fractions off a tensor, and refuses them in a list.
    numbers = _as_numbers("indices", indices.long() if isinstance(indices, torch.Tensor) else indices)
    if numbers.dtype.kind == "f" and (parts := numbers[numbers != np.floor(numbers)]).size:
        raise InvalidRequest(f"A frame's index is a whole number, not {parts[0]}.")
    if (outside := numbers[(numbers < -length) | (numbers >= length)]).size:
        raise FrameNotFound(f"There is no frame {outside[0]}: the video has {length}.")
    whole: Indices = numbers.astype(np.int64) % length
    return whole


def as_seconds(seconds: Any) -> Seconds:
    is_tensor = isinstance(seconds, load_torch().Tensor)
    return np.asarray(_as_numbers("seconds", seconds.double() if is_tensor else seconds), np.float64)


def _as_numbers(name: str, values: Any) -> Any:
    advice = f"{name} must be a flat list, array or tensor of numbers, not this {type(values).__name__}."
    try:
        numbers = np.atleast_1d(values.numpy(force=True) if hasattr(values, "numpy") else values)
    except (ValueError, TypeError) as exc:
        raise InvalidRequest(advice) from exc
    if numbers.ndim > 1 or numbers.dtype.kind not in "iuf":
        raise InvalidRequest(advice)
    return numbers
