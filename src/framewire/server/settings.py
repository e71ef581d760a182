"""What the operator decides."""

import dataclasses
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from framewire._core.options import check_int, check_number, option
from framewire.errors import InvalidRequest
from framewire.limits import GiB, Limits

MiB = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The server's own settings. Those of access, limits, workers and models are the library's."""

    host: str = option("127.0.0.1", "Address to listen on.")
    port: int = option(8000, "Port to listen on; 0 picks a free one.")
    api_key: str | None = option(None, "Key that every request but /health must bring.")
    allow_origins: tuple[str, ...] = option((), "Other origins whose pages may use the server, or *.")
    server_names: tuple[str, ...] = option((), "Names that the server is reached by, if it has no API key.")

    vlm: str | None = option(
        None, "Vision-language model: a hub id, a folder, default, or its name at --upstream."
    )
    upstream: str | None = option(None, "OpenAI-compatible server that runs the vision-language model.")
    generator: str | None = option(None, "Generation model: a hub id, a folder or module:object.")
    ray: str | None = option(None, "Decode on the Ray cluster at this address, or at auto.")
    allow_weights: tuple[str, ...] = option(
        (), "Folders and hub ids from which clients may name LoRA, interpolation and upscaling weights."
    )
    allow_outputs: tuple[str, ...] = option((), "Folders that a client's output_path may lie in.")

    data_dir: str | None = option(None, "Where jobs and files are kept. Default: ~/.local/share/framewire.")
    keep_seconds: float = option(7 * 86400, "How long results and files are kept.")
    max_data_bytes: int = option(20 * GiB, "Disk for results and files; past it the oldest are removed.")
    cache_bytes: int = option(256 * MiB, "Memory for downloaded ranges and frame indexes; 0 keeps none.")

    max_upload_bytes: int = option(4 * GiB, "Largest request body.")
    max_json_bytes: int = option(128 * MiB, "Largest JSON body, or text of a form, which is held in memory.")
    max_held_bytes: int = option(4 * GiB, "Memory for frames that wait for their clients or for a model.")
    max_jobs: int = option(256, "Unfinished generation jobs. More are refused.")
    max_model_requests: int = option(64, "Chats, gradings and streams at once. More are refused.")
    max_generated_pixels: int = option(4096 * 4096, "Most pixels in a generated frame, after upscaling.")
    stall_seconds: float = option(60, "How long a client may send or take nothing before it is dropped.")
    drain_seconds: float = option(25, "How long work in progress may go on after SIGTERM.")

    def __post_init__(self) -> None:
        check_int("port", self.port, minimum=0, maximum=65535)
        check_int("cache_bytes", self.cache_bytes, minimum=0)
        for field in dataclasses.fields(self):
            if field.name.startswith("max_"):
                check_int(field.name, getattr(self, field.name))
        check_number("keep_seconds", self.keep_seconds)
        check_number("stall_seconds", self.stall_seconds)
        check_number("drain_seconds", self.drain_seconds, allow_zero=True)
        if self.api_key is not None and not re.fullmatch(r"[!-~]+", self.api_key):
            raise InvalidRequest("api_key must be ASCII text without spaces, so that a header can carry it.")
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
    def data_folder(self) -> Path:
        shared = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
        return Path(self.data_dir or Path(shared, "framewire")).expanduser().absolute()


def _tighter(name: str, default: float) -> Any:
    return option(default, Limits.__dataclass_fields__[name].metadata["help"])


@dataclass(frozen=True, kw_only=True)
class ServerLimits(Limits):
    """`Limits` with defaults for many strangers at once, where the library's are for one patient user."""

    max_output_frames: int | None = _tighter("max_output_frames", 20_000)
    max_output_bytes: int | None = _tighter("max_output_bytes", 2 * GiB)
    deadline_seconds: float | None = _tighter("deadline_seconds", 300)
