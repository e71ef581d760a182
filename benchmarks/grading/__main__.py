"""Score change-aware sampling and rubric grading against the recorder's own log.

    python -m benchmarks.grading.record
    python -m benchmarks.grading [states] [grading] [baseline] [--apps tuning] [--seconds 60]

What the model works out is kept on disk, so a run that stops after `--seconds` goes on where it was.
"""

import argparse
import json
import sys
from functools import partial

import numpy as np

import framewire as fw
from benchmarks.grading.baseline import NUM_FRAMES, grade_in_one_prompt
from benchmarks.grading.cached import CachedBackend, Paused
from benchmarks.grading.record import CACHE, NAMES
from benchmarks.grading.tasks import REPORTED_APPS, TUNING_APPS
from framewire.understand.backends.local import CPU_MODEL
from framewire.understand.grading.grader import grade

PARTS = ("states", "grading", "baseline")


def score_states(recordings):
    for select in ("changes", "even"):
        captured = total = used = 0
        for path, truth in recordings:
            indices = fw.load_video(path, num_frames=NUM_FRAMES, select=select, width=64).indices
            captured += sum(
                ((it["start"] <= indices) & (indices < it["end"])).any() for it in truth["states"]
            )
            total += len(truth["states"])
            used += len(indices)
        print(f"select={select}: {captured} of {total} states ({captured / total:.1%}) in {used} frames")


def grade_with_framewire(backend, path, truth, *, method):
    grades = grade(path, [step["description"] for step in truth["steps"]], backend=backend, method=method)
    position = {step: n for n, step in enumerate(truth["order"])}
    for n, (step, result) in enumerate(zip(truth["steps"], grades.steps, strict=True)):
        if result.completed != (step["outcome"] == "right"):
            print(f"  {path.stem}, {step['outcome']}: {step['description']}\n    {result.notes}")
        step["marks"] = {"swapped": position[n] != n, "late": result.out_of_order, "undone": result.undone}
    return [(step.completed, step.timestamp) for step in grades.steps]


def score_grades(name, recordings, grader):
    """A "cannot tell", or a step that the reply leaves out, counts as wrong."""
    rows = [
        row for path, truth in recordings for row in zip(truth["steps"], grader(path, truth), strict=True)
    ]
    done = [(step, result) for step, result in rows if step["outcome"] == "right"]
    not_done = [completed for step, (completed, _) in rows if step["outcome"] != "right"]
    passed = [(step, seconds) for step, (completed, seconds) in done if completed]
    accuracy = (len(passed) / len(done) + not_done.count(False) / len(not_done)) / 2
    errors = [abs(seconds - step["seconds"]) for step, seconds in passed if seconds is not None]
    timing = f"median {np.median(errors):.2f} s, largest {max(errors):.2f} s" if errors else "none given"
    print(
        f"{name}: balanced accuracy {accuracy:.1%}; passed {len(passed)} of {len(done)} done; "
        f"false passes {not_done.count(True)} of {len(not_done)}; "
        f"no verdict {sum(completed is None for _, (completed, _) in rows)}; timestamp error {timing}"
    )


def score_marks(recordings):
    """Of two steps that changed places, one is to be marked out of order."""
    steps = [step for _, truth in recordings for step in truth["steps"]]

    def count(mark, wanted):
        return sum(step["marks"][mark] for step in steps if wanted(step))

    print(
        f"  undone: marked {count('undone', lambda it: it['outcome'] == 'undone')} of "
        f"{sum(it['outcome'] == 'undone' for it in steps)}, "
        f"and {count('undone', lambda it: it['outcome'] != 'undone')} others; "
        f"swaps: marked {count('late', lambda it: it['marks']['swapped'])} of "
        f"{count('swapped', bool) // 2}, and {count('late', lambda it: not it['marks']['swapped'])} others"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--apps", choices=("reported", "tuning"), default="reported")
    parser.add_argument("--model", default=CPU_MODEL)
    parser.add_argument("--method", choices=("auto", "read", "judge"), default="auto")
    parser.add_argument("--seconds", type=float, default=np.inf, help="start no new model work after this")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    parts = arguments.parts or PARTS
    apps = REPORTED_APPS if arguments.apps == "reported" else TUNING_APPS
    paths = [CACHE / f"{name}.mp4" for name in NAMES if name.startswith(apps)]
    if not all(path.with_suffix(".json").exists() for path in paths):
        parser.error("make the recordings first: python -m benchmarks.grading.record")
    recordings = [(path, json.loads(path.with_suffix(".json").read_text())) for path in paths]
    backend = CachedBackend(arguments.model, arguments.seconds)
    if "states" in parts:
        score_states(recordings)
    if "grading" in parts:
        score_grades("framewire", recordings, partial(grade_with_framewire, backend, method=arguments.method))
        score_marks(recordings)
    if "baseline" in parts:
        for name, held in (("one prompt, regex", False), ("one prompt, schema", True)):
            score_grades(name, recordings, partial(grade_in_one_prompt, backend, held_to_schema=held))


if __name__ == "__main__":
    try:
        main()
    except Paused:
        print("Paused. Run the same command to go on.")
        sys.exit(3)
