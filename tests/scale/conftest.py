import pytest

from tests.scale.loopback import NIXL_ENVIRONMENT
from tests.support.clips import numbered_clip
from tests.support.needs import need_module


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("scale") / "clip.mp4", 60, options={"g": "12"})


@pytest.fixture(scope="module")
def nixl():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in NIXL_ENVIRONMENT.items():
            patch.setenv(name, value)
        yield need_module("nixl")
