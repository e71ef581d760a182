import pytest

from tests.support.loopback import NIXL_ENVIRONMENT
from tests.support.needs import need_module


@pytest.fixture(scope="module")
def nixl():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in NIXL_ENVIRONMENT.items():
            patch.setenv(name, value)
        yield need_module("nixl")
