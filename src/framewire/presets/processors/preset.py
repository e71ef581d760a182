"""A processor's rules, as the value that `Clip.preset` holds."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn, Self

from framewire.errors import InvalidRequest
from framewire.presets.models import Hearing, Preset
from framewire.presets.processors.rules import LONG_VIDEO
from framewire.sampling.options import LoadedPreset, Sampling
from framewire.sampling.size import Size

# All that handing a clip over takes.
_SENT = (
    *("name", "key", "patch", "frame_tokens", "extra_tokens", "fused", "uneven", "reads_times"),
    *("infers_gap", "takes_rate", "nests_videos_before", "is_bare", "own_frames", "unlearned", "hearing"),
)


@dataclass(frozen=True, kw_only=True, repr=False)
class ProcessorPreset(Preset, LoadedPreset):
    """`name` is for people. `key` is the same for processors of the same classes and settings."""

    name: str
    key: str

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Preset of {self.name}>"

    @property
    def skips_resizing(self) -> bool:
        return self.size is not None

    def takes_every_frame(self) -> bool:
        """Whether its processor has no count or rate of its own."""
        return len(self.frames(LONG_VIDEO, Sampling())) == LONG_VIDEO.total

    def warm_up(self) -> None:
        """Ask what a read would ask. In a new process, that imports transformers and much of torch."""
        # A read meets the same refusal.
        with suppress(InvalidRequest):
            self.takes_every_frame()
            if self.size is not None:
                self.size(Size(150, 101), 4)

    def to_dict(self) -> dict[str, Any]:
        """JSON values, with which a client hands a clip over though it cannot read one."""
        return {**{name: getattr(self, name) for name in _SENT}, "is_sized": self.size is not None}

    @classmethod
    def from_dict(cls, sent: Mapping[str, Any]) -> Self:
        fields = {name: sent[name] for name in _SENT if name in sent}
        fields["nests_videos_before"] = tuple(sent["nests_videos_before"])
        fields["hearing"] = Hearing(*hearing) if (hearing := sent.get("hearing")) else None
        return cls(frames=_left_on_server, size=_left_on_server if sent["is_sized"] else None, **fields)


@cache
def transformers_version() -> tuple[int, ...]:
    """The major and minor version, or () without transformers."""
    from importlib import metadata

    try:
        return tuple(map(int, re.findall(r"\d+", metadata.version("transformers"))[:2]))
    except metadata.PackageNotFoundError:
        return ()


def _left_on_server(*_: object) -> NoReturn:
    raise InvalidRequest("This preset came with a server's clip, without its processor. Give the processor.")
