import pytest

import framewire as fw
from framewire._core.cancellation import Cancellation
from framewire.limits import Deadline


def test_each_callback_is_called_once_whenever_it_was_left():
    cancellation, calls = Cancellation(), []
    cancellation.on_cancel(lambda: calls.append("early"))
    cancellation.on_cancel(calls.clear)
    cancellation.forget(calls.clear)
    cancellation.cancel()
    cancellation.on_cancel(lambda: calls.append("late"))
    cancellation.cancel()
    assert calls == ["early", "late"]


def test_it_ends_only_the_deadlines_that_began_under_it():
    cancellation, before = Cancellation(), Deadline(None)
    with cancellation.in_force():
        within = Deadline(None)
    within.check()
    cancellation.cancel()
    for other in (before, Deadline(None)):
        other.check()
    with pytest.raises(fw.DeadlineExceeded, match="stopped"):
        within.check()
