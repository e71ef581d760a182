"""From a video and a rubric to grades."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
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
from framewire.understand.backends.base import Backend, capacity_of, is_small_by_name
from framewire.understand.backends.opening import as_backend
from framewire.understand.grading.grades import Evidence, Finding, Grades, StepGrade
from framewire.understand.grading.judge.windows import grade_by_judging
from framewire.understand.grading.options import GradeKeywords, GradeOptions, Method
from framewire.understand.grading.pictures import before_and_after, overview
from framewire.understand.grading.read import ocr
from framewire.understand.grading.read.checks import grade_by_reading
from framewire.understand.grading.recording import Recording
from framewire.understand.grading.rubric.parsing import load_rubric
from framewire.understand.grading.rubric.steps import RubricStep
from framewire.understand.words.options import WordOptions


@takes(GradeOptions, WordOptions, Decoding, CallOptions, omit=("tone_map", "device"))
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
    where total is None during the first scan, and may raise to stop the work. With `subtitles` or
    `transcribe`, the model also gets the narration.
    """
    refuse_unknown(options, list(GradeKeywords.__annotations__), "backend", "reader", "progress")
    chosen, words = pick(GradeOptions, options), pick(WordOptions, options)
    check_progress(progress)
    report: Progress[int | None] = progress or (lambda done, total: None)
    steps = load_rubric(rubric)
    reading = {
        name: value for name, value in options.items() if name not in field_names(GradeOptions, WordOptions)
    }
    with rereadable(source, options.get("limits")) as again:
        recording = Recording(reader or default_reader(), again, reading)
        judge = choose_judge(backend, chosen.method)
        recording.scan(chosen.max_changes, chosen.start, chosen.end, report)
        if words.are_wanted and judge:
            recording.listen(words, chosen.start, chosen.end, report)
        elif words.are_wanted:
            recording.warnings.append("The narration was not used, since only a large model can weigh it.")
        if judge:
            findings = grade_by_judging(judge, recording, steps, report)
        else:
            findings = grade_by_reading(recording, steps, report)
        graded = _step_grades(recording, steps, findings)
    return Grades(
        steps=tuple(graded),
        model=judge.name if judge else ocr.NAME,
        method="judge" if judge else "read",
        info=recording.info,
        changes=len(recording.moments) - 1,
        warnings=(*steps.warnings, *recording.warnings),
    )


def choose_judge(backend: Backend | str | None, method: Method) -> Backend | None:
    """The model that gives the verdicts, or None for `read`. One that is known to be small is not loaded."""
    if method == "read":
        return None
    if method == "auto" and backend is None:
        from framewire.understand.backends.local import default_model_for

        if (ocr.is_installed() and not find_spec("torch")) or is_small_by_name(default_model_for(None)):
            return None
    opened = as_backend(backend)
    return None if method == "auto" and capacity_of(opened).is_small else opened


def _step_grades(
    recording: Recording, steps: Sequence[RubricStep], findings: Sequence[Finding]
) -> list[StepGrade]:
    moments = [finding.moment for finding in findings if finding.moment]
    frames = recording.frames([index for it in moments for index in (it.before_index, it.first_index)])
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
            detail = before_and_after(before.pixels, after.pixels, finding.moment.boxes)
            picture = overview(after.pixels) if detail else Image.fromarray(after.pixels)
            evidence = Evidence(frame=_jpeg(picture), close_up=_jpeg(detail) if detail else None)
            result = replace(result, timestamp=after.seconds, frame_index=after.index, evidence=evidence)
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
