"""python -m benchmarks.grading [states] [judge] [read] [--set tuning] [--upstream URL] [--model NAME]

`judge` replays stored replies unless a model is named.
"""

import argparse
import time
from statistics import median

import framewire as fw
from benchmarks.grading.replay import StoredReplies, Unanswered
from benchmarks.grading.sets import FOLDERS, takes

PARTS = ("states", "judge", "read")
# A budget that is never reached, so that only the choice of frames is measured.
FRAMES_A_SECOND = 2


class Counting:
    """Notes how many pictures each request to a backend has."""

    def __init__(self, backend):
        self._backend, self.requests = backend, []

    def __getattr__(self, name):
        return getattr(self._backend, name)

    def chat(self, messages, options=None, *, schema=None):
        self.requests.append(sum(not isinstance(part, str) for it in messages for part in it.parts))
        return self._backend.chat(messages, options, schema=schema)


def score_states(chosen):
    caught = total = used = cpu = 0
    for take in chosen:
        budget = round(FRAMES_A_SECOND * fw.probe(take.video).duration)
        began = time.process_time()
        times = fw.load_video(take.video, select="changes", num_frames=budget, width=64).timestamps
        cpu += time.process_time() - began
        missed = [it for it in take.states if not ((it["start"] <= times) & (times < it["end"])).any()]
        print(
            f"  {take.name}: {len(times)} frames for {len(take.states)} states", *missed, sep="\n    missed "
        )
        caught, total, used = (
            caught + len(take.states) - len(missed),
            total + len(take.states),
            used + len(times),
        )
    print(
        f"states: {caught} of {total} ({caught / total:.1%}); "
        f"{used / total:.2f} frames a state; {cpu:.1f} CPU s"
    )


def graded(take, **options):
    """Each step's truth beside its grade."""
    pairs = list(zip(take.truth, fw.grade(take.video, take.rubric, **options).steps, strict=True))
    for truth, grade in pairs:
        is_expected = grade.completed is None and options["method"] == "read"
        if grade.completed != truth["completed"] and not is_expected:
            print(f"  {take.name} {grade.step}, {grade.verdict}: {grade.description}\n    {grade.notes}")
    return pairs


def score_judge(chosen, backend):
    """A "cannot tell" counts as wrong."""
    pairs, waiting = [], False
    for take in chosen:
        counting = Counting(backend or StoredReplies(take))
        try:
            pairs += graded(take, method="judge", backend=counting)
            print(f"  {take.name}: pictures in each request {counting.requests}")
        except Unanswered as exc:
            print(f"  {take.name}: no stored reply. Put a model's in {exc}/reply.txt, and run this again.")
            waiting = True
    if waiting:
        return
    done = [grade.completed for truth, grade in pairs if truth["completed"]]
    not_done = [grade.completed for truth, grade in pairs if not truth["completed"]]
    accuracy = (done.count(True) / len(done) + not_done.count(False) / len(not_done)) / 2
    errors = [
        abs(it.timestamp - truth["timestamp"]) for truth, it in pairs if truth["completed"] and it.completed
    ]
    print(
        f"judge: balanced accuracy {accuracy:.1%}; passed {done.count(True)} of {len(done)} done; "
        f"{not_done.count(True)} false passes of {len(not_done)}; "
        f"{[*done, *not_done].count(None)} cannot tell; median error in time {median(errors or [0]):.2f} s"
    )


def score_read(chosen):
    began = time.process_time()
    pairs = [pair for take in chosen for pair in graded(take, method="read")]
    cpu = time.process_time() - began
    right = [grade.completed == truth["completed"] for truth, grade in pairs if grade.completed is not None]
    literal = [grade.completed is not None for truth, grade in pairs if truth["wording"] == "literal"]
    print(
        f"read: {sum(right)} of {len(right)} verdicts right; decided {sum(literal)} of {len(literal)} "
        f"literal steps, and {len(right)} of all {len(pairs)}; {cpu:.0f} CPU s"
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--set", choices=FOLDERS)
    parser.add_argument("--upstream")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    is_named = arguments.model or arguments.upstream
    backend = fw.open_backend(arguments.model, upstream=arguments.upstream) if is_named else None
    scores = {
        "states": score_states,
        "judge": lambda chosen: score_judge(chosen, backend),
        "read": score_read,
    }
    for name in [arguments.set] if arguments.set else FOLDERS:
        chosen = takes(name)
        print(f"The {name} set: {len(chosen)} recordings in {FOLDERS[name]}")
        for part in (arguments.parts or PARTS) if chosen else []:
            scores[part](chosen)


if __name__ == "__main__":
    main()
