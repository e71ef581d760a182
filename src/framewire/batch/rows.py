"""Sampling as a step of a `ray.data` pipeline, or of anything else that maps over rows."""

import functools
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from framewire._core.options import takes
from framewire.decode.options import VIDEO, VideoKeywords, checked_video_keywords
from framewire.errors import FramewireError, InvalidRequest, MissingExtra, error_name
from framewire.media import arrays_of
from framewire.sources.access import Access
from framewire.workers.loader import Loader


class FrameSampler:
    """Adds `frames`, `timestamps`, `indices` and `error` to a row: `dataset.map(FrameSampler())`.

    `column` holds the source, and the other keywords are those of `load_video`. A video that cannot be read,
    or that hangs or crashes the decoder, gives no frames and says why in `error`, which is otherwise empty.
    With `audio=True` it also adds `audio`, `sample_rate` and `audio_start`, which for a silent video are an
    empty array and zeros.
    """

    @takes(*VIDEO)
    def __init__(self, column: str = "path", **options: Unpack[VideoKeywords]) -> None:
        options = checked_video_keywords(options, "column")
        self.column = column
        # Ray gives a task one CPU unless it is told otherwise.
        self._options: VideoKeywords = {"threads": 1, **options}

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The row, with the frames of its video."""
        if self.column not in row:
            raise InvalidRequest(
                f"The row has no {self.column!r}, only {', '.join(map(repr, row))}. Name the source's column."
            )
        source = row[self.column]
        if isinstance(source, np.ndarray) and source.ndim == 1 and source.dtype != np.uint8:
            raise InvalidRequest("A FrameSampler takes one row at a time. Use map, and not map_batches.")
        arrays: dict[str, Any]
        try:
            clip = process_loader().load_video(source, **self._options)
        except MissingExtra:
            raise
        except FramewireError as exc:
            frames = np.empty((0, 0, 0, 3), self._options.get("dtype", "uint8"))
            arrays = {"frames": frames, "timestamps": np.empty(0), "indices": np.empty(0, np.int64)}
            error = f"{error_name(exc)}: {exc}"
        else:
            arrays, error = arrays_of(clip), ""
        if self._options.get("audio") and "audio" not in arrays:
            # All rows of a table have the same columns.
            arrays |= {
                "audio": np.empty((0, 0), np.float32),
                "sample_rate": np.int64(0),
                "audio_start": np.float64(0),
            }
        return {**row, **arrays, "error": error}


@functools.cache
def process_loader() -> Loader:
    """One worker for this process, so that a video which crashes the decoder does not kill the Ray task."""
    return Loader(1, access=Access.trusted(), cache=None)
