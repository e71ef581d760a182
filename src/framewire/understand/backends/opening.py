"""Choosing between the backends."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from framewire._core.checks import Flag
from framewire._core.options import Options, field_names, option, takes
from framewire._core.suggestions import refuse_unknown
from framewire.errors import InvalidRequest
from framewire.understand.backends.base import Backend, Transport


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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.upstream and (self.device or self.trust_remote_code):
            raise InvalidRequest(
                "device and trust_remote_code are for a local model. Drop them, or upstream."
            )
        if not self.upstream and (self.api_key or self.transport != "images"):
            raise InvalidRequest("api_key and transport are for a server. Give its URL as upstream.")


class BackendKeywords(TypedDict, total=False):
    device: str | None
    trust_remote_code: bool
    upstream: str | None
    api_key: str | None
    transport: Transport


@takes(BackendOptions)
def open_backend(model: str | None = None, **options: Unpack[BackendKeywords]) -> Backend:
    """Load a vision-language model by hub id or folder, or with `upstream` use one that a server holds.

    Without `model`, it is the best one that suits the device, or the only one that the server has.
    """
    refuse_unknown(options, field_names(BackendOptions))
    chosen = BackendOptions(model=model, **options)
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
