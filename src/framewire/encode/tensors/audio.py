"""A model's audio, in whatever form, as float32 (channels, n)."""

import warnings
from typing import Any

import numpy as np

from framewire._core.checks import checked
from framewire.encode.options import SampleRate
from framewire.encode.tensors.shapes import batch_error, is_array, is_tensor
from framewire.errors import InvalidRequest
from framewire.media import Audio

CHANNEL_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}
# A loud mix peaks a little over 1. Far beyond that, the floats are on another scale.
_LOUDEST = 16


def checked_sample_rate(sample_rate: int | None) -> int | None:
    return checked("sample_rate", sample_rate, SampleRate | None)


def to_audio(audio: Any, sample_rate: int | None) -> Audio:
    """Check `audio`, and copy it into the one form that the encoder takes."""
    if isinstance(audio, Audio):
        if sample_rate not in (None, audio.sample_rate):
            raise InvalidRequest(
                f"The audio is at {audio.sample_rate} Hz, but sample_rate is {sample_rate}. Make them agree."
            )
        if audio.samples.ndim == 2 and CHANNEL_LAYOUTS.keys().isdisjoint(audio.samples.shape):
            raise InvalidRequest(
                f"Audio of {len(audio.samples)} channels is not mono, stereo or 5.1. Read it with channels=2."
            )
        audio, sample_rate = audio.samples, audio.sample_rate
    if not is_array(audio):
        raise InvalidRequest(
            f"audio must be a numpy array, a torch tensor or an Audio, not a {type(audio).__name__}. "
            "load_audio reads a file."
        )
    if sample_rate is None:
        raise InvalidRequest("Audio needs its sample_rate, such as sample_rate=48000.")
    sample_rate = checked("sample_rate", sample_rate, SampleRate)
    if is_tensor(audio):
        audio = audio.detach().cpu()
        audio = (audio.float() if audio.is_floating_point() else audio).numpy()
    return Audio(samples=_as_float(_channels_first(audio)), sample_rate=sample_rate)


def _channels_first(samples: Any) -> Any:
    shape = samples.shape
    if samples.ndim == 3:
        if len(samples) != 1:
            raise batch_error(len(samples), "audio tracks")
        samples = samples[0]
    if samples.ndim == 1:
        return samples[None]
    if samples.ndim == 2:
        if samples.shape[0] in CHANNEL_LAYOUTS:
            return samples
        if samples.shape[1] in CHANNEL_LAYOUTS:
            return samples.T
    raise InvalidRequest(
        f"Audio of shape {shape} is not mono, stereo or 5.1. "
        "Pass (n,), (channels, n) or (n, channels) with 1, 2 or 6 channels."
    )


def _as_float(samples: Any) -> Any:
    if samples.dtype.name == "int16":
        return np.multiply(samples, 1 / 32768, dtype=np.float32)
    if samples.dtype.kind != "f":
        raise InvalidRequest(f"Audio must be floats in -1..1 or int16, not {samples.dtype}. Convert it.")
    samples = samples.astype(np.float32)
    broken = ~np.isfinite(samples)
    if count := int(broken.sum()):
        message = f"The audio holds {count} NaN or infinite samples, written as silence."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        samples[broken] = 0
    peak = max(samples.max(initial=0), -samples.min(initial=0))
    if peak > _LOUDEST:
        raise InvalidRequest(
            f"Float audio lies in -1..1, but this reaches {peak:.5g}. Scale it, or pass int16."
        )
    return samples.clip(-1, 1, out=samples)
