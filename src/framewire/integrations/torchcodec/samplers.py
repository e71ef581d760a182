"""The four clip samplers.

Starts are drawn with the torch calls that torchcodec makes, so that one seed gives both the same clips.
"""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from framewire.integrations.torchcodec.arguments import check_choice
from framewire.integrations.torchcodec.decoders import VideoDecoder
from framewire.integrations.torchcodec.errors import InvalidRequest
from framewire.integrations.torchcodec.frames import FrameBatch, load_torch

Policy = Literal["repeat_last", "wrap", "error"]


def clips_at_random_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that start at random frames, with `data` of shape (clips, frames, ...).

    The range bounds where a clip starts, and by default ends where a whole clip still fits. A clip that runs
    past the end repeats its last frame, wraps to its own first one, or is an error, as `policy` says.
    """
    _check(policy, num_clips=num_clips)
    offsets = _offsets(num_frames_per_clip, num_indices_between_frames, "num_indices_between_frames")
    low, high = _index_range(len(decoder), int(offsets[-1]), sampling_range_start, sampling_range_end)
    return _at_indices(decoder, load_torch().randint(low, high, (num_clips,)), offsets, policy)


def clips_at_regular_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """As `clips_at_random_indices`, with the starts spread evenly over the range."""
    _check(policy, num_clips=num_clips)
    offsets = _offsets(num_frames_per_clip, num_indices_between_frames, "num_indices_between_frames")
    low, high = _index_range(len(decoder), int(offsets[-1]), sampling_range_start, sampling_range_end)
    torch = load_torch()
    return _at_indices(decoder, torch.linspace(low, high - 1, num_clips, dtype=torch.int32), offsets, policy)


def clips_at_random_timestamps(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """As `clips_at_random_indices`, in seconds on the stream's clock. The default gap is an average frame."""
    _check(policy, num_clips=num_clips)
    offsets = _time_offsets(decoder, num_frames_per_clip, seconds_between_frames)
    low, high = _time_range(decoder, float(offsets[-1]), sampling_range_start, sampling_range_end)
    torch = load_torch()
    return _at_times(
        decoder, torch.rand(num_clips, dtype=torch.float64) * (high - low) + low, offsets, policy
    )


def clips_at_regular_timestamps(
    decoder: VideoDecoder,
    *,
    seconds_between_clip_starts: float,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """As `clips_at_random_timestamps`, with a clip every `seconds_between_clip_starts`."""
    _check(policy, seconds_between_clip_starts=seconds_between_clip_starts)
    offsets = _time_offsets(decoder, num_frames_per_clip, seconds_between_frames)
    low, high = _time_range(decoder, float(offsets[-1]), sampling_range_start, sampling_range_end)
    torch = load_torch()
    starts = torch.arange(low, high, seconds_between_clip_starts, dtype=torch.float64)
    # Rounding can put the last one on the end of the range.
    return _at_times(decoder, starts[starts < high], offsets, policy)


def _check(policy: str, **amounts: float) -> None:
    check_choice("policy", policy, get_args(Policy))
    _check_positive(**amounts)


def _check_positive(**amounts: float) -> None:
    for name, amount in amounts.items():
        if not amount > 0:
            raise InvalidRequest(f"{name} must be above 0, not {amount}.")


def _offsets(count: int, gap: float, gap_name: str) -> NDArray[Any]:
    """How far each frame of a clip is from its first."""
    _check_positive(num_frames_per_clip=count, **{gap_name: gap})
    return np.array([number * gap for number in range(count)])


def _time_offsets(decoder: VideoDecoder, count: int, gap: float | None) -> NDArray[Any]:
    return _offsets(count, 1 / decoder.metadata.average_fps if gap is None else gap, "seconds_between_frames")


def _index_range(length: int, reach: int, start: int, end: int | None) -> tuple[int, int]:
    low = start + length if start < 0 else start
    high = max(length - reach, 1) if end is None else min(end + length if end < 0 else end, length)
    if low >= high:
        raise _no_start(low, high, f"{length} frames", end)
    return low, high


def _time_range(
    decoder: VideoDecoder, reach: float, start: float | None, end: float | None
) -> tuple[float, float]:
    first, last = decoder.metadata.begin_stream_seconds, decoder.metadata.end_stream_seconds
    low, high = first if start is None else start, last - reach if end is None else min(end, last)
    if not first <= low < high:
        raise _no_start(low, high, f"times from {first} to {last} s", end)
    return low, high


def _no_start(low: float, high: float, video: str, end: float | None) -> InvalidRequest:
    advice = "Change sampling_range_start or sampling_range_end"
    if end is None:
        advice = "That range leaves room for a whole clip: ask for a shorter one, or c" + advice[1:]
    return InvalidRequest(
        f"Clips cannot start from {low} to before {high} in a video with {video}. {advice}."
    )


def _at_indices(decoder: VideoDecoder, starts: Any, offsets: NDArray[Any], policy: str) -> FrameBatch:
    grid = _grid(starts, offsets, len(decoder), policy)
    return _as_clips(decoder.get_frames_at(grid.ravel()), grid.shape)


def _at_times(decoder: VideoDecoder, starts: Any, offsets: NDArray[Any], policy: str) -> FrameBatch:
    grid = _grid(starts, offsets, decoder.metadata.end_stream_seconds, policy)
    return _as_clips(decoder.get_frames_played_at(grid.ravel()), grid.shape)


def _grid(starts: Any, offsets: NDArray[Any], end: float, policy: str) -> NDArray[Any]:
    """The index or the time of each frame, with a row for each clip."""
    grid = np.add.outer(starts.tolist(), offsets)
    inside, columns = (grid < end).sum(axis=1, keepdims=True), np.arange(len(offsets))
    if policy == "error" and inside.min() < len(offsets):
        raise InvalidRequest(
            'A clip runs past the end of the video, and policy is "error". Lower sampling_range_end, ask for '
            "shorter clips, or choose another policy."
        )
    taken = columns % inside if policy == "wrap" else np.minimum(columns, inside - 1)
    return np.take_along_axis(grid, taken, axis=1)


def _as_clips(frames: FrameBatch, shape: tuple[int, ...]) -> FrameBatch:
    return FrameBatch(
        frames.data.view(*shape, *frames.data.shape[1:]),
        frames.pts_seconds.view(shape),
        frames.duration_seconds.view(shape),
    )
