import shlex

import pytest

from tests.integrations.vllm_engine.model import save_model
from tests.integrations.vllm_engine.server import Engine
from tests.presets.examples import example


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def documented_command():
    """The arguments of `vllm serve` in docs/guides/models.md."""
    return shlex.split(example("vllm serve", language="sh").replace("\\\n", ""))[2:]


@pytest.fixture(scope="session")
def hub(tmp_path_factory, model):
    """A working directory in which the hub ids of the models guide are folders that hold the tiny model."""
    folder = tmp_path_factory.mktemp("hub")
    (folder / "Qwen").mkdir()
    (folder / "Qwen" / "Qwen3-VL-8B-Instruct").symlink_to(model)
    return folder


@pytest.fixture(scope="session")
def documented(hub, documented_command):
    """The engine as docs/guides/models.md starts it, with our loader."""
    with Engine(hub, *documented_command) as engine:
        yield engine


@pytest.fixture(scope="session")
def stock(hub, model):
    """An engine with vLLM's own loader, in which a request may set media options."""
    with Engine(hub, model, "--trust-request-mm-kwargs") as engine:
        yield engine
