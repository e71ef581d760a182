"""Choosing between the backends."""

from dataclasses import dataclass
from typing import Any, Literal

from framewire._core.options import check_choice, field_names, option, pick
from framewire._core.suggestions import refuse_unknown
from framewire.errors import InvalidRequest
from framewire.understand.backends.base import Backend


@dataclass(frozen=True, kw_only=True)
class BackendOptions:
    """Which vision-language model answers, and where it runs."""

    model: str | None = option(
        None, "A hub id or folder; with upstream, the served name. Default: the best that suits the device."
    )
    device: str | None = option(
        None, "Where a local model runs, such as cuda:1. Default: a GPU if there is one."
    )
    trust_remote_code: bool = option(False, "Let a local model run the code in its repository.")
    upstream: str | None = option(
        None, "The URL of an OpenAI-compatible server to use instead of a local model."
    )
    api_key: str | None = option(None, "The upstream's key. Default: FRAMEWIRE_UPSTREAM_KEY.")
    transport: Literal["images", "frames", "video"] = option(
        "images", "Send the upstream time-labelled images, a vLLM frame list, or a small MP4."
    )

    def __post_init__(self) -> None:
        check_choice("trust_remote_code", self.trust_remote_code, (False, True))
        if self.upstream and (self.device or self.trust_remote_code):
            raise InvalidRequest(
                "device and trust_remote_code are for a local model. Drop them, or upstream."
            )
        if not self.upstream and (self.api_key or self.transport != "images"):
            raise InvalidRequest("api_key and transport are for a server. Give its URL as upstream.")


def open_backend(model: str | None = None, **options: Any) -> Backend:
    """A local model, or with `upstream` a served one. `options` are the fields of `BackendOptions`."""
    refuse_unknown(options, field_names(BackendOptions))
    chosen = pick(BackendOptions, {**options, "model": model})
    if chosen.upstream:
        from framewire.understand.backends.remote import RemoteBackend

        return RemoteBackend(chosen.upstream, model, api_key=chosen.api_key, transport=chosen.transport)
    from framewire.understand.backends.local import LocalBackend

    return LocalBackend(model, device=chosen.device, trust_remote_code=chosen.trust_remote_code)


def as_backend(backend: Backend | str | None) -> Backend:
    if backend is None or isinstance(backend, str):
        return open_backend(backend)
    if not hasattr(backend, "chat"):
        raise InvalidRequest(f"backend must be a backend or a model's name, not {type(backend).__name__}.")
    return backend
