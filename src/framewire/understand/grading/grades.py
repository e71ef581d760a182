"""The result of grading one recording."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from framewire.media import VideoInfo

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """JPEG files: the frame at the step's timestamp, and the places that changed, before beside after."""

    frame: bytes = field(repr=False)
    close_up: bytes | None = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class StepGrade:
    """`completed` is None for "cannot tell". A step of which nothing was seen has no time and no evidence."""

    step: int | str
    description: str
    completed: bool | None
    notes: str
    timestamp: float | None = None
    frame_index: int | None = None
    out_of_order: bool = False
    undone: bool = False
    evidence: Evidence | None = None

    @property
    def verdict(self) -> str:
        return {True: "completed", False: "not_completed", None: "cannot_tell"}[self.completed]


@dataclass(frozen=True, kw_only=True)
class Grades:
    """One grade for each step of the rubric, in the rubric's order."""

    steps: tuple[StepGrade, ...]
    model: str
    method: str
    info: VideoInfo
    changes: int
    warnings: tuple[str, ...] = ()

    def without_evidence(self) -> "Grades":
        """A copy without the pictures, which are nearly all of its size."""
        return replace(self, steps=tuple(replace(step, evidence=None) for step in self.steps))

    def to_dict(self, *, evidence: bool = False) -> dict[str, Any]:
        """What `to_json` writes. With `evidence`, each step has its pictures as `data:` URLs."""
        names = (
            "step",
            "description",
            "completed",
            "timestamp",
            "frame_index",
            "notes",
            "out_of_order",
            "undone",
        )
        steps = [{name: getattr(step, name) for name in names} for step in self.steps]
        if evidence:
            for entry, step in zip(steps, self.steps, strict=True):
                entry["evidence"] = step.evidence and {
                    "frame": data_url(step.evidence.frame),
                    "close_up": step.evidence.close_up and data_url(step.evidence.close_up),
                }
        return {
            "version": FORMAT_VERSION,
            "model": self.model,
            "method": self.method,
            "duration": self.info.duration,
            "changes": self.changes,
            "warnings": list(self.warnings),
            "steps": steps,
        }

    def to_json(self, *, evidence: bool = False) -> str:
        return json.dumps(self.to_dict(evidence=evidence), indent=1, ensure_ascii=False) + "\n"

    def to_text(self) -> str:
        from framewire.understand.grading.reports import text_report

        return text_report(self)

    def to_html(self, title: str = "Grades") -> str:
        """One page that needs no other file, with the evidence beside each step."""
        from framewire.understand.grading.reports import html_report

        return html_report(self, title)


def data_url(jpeg: bytes) -> str:
    import pybase64

    return f"data:image/jpeg;base64,{pybase64.b64encode_as_string(jpeg)}"
