import email.utils
import time

import pytest

from framewire._core.retry import Retryable, retry


def pauses_of(header, failures, retries=3):
    pauses, left = [], iter(range(failures))

    def attempt():
        if next(left, None) is None:
            return "done"
        raise Retryable(KeyError("busy"), {"retry-after": header})

    assert retry(attempt, retries, lambda count: 100 * (count + 1), pauses.append) == "done"
    return pauses


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), (" 1.5 ", 1.5)])
def test_the_server_sets_the_pause(header, seconds):
    assert pauses_of(header, 2) == [seconds, seconds]


def test_it_may_do_so_by_a_date():
    assert pauses_of(email.utils.formatdate(time.time() + 3600, usegmt=True), 1) == pytest.approx(
        [3600], abs=60
    )


@pytest.mark.parametrize("header", ["", "0", "soon", "-3", "²", "Sun, 06 Nov 1994 08:49:37 GMT"])
def test_otherwise_the_pause_grows(header):
    assert pauses_of(header, 3) == pytest.approx([100, 200, 300], rel=0.25)


def test_the_last_failure_is_raised_as_itself():
    with pytest.raises(KeyError, match="busy"):
        pauses_of("1", 4)
