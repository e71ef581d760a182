"""The options that every reading call shares, and the state of one such call."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from framewire._core.cpus import fair_threads
from framewire._core.options import (
    check_choice,
    check_device,
    check_int,
    field_names,
    option,
    pick,
    refuse_unknown,
    use_plain_numbers,
)
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.limits import Deadline, Limits
from framewire.media import Damage, Report
from framewire.sources import Access, ByteSource, Cache, Source, open_source

Progress = Callable[[int, int], None]
_CALL_KEYWORDS = ("access", "limits", "headers", "cache", "progress")


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How the source is decoded."""

    stream: int | None = option(None, "The stream to read, by its number in the file. Default: the best one.")
    strict: bool = option(False, "Fail on damage, instead of giving what decodes.")
    tone_map: bool = option(True, "Map HDR and wide-gamut video to SDR BT.709.")
    device: str = option("cpu", "Where to decode: cpu, cuda or cuda:N for NVDEC, or auto to try that first.")
    threads: int | None = option(None, "The most threads to use. Default: a fair share of the usable CPUs.")

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        check_int("stream", self.stream, minimum=0)
        check_int("threads", self.threads)
        check_choice("strict", self.strict, (False, True))
        check_choice("tone_map", self.tone_map, (False, True))
        check_device(self.device)


@dataclass(kw_only=True)
class Job:
    """One reading call: what it may do, and what it has found so far."""

    decoding: Decoding
    access: Access
    limits: Limits
    deadline: Deadline
    headers: Mapping[str, str] | None = None
    cache: Cache | None = None
    progress: Progress | None = None
    report: Report = field(default_factory=Report)

    def open(self, source: Source) -> ByteSource:
        with self.stage("open"):
            return open_source(
                source,
                access=self.access,
                limits=self.limits,
                deadline=self.deadline,
                headers=self.headers,
                cache=self.cache,
            )

    def threads(self) -> int:
        return fair_threads(self.decoding.threads)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            seconds = self.report.stage_seconds
            seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - began

    def note_fallback(self, what: str) -> None:
        earlier = self.report.fallback
        if not earlier or what not in earlier:
            self.report.fallback = f"{earlier}; {what}" if earlier else what

    def set_damage(self, label: str, damage: list[Damage]) -> None:
        self.report.damage = damage
        if damage and self.decoding.strict:
            raise InvalidMedia(f"Damage in {label}: {damage[0]}. Drop strict to get what decodes.")


def start_job(keywords: Mapping[str, Any], *groups: type[Any]) -> Job:
    """Begin a call whose `keywords` are the shared ones and those of `groups`."""
    refuse_unknown(keywords, [*field_names(*groups, Decoding), *_CALL_KEYWORDS])
    limits = Limits() if keywords.get("limits") is None else keywords["limits"]
    if not isinstance(limits, Limits):
        raise InvalidRequest(f"limits must be a Limits, not {type(limits).__name__}.")
    progress = keywords.get("progress")
    if progress is not None and not callable(progress):
        raise InvalidRequest("progress must be a function that takes (done, total).")
    return Job(
        decoding=pick(Decoding, keywords),
        access=Access.trusted() if keywords.get("access") is None else keywords["access"],
        limits=limits,
        deadline=Deadline(limits.deadline_seconds),
        headers=keywords.get("headers"),
        cache=keywords.get("cache"),
        progress=progress,
    )
