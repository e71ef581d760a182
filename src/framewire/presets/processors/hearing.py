"""What a processor wants of a video's audio, if it takes any."""

import inspect
from typing import Any

from framewire.presets.models import Hearing

_USUAL_RATE = 16_000


def audio_processor_of(processor: Any) -> Any:
    """None if it has none."""
    return getattr(processor, "audio_processor", None) or getattr(processor, "feature_extractor", None)


def hearing_of(processor: Any) -> Hearing | None:
    extractor = audio_processor_of(processor)
    # A processor of its own may keep its image processor under the old name, feature_extractor.
    if not callable(extractor) or not (
        hasattr(extractor, "sampling_rate") or hasattr(processor, "audio_token")
    ):
        return None
    rate = int(getattr(extractor, "sampling_rate", None) or _USUAL_RATE)
    # Before transformers had one way to interleave for all, each processor had its own step.
    own_step = getattr(processor, "replace_multimodal_special_tokens", None)
    interleaves = hasattr(processor, "_resolve_audio_from_video") or (
        own_step is not None and "use_audio_in_video" in inspect.signature(own_step).parameters
    )
    most = _most_samples(processor, extractor)
    return Hearing(rate, interleaves, most / rate if most else None)


def _most_samples(processor: Any, extractor: Any) -> int | None:
    """Where its feature extractor cuts the audio off."""
    defaults = {name: it.default for name, it in inspect.signature(extractor).parameters.items()}
    settings = defaults | _audio_settings(processor)
    if settings.get("truncation") is not True:
        return None
    most = settings.get("max_length") or getattr(extractor, "n_samples", None)
    return most if isinstance(most, int) else None


def _audio_settings(processor: Any) -> dict[str, Any]:
    if isinstance(own := getattr(processor, "audio_kwargs", None), dict) and own:
        return own
    # Older versions keep them with the type of the processor's keywords.
    keywords = getattr(inspect.getmodule(processor), "__dict__", {}).get(f"{type(processor).__name__}Kwargs")
    return dict(getattr(keywords, "_defaults", {}).get("audio_kwargs", {}))
