"""Choosing between the backends."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from framewire._core.checks import Flag
from framewire._core.options import Options, field_names, option, takes
from framewire._core.suggestions import refuse_unknown
from framewire.errors import InvalidRequest
from framewire.understand.backends.base import Backend, Transport
from framewire.understand.backends.fields import checked_extra_body


@dataclass(frozen=True, kw_only=True)
class BackendOptions(Options):
    """Which vision-language model answers, and where it runs."""

    model: str | None = option(
        None, "A hub id or folder; with upstream, the served name. Default: the best that suits the device."
    )
    device: str | None = option(
        None, "Where a local model runs, such as cuda:1. Default: a GPU if there is one."
    )
    trust_remote_code: Flag = option(False, "Let a local model run the code in its repository.")
    upstream: str | None = option(
        None, "The URL of an OpenAI-compatible server to use instead of a local model."
    )
    api_key: str | None = option(None, "The upstream's key. Default: FRAMEWIRE_UPSTREAM_KEY.")
    transport: Transport = option(
        "images", "Send the upstream time-labelled images, a vLLM frame list, or a small MP4."
    )
    extra_body: Mapping[str, Any] | None = option(
        None, "Further fields for every request to the upstream, such as chat_template_kwargs."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.upstream and (self.device or self.trust_remote_code):
            raise InvalidRequest(
                "device and trust_remote_code are for a local model. Drop them, or upstream."
            )
        if not self.upstream and (self.api_key or self.transport != "images" or self.extra_body):
            raise InvalidRequest(
                "api_key, transport and extra_body are for a server. Give its URL as upstream."
            )
        if self.extra_body is not None:
            object.__setattr__(self, "extra_body", checked_extra_body(self.extra_body))


class BackendKeywords(TypedDict, total=False):
    device: str | None
    trust_remote_code: bool
    upstream: str | None
    api_key: str | None
    transport: Transport
    extra_body: Mapping[str, Any] | None


@takes(BackendOptions)
def open_backend(model: str | None = None, **options: Unpack[BackendKeywords]) -> Backend:
    """Load a vision-language model by hub id or folder, or with `upstream` use one that a server holds.

    Without `model`, it is the best one that suits the device, or the only one that the server has.
    """
    refuse_unknown(options, field_names(BackendOptions))
    chosen = BackendOptions(model=model, **options)
    if chosen.upstream:
        from framewire.understand.backends.remote import RemoteBackend

        return RemoteBackend(
            chosen.upstream,
            model,
            api_key=chosen.api_key,
            transport=chosen.transport,
            extra_body=chosen.extra_body,
        )
    from framewire.understand.backends.local import LocalBackend

    return LocalBackend(model, device=chosen.device, trust_remote_code=chosen.trust_remote_code)


def as_backend(backend: Backend | str | None) -> Backend:
    if backend is None or isinstance(backend, str):
        return open_backend(backend)
    if not hasattr(backend, "chat"):
        raise InvalidRequest(f"backend must be a backend or a model's name, not {type(backend).__name__}.")
    return backend
