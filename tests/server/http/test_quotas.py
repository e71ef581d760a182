"""What requests may hold together."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.needs import need_module

need_module("fastapi")
from framewire.server.http.errors import ApiError  # noqa: E402
from framewire.server.http.quotas import Quota  # noqa: E402


def request(cleanup):
    return SimpleNamespace(scope={"cleanup": cleanup})


def test_a_request_is_refused_what_others_hold_until_they_end():
    quota = Quota(10, "Full.")
    with ExitStack() as first, ExitStack() as second:
        quota.take(request(first), 6)
        take_more = quota.take(request(second), 4)
        with pytest.raises(ApiError, match="Full") as refusal:
            take_more(1)
        assert (refusal.value.status, quota.used) == (429, 10)
        first.close()
        take_more(1)
    assert quota.used == 0


def test_a_lone_request_may_pass_the_limit_and_then_keeps_others_out():
    quota = Quota(10, "Full.")
    with ExitStack() as cleanup:
        quota.take(request(cleanup), 11)
        with pytest.raises(ApiError):
            quota.take(request(cleanup))
