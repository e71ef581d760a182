"""The state of one reading call, which every stage shares."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from framewire._core.checks import Flag, checked
from framewire._core.cpus import fair_threads
from framewire._core.options import Groups, field_names, pick
from framewire._core.suggestions import refuse_unknown
from framewire.decode.options import CallOptions, Colors, Decoding
from framewire.errors import InvalidMedia
from framewire.limits import Deadline, Limits
from framewire.media import Damage, Report
from framewire.sources.access import Access
from framewire.sources.base import ByteSource
from framewire.sources.opening import Source, open_source

_NO_NOTES = (None, (), ())


@dataclass(kw_only=True)
class ReadContext:
    """One reading call: what it may do, and what it has found so far.

    The stages of a video that stays open keep one context, which `is_lasting` and takes on each later call.
    """

    decoding: Decoding
    colors: Colors = field(default_factory=Colors)
    call: CallOptions
    limits: Limits
    deadline: Deadline
    report: Report = field(default_factory=Report)
    # Black and white for each kind of sample that states none. One guess holds for all of a video's frames.
    sample_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    is_lasting: bool = False
    # The call's `exact`, which opening needs before any frames are chosen.
    is_exact: bool = True
    # While a scan for changes or cuts decodes, whose frames no user gets.
    is_scanning: bool = False
    # What earlier reads found out about the video, which each later report repeats.
    _notes: tuple[str | None, tuple[str, ...], tuple[Damage, ...]] = _NO_NOTES
    # The fallbacks that came of this read's keywords, which later reports do not repeat.
    _request_notes: tuple[str, ...] = ()

    def video_settings(self) -> tuple[object, ...]:
        """The options that hold from the opening of a video on."""
        decoding = self.decoding
        return (
            decoding.stream,
            decoding.strict,
            decoding.tone_map,
            decoding.device,
            self.limits.max_frame_pixels,
            self.is_exact,
        )

    def lasting_copy(self) -> "ReadContext":
        return replace(self, deadline=Deadline(None), report=Report(), sample_ranges={}, is_lasting=True)

    def begin_read(self, call: "ReadContext", report: Report) -> None:
        self.decoding, self.colors, self.call, self.limits = (
            call.decoding,
            call.colors,
            call.call,
            call.limits,
        )
        self.is_exact = call.is_exact
        self.deadline.reset(call.limits.deadline_seconds)
        report.fallback, repairs, damage = self._notes
        self.report, report.repairs, report.damage = report, list(repairs), list(damage)

    def end_read(self) -> None:
        self._notes = self._lasting_fallback(), tuple(self.report.repairs), tuple(self.report.damage)
        self._request_notes = ()

    def _lasting_fallback(self) -> str | None:
        fallback = self.report.fallback
        if not (fallback and self._request_notes):
            return fallback
        return "; ".join(part for part in fallback.split("; ") if part not in self._request_notes) or None

    def forget_notes(self) -> None:
        self.report.fallback, self.report.repairs, self.report.damage = None, [], []
        self.sample_ranges = {}

    @property
    def access(self) -> Access:
        return Access.trusted() if self.call.access is None else self.call.access

    def open(self, source: Source) -> ByteSource:
        with self.stage("open"):
            data = open_source(
                source,
                access=self.access,
                limits=self.limits,
                deadline=self.deadline,
                headers=self.call.headers,
                cache=self.call.cache,
            )
        data.report_fallbacks(self.note_fallback)
        return data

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

    def note_of_request(self, notes: Sequence[str]) -> None:
        """These replace the earlier ones, since a revised read may need others."""
        self.report.fallback, self._request_notes = self._lasting_fallback(), tuple(notes)
        for note in notes:
            self.note_fallback(note)

    def set_damage(self, label: str, damage: list[Damage]) -> None:
        self.report.damage = damage
        if damage and self.decoding.strict:
            raise InvalidMedia(f"Damage in {label}: {damage[0]}. Drop strict to get what decodes.")


def start_read(keywords: Mapping[str, Any], groups: Groups, *named: str) -> ReadContext:
    """Begin a call whose `keywords` are those of `groups`, beside its `named` parameters."""
    refuse_unknown(keywords, field_names(*groups), *named)
    call = pick(CallOptions, keywords)
    limits = call.limits or Limits()
    deadline = Deadline(limits.deadline_seconds)
    return ReadContext(
        decoding=pick(Decoding, keywords),
        colors=pick(Colors, keywords),
        call=call,
        limits=limits,
        deadline=deadline,
        is_exact=checked("exact", keywords.get("exact", True), Flag),
    )
