"""A real program, graded from a large model's stored reply.

A change to the prompt or to the chosen frames leaves no reply that fits. Measure again, as docs/benchmarks.md
says, since its figures are then out of date.
"""

import framewire as fw
from benchmarks.grading.replay import StoredReplies
from benchmarks.grading.sets import takes


def test_the_stored_reply_still_fits_and_gives_the_truth():
    [take] = (take for take in takes("tuning") if take.name == "keepassxc")
    grades = fw.grade(take.video, take.rubric, backend=StoredReplies(take))
    assert [step.completed for step in grades.steps] == [step["completed"] for step in take.truth]
    assert grades.warnings == ()
