"""The result of grading one recording, and its forms: JSON, text, HTML and CSV.

Whatever a rubric, a model or a file name says is escaped, so that it is never more than text.
"""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

from framewire.changes.moments import Moment
from framewire.encode.text import to_data_url
from framewire.media import VideoInfo
from framewire.sampling.labels import clock_label, seconds_label
from framewire.understand.grading.rubric.steps import RubricStep

FORMAT_VERSION = 1
_KEYS = ("step", "description", "completed", "timestamp", "frame_index", "notes", "out_of_order", "undone")
CSV_COLUMNS = (
    *("video", "step", "description", "verdict", "timestamp", "frame_index"),
    *("out_of_order", "undone", "notes", "warnings", "version"),
)
_WORDS = {True: "completed", False: "not completed", None: "cannot tell"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; --line: #8884;
  --completed: #1a7f37; --not_completed: #cf222e; --cannot_tell: #9a6700; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.05rem; margin: .4rem 0; }
h1, h2, p { overflow-wrap: anywhere; } p { margin: .3rem 0; } header { margin-bottom: 1.5rem; }
section { display: grid; grid-template-columns: 2fr 3fr; gap: 1.5rem; padding: 1.2rem 0;
  border-top: 1px solid var(--line); break-inside: avoid; }
b { color: #fff; padding: .15rem .6rem; border-radius: 1rem; font-size: .85rem; white-space: nowrap; }
.completed b { background: var(--completed); } .not_completed b { background: var(--not_completed); }
.cannot_tell b { background: var(--cannot_tell); } small, figcaption { opacity: .7; font-size: .85rem; }
figure { margin: 0 0 .6rem; } img { max-width: 100%; border: 1px solid var(--line); display: block; }
@media (max-width: 700px) { section { grid-template-columns: 1fr; gap: .6rem; } }
"""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A method's verdict on a step. `moment` is the evidence."""

    completed: bool | None
    notes: str
    moment: Moment | None = None
    undone: bool = False


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """JPEG files: the frame at the step's timestamp, and the place that changed, before beside after."""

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
        """`completed` as a word: "completed", "not_completed" or "cannot_tell"."""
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
        steps = [{name: getattr(step, name) for name in _KEYS} for step in self.steps]
        if evidence:
            for entry, step in zip(steps, self.steps, strict=True):
                entry["evidence"] = step.evidence and {
                    "frame": to_data_url(step.evidence.frame),
                    "close_up": step.evidence.close_up and to_data_url(step.evidence.close_up),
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
        """The grades as a JSON document. With `evidence`, each step has its pictures as `data:` URLs."""
        return json.dumps(self.to_dict(evidence=evidence), indent=1, ensure_ascii=False) + "\n"

    def to_text(self) -> str:
        """A few lines for each step, safe to print to a terminal."""
        lines = []
        for step in self.steps:
            lines.append(f"{step.step}. {step.description}")
            lines.append(f"   {', '.join([_WORDS[step.completed], *_facts(step)])}")
            lines += [f"   {step.notes}"] if step.notes else []
        lines += [*(f"warning: {text}" for text in self.warnings), _summary(self)]
        return "".join(f"{printable(line)}\n" for line in lines)

    def to_html(self, title: str = "Grades") -> str:
        """One page that needs no other file, with the evidence beside each step."""
        warnings = "".join(f"<p>Warning: {_html(text)}</p>" for text in self.warnings)
        about = f"{clock_label(int(self.info.duration))} long, {self.changes} changes. "
        about += f"Model: {self.model}. Method: {self.method}."
        return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{_html(title)}</title>
<style>{_STYLE}</style>
<header><h1>{_html(title)}</h1><p>{_summary(self)}</p><small>{_html(about)}</small>{warnings}</header>
{"".join(map(_section, self.steps))}</html>
"""


def csv_report(results: Iterable[tuple[str, Grades | Exception]], steps: Sequence[RubricStep]) -> str:
    """A row for each step of each video. A video that failed has its rows too, with the verdict "error"."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(CSV_COLUMNS)
    for name, result in results:
        rows: list[list[object]]
        if isinstance(result, Exception):
            rows = [[it.step, it.description, "error", "", "", "", "", str(result), ""] for it in steps]
        else:
            rows = [[*_cells(step), " ".join(result.warnings)] for step in result.steps]
        writer.writerows([_escape_formula(cell) for cell in (name, *row, FORMAT_VERSION)] for row in rows)
    return file.getvalue()


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def _cells(step: StepGrade) -> list[object]:
    seconds = "" if step.timestamp is None else seconds_label(step.timestamp, 3)
    index = "" if step.frame_index is None else step.frame_index
    flags = [str(flag).lower() for flag in (step.out_of_order, step.undone)]
    return [step.step, step.description, step.verdict, seconds, index, *flags, step.notes]


def _escape_formula(cell: object) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = printable(str(cell))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _facts(step: StepGrade) -> list[str]:
    time = [] if step.timestamp is None else [f"at {clock_label(step.timestamp)}"]
    return [*time, *["out of order"] * step.out_of_order, *["undone"] * step.undone]


def _summary(grades: Grades) -> str:
    verdicts = [step.completed for step in grades.steps]
    done, unsure = verdicts.count(True), verdicts.count(None)
    if not unsure:
        return f"{done} of {len(verdicts)} steps completed."
    # Beginning with the completed steps would read as a low score.
    rest = f"; of the other {len(verdicts) - unsure}, {done} completed" * (unsure < len(verdicts))
    return f"No score: {unsure} of {len(verdicts)} steps could not be told{rest}."


def _section(step: StepGrade) -> str:
    figures = ""
    if step.evidence:
        for picture, caption in [
            (step.evidence.close_up, "What changed: before and after"),
            (step.evidence.frame, f"Frame {step.frame_index}, at {seconds_label(step.timestamp or 0)} s"),
        ]:
            if picture:
                image = f'<img src="{to_data_url(picture)}" alt="{caption}">'
                figures += f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
    return (
        f'<section class="{step.verdict}"><div><b>{_WORDS[step.completed]}</b> {", ".join(_facts(step))}'
        f"<h2>{_html(f'{step.step}. {step.description}')}</h2><p>{_html(step.notes)}</p></div>"
        f"<div>{figures}</div></section>\n"
    )


def _html(text: str) -> str:
    return escape(printable(text))
