"""What the operator decides."""

import dataclasses
import ipaddress
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from framewire._core.checks import Count, CountOrZero, NonNegative, Positive, Whole
from framewire._core.options import Options, option
from framewire.errors import InvalidRequest
from framewire.limits import GiB, Limits

MiB = 1 << 20
_LIMITS_HELP = {field.name: field.metadata["help"] for field in dataclasses.fields(Limits)}


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """The server's own settings. Those of access, limits, workers and models are the library's."""

    host: str = option("127.0.0.1", "Address to listen on.")
    port: Annotated[int, Whole(0, 65535)] = option(8000, "Port to listen on; 0 picks a free one.")
    api_key: str | None = option(None, "Key that every request but /health must bring.")
    client_keys: tuple[str, ...] = option((), "More keys like it, each of which counts as one client.")
    trusted_proxies: tuple[str, ...] = option(
        (), "Addresses and networks of proxies whose X-Forwarded-For names the client."
    )
    allow_origins: tuple[str, ...] = option((), "Other origins whose pages may use the server, or *.")
    server_names: tuple[str, ...] = option((), "Names that the server is reached by, if it has no API key.")

    vlm: str | None = option(
        None, "Vision-language model: a hub id, a folder, default, or its name at --upstream."
    )
    upstream: str | None = option(None, "OpenAI-compatible server that runs the vision-language model.")
    transcriber: str | None = option(
        None, "Whisper model for requests that say transcribe: a hub id, a folder or default."
    )
    generator: str | None = option(None, "Generation model: a hub id, a folder or module:object.")
    presets: tuple[str, ...] = option((), "Hub ids and folders whose processors clients may name as presets.")
    ray: str | None = option(None, "Decode on the Ray cluster at this address, or at auto.")
    allow_weights: tuple[str, ...] = option(
        (), "Folders and hub ids from which clients may name LoRA, interpolation and upscaling weights."
    )
    allow_outputs: tuple[str, ...] = option((), "Folders that a client's output_path may lie in.")

    data_dir: str | None = option(None, "Where jobs and files are kept. Default: ~/.local/share/framewire.")
    keep_seconds: Positive = option(7 * 86400, "How long results and files are kept.")
    max_data_bytes: Count = option(20 * GiB, "Disk for results and files; past it the oldest are removed.")
    cache_bytes: CountOrZero = option(
        256 * MiB, "Memory for downloaded ranges and frame indexes; 0 keeps none."
    )

    max_upload_bytes: Count = option(4 * GiB, "Largest request body.")
    max_spooled_bytes: Count | None = option(
        None, "Room in TMPDIR for uploads in progress. Default: half of what is free there at the start."
    )
    max_json_bytes: Count = option(
        128 * MiB, "Largest JSON body, or text of a form, which is held in memory."
    )
    max_held_bytes: Count = option(4 * GiB, "Memory for frames that wait for their clients or for a model.")
    max_jobs: Count = option(256, "Unfinished generation jobs. More are refused.")
    max_model_requests: Count = option(64, "Chats, gradings and streams at once. More are refused.")
    max_generated_pixels: Count = option(4096 * 4096, "Most pixels in a generated frame, after upscaling.")
    stall_seconds: Positive = option(60, "How long a client may send or take nothing before it is dropped.")
    min_bytes_per_second: CountOrZero = option(
        4096, "A body or a reply that falls --stall-seconds behind this rate is dropped."
    )
    drain_seconds: NonNegative = option(25, "How long work in progress may go on after SIGTERM.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in self.keys:
            if not re.fullmatch(r"[!-~]+", key):
                name = "api_key" if key == self.api_key else "Each of client_keys"
                raise InvalidRequest(
                    f"{name} must be ASCII text without spaces, so that a header can carry it."
                )
        for proxy in self.trusted_proxies:
            try:
                ipaddress.ip_network(proxy)
            except ValueError:
                raise InvalidRequest(
                    f"trusted_proxies takes addresses and networks such as 10.0.0.0/8, not {proxy!r}."
                ) from None
        origins = tuple(origin.lower().rstrip("/") for origin in self.allow_origins)
        for origin in origins:
            if not re.fullmatch(r"\*|[a-z][a-z+-]*://[^/*\s]+", origin):
                raise InvalidRequest(
                    f"allow_origins takes origins such as https://app.example, not {origin!r}."
                )
        object.__setattr__(self, "allow_origins", origins)
        for folder in self.allow_outputs:
            if not Path(folder).is_dir():
                raise InvalidRequest(f"allow_outputs names {folder}, which is not a folder.")

    @property
    def keys(self) -> tuple[str, ...]:
        return self.client_keys if self.api_key is None else (self.api_key, *self.client_keys)

    @property
    def transcriber_name(self) -> str | None:
        return None if self.transcriber == "default" else self.transcriber

    @property
    def data_folder(self) -> Path:
        shared = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
        return Path(self.data_dir or Path(shared, "framewire")).expanduser().absolute()


@dataclass(frozen=True, kw_only=True)
class ServerLimits(Limits):
    """`Limits` with defaults for many untrusted callers at once. The library's are for a single user."""

    max_output_frames: Count | None = option(20_000, _LIMITS_HELP["max_output_frames"])
    max_output_bytes: Count | None = option(2 * GiB, _LIMITS_HELP["max_output_bytes"])
    deadline_seconds: Positive | None = option(300, _LIMITS_HELP["deadline_seconds"])
