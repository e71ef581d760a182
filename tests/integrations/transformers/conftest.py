import pytest

from tests.support.clips import numbered_clip
from tests.support.needs import need_module


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Beside other tests, threads that wait for each other are slower than one."""
    torch = need_module("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    return str(numbered_clip(tmp_path_factory.mktemp("chat") / "wide.mp4", 41, fps=10, size=(150, 90)))


@pytest.fixture(scope="session")
def tall(tmp_path_factory):
    return str(numbered_clip(tmp_path_factory.mktemp("chat") / "tall.mkv", 26, fps=12, size=(72, 130)))
