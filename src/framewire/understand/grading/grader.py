"""From a video and a rubric to grades."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from PIL import Image

from framewire._core.options import field_names, pick, takes
from framewire._core.progress import Progress, check_progress
from framewire._core.suggestions import refuse_unknown
from framewire.decode.options import CallOptions, Decoding
from framewire.decode.reader import Reader, default_reader
from framewire.encode.images import compress
from framewire.encode.options import ImageOptions
from framewire.sources.local import rereadable
from framewire.understand.backends.base import Backend, capacity_of
from framewire.understand.backends.opening import as_backend
from framewire.understand.grading.closeup import close_up, overview
from framewire.understand.grading.grades import Evidence, Finding, Grades, StepGrade
from framewire.understand.grading.judge import grade_by_judging
from framewire.understand.grading.options import GradeKeywords, GradeOptions
from framewire.understand.grading.read.transcribe import grade_by_reading
from framewire.understand.grading.recording import Recording
from framewire.understand.grading.rubric.parsing import load_rubric
from framewire.understand.grading.rubric.steps import RubricStep


@takes(GradeOptions, Decoding, CallOptions, omit=("tone_map", "device"))
def grade(
    source: Any,
    rubric: Any,
    *,
    backend: Backend | str | None = None,
    reader: Reader | None = None,
    progress: Progress[int | None] | None = None,
    **options: Unpack[GradeKeywords],
) -> Grades:
    """Say of each step of `rubric` whether, and when, the video shows it done.

    `rubric` is a file's path or a list of steps. Put untrusted input through `parse_rubric` first, which
    never opens a file. `backend` and `reader` are as for `ask`. `progress` is called with (done, total),
    where total is None during the first scan, and may raise to stop the work.
    """
    refuse_unknown(options, list(GradeKeywords.__annotations__), "backend", "reader", "progress")
    chosen = pick(GradeOptions, options)
    check_progress(progress)
    report: Progress[int | None] = progress or (lambda done, total: None)
    steps = load_rubric(rubric)
    reading = {name: value for name, value in options.items() if name not in field_names(GradeOptions)}
    with rereadable(source, options.get("limits")) as again:
        recording = Recording(reader or default_reader(), again, reading)
        backend = as_backend(backend)
        recording.scan(chosen.max_changes, chosen.start, chosen.end, report)
        method = chosen.method
        if method == "auto":
            method = "read" if capacity_of(backend).is_small and recording.is_screen else "judge"
        grade_by = grade_by_reading if method == "read" else grade_by_judging
        graded = _step_grades(recording, steps, grade_by(backend, recording, steps, report))
    return Grades(
        steps=tuple(graded),
        model=backend.name,
        method=method,
        info=recording.info,
        changes=len(recording.moments) - 1,
        warnings=(*steps.warnings, *recording.warnings),
    )


def _step_grades(
    recording: Recording, steps: Sequence[RubricStep], findings: Sequence[Finding]
) -> list[StepGrade]:
    moments = [finding.moment for finding in findings if finding.moment]
    frames = recording.frames([index for it in moments for index in (it.before_index, it.index)])
    graded, late = [], _out_of_order(findings)
    for n, (step, finding) in enumerate(zip(steps, findings, strict=True)):
        result = StepGrade(
            step=step.step,
            description=step.description,
            completed=finding.completed,
            notes=finding.notes,
            out_of_order=n in late,
            undone=finding.undone,
        )
        if finding.moment:
            before, after = next(frames), next(frames)
            shown = before if finding.at_before else after
            detail = close_up(before.pixels, after.pixels, finding.moment.boxes)
            picture = overview(shown.pixels) if detail else Image.fromarray(shown.pixels)
            evidence = Evidence(frame=_jpeg(picture), close_up=_jpeg(detail) if detail else None)
            result = replace(result, timestamp=shown.seconds, frame_index=shown.index, evidence=evidence)
        graded.append(result)
    return graded


def _out_of_order(findings: Sequence[Finding]) -> set[int]:
    """The fewest completed steps without which the others are in the rubric's order."""
    times = {
        n: finding.moment.index for n, finding in enumerate(findings) if finding.completed and finding.moment
    }
    runs: list[list[int]] = [[]]
    for n, time in times.items():
        fitting = [run for run in runs if not run or times[run[-1]] <= time]
        runs.append([*max(fitting, key=len), n])
    longest = max(runs, key=len)
    return set(times).difference(longest)


def _jpeg(image: Image.Image) -> bytes:
    # `realtime` keeps full chroma at this quality, which small coloured text needs.
    return compress(np.asarray(image), ImageOptions(format="jpeg", quality=85), realtime=True)
